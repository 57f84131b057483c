#pragma once

#include "ucp/connect/connection_manager.hpp"
#include "ucp/connect/introduction.hpp"
#include "ucp/endpoint.hpp"

#include <mutex>

namespace weft::ucp {

class Listener;

/// A client that has knocked, and waits for the application's decision. Any worker may accept it,
/// on any thread. Destroying it with the socket still in it rejects the client.
struct ConnectionRequest {
    ~ConnectionRequest();

    static ConnectionRequest& from(ucp_conn_request_h handle) noexcept {
        return *reinterpret_cast<ConnectionRequest*>(handle);
    }

    /// Takes it from its listener.
    static std::unique_ptr<ConnectionRequest> take(ucp_conn_request_h handle) noexcept;

    ucs::Fd socket;
    SocketEnds ends;
    introduction::Knock knock;
    Listener* listener = nullptr;
};

/// A socket that anyone may knock at. Until they have, they cost little and are few.
class Listener final : public SocketHandler {
public:
    /// One of the two is set.
    struct Handlers {
        ucp_listener_conn_handler_t request;
        ucp_listener_accept_handler_t accepted;
    };

    /// Throws `ucs::Error`.
    Listener(ConnectionManager& manager, const ucs::net::SocketAddress& address,
             const Handlers& handlers);

    /// Rejects the requests that are undecided.
    ~Listener() override;

    static Listener& from(ucp_listener_h handle) noexcept {
        return *reinterpret_cast<Listener*>(handle);
    }
    ucp_listener_h handle() noexcept { return reinterpret_cast<ucp_listener_h>(this); }

    ucs::net::SocketAddress address() const noexcept {
        return ucs::net::SocketAddress::local_of(fd());
    }

private:
    friend struct ConnectionRequest;
    class Visitor;

    void on_ready() override;
    void on_deadline() override { wait_for(EPOLLIN); }
    void on_trouble(Status status, const char* what) noexcept override;

    /// The application may destroy the listener inside it.
    void announce(std::unique_ptr<ConnectionRequest> request);

    Handlers handlers_;
    ucs::List<Visitor> visitors_; ///< the oldest first
    std::size_t visitor_count_ = 0;

    std::mutex mutex_;
    std::unordered_map<ConnectionRequest*, std::unique_ptr<ConnectionRequest>> undecided_;
};

} // namespace weft::ucp
