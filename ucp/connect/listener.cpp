#include "ucp/connect/listener.hpp"

#include "ucp/connect/server.hpp"
#include "ucp/worker.hpp"
#include "ucs/log.hpp"
#include "ucs/net/socket.hpp"

namespace weft::ucp {

namespace {

// Past this many that have not knocked, the oldest is dropped. None is dropped for being slow: a
// client knocks from its progress, and may be computing or stopped.
constexpr std::size_t most_visitors = 256;

constexpr unsigned visitors_per_turn = 32;

void turn_away(int socket) noexcept {
    const introduction::Record<introduction::Reply> reply{.body = {UCS_ERR_REJECTED}};
    ucs::net::send_record(socket, ucs::bytes_of(reply));
}

} // namespace

ConnectionRequest::~ConnectionRequest() {
    if (socket)
        turn_away(socket.get());
}

std::unique_ptr<ConnectionRequest> ConnectionRequest::take(ucp_conn_request_h handle) noexcept {
    Listener& listener = *from(handle).listener;
    const std::lock_guard lock(listener.mutex_);
    return std::move(listener.undecided_.extract(&from(handle)).mapped());
}

/// Someone who has connected, and not knocked yet.
class Listener::Visitor final : public SocketHandler, public ucs::ListHook<> {
public:
    Visitor(ConnectionManager& manager, Listener& listener, ucs::Fd socket) noexcept
        : SocketHandler(manager, std::move(socket), EPOLLIN), listener_(listener) {
        listener_.visitors_.push_new(*this);
        ++listener_.visitor_count_;
    }

    ~Visitor() override {
        unlink();
        --listener_.visitor_count_;
    }

    void on_ready() override {
        using ucs::net::Reading;
        if (!greeted_) {
            const Reading reading = ucs::net::read_record(fd(), preamble_, filled_);
            if (reading == Reading::partial)
                return;
            if (reading == Reading::ended ||
                preamble_.magic != introduction::Preamble::expected_magic)
                return close();
            if (preamble_.version != wire::version) {
                turn_away(fd()); // which tells it our version
                return close();
            }
            greeted_ = true;
        }
        const Reading reading = ucs::net::read_record(fd(), knock_, filled_);
        if (reading == Reading::ended)
            return close();
        if (reading == Reading::partial)
            return;
        auto request = std::make_unique<ConnectionRequest>();
        request->ends = {ucs::net::SocketAddress::local_of(fd()),
                         ucs::net::SocketAddress::peer_of(fd())};
        request->knock = knock_;
        request->listener = &listener_;
        request->socket = take_socket();
        Listener& listener = listener_;
        close();
        listener.announce(std::move(request));
    }

private:
    void on_deadline() override { close(); }

    Listener& listener_;
    introduction::Preamble preamble_;
    introduction::Knock knock_;
    std::size_t filled_ = 0;
    bool greeted_ = false;
};

Listener::Listener(ConnectionManager& manager, const ucs::net::SocketAddress& address,
                   const Handlers& handlers)
    : SocketHandler(manager, ucs::net::listen_on(address), EPOLLIN), handlers_(handlers) {}

Listener::~Listener() {
    while (Visitor* visitor = visitors_.first())
        visitor->close();
}

void Listener::on_ready() {
    ConnectionManager& manager = manager_;
    const std::uint64_t number = ConnectionManager::number_of(*this);
    for (unsigned count = 0; count < visitors_per_turn && manager.find(number) != nullptr;
         ++count) {
        ucs::Fd socket = ucs::net::accept_from(fd());
        if (!socket)
            return;
        if (visitor_count_ == most_visitors)
            visitors_.front().close();
        ucs::net::keep_alive(socket.get(), introduction::keepalive);
        manager.serve(manager.add<Visitor>(*this, std::move(socket)));
    }
}

void Listener::on_trouble(Status /*status*/, const char* what) noexcept {
    // Clients stay in the kernel's queue meanwhile.
    ucs::net::warn_of_shortage(what);
    try {
        set_deadline(ucs::now() + ucs::net::Shortage::pause);
        wait_for(0);
    } catch (const std::bad_alloc&) {
        // Then it tries again at once.
    }
}

void Listener::announce(std::unique_ptr<ConnectionRequest> request) {
    WEFT_LOG(debug, "connection request from {}", request->ends.remote.to_string());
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
}

} // namespace weft::ucp
