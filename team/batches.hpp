#pragma once

#include "team/completion_queue.hpp"
#include "team/member.hpp"
#include "ucs/clock.hpp"

#include <condition_variable>
#include <deque>

namespace weft::team {

struct Batch;

/// One entry of a call: an operation with one member.
struct Operation : ucs::ListHook<> {
    Batch* batch = nullptr;
    weft_completion_t result{};
    void* receive = nullptr; ///< its UCP request, if it is a receive that has not ended
    unsigned requests = 0;   ///< the UCP operations that have not ended: two for a put and a signal
    Status error = UCS_OK;   ///< the first among those that have
    std::vector<ucp_dt_iov_t> parts;
    std::vector<std::byte> injected;
};

/// What one call has posted.
struct Batch : ucs::ListHook<> {
    enum class State {
        spare,    ///< to `held`
        held,     ///< by its call, and then by the program if that got a request; to `released`
        released, ///< to `spare`, once all its operations have ended
    };

    explicit Batch(Team& owner) noexcept : team(owner) {}

    bool has_ended() const noexcept { return ended.size() == count; }

    Team& team;
    weft_mode_t mode = WEFT_BLOCKING;
    State state = State::spare;
    std::size_t count = 0;
    std::deque<Operation> transfers; ///< the first `count` are in use
    std::vector<const Operation*> ended;
    std::size_t given = 0; ///< how many of `ended` have been given for `WEFT_NEXT_ENTRY`
    const Operation* first_failure = nullptr;
};

/// Owns the batches, and reports operations' ends in each of the API's modes. Batches are reused
/// with the room that they have grown, so a steady program allocates nothing. Every call needs the
/// team's lock.
class Batches {
public:
    explicit Batches(Team& team) noexcept : team_(team) {}

    /// Throws `ucs::Error` or `std::bad_alloc`. Each of its transfers must then be ended.
    Batch& open(const weft_how_t* how, std::size_t count);
    void end(Operation& transfer, Status status) noexcept;

    /// The last step of a call. A blocking one waits, and fills in `results` if there are any.
    Status close(Batch& batch, weft_how_t* how, std::span<weft_entry_t> results = {}) noexcept;

    /// Throws `ucs::Error` if there is no such entry.
    Status await(Batch& batch, std::size_t entry, bool wait, weft_completion_t* completion);
    void release(Batch& batch) noexcept;

    Status wait_counted() noexcept;
    std::optional<weft_completion_t> next_completion(ucs::Time deadline) noexcept;

private:
    void recycle_if_done(Batch& batch) noexcept;

    Team& team_;
    std::deque<Batch> all_;
    ucs::List<Batch> spare_;
    std::size_t counted_ = 0;
    Status counted_error_ = UCS_OK;
    CompletionQueue queue_;
    std::condition_variable_any queue_grew_;
};

} // namespace weft::team
