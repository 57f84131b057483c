#pragma once

#include "ucp/connect/connection_manager.hpp"
#include "ucp/connect/introduction.hpp"
#include "ucp/core/endpoint.hpp"
#include "ucs/net/acceptor.hpp"

#include <mutex>

namespace weft::ucp {

class Listener;

constexpr ucs::net::Preamble introduction_preamble{introduction::Preamble::expected_magic,
                                                   wire::version};

/// A client that has sent its greeting, and waits for the application's decision. Any worker may
/// accept it, on any thread. Destroying it with the socket still in it rejects the client.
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

/// A listening socket, which turns clients' greetings into connection requests. It owns each
/// request until the application decides on it. The worker's lock guards all but `undecided_`.
class Listener final : public SocketHandler, private ucs::net::Acceptor::Owner {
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

    const ucs::net::SocketAddress& address() const noexcept { return address_; }

private:
    friend struct ConnectionRequest;
    class Responder;

    int event_fd() const noexcept override { return sockets_.fd(); }
    void on_ready() noexcept override;
    void on_deadline() noexcept override;

    std::unique_ptr<ucs::net::Acceptor::Responder> make_responder() override;
    bool watch(int fd, std::uint32_t events) noexcept override {
        return sockets_.watch(fd, events, {.fd = fd});
    }
    void unwatch(int fd) noexcept override { sockets_.unwatch(fd); }

    /// Gives a request to the application, which may destroy the listener meanwhile.
    void announce(std::unique_ptr<ConnectionRequest> request) noexcept;

    Handlers handlers_;
    ucs::net::SocketAddress address_;
    ucs::EventSet sockets_; ///< the acceptor's
    ucs::net::Acceptor acceptor_;
    std::list<std::unique_ptr<ConnectionRequest>> unannounced_;

    std::mutex mutex_;
    std::unordered_map<ConnectionRequest*, std::unique_ptr<ConnectionRequest>> undecided_;
};

} // namespace weft::ucp
