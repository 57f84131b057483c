#pragma once

#include "ucp/memory/key.hpp"
#include "ucp/proto/rma/state.hpp"

namespace weft::ucp {
class Layout;
class StridedType;
} // namespace weft::ucp

namespace weft::ucp::rma {

/// The addresses that an operation spans at the target, from `before` bytes ahead of its first.
struct Reach {
    std::size_t before;
    std::size_t length;
};

/// What a put, a get or an atomic does at the target. Its local buffer is the request's cursor.
struct Description {
    enum class Type : std::uint8_t { put, get, atomic };

    static Type type_for(uct::Direction direction) noexcept {
        return direction == uct::Direction::write ? Type::put : Type::get;
    }

    bool is_put() const noexcept { return type == Type::put; }
    bool is_get() const noexcept { return type == Type::get; }
    bool is_atomic() const noexcept { return type == Type::atomic; }
    bool is_contiguous() const noexcept { return remote_type == nullptr && !is_listed; }
    const char* name() const noexcept { return is_put() ? "put" : is_get() ? "get" : "atomic"; }

    uct::Direction direction() const noexcept {
        assert(!is_atomic());
        return is_put() ? uct::Direction::write : uct::Direction::read;
    }

    Type type;
    bool is_listed = false; ///< The target is a list of pieces; see `Access::remote_list`.
    AtomicOp atomic{};
    StridedType* remote_type = nullptr; ///< null unless the target is strided
    RegionId region = RegionId::none;
    std::uint64_t address = 0;
};

/// What a fence or a flush has to do to wait for an access. An access only moves down this list.
enum class Order : std::uint8_t {
    in_lane,   ///< Both follow it on the lane.
    unordered, ///< A fence waits for the request to end, and a flush for the target to confirm.
    off_lane,  ///< Both wait for the request to end: it is striped, or is being done again.
};

/// An attached put, get or atomic. Each path to the target is a subclass, and a request changes
/// paths by getting another. This class keeps the peer's counts for flush and fence.
class Access : public Operation {
public:
    static constexpr RequestKind kind = RequestKind::access;

    /// Counts a new operation, and takes a reference to its remote type. `release` undoes both.
    static void admit(Peer& peer, const Description& what) noexcept;

    const Description& what() const noexcept { return what_; }
    Order order() const noexcept { return order_; }
    Reach reach() const noexcept;

    void release(Status status) noexcept override;
    bool runs_in_background() const noexcept final;

protected:
    /// `order` is that of the operation whose place this one takes.
    explicit Access(const Description& what, Order order = Order::in_lane) noexcept
        : what_(what), order_(order) {}
    ~Access() = default;

    /// The remote type's layout, repeated to the request's length.
    Layout remote_layout() const noexcept;

    /// The target's pieces of a listed access. They follow the local pieces in the cursor's list,
    /// and have the same lengths. One more entry behind them spans them all.
    uct::Region remote_list() const noexcept;

    /// Does nothing if the order is that loose already.
    void loosen(Order order) noexcept;

    void trace(std::string_view path) const noexcept;

private:
    Description what_;
    Order order_;
};

/// Logs that the owner has unmapped the memory or is gone, and gives the status for that.
[[gnu::cold]] Status refuse_closed(const char* what, const Peer& peer) noexcept;

} // namespace weft::ucp::rma
