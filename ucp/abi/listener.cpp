#include "ucp/connect/listener.hpp"
#include "ucp/abi/translate.hpp"

using namespace weft;
using namespace weft::ucp;

namespace {

Listener::Handlers handlers_from(const ucp_listener_params_t& params) {
    const Listener::Handlers handlers{
        abi::field(params, UCP_LISTENER_PARAM_FIELD_CONN_HANDLER, params.conn_handler),
        abi::field(params, UCP_LISTENER_PARAM_FIELD_ACCEPT_HANDLER, params.accept_handler)};
    if ((handlers.request.cb != nullptr) == (handlers.accepted.cb != nullptr))
        throw ucs::Error(UCS_ERR_INVALID_PARAM,
                         "give exactly one of conn_handler and accept_handler, and set its field");
    return handlers;
}

} // namespace

WEFT_API ucs_status_t ucp_listener_create(ucp_worker_h worker, const ucp_listener_params_t* params,
                                          ucp_listener_h* listener_p) {
    return abi::catching(__func__, [&] {
        abi::require(params, "params");
        abi::require(listener_p, "listener_p");
        const ucs::net::SocketAddress address = abi::socket_address(
            abi::field(*params, UCP_LISTENER_PARAM_FIELD_SOCK_ADDR, params->sockaddr), "sockaddr");
        const Worker::ScopedLock lock(Worker::from(worker));
        *listener_p = connect::manager_of(Worker::from(worker))
                          .add<Listener>(address, handlers_from(*params))
                          .handle();
    });
}

WEFT_API void ucp_listener_destroy(ucp_listener_h listener) {
    if (listener == nullptr)
        return;
    const Worker::ScopedLock lock(Listener::from(listener).worker());
    Listener::from(listener).close();
}

WEFT_API ucs_status_t ucp_listener_query(ucp_listener_h listener, ucp_listener_attr_t* attr) {
    return abi::catching(__func__, [&] {
        abi::require(listener, "listener");
        abi::require(attr, "attr");
        if ((attr->field_mask & UCP_LISTENER_ATTR_FIELD_SOCKADDR) != 0)
            Listener::from(listener).address().copy_to(attr->sockaddr);
    });
}

WEFT_API ucs_status_t ucp_listener_reject(ucp_listener_h /*listener*/,
                                          ucp_conn_request_h conn_request) {
    return abi::catching(__func__, [&] {
        abi::require(conn_request, "conn_request");
        ConnectionRequest::take(conn_request);
    });
}

WEFT_API ucs_status_t ucp_conn_request_query(ucp_conn_request_h conn_request,
                                             ucp_conn_request_attr_t* attr) {
    return abi::catching(__func__, [&] {
        abi::require(conn_request, "conn_request");
        abi::require(attr, "attr");
        const ConnectionRequest& request = ConnectionRequest::from(conn_request);
        if ((attr->field_mask & UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ADDR) != 0)
            request.ends.remote.copy_to(attr->client_address);
        if ((attr->field_mask & UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ID) != 0)
            attr->client_id = request.knock.client_id;
    });
}
