#include "ucp/connect/listener.hpp"

#include "ucp/connect/server.hpp"
#include "ucp/core/worker_core.hpp"
#include "ucs/log.hpp"
#include "ucs/net/socket.hpp"

namespace weft::ucp {

namespace {

// Past this many connections without a greeting, the oldest is dropped. None is dropped for being
// slow: a client greets from its progress, and may be computing or stopped.
constexpr ucs::net::Acceptor::Limits listener_limits{.most_strangers = 256,
                                                     .keepalive = introduction::keepalive};

void send_rejection(int socket) noexcept {
    const introduction::Record<introduction::Reply> reply{.body = {UCS_ERR_REJECTED}};
    ucs::net::send_record(socket, ucs::bytes_of(reply));
}

} // namespace

ConnectionRequest::~ConnectionRequest() {
    if (socket)
        send_rejection(socket.get());
}

std::unique_ptr<ConnectionRequest> ConnectionRequest::take(ucp_conn_request_h handle) noexcept {
    Listener& listener = *from(handle).listener;
    const std::lock_guard lock(listener.mutex_);
    return std::move(listener.undecided_.extract(&from(handle)).mapped());
}

/// Reads the greeting of one client.
class Listener::Responder final : public ucs::net::Acceptor::Responder {
public:
    explicit Responder(Listener& listener) noexcept : listener_(listener) {}

    Step advance(ucs::net::Handshake& handshake) noexcept override {
        const auto read = handshake.read_greeting(knock_);
        if (read == ucs::net::Handshake::Read::partial)
            return Step::waiting;
        // The rejection tells the client our version.
        if (read == ucs::net::Handshake::Read::other_version)
            send_rejection(handshake.fd());
        return read == ucs::net::Handshake::Read::whole ? Step::passed : Step::refused;
    }

    void on_passed(ucs::Fd socket) override {
        auto request = std::make_unique<ConnectionRequest>();
        request->ends = {ucs::net::SocketAddress::local_of(socket.get()),
                         ucs::net::SocketAddress::peer_of(socket.get())};
        request->knock = knock_;
        request->listener = &listener_;
        request->socket = std::move(socket);
        listener_.unannounced_.push_back(std::move(request));
    }

private:
    Listener& listener_;
    introduction::Knock knock_;
};

Listener::Listener(ConnectionManager& manager, const ucs::net::SocketAddress& address,
                   const Handlers& handlers)
    : SocketHandler(manager, {}, EPOLLIN), handlers_(handlers),
      acceptor_(*this, introduction_preamble, listener_limits) {
    ucs::Fd socket = ucs::net::listen_on(address);
    address_ = ucs::net::SocketAddress::local_of(socket.get());
    acceptor_.add_listener(std::move(socket));
}

Listener::~Listener() {
    acceptor_.stop();
}

std::unique_ptr<ucs::net::Acceptor::Responder> Listener::make_responder() {
    return std::make_unique<Responder>(*this);
}

void Listener::on_ready() noexcept {
    std::array<epoll_event, 32> room{};
    for (const epoll_event& event : sockets_.poll(room))
        acceptor_.on_ready(event.data.fd);
    set_deadline(acceptor_.deadline());

    const ConnectionManager& manager = manager_;
    const std::uint64_t number = ConnectionManager::number_of(*this);
    while (manager.find(number) != nullptr && !unannounced_.empty()) {
        std::unique_ptr<ConnectionRequest> request = std::move(unannounced_.front());
        unannounced_.pop_front();
        announce(std::move(request));
    }
}

void Listener::on_deadline() noexcept {
    acceptor_.on_time(ucs::now());
    set_deadline(acceptor_.deadline());
}

void Listener::announce(std::unique_ptr<ConnectionRequest> request) noexcept {
    WEFT_LOG(debug, "connection request from {}", request->ends.remote.to_string());
    try {
        if (handlers_.accepted.cb != nullptr) {
            Endpoint& endpoint = accept_client(worker(), std::move(request), {});
            return handlers_.accepted.cb(endpoint.handle(), handlers_.accepted.arg);
        }
        ConnectionRequest* handle = request.get();
        {
            const std::lock_guard lock(mutex_);
            undecided_.emplace(handle, std::move(request));
        }
        handlers_.request.cb(reinterpret_cast<ucp_conn_request_h>(handle), handlers_.request.arg);
    } catch (const ucs::Error& error) {
        WEFT_LOG(error, "can't accept a client: {}", error.what());
    } catch (const std::bad_alloc&) {
        WEFT_LOG(error, "can't accept a client: out of memory");
    }
}

} // namespace weft::ucp
