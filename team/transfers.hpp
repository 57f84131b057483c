#pragma once

#include "team/batches.hpp"
#include "team/regions.hpp"

#include <functional>

namespace weft::team {

/// The caller's bytes: `count` of them, or a list of `count` parts.
struct Buffer {
    void* base = nullptr;
    std::size_t count = 0;
    bool is_iov = false;
};

/// One operation with one member, as the program has asked for it.
struct WorkRequest {
    enum class Kind { put, get, send, receive, atomic };

    Kind kind;
    weft_member_t member;
    Buffer buffer;               ///< of an atomic, its result
    const void* place = nullptr; ///< of a put or a get, in our own region

    /// The word of an atomic or of a put's signal, in our own region. `atomic.size` is zero if
    /// there is none.
    const void* word = nullptr;
    weft_atomic_t atomic{};
};

/// Turns work requests into UCP operations. Every call needs the team's lock, and those
/// that may throw do so with `ucs::Error` or `std::bad_alloc`.
class Transfers {
public:
    explicit Transfers(Team& team);

    std::size_t inject_size() const noexcept { return inject_size_; }

    /// If the arguments are wrong, this throws, and no completion is reported.
    Status post(const WorkRequest& work, weft_how_t* how, weft_completion_t* result = nullptr);

    /// An entry that is refused ends with that error.
    Status post_many(std::span<weft_entry_t> entries, weft_how_t* how,
                     const std::function<WorkRequest(const weft_entry_t&)>& work_of);

    /// Flushes those members, which are in ascending order of id.
    Status flush(std::span<const std::shared_ptr<Member>> members);

    Status wait_signal(weft_member_t from, const std::uint64_t* signal, std::uint64_t value);

    /// Cancels a batch's receives that no message has matched.
    void cancel_receives(Batch& batch) noexcept;

    /// Ends the receives that wait for a lost member, and those that wait for any.
    void end_receives(Member& lost) noexcept;
    void end_receives_from(Member& member) noexcept;

private:
    /// Where a work request goes, once it has been checked.
    struct Destination {
        Member* member; ///< null for a receive from any
        Target place;
        Target word;
    };

    Destination route(const WorkRequest& work);
    Status try_at_once(const WorkRequest& work, const Destination& route) noexcept;
    Buffer keep(Operation& transfer, const WorkRequest& work) const;
    void start(Operation& transfer, const WorkRequest& work, const Destination& route);
    void start_receive(Operation& transfer, const Buffer& buffer, Member* from) noexcept;
    void cancel(Operation& receive, Status status, weft_member_t blamed) noexcept;

    Team& team_;
    std::size_t inject_size_;
    ucs::List<Member> unflushed_;
    ucs::List<Operation> receives_from_any_;
};

} // namespace weft::team
