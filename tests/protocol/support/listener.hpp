#pragma once

#include "tests/protocol/support/link.hpp"
#include "tests/protocol/support/socket.hpp"

#include <deque>

namespace weft::test {

/// A listener on loopback that collects its requests.
class Listener {
public:
    explicit Listener(const Worker& worker, const Loopback& where = Loopback());
    ~Listener() { destroy(); }
    Listener(const Listener&) = delete;
    Listener& operator=(const Listener&) = delete;

    operator ucp_listener_h() const { return handle_; }
    Loopback address() const;
    void destroy();

    /// Waits for the next request.
    ucp_conn_request_h next(const Driver& driver);

    std::deque<ucp_conn_request_h> requests;

private:
    const Worker& worker_;
    ucp_listener_h handle_ = nullptr;
};

/// For `Endpoint`'s constructor. They last as long as their argument.
ucp_ep_params_t calling(const Loopback& server, unsigned more_flags = 0);
ucp_ep_params_t accepting(ucp_conn_request_h request);

} // namespace weft::test
