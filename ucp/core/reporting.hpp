#pragma once

#include "ucs/error.hpp"

#include <ucp/api/ucp.h>

namespace weft::ucp {

using ucs::Status;

/// A client's completion callback, in any of the API's shapes. `part` is Weft's own, and ends a
/// part of a `Composite`.
struct Callback {
    enum class Shape : std::uint8_t { none, send, send_nbx, tag, tag_nbx, am_nbx, stream, part };

    Callback() = default;
    template <class Function>
    Callback(Shape shape_if_set, Function* pointer, void* data = nullptr) noexcept
        : shape(pointer != nullptr ? shape_if_set : Shape::none),
          function(reinterpret_cast<void (*)()>(pointer)), user_data(data) {}

    void operator()(void* request, Status status, ucp_tag_recv_info_t info) const noexcept {
        switch (shape) {
        case Shape::none: break;
        case Shape::tag_nbx:
            as<ucp_tag_recv_nbx_callback_t>()(request, status, &info, user_data);
            break;
        case Shape::send: as<ucp_send_callback_t>()(request, status); break;
        case Shape::part:
        case Shape::send_nbx: as<ucp_send_nbx_callback_t>()(request, status, user_data); break;
        case Shape::tag: as<ucp_tag_recv_callback_t>()(request, status, &info); break;
        case Shape::stream: as<ucp_stream_recv_callback_t>()(request, status, info.length); break;
        case Shape::am_nbx:
            as<ucp_am_recv_data_nbx_callback_t>()(request, status, info.length, user_data);
            break;
        }
    }

    template <class Pointer>
    Pointer as() const noexcept {
        return reinterpret_cast<Pointer>(function);
    }

    Shape shape = Shape::none;
    void (*function)() = nullptr;
    void* user_data = nullptr;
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

} // namespace weft::ucp
