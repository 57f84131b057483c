#pragma once

#include "ucp/core/request.hpp"
#include "ucs/pool.hpp"

namespace weft::ucp {

/// The client's own area behind each pooled request.
struct ClientArea {
    std::size_t size = 0;
    ucp_request_init_callback_t init = nullptr;
    ucp_request_cleanup_callback_t cleanup = nullptr;
};

/// Makes a worker's requests, and takes them from the posting call to their release. The client's
/// area is set up once per block, and is never cleared or moved.
class RequestPool {
public:
    RequestPool(WorkerCore& owner, Reentry& reentry, const ClientArea& area);
    ~RequestPool();

    WorkerCore& worker() const noexcept { return worker_; }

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
    WorkerCore& worker_;
    Reentry& reentry_;
    ucp_request_cleanup_callback_t cleanup_;
};

/// Releases what a posting call returned, if that is a request.
inline void let_go(ucs_status_ptr_t posted) noexcept {
    if (UCS_PTR_IS_PTR(posted))
        Request::from(posted).pool->release(Request::from(posted));
}

inline void Request::complete(Status result) noexcept {
    kind = RequestKind::none;
    result = data.close(result);
    if (posting)
        return status.store(result, std::memory_order_relaxed);
    if (result != UCS_OK) [[unlikely]]
        loss::check_request(*this, result);
    announce(result);
}

[[gnu::always_inline]] inline void Request::fill(ucs::Bytes message) noexcept {
    info.length = message.size();
    complete(message.size() <= data.length() ? data.unpack(message) : truncated());
}

// Once the status is visible the request may be freed or reused, so nothing is read after it.
[[gnu::always_inline]] inline void Request::announce(Status result) noexcept {
    if (released ||
        (callback.shape != Callback::Shape::none && callback.shape != Callback::Shape::tag_nbx))
        return announce_other(result);
    if (callback.shape == Callback::Shape::none)
        return status.store(result, std::memory_order_release);
    const auto function = callback.as<ucp_tag_recv_nbx_callback_t>();
    void* const user_data = callback.user_data;
    const ucp_tag_recv_info_t received{info.sender_tag, info.length};
    status.store(result, std::memory_order_release);
    function(client_handle(), result, &received, user_data);
}

} // namespace weft::ucp
