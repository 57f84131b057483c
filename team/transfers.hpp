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

/// What to do with one member.
struct Order {
    enum class Kind { put, get, send, receive, atomic };

    Kind kind;
    weft_member_t member;
    Buffer buffer;               ///< of an atomic, its result
    const void* place = nullptr; ///< of a put or a get, in our own region

    /// If there is such a word in our own region, the atomic on it. It follows a put.
    const void* word = nullptr;
    weft_atomic_t atomic{};
};

/// Turns orders into UCP operations. Every call needs the team's lock, and those
/// that may throw do so with `ucs::Error` or `std::bad_alloc`.
class Transfers {
public:
    explicit Transfers(Team& team);

    std::size_t inject_size() const noexcept { return inject_size_; }

    /// If it is refused, this throws and nothing else is reported.
    Status post(const Order& order, weft_how_t* how, weft_completion_t* result = nullptr);

    /// An entry that is refused ends with that error.
    Status post_many(std::span<weft_entry_t> entries, weft_how_t* how,
                     const std::function<Order(const weft_entry_t&)>& order_of);

    /// Of some members, in ascending order of id.
    Status flush(std::span<const std::shared_ptr<Member>> members);

    Status wait_signal(weft_member_t from, const std::uint64_t* signal, std::uint64_t value);

    /// Cancels a batch's receives that no message has matched.
    void cancel_receives(Batch& batch) noexcept;

    /// Ends the receives that wait for a lost member, and those that wait for any.
    void end_receives(Member& lost) noexcept;
    void end_receives_from(Member& member) noexcept;

private:
    /// An order, checked and looked up.
    struct Destination {
        Member* member; ///< null for a receive from any
        Target place;
        Target word;
    };

    Destination route(const Order& order);
    Status try_at_once(const Order& order, const Destination& route) noexcept;
    Buffer keep(Operation& transfer, const Order& order) const;
    void start(Operation& transfer, const Order& order, const Destination& route);
    void start_receive(Operation& transfer, const Buffer& buffer, Member* from) noexcept;
    void cancel(Operation& receive, Status status, weft_member_t blamed) noexcept;

    Team& team_;
    std::size_t inject_size_;
    ucs::List<Member> unflushed_;
    ucs::List<Operation> receives_from_any_;
};

} // namespace weft::team
