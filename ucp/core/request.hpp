#pragma once

#include "ucp/config/plan.hpp"
#include "ucp/core/age.hpp"
#include "ucp/core/loss.hpp"
#include "ucp/core/operation.hpp"
#include "ucp/core/reporting.hpp"
#include "ucs/list.hpp"
#include "ucs/slot_map.hpp"

#include <atomic>
#include <new>

namespace weft::ucp {

class RequestPool;
struct InQueue;
struct OfEndpoint;
struct OfPeer;
struct PackedFragment;

/// What a request needs while it depends on a peer, whatever its protocol. `Peer::attach` makes it,
/// and it puts the request on the lists of its peer and of its endpoint.
struct Attachment : ucs::ListHook<OfPeer>, ucs::ListHook<OfEndpoint> {
    static constexpr std::uint32_t no_endpoint = ~std::uint32_t{0};

    explicit Attachment(const Plan& lane_plan) noexcept : plan(&lane_plan) {}

    Request& request() const noexcept;

    void unlink() noexcept {
        ucs::ListHook<OfPeer>::unlink();
        ucs::ListHook<OfEndpoint>::unlink();
    }

    const Plan* plan;
    ucs::SlotId id = ucs::SlotId::none;   ///< names the request on the wire
    PackedFragment* packed = nullptr;     ///< from the worker's pool; see fragments.hpp
    std::uint32_t endpoint = no_endpoint; ///< the ordinal of the endpoint that it was posted on
    std::uint32_t partner = 0;            ///< the ordinal of that endpoint's partner
};

/// What a failure of the request costs the program. `loss::check_request` decides by it whether to
/// end the process, and ignores `detached_send` and all later values.
enum class Stake : std::uint8_t {
    receive,       ///< a message
    send,          ///< the effect of a send, which a flush would report
    access,        ///< the effect of a put, a get or an atomic, which a flush would report
    detached_send, ///< nothing: the program has closed this send's endpoint
    none,          ///< nothing: the request is a flush, or Weft's own
    best_effort,   ///< nothing: a close, fence or reply succeeds even if its peer is lost
};

/// One operation of the client's, or of Weft's own. It lies just before the address that the client
/// knows it by, in the pool or in the client's own memory, so it has no destructor and is set up
/// without being read.
///
/// The fields here are common to all protocols. A protocol keeps its own in the `Operation`. The
/// list hook puts the request in at most one queue.
struct Request : ucs::ListHook<InQueue> {
    Request(RequestPool& owner, const Reporting& reporting) noexcept
        : external(reporting.external != nullptr), pool(&owner) {
        // Field by field, so that the compiler needn't build the caller's copy in memory.
        callback.shape = reporting.callback.shape;
        callback.function = reporting.callback.function;
        callback.user_data = reporting.callback.user_data;
    }

    static Request& from(void* handle) noexcept;
    void* client_handle() noexcept;

    /// Gives the request an operation, in place of any that it had. The arguments are copied first,
    /// so they may come from that one.
    template <class Op, class... Args>
    [[gnu::always_inline]] Op& start(Args... args) noexcept {
        static_assert(sizeof(Op) <= sizeof storage);
        static_assert(alignof(Op) <= alignof(void*));
        static_assert(std::is_trivially_destructible_v<Op>);
        kind = Op::kind;
        Op* op = nullptr;
        if constexpr (sizeof...(Args) == 0)
            op = new (storage) Op; // With parentheses, all of it would be zeroed first.
        else
            op = new (storage) Op(args...);
        assert(static_cast<Operation*>(op) == &operation());
        return *op;
    }

    Operation& operation() const noexcept {
        assert(kind != RequestKind::none);
        return *std::launder(reinterpret_cast<Operation*>(const_cast<std::byte*>(storage)));
    }

    template <class Op>
    Op& as() const noexcept {
        assert(kind == Op::kind);
        return static_cast<Op&>(operation());
    }

    void leave_queue() noexcept { unlink(); }

    /// For a request that the client has leaked: it will end without running any client code, as
    /// the client may have torn down what that code uses.
    void disown() noexcept {
        callback = {};
        data.disown();
    }

    static constexpr std::size_t max_description = 256;
    std::string describe() const;

    /// Logs that `info.length` bytes don't fit the receive, and gives the status for that.
    [[gnu::cold]] Status truncated() const noexcept;

    // These three are defined in request_pool.hpp.

    /// Ends a request that depends on no peer. Inside the posting call it only notes the status.
    void complete(Status result) noexcept;

    /// The last step of `complete`, for a request that the client knows of.
    void announce(Status result) noexcept;

    /// Completes a receive with a whole message.
    void fill(ucs::Bytes message) noexcept;

    /// The rarer cases of `announce`.
    [[gnu::noinline]] void announce_other(Status result) noexcept;

    /// Other threads poll it without the lock, so it is written after all else.
    std::atomic<Status> status{UCS_INPROGRESS};
    bool external;         ///< It lies in the client's memory.
    bool posting = true;   ///< The call that made it has not returned.
    bool released = false; ///< The client has let go of it.
    RequestKind kind = RequestKind::none;
    Stake stake = Stake::receive;
    Age age;
    Callback callback;
    RequestPool* pool;
    /// A receive's result. Until it is matched, a tagged receive keeps its tag and mask here.
    ucp_tag_recv_info_t info{};
    Cursor data;
    Peer* peer = nullptr; ///< null unless it is attached

    // Neither of these is written before it is needed, so a receive that needs no peer never
    // touches their cache lines.
    alignas(void*) std::byte storage[160]; ///< for the operation
    union {
        Attachment attachment;
    };
};
static_assert(std::is_trivially_destructible_v<Request>);

/// What a request takes before the client's area, which is aligned for any type.
constexpr std::size_t request_footprint = ucs::align_up(sizeof(Request), alignof(std::max_align_t));
static_assert(request_footprint <= 6 * 64,
              "one more cache line costs Open MPI 4% of its message rate");

inline Request& Request::from(void* handle) noexcept {
    return *reinterpret_cast<Request*>(static_cast<std::byte*>(handle) - request_footprint);
}

inline void* Request::client_handle() noexcept {
    return reinterpret_cast<std::byte*>(this) + request_footprint;
}

// Both compilers give the offsets in a class with a base, as that is not virtual.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Winvalid-offsetof"
inline Request& Attachment::request() const noexcept {
    return *reinterpret_cast<Request*>(ucs::address_of(this) - offsetof(Request, attachment));
}

inline Request& Operation::request() const noexcept {
    return *reinterpret_cast<Request*>(ucs::address_of(this) - offsetof(Request, storage));
}
#pragma GCC diagnostic pop

inline Cursor& Operation::data() const noexcept {
    return request().data;
}

inline Peer& Operation::peer() const noexcept {
    assert(request().peer != nullptr);
    return *request().peer;
}

} // namespace weft::ucp
