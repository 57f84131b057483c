#include "ucp/abi/translate.hpp"
#include "ucp/connect/client.hpp"
#include "ucp/connect/close.hpp"
#include "ucp/connect/server.hpp"
#include "ucp/proto/rma/flush.hpp"

using namespace weft;
using namespace weft::ucp;

namespace {

/// Applies the fields that can change during an endpoint's life.
void apply(const ucp_ep_params_t& params, EndpointOptions& options) noexcept {
    options.on_failure =
        abi::field(params, UCP_EP_PARAM_FIELD_ERR_HANDLER, params.err_handler, options.on_failure);
    // The handler's argument and the user data are one value, and the second wins.
    options.on_failure.arg =
        abi::field(params, UCP_EP_PARAM_FIELD_USER_DATA, params.user_data,
                   options.on_failure.arg != nullptr ? options.on_failure.arg : options.user_data);
    options.user_data = options.on_failure.arg;
}

ucp_err_handling_mode_t error_mode(const ucp_ep_params_t& params) noexcept {
    return abi::field(params, UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE, params.err_mode,
                      UCP_ERR_HANDLING_MODE_NONE);
}

Endpoint& open_endpoint(Worker& worker, const ucp_ep_params_t& params) {
    const unsigned flags = abi::field(params, UCP_EP_PARAM_FIELD_FLAGS, params.flags);
    EndpointOptions options{.guarded = error_mode(params) != UCP_ERR_HANDLING_MODE_NONE,
                            .fails_over = error_mode(params) == UCP_ERR_HANDLING_MODE_FAILOVER,
                            .no_loopback = (flags & UCP_EP_PARAMS_FLAGS_NO_LOOPBACK) != 0,
                            .name = abi::name_field(params, UCP_EP_PARAM_FIELD_NAME)};
    apply(params, options);
    if ((params.field_mask & UCP_EP_PARAM_FIELD_CONN_REQUEST) != 0) {
        abi::require(params.conn_request, "conn_request");
        return accept_client(worker, ConnectionRequest::take(params.conn_request),
                             std::move(options));
    }
    if ((params.field_mask & UCP_EP_PARAM_FIELD_SOCK_ADDR) != 0) {
        SocketEnds ends{.remote = abi::socket_address(params.sockaddr, "sockaddr")};
        if ((params.field_mask & UCP_EP_PARAM_FIELD_LOCAL_SOCK_ADDR) != 0)
            ends.local = abi::socket_address(params.local_sockaddr, "local_sockaddr");
        const bool sends_id = (flags & UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID) != 0;
        return call_server(worker, ends, sends_id ? worker.options().client_id : 0,
                           std::move(options));
    }
    if ((params.field_mask & UCP_EP_PARAM_FIELD_REMOTE_ADDRESS) == 0)
        throw ucs::Error(UCS_ERR_INVALID_PARAM,
                         "no peer is given; set UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, "
                         "UCP_EP_PARAM_FIELD_SOCK_ADDR or UCP_EP_PARAM_FIELD_CONN_REQUEST");
    return worker.peers.open(Address::unpack(params.address), std::move(options));
}

void report_transports(const Endpoint& endpoint, ucp_transports_t& transports) noexcept {
    const unsigned capacity = std::exchange(transports.num_entries, 0);
    const auto add = [&](std::string_view transport, std::string_view device) {
        const ucp_transport_entry_t entry{transport.data(), device.data()};
        if (transports.num_entries < capacity)
            std::memcpy(reinterpret_cast<std::byte*>(transports.entries) +
                            transports.num_entries++ * transports.entry_size,
                        &entry, std::min(transports.entry_size, sizeof entry));
    };
    const Peer& peer = endpoint.peer();
    const uct::Attributes& lane = endpoint.plan().attributes;
    if (!peer.is_stand_in())
        add(lane.transport, lane.device);
    if (endpoint.plan().bulk && lane.bulk != lane.transport)
        add(lane.bulk, lane.device);
    for (const Paths::Path& path : peer.lane.paths.all())
        if (path.is_ready() && path.channel != &peer.lane.channel())
            add(path.channel->attributes().transport, path.channel->attributes().device);
}

ucs_status_ptr_t close_handle(ucp_ep_h handle, bool force, const Reporting& reporting) noexcept {
    WEFT_PROFILE(call, "close endpoint", 0);
    Endpoint& endpoint = Endpoint::from(handle);
    const Worker::ScopedLock lock(endpoint.worker());
    return close_endpoint(endpoint, force ? CloseMode::force : CloseMode::graceful, reporting);
}

/// Spares a flush with nothing to wait for its request.
[[gnu::always_inline]] inline bool flushed_at_once(ucp_ep_h handle) noexcept {
    const Endpoint& endpoint = Endpoint::from(handle);
    if (const Worker::ShortPath path(endpoint.worker());
        !path || endpoint.status() != UCS_OK || !rma::is_flushed(endpoint.peer()))
        return false;
    rma::drain_stores();
    return true;
}

[[gnu::noinline]] ucs_status_ptr_t flush_endpoint(ucp_ep_h handle,
                                                  const Reporting& reporting) noexcept {
    WEFT_PROFILE(call, "flush", 0);
    Endpoint& endpoint = Endpoint::from(handle);
    const Worker::ScopedLock lock(endpoint.worker());
    return rma::flush(endpoint, reporting);
}

[[gnu::noinline]] ucs_status_ptr_t flush_nbx(ucp_ep_h handle,
                                             const ucp_request_param_t* param) noexcept {
    return flush_endpoint(handle, abi::Parameters(param).reporting(Callback::Shape::send_nbx));
}

} // namespace

WEFT_API ucs_status_t ucp_ep_create(ucp_worker_h worker, const ucp_ep_params_t* params,
                                    ucp_ep_h* ep_p) {
    return abi::catching(__func__, [&] {
        abi::require(params, "params");
        abi::require(ep_p, "ep_p");
        WEFT_PROFILE(call, "create endpoint", 0);
        Worker::from(worker).context().look_for_memory_driver();
        const Worker::ScopedLock lock(Worker::from(worker));
        *ep_p = open_endpoint(Worker::from(worker), *params).handle();
    });
}

WEFT_API ucs_status_ptr_t ucp_ep_modify_nb(ucp_ep_h ep, const ucp_ep_params_t* params) {
    return UCS_STATUS_PTR(abi::catching(__func__, [&] {
        abi::require(params, "params");
        Endpoint& endpoint = Endpoint::from(ep);
        const Worker::ScopedLock lock(endpoint.worker());
        if ((params->field_mask &
             (UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_SOCK_ADDR |
              UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE)) != 0)
            throw ucs::Error(UCS_ERR_INVALID_PARAM, "an endpoint's peer and error handling mode "
                                                    "can't change; create another endpoint");
        if (endpoint.options().permanent)
            throw ucs::Error(endpoint.status(), "this reply endpoint's peer has gone");
        apply(*params, endpoint.options());
        endpoint.note_error_handling();
    }));
}

WEFT_API ucs_status_t ucp_ep_query(ucp_ep_h ep, ucp_ep_attr_t* attr) {
    Endpoint& endpoint = Endpoint::from(ep);
    const Worker::ScopedLock lock(endpoint.worker());
    if ((attr->field_mask & UCP_EP_ATTR_FIELD_NAME) != 0)
        abi::copy_name(attr->name, endpoint.options().name);
    if ((attr->field_mask & UCP_EP_ATTR_FIELD_USER_DATA) != 0)
        attr->user_data = endpoint.options().user_data;
    if ((attr->field_mask & UCP_EP_ATTR_FIELD_TRANSPORTS) != 0)
        report_transports(endpoint, attr->transports);
    const bool wants_local = (attr->field_mask & UCP_EP_ATTR_FIELD_LOCAL_SOCKADDR) != 0;
    const bool wants_remote = (attr->field_mask & UCP_EP_ATTR_FIELD_REMOTE_SOCKADDR) != 0;
    const SocketEnds* ends = endpoint.options().sockets.get();
    if (ends == nullptr)
        return wants_local || wants_remote ? UCS_ERR_NOT_CONNECTED : UCS_OK;
    if (wants_local)
        ends->local.copy_to(attr->local_sockaddr);
    if (wants_remote)
        ends->remote.copy_to(attr->remote_sockaddr);
    return UCS_OK;
}

WEFT_API ucs_status_t ucp_ep_evaluate_perf(ucp_ep_h ep, const ucp_ep_evaluate_perf_param_t* param,
                                           ucp_ep_evaluate_perf_attr_t* attr) {
    return abi::catching(__func__, [&] {
        if ((param->field_mask & UCP_EP_PERF_PARAM_FIELD_MESSAGE_SIZE) == 0)
            throw ucs::Error(UCS_ERR_INVALID_PARAM,
                             "no size is given; set UCP_EP_PERF_PARAM_FIELD_MESSAGE_SIZE");
        const Worker::ScopedLock lock(Endpoint::from(ep).worker());
        if ((attr->field_mask & UCP_EP_PERF_ATTR_FIELD_ESTIMATED_TIME) != 0)
            attr->estimated_time = Endpoint::from(ep).plan().estimate(param->message_size);
    });
}

WEFT_API void ucp_ep_print_info(ucp_ep_h ep, FILE* stream) {
    abi::catching(__func__, [&] {
        const Worker::ScopedLock lock(Endpoint::from(ep).worker());
        abi::print_info(stream, Endpoint::from(ep).describe());
    });
}

WEFT_API ucs_status_ptr_t ucp_ep_close_nbx(ucp_ep_h ep, const ucp_request_param_t* param) {
    const abi::Parameters parameters(param);
    return close_handle(ep, (parameters.flags() & UCP_EP_CLOSE_FLAG_FORCE) != 0,
                        parameters.reporting(Callback::Shape::send_nbx));
}

WEFT_API ucs_status_ptr_t ucp_ep_close_nb(ucp_ep_h ep, unsigned mode) {
    return close_handle(ep, mode == UCP_EP_CLOSE_MODE_FORCE, {});
}

WEFT_API ucs_status_ptr_t ucp_disconnect_nb(ucp_ep_h ep) {
    return close_handle(ep, false, {});
}

WEFT_API void ucp_ep_destroy(ucp_ep_h ep) {
    Worker& worker = Worker::of(Endpoint::from(ep).worker());
    worker.wait_for(close_handle(ep, false, {}));
}

WEFT_API ucs_status_ptr_t ucp_ep_flush_nbx(ucp_ep_h ep, const ucp_request_param_t* param) {
    const abi::Parameters parameters(param);
    if (!parameters.has(UCP_OP_ATTR_FLAG_NO_IMM_CMPL) && flushed_at_once(ep))
        return nullptr;
    return flush_nbx(ep, param);
}

WEFT_API ucs_status_ptr_t ucp_ep_flush_nb(ucp_ep_h ep, unsigned /*flags*/, ucp_send_callback_t cb) {
    return flushed_at_once(ep) ? nullptr : flush_endpoint(ep, abi::legacy_reporting(cb));
}

WEFT_API ucs_status_t ucp_ep_flush(ucp_ep_h ep) {
    Worker& worker = Worker::of(Endpoint::from(ep).worker());
    return flushed_at_once(ep) ? UCS_OK : worker.wait_for(flush_endpoint(ep, {}));
}
