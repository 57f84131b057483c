#pragma once

#include "ucp/proto/rma/rma.hpp"
#include "ucp/worker/worker.hpp"
#include "ucs/c_api.hpp"

#include <cstdio>

/// What the `extern "C"` functions share. They check, translate and call, and hold no logic.
/// They read only the fields that a mask names, and ignore bits that they don't know.

struct ucp_config {
    weft::ucs::config::Source source;
    std::string prefix;
};

namespace weft::ucp::abi {

inline Context& context_of(ucp_context_h handle) noexcept {
    return *reinterpret_cast<Context*>(handle);
}

using ucs::catching, ucs::require;

/// Throws unless the caller has given an IPv4 or IPv6 address.
ucs::net::SocketAddress socket_address(const ucs_sock_addr_t& given, const char* name);

/// For a function that this version lacks: says so once, and gives `UCS_ERR_UNSUPPORTED`.
Status unsupported(const char* function) noexcept;

/// A copy for the client to `free`, padded with zeros to `size`. Throws `std::bad_alloc`.
void* copy_for_client(ucs::Bytes bytes, std::size_t size);

void copy_name(std::span<char> target, std::string_view name) noexcept;

/// Prints lines as comments, which is how clients expect the `print_info` functions to look.
void print_info(std::FILE* stream, const std::vector<std::string>& lines);

/// A field of a parameter struct if its mask has the bit, or else `otherwise`.
template <class Params, class T>
T field(const Params& params, std::uint64_t bit, const T& value,
        std::type_identity_t<T> otherwise = {}) noexcept {
    return (params.field_mask & bit) != 0 ? value : otherwise;
}

template <class Params>
std::string name_field(const Params& params, std::uint64_t bit) {
    const char* name = field(params, bit, params.name);
    return name != nullptr ? std::string(name, ::strnlen(name, UCP_ENTITY_NAME_MAX - 1)) : "";
}

/// The parameters of an `_nbx` call. Null stands for none.
class Parameters {
public:
    explicit Parameters(const ucp_request_param_t* param) noexcept
        : param_(param), mask_(param != nullptr ? param->op_attr_mask : 0) {}

    bool has(std::uint32_t bits) const noexcept { return (mask_ & bits) != 0; }

    std::uint32_t flags() const noexcept {
        return has(UCP_OP_ATTR_FIELD_FLAGS) ? param_->flags : 0;
    }

    /// A short path runs only while no memory type needs finding, and so may assume the host.
    Buffer buffer(const void* base, std::size_t count,
                  ucs_memory_type_t assumed = UCS_MEMORY_TYPE_UNKNOWN) const noexcept {
        return {const_cast<void*>(base), count, datatype(),
                has(UCP_OP_ATTR_FIELD_MEMORY_TYPE) ? param_->memory_type : assumed};
    }

    /// The same for one that has seen that no memory type is given.
    Buffer host_buffer(const void* base, std::size_t count) const noexcept {
        return {const_cast<void*>(base), count, datatype(), UCS_MEMORY_TYPE_HOST};
    }

    /// Whether a send may take a short path.
    bool allow_short_send() const noexcept {
        return !has(UCP_OP_ATTR_FLAG_NO_IMM_CMPL | UCP_OP_ATTR_FIELD_MEMORY_TYPE);
    }

    void* external_request() const noexcept {
        return has(UCP_OP_ATTR_FIELD_REQUEST) ? param_->request : nullptr;
    }

    /// Only with `UCP_OP_ATTR_FIELD_CALLBACK`.
    [[gnu::always_inline]] Callback callback(Callback::Shape shape) const noexcept {
        return {shape, param_->cb.send,
                has(UCP_OP_ATTR_FIELD_USER_DATA) ? param_->user_data : nullptr};
    }

    [[gnu::always_inline]] Reporting reporting(Callback::Shape shape) const noexcept {
        Reporting result{
            .external = external_request(),
            .always_request = has(UCP_OP_ATTR_FLAG_NO_IMM_CMPL),
            .immediate_only = has(UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL),
        };
        if (has(UCP_OP_ATTR_FIELD_CALLBACK))
            result.callback = callback(shape);
        if (has(UCP_OP_ATTR_FIELD_RECV_INFO) && shape == Callback::Shape::tag_nbx)
            result.tag_info = param_->recv_info.tag_info;
        if (has(UCP_OP_ATTR_FIELD_RECV_INFO) && shape == Callback::Shape::am_nbx)
            result.length = param_->recv_info.length;
        return result;
    }

private:
    ucp_datatype_t datatype() const noexcept {
        return has(UCP_OP_ATTR_FIELD_DATATYPE) ? param_->datatype : ucp_dt_make_contig(1);
    }

    const ucp_request_param_t* param_;
    std::uint32_t mask_;
};

/// The older calls' way to give a buffer, and to be told of a send's end.
inline Buffer legacy_buffer(const void* base, std::size_t count, ucp_datatype_t datatype) noexcept {
    return {const_cast<void*>(base), count, datatype, UCS_MEMORY_TYPE_UNKNOWN};
}

inline Reporting legacy_reporting(ucp_send_callback_t callback) noexcept {
    return {.callback = {Callback::Shape::send, callback}};
}

inline rma::Target target_of(std::uint64_t address, ucp_rkey_h rkey) noexcept {
    return {reinterpret_cast<const RemoteKey*>(rkey), address};
}

inline Status wait_for(ucp_ep_h ep, ucs_status_ptr_t operation) noexcept {
    return Worker::of(Endpoint::from(ep).worker()).wait_for(operation);
}

} // namespace weft::ucp::abi
