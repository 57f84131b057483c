#pragma once

#include "team/coll/blocks.hpp"
#include "team/coll/task.hpp"

#include <weft/communicator.h>

namespace weft::coll {

/// A communicator's sends and receives that have not ended, on the runtime's messenger. One that
/// fails makes the tasks fail. Posting may throw `std::bad_alloc`.
class Messages {
public:
    Messages(const weft_messenger_t& messenger, void* context, TaskStack& tasks) noexcept
        : messenger_(messenger), context_(context), tasks_(tasks) {}

    void send(Rank to, ucs::Bytes data);
    void receive(Rank from, Span data);

    /// Tests them, oldest first, up to one that has not ended.
    bool have_ended() noexcept;
    bool are_pending() const noexcept { return !pending_.empty(); }

    /// The peer of the oldest. One must be pending.
    Rank awaited() const noexcept { return pending_[oldest_].peer; }

    /// It grows whenever one ends.
    std::uint64_t ended_count() const noexcept { return ended_count_; }

    /// They must still be tested until they have ended.
    void cancel() const noexcept;

    /// Set when a block has been cut short, by a receive or by any other copy.
    bool truncated = false;

    // The messenger's other functions.
    void progress() const noexcept { messenger_.progress(context_); }
    Status check(Rank rank) const noexcept { return messenger_.check(context_, rank); }
    void revoke(Status status) const noexcept { messenger_.revoke(context_, status); }

private:
    struct Pending {
        void* request;
        Rank peer;
    };

    template <class Post>
    void post(Rank peer, Post&& call);
    void note_end(Rank peer, Status status) noexcept;

    const weft_messenger_t& messenger_;
    void* context_;
    TaskStack& tasks_;
    std::vector<Pending> pending_;
    std::size_t oldest_ = 0;
    std::uint64_t ended_count_ = 0;
};

} // namespace weft::coll
