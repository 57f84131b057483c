#include "tests/protocol/support/listener.hpp"

namespace weft::test {

Listener::Listener(const Worker& worker, const Loopback& where) : worker_(worker) {
    const ucp_listener_params_t params{
        .field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
        .sockaddr = where,
        .conn_handler = {[](ucp_conn_request_h request, void* self) {
                             static_cast<Listener*>(self)->requests.push_back(request);
                         },
                         this}};
    expect_ok(ucp_listener_create(worker, &params, &handle_));
}

Loopback Listener::address() const {
    ucp_listener_attr_t attr{.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR};
    expect_ok(ucp_listener_query(handle_, &attr));
    return Loopback(attr.sockaddr);
}

void Listener::destroy() {
    if (handle_ != nullptr && worker_.alive())
        ucp_listener_destroy(std::exchange(handle_, nullptr));
}

ucp_conn_request_h Listener::next(const Driver& driver) {
    driver.until([&] { return !requests.empty(); });
    ucp_conn_request_h request = requests.front();
    requests.pop_front();
    return request;
}

ucp_ep_params_t calling(const Loopback& server, unsigned more_flags) {
    return {.field_mask = UCP_EP_PARAM_FIELD_SOCK_ADDR | UCP_EP_PARAM_FIELD_FLAGS,
            .flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER | more_flags,
            .sockaddr = server};
}

ucp_ep_params_t accepting(ucp_conn_request_h request) {
    return {.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST, .conn_request = request};
}

} // namespace weft::test
