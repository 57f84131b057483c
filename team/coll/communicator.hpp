#pragma once

#include "team/coll/call.hpp"
#include "team/coll/context.hpp"
#include "ucs/clock.hpp"

namespace weft::coll {

/// One rank's side of a communicator. It runs one collective at a time, polls its tasks, and finds
/// out when a rank that they wait for will never answer. One thread uses it at a time.
///
/// `start` and `test` give `UCS_INPROGRESS` until the collective has ended.
class Communicator {
public:
    Communicator(std::shared_ptr<Engine> engine, Rank rank, Rank size,
                 const weft_messenger_t& messenger, void* messenger_context) noexcept
        : context_(std::move(engine), rank, size, messenger, messenger_context) {}

    /// Throws `ucs::Error` on wrong arguments, or `std::bad_alloc`, and then has changed nothing.
    Status start(const weft_collective_t& collective);
    Status test() noexcept;

    /// Starts it and waits for its end. It keeps the messenger's traffic moving meanwhile.
    Status run(const weft_collective_t& collective);

    /// Fails the collective that is under way and all later ones, and tells the other ranks.
    void fail(Status status) noexcept;

private:
    enum class State : std::uint8_t {
        idle,     ///< to `running` or `broken`
        running,  ///< to `idle` or `draining`
        draining, ///< Cancelled messages may still use the tasks' memory. To `broken`.
        broken,
    };

    /// A wait for a rank that was gone at the last check.
    struct Suspicion {
        bool operator==(const Suspicion&) const = default;

        Rank rank;
        std::uint64_t progress;
    };

    Status launch(const weft_collective_t& collective, unsigned spins);
    Status settle() noexcept;
    Status wait() noexcept;
    Status wind_down() noexcept;
    void check_awaited_rank() noexcept;
    Status status_of_awaited(Rank rank) const noexcept;

    Context context_;
    Call call_;
    Call::Offsets offsets_;
    Task task_; ///< after the context, which has its frames
    State state_ = State::idle;
    unsigned polls_ = 0;
    ucs::Time next_check_{};
    std::optional<Suspicion> suspicion_;
};

} // namespace weft::coll
