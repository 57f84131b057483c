#include "tests/protocol/support/objects.hpp"

#include <unistd.h>

#include <cstdlib>
#include <memory>

namespace weft::test {

namespace {

/// The tests choose their own settings, whatever a site or a shell has exported.
[[gnu::constructor]] void forget_inherited_settings() {
    std::vector<std::string> names;
    for (char** item = environ; *item; ++item) {
        const std::string_view entry = *item;
        if ((entry.starts_with("WEFT_") && !entry.starts_with("WEFT_TEST_")) ||
            entry.starts_with("UCX_"))
            names.emplace_back(entry.substr(0, entry.find('=')));
    }
    for (const std::string& name : names)
        ::unsetenv(name.c_str());
    // Nothing listens on a real network, even where a test has no namespace of its own.
    ::setenv("WEFT_NET_DEVICES", "lo", 1);
}

} // namespace

ucp_params_t context_params() {
    return {.field_mask = UCP_PARAM_FIELD_FEATURES,
            .features = UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_RMA | UCP_FEATURE_AMO32 |
                        UCP_FEATURE_AMO64 | UCP_FEATURE_WAKEUP | UCP_FEATURE_STREAM};
}

ucp_params_t polling_params() {
    ucp_params_t params = context_params();
    params.features &= ~std::uint64_t{UCP_FEATURE_WAKEUP};
    return params;
}

Context::Context(const Settings& settings, const ucp_params_t& params, const char* prefix) {
    ucp_config_t* config = nullptr;
    expect_ok(ucp_config_read(prefix, nullptr, &config));
    const std::unique_ptr<ucp_config_t, void (*)(ucp_config_t*)> owner(config, ucp_config_release);
    for (const auto& [name, value] : settings)
        expect_ok(ucp_config_modify(config, name.c_str(), value.c_str()));
    expect_ok(ucp_init(&params, config, &handle_));
}

ucp_worker_params_t in_thread_mode(ucs_thread_mode_t mode) {
    return {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE, .thread_mode = mode};
}

Worker::Worker(const Context& context, const ucp_worker_params_t& params)
    : shared_((params.field_mask & UCP_WORKER_PARAM_FIELD_THREAD_MODE) &&
              params.thread_mode == UCS_THREAD_MODE_MULTI) {
    expect_ok(ucp_worker_create(context, &params, &handle_));
}

Address Worker::address() const {
    ucp_worker_attr_t attr{.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    expect_ok(ucp_worker_query(handle_, &attr));
    Address bytes(reinterpret_cast<const char*>(attr.address), attr.address_length);
    ucp_worker_release_address(handle_, attr.address);
    return bytes;
}

void Worker::destroy() {
    if (alive())
        ucp_worker_destroy(std::exchange(handle_, nullptr));
}

Endpoint::Endpoint(const Worker& worker, const Address& peer, ucp_err_handling_mode_t mode)
    : worker_(worker) {
    create({.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
            .address = reinterpret_cast<const ucp_address_t*>(peer.data())},
           mode);
}

void Endpoint::create(ucp_ep_params_t params, ucp_err_handling_mode_t mode) {
    if (mode != UCP_ERR_HANDLING_MODE_NONE) {
        params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
        params.err_mode = mode;
        params.err_handler.arg = this;
        params.err_handler.cb = [](void* arg, ucp_ep_h failed, ucs_status_t status) {
            Endpoint& self = *static_cast<Endpoint*>(arg);
            // The wrong handle is recorded as success, which no test accepts.
            self.errors_.push_back(failed == self.handle_ ? status : UCS_OK);
            if (self.on_error_)
                self.on_error_();
        };
    }
    expect_ok(ucp_ep_create(worker_, &params, &handle_));
}

Endpoint::~Endpoint() {
    if (!handle_ || !worker_.alive())
        return;
    void* request = ucp_ep_close_nb(handle_, UCP_EP_CLOSE_MODE_FORCE);
    if (UCS_PTR_IS_PTR(request))
        ucp_request_free(request);
}

ucs_status_t try_connect(ucp_worker_h worker, const void* address, ucp_ep_h* endpoint) {
    const ucp_ep_params_t params{.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                 .address = static_cast<const ucp_address_t*>(address)};
    return ucp_ep_create(worker, &params, endpoint);
}

} // namespace weft::test
