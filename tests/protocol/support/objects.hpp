#pragma once

#include "tests/protocol/support/expect.hpp"
#include "tests/protocol/support/variant.hpp"

#include <ucp/api/ucp.h>

#include <functional>
#include <string>
#include <utility>
#include <vector>

// Owners of the API's handles. Each throws if it can't be made, and converts to its handle.

namespace weft::test {

/// Asks for tags, active messages, streams, one-sided operations and wake-up.
ucp_params_t context_params();

/// The same without wake-up, as MPI libraries ask.
ucp_params_t polling_params();

class Context {
public:
    explicit Context(const Settings& settings = {}, const ucp_params_t& params = context_params(),
                     const char* prefix = nullptr);
    ~Context() { ucp_cleanup(handle_); }
    Context(const Context&) = delete;
    Context& operator=(const Context&) = delete;

    operator ucp_context_h() const { return handle_; }

private:
    ucp_context_h handle_ = nullptr;
};

/// The bytes of a worker's address.
using Address = std::string;

ucp_worker_params_t in_thread_mode(ucs_thread_mode_t mode);

class Worker {
public:
    explicit Worker(const Context& context, const ucp_worker_params_t& params = {});
    ~Worker() { destroy(); }
    Worker(const Worker&) = delete;
    Worker& operator=(const Worker&) = delete;

    operator ucp_worker_h() const { return handle_; }
    Address address() const;
    /// Whether other threads may be inside the worker.
    bool shared() const { return shared_; }

    /// Ends the worker early, and with it the handles of its endpoints and requests.
    void destroy();
    bool alive() const { return handle_ != nullptr; }

private:
    ucp_worker_h handle_ = nullptr;
    bool shared_;
};

/// Closed by force at the end of its life, unless it has been released.
class Endpoint {
public:
    Endpoint(const Worker& worker, const Address& peer,
             ucp_err_handling_mode_t mode = UCP_ERR_HANDLING_MODE_NONE);
    /// However `params` names the peer. It handles errors.
    Endpoint(const Worker& worker, const ucp_ep_params_t& params) : worker_(worker) {
        create(params, UCP_ERR_HANDLING_MODE_PEER);
    }
    ~Endpoint();
    Endpoint(const Endpoint&) = delete;
    Endpoint& operator=(const Endpoint&) = delete;

    operator ucp_ep_h() const { return handle_; }
    const Worker& worker() const { return worker_; }
    /// Gives up the handle, for a call that closes it.
    ucp_ep_h release() { return std::exchange(handle_, nullptr); }

    /// What the error handler has been told. Only UCP_ERR_HANDLING_MODE_PEER installs it.
    const std::vector<ucs_status_t>& errors() const { return errors_; }
    /// Sets something more for the error handler to do.
    void on_error(std::function<void()> action) { on_error_ = std::move(action); }

private:
    void create(ucp_ep_params_t params, ucp_err_handling_mode_t mode);

    const Worker& worker_;
    ucp_ep_h handle_ = nullptr;
    std::vector<ucs_status_t> errors_;
    std::function<void()> on_error_;
};

/// ucp_ep_create() with nothing but an address. The worker is left to free the endpoint.
ucs_status_t try_connect(ucp_worker_h worker, const void* address, ucp_ep_h* endpoint);

} // namespace weft::test
