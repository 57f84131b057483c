#pragma once

#include "ucp/datatype/cursor.hpp"
#include "ucp/loss.hpp"
#include "ucp/proto/key_index.hpp"
#include "ucp/wire.hpp"
#include "ucs/clock.hpp"
#include "ucs/list.hpp"
#include "ucs/pool.hpp"

#include <atomic>

namespace weft::ucp {

class Peer;
class RequestPool;
class StridedType;
struct HeldMessage;
struct PackedFragment;
struct Plan;
struct PostedTable;
struct RemoteKey;
struct Request;
struct Stripes;

/// A client's completion callback, in any of the API's shapes.
struct Callback {
    enum class Shape : std::uint8_t { none, send, send_nbx, tag, tag_nbx, am_nbx, stream };

    Callback() = default;
    template <class Function>
    Callback(Shape shape_if_set, Function* pointer, void* data = nullptr) noexcept
        : shape(pointer != nullptr ? shape_if_set : Shape::none),
          function(reinterpret_cast<void (*)()>(pointer)), user_data(data) {}

    [[gnu::always_inline]] void operator()(void* request, Status status,
                                           ucp_tag_recv_info_t info) const noexcept {
        if (shape == Shape::tag_nbx) [[likely]]
            return as<ucp_tag_recv_nbx_callback_t>()(request, status, &info, user_data);
        call_other(request, status, info);
    }

    [[gnu::noinline]] void call_other(void* request, Status status,
                                      ucp_tag_recv_info_t info) const noexcept {
        switch (shape) {
        default: break;
        case Shape::send: as<ucp_send_callback_t>()(request, status); break;
        case Shape::send_nbx: as<ucp_send_nbx_callback_t>()(request, status, user_data); break;
        case Shape::tag: as<ucp_tag_recv_callback_t>()(request, status, &info); break;
        case Shape::stream: as<ucp_stream_recv_callback_t>()(request, status, info.length); break;
        case Shape::am_nbx:
            as<ucp_am_recv_data_nbx_callback_t>()(request, status, info.length, user_data);
            break;
        }
    }

    Shape shape = Shape::none;
    void (*function)() = nullptr;
    void* user_data = nullptr;

private:
    template <class Pointer>
    Pointer as() const noexcept {
        return reinterpret_cast<Pointer>(function);
    }
};

/// How a caller wants to learn the outcome of an operation.
struct Reporting {
    void* external = nullptr; ///< the end of the caller's own memory for the request
    Callback callback;
    bool always_request = false; ///< give a request and call back even if it ends at once
    bool immediate_only = false; ///< refuse with `UCS_ERR_NO_RESOURCE` unless it can end at once
    ucp_tag_recv_info_t* tag_info = nullptr; ///< filled if it ends at once
    std::size_t* length = nullptr;           ///< likewise
};

/// A put, a get or an atomic.
struct OneSided {
    AtomicOp atomic;
    RegionId region;
    std::uint64_t address;
    const RemoteKey* key;     ///< only while the request holds a reference to it
    StridedType* remote_type; ///< null if the target is contiguous; the request holds a reference
    std::uint64_t found;      ///< by a device, in the word of an atomic
    std::uint64_t guess;      ///< of that word, if the device has to do it by compare-and-swap
    uct::Direction direction;
    bool is_atomic;

    bool is_put() const noexcept { return !is_atomic && direction == uct::Direction::write; }
    bool is_get() const noexcept { return !is_atomic && direction == uct::Direction::read; }
};

/// Puts an attached request on its endpoint's list.
struct EndpointLink : ucs::ListHook<> {
    Request& request() noexcept;
};

/// What a request needs while it depends on a peer. `Peer::attach` starts it afresh.
struct TransferState {
    static constexpr std::uint32_t no_endpoint = ~std::uint32_t{0};

    /// Takes one step while the request is first in one of the peer's queues; false if it has to
    /// wait. The request takes itself off the queue. One that is postponed takes its only step.
    bool (*advance)(Request&) noexcept;

    /// Tells the peer that the request has ended early; null if it needn't know.
    void (*abandon)(Request&) noexcept;

    const Plan* plan;
    std::uint32_t endpoint; ///< the ordinal of the endpoint that it was posted on
    std::uint32_t partner;  ///< ... and of that endpoint's partner

    bool sending : 1;
    bool awaits_done : 1;
    bool offered : 1;   ///< counts among the peer's open offers
    bool exposed : 1;   ///< `window` is ours, and open
    bool readable : 1;  ///< `window` is the peer's, and reading it hasn't failed
    bool owes_done : 1; ///< the sender waits to be told
    bool posted : 1;    ///< the channel holds the request's completion
    bool forgiving : 1; ///< the loss of the peer is no error
    bool one_sided : 1; ///< counts among `OneSidedState::requests`
    bool under_way : 1; ///< ... among `under_way`
    bool hinders : 1;   ///< ... among `hindrances`
    bool holds_key : 1;
    bool any_order : 1;     ///< of rendezvous data: its fragments may overtake each other
    bool striped : 1;       ///< it owns `stripes`
    bool copied_header : 1; ///< it owns `am.header_copy`
    bool packed_ahead : 1;  ///< it owns `packed`

    ucs::SlotId id; ///< our name for it on the wire
    ucs::SlotId remote_id;
};

/// The same, with what only some protocols set and use.
struct Transfer : TransferState {
    /// Writes nothing, so that a receive which needs no peer never touches these cache lines.
    Transfer() noexcept {}

    union {
        EndpointLink link; ///< made by `Peer::attach`
    };
    union {
        uct::RemoteBuffer window;
        /// From the worker's pool: the next fragment of a generic datatype, which has no window.
        PackedFragment* packed;
    };
    union {
        struct {
            wire::AmEnvelope envelope;
            const std::byte* header;
            std::byte* header_copy; ///< from `malloc`; freed when the request ends
        } am;
        struct {
            std::int64_t since; ///< nanoseconds on the steady clock, or zero
            std::uint64_t fragments;
        } silence;
        std::size_t missing; ///< bytes, with `any_order`
        struct {
            std::size_t element; ///< it takes multiples of this many bytes
            bool wait_all;
        } stream;
        HeldMessage* match; ///< of a receive that is postponed
        struct {
            ucp_ep_h endpoint;
            bool force;
        } close; ///< that is postponed
        Stripes* stripes;
        OneSided rma;
    };
};

/// What the program lacks if a request fails.
enum class Stake : std::uint8_t {
    receive,  ///< a message
    transfer, ///< the effect of a send or a one-sided operation, which a flush would report
    none,     ///< nothing: it is a flush, a close, Weft's own, or a send on a closed endpoint
};

struct InQueue;
struct OfPeer;

/// One operation. It lies just before the address that the client knows it by, in the pool or in
/// the client's own memory, so it has no destructor and is set up without being read.
struct Request : ucs::ListHook<InQueue>, ucs::ListHook<OfPeer>, KeyLink, uct::Completion {
    Request(RequestPool& owner, const Reporting& reporting) noexcept
        : external(reporting.external != nullptr), pool(&owner) {
        // Field by field, so that the compiler needn't build the caller's copy in memory.
        callback.shape = reporting.callback.shape;
        callback.function = reporting.callback.function;
        callback.user_data = reporting.callback.user_data;
    }

    static Request& from(void* handle) noexcept;
    void* client_handle() noexcept;

    void leave_queue() noexcept { ucs::ListHook<InQueue>::unlink(); }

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

    /// Ends a request that depends on no peer. Inside the posting call it only notes the status.
    void complete(Status result) noexcept;

    /// The last step of `complete`, for a request that the client knows of.
    void announce(Status result) noexcept;

    /// Completes a receive with a whole message.
    [[gnu::always_inline]] void fill(ucs::Bytes message) noexcept {
        info.length = message.size();
        complete(message.size() <= data.length() ? data.unpack(message) : truncated());
    }

    /// Other threads poll it without the lock, so it is written after all else.
    std::atomic<Status> status{UCS_INPROGRESS};
    bool external;
    bool posting = true;   ///< the call that made it has not returned
    bool released = false; ///< the client has let go of it
    bool awaits_match = false;
    Stake stake = Stake::receive;
    Callback callback;
    RequestPool* pool;
    /// A receive's result. Until then its tag and mask; or a send's tag, or a joint's parts.
    ucp_tag_recv_info_t info{};
    Cursor data;

    PostedTable* table; ///< of a receive that has moved to one of the matcher's
    std::uint64_t
        serial; ///< its order there; or a flush's or a confirmation's count, or a joint's error

    Peer* peer = nullptr;
    Transfer transfer;
};
static_assert(std::is_trivially_destructible_v<Request>);

/// What a request takes before the client's area, which is aligned for any type.
constexpr std::size_t request_footprint = ucs::align_up(sizeof(Request), alignof(std::max_align_t));
static_assert(request_footprint <= 6 * 64,
              "one more cache line costs Open MPI 4% of its message rate");

inline Request& Request::from(void* handle) noexcept {
    return *reinterpret_cast<Request*>(static_cast<std::byte*>(handle) - request_footprint);
}

// Both compilers give the offset in a class with several bases, as none is virtual.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Winvalid-offsetof"
inline Request& EndpointLink::request() noexcept {
    return *reinterpret_cast<Request*>(reinterpret_cast<std::byte*>(this) -
                                       offsetof(Request, transfer.link));
}
#pragma GCC diagnostic pop

inline void* Request::client_handle() noexcept {
    return reinterpret_cast<std::byte*>(this) + request_footprint;
}

/// The client's own area behind each pooled request.
struct ClientArea {
    std::size_t size = 0;
    ucp_request_init_callback_t init = nullptr;
    ucp_request_cleanup_callback_t cleanup = nullptr;
};

class Worker;

/// Makes a worker's requests, and takes them from the posting call to their release. The client's
/// area is set up once per block, and is never cleared or moved.
class RequestPool {
public:
    RequestPool(Worker& owner, Reentry& reentry, const ClientArea& area);
    ~RequestPool();

    Worker& worker() const noexcept { return worker_; }

    bool reserve() noexcept { return blocks_.reserve(); }

    /// Whether `create` will neither fail nor call the client.
    bool has_spare(const Reporting& reporting) const noexcept {
        return reporting.external != nullptr || blocks_.has_spare();
    }

    /// Null, with a message logged, if memory has run out.
    [[gnu::always_inline]] Request* create(const Reporting& reporting) noexcept {
        void* block =
            reporting.external != nullptr ? &Request::from(reporting.external) : blocks_.get();
        if (block == nullptr) [[unlikely]]
            return out_of_memory();
        return new (block) Request(*this, reporting);
    }

    /// A request that no client sees, which is recycled when it ends. Null if memory has run out.
    Request* create_internal(const Callback& callback) noexcept;

    /// Makes a request with its cursor open, and gives it to `start`, which begins the operation
    /// or completes it. If `start` returns an error instead, the call fails without a callback.
    /// Returns what the posting call returns.
    template <class Start>
    [[gnu::always_inline]] ucs_status_ptr_t post(const Buffer& buffer, Cursor::Use use,
                                                 const Reporting& reporting,
                                                 Start&& start) noexcept {
        Request* request = create(reporting);
        if (request == nullptr) [[unlikely]]
            return UCS_STATUS_PTR(UCS_ERR_NO_MEMORY);
        Status status = request->data.open(buffer, use, &reentry_);
        if (status == UCS_OK) [[likely]] {
            if constexpr (std::is_void_v<decltype(start(*request))>)
                start(*request);
            else
                status = start(*request);
        }
        if (status != UCS_OK) [[unlikely]] {
            request->complete(status);
            return drop(*request);
        }
        return settle(*request, reporting);
    }

    /// What a posting call returns when it had nothing to wait for.
    ucs_status_ptr_t succeed(const Reporting& reporting) noexcept;

    /// The last step of a posting call, which returns the result.
    [[gnu::always_inline]] ucs_status_ptr_t settle(Request& request,
                                                   const Reporting& reporting) noexcept {
        request.posting = false;
        const Status status = request.status.load(std::memory_order_relaxed);
        if (status == UCS_INPROGRESS)
            return request.client_handle();
        if (reporting.tag_info != nullptr)
            *reporting.tag_info = request.info;
        if (reporting.length != nullptr)
            *reporting.length = request.info.length;
        if (!reporting.always_request)
            return drop(request);
        if (status != UCS_OK) [[unlikely]]
            loss::check_request(request, status);
        void* handle = request.client_handle();
        request.callback(handle, status, {request.info.sender_tag, request.info.length});
        return handle;
    }

    /// The client lets go. A request that has not ended goes on, and is recycled when it does.
    void release(Request& request) noexcept {
        if (std::exchange(request.released, true))
            return;
        if (request.status.load(std::memory_order_relaxed) != UCS_INPROGRESS)
            recycle(request);
    }

    /// The same for one that is known to be the pool's, and to have ended.
    void release_ended(Request& request) noexcept {
        if (!std::exchange(request.released, true))
            blocks_.put(&request);
    }

    void recycle(Request& request) noexcept {
        // What `ucp_request_alloc` gave comes back as an external request.
        if (!request.external || blocks_.owns(&request))
            blocks_.put(&request);
    }

private:
    ucs_status_ptr_t drop(Request& request) noexcept {
        const Status status = request.status.load(std::memory_order_relaxed);
        if (!request.external)
            blocks_.put(&request);
        return UCS_STATUS_PTR(status);
    }

    [[gnu::cold]] static Request* out_of_memory() noexcept;

    ucs::Pool blocks_;
    Worker& worker_;
    Reentry& reentry_;
    ucp_request_cleanup_callback_t cleanup_;
};

/// Releases what a posting call returned, if that is a request.
inline void let_go(ucs_status_ptr_t posted) noexcept {
    if (UCS_PTR_IS_PTR(posted))
        Request::from(posted).pool->release(Request::from(posted));
}

inline void Request::complete(Status result) noexcept {
    result = data.close(result);
    if (posting)
        return status.store(result, std::memory_order_relaxed);
    if (result != UCS_OK) [[unlikely]]
        loss::check_request(*this, result);
    announce(result);
}

[[gnu::always_inline]] inline void Request::announce(Status result) noexcept {
    if (callback.shape == Callback::Shape::none && !released) {
        status.store(result, std::memory_order_release);
        return;
    }
    // Once the status is visible the request may be freed or reused, so nothing is read after it.
    const Callback call = callback;
    const ucp_tag_recv_info_t received{info.sender_tag, info.length};
    RequestPool* const recycler = released ? pool : nullptr;
    status.store(result, std::memory_order_release);
    call(client_handle(), result, received);
    if (recycler != nullptr)
        recycler->recycle(*this);
}

} // namespace weft::ucp
