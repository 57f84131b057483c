#pragma once

#include "team/coll/engine.hpp"
#include "team/coll/messages.hpp"
#include "team/coll/segment.hpp"

namespace weft::coll {

/// One rank's state of a communicator, as the algorithms see it. It is the first parameter of each.
struct Context : TaskStack {
    /// What the innermost task is suspended on.
    enum class Wait : std::uint8_t { segment, messages };

    Context(std::shared_ptr<Engine> shared, Rank own_rank, Rank rank_count,
            const weft_messenger_t& messenger, void* messenger_context) noexcept
        : engine(std::move(shared)), rank(own_rank), size(rank_count),
          messages(messenger, messenger_context, *this),
          yields(engine->options().yields.value_or(engine->options().outnumbers_cpus)) {}

    /// A task awaits this while a test of the segment gives false.
    std::suspend_always next_poll() noexcept {
        wait = Wait::segment;
        return {};
    }

    bool is_set_up() const noexcept { return hosts.count() != 0; }
    bool is_on_one_host() const noexcept { return hosts.count() == 1; }
    bool shares_host_with(Rank other) const noexcept { return hosts.of(other) == hosts.own(); }

    /// Copies what fits, and notes if that is not all.
    void deliver(Span to, ucs::Bytes from) noexcept {
        messages.truncated |= from.size() > to.size();
        copy_block(to, from);
    }

    std::shared_ptr<Engine> engine;
    Rank rank;
    Rank size;
    Messages messages;
    Wait wait = Wait::segment;
    bool yields; ///< Ranks outnumber their CPUs.

    // `set_up` fills these in.
    Hosts hosts;
    Engine::Permit permit;
    std::optional<Segment> segment; ///< none if this rank is a host of its own
    Tree tree;
};

/// Waits until all the messages that have been posted have ended.
inline Task complete_messages(Context& context) {
    while (!context.messages.have_ended()) {
        context.wait = Context::Wait::messages;
        co_await std::suspend_always();
    }
}

} // namespace weft::coll
