#include "ucp/connect/server.hpp"

#include "ucp/connect/close.hpp"
#include "ucp/connect/state.hpp"
#include "ucs/net/socket.hpp"

namespace weft::ucp {

namespace {

// A client may join, send and leave before we have polled its lane. So after its socket has closed,
// it gets this many more turns of our progress, this far apart.
constexpr unsigned turns_of_grace = 10;
constexpr ucs::Duration turn_of_grace = std::chrono::milliseconds(50);

/// The server's side of an introduction, until the client has joined and is done with the socket.
/// It notices a client that goes away instead.
class ServerHandshake final : public SocketHandler {
public:
    ServerHandshake(ConnectionManager& manager, ucs::Fd socket,
                    std::shared_ptr<Peer> stand_in) noexcept
        : SocketHandler(manager, std::move(socket), EPOLLIN), stand_in_(std::move(stand_in)) {}

    void send(std::uint32_t ordinal, ucs::Bytes address) const {
        const introduction::Record<introduction::Reply> reply{
            .body = {UCS_OK, ConnectionManager::number_of(*this), ordinal,
                     static_cast<std::uint32_t>(address.size()),
                     worker().ports.find_adopter() != nullptr}};
        std::vector<std::byte> bytes(sizeof reply + address.size());
        std::ranges::copy(address, std::ranges::copy(ucs::bytes_of(reply), bytes.begin()).out);
        // If the send fails, the connection has ended, and `on_ready` finds that.
        ucs::net::send_record(fd(), bytes);
    }

    Peer* waiting_peer() const noexcept override { return stand_in_.get(); }

    void on_joined() noexcept {
        stand_in_.reset();
        if (fd() < 0 || !ucs::net::send_record(fd(), ucs::bytes_of(std::byte{0})))
            close();
    }

private:
    void on_ready() override {
        std::byte first{};
        const ssize_t result = ::recv(fd(), &first, 1, MSG_PEEK);
        if (result < 0 && (errno == EAGAIN || errno == EINTR))
            return;
        ucs::Fd socket = take_socket();
        if (uct::Port* port = worker().ports.find_adopter(); result > 0 && port != nullptr)
            port->adopt(std::move(socket));
        stand_in_ ? on_deadline() : close();
    }

    void on_deadline() override {
        if (turns_++ < turns_of_grace)
            set_deadline(ucs::now() + turn_of_grace);
        else
            on_error(UCS_ERR_CONNECTION_RESET, "");
    }

    void on_error(Status status, const char* /*what*/) noexcept override {
        const std::shared_ptr<Peer> peer = stand_in_;
        close();
        if (!peer)
            return;
        peer->fail(status);
        peer->retire();
    }

    std::shared_ptr<Peer> stand_in_; ///< null once the client has joined
    unsigned turns_ = 0;
};

} // namespace

Endpoint& accept_client(WorkerCore& worker, std::unique_ptr<ConnectionRequest> request,
                        EndpointOptions options) {
    const std::vector<std::byte> address = worker.address(false).pack();
    ConnectionManager& manager = connect::manager_of(worker);
    Endpoint& endpoint = worker.peers.open_unintroduced(
        "the client at " + request->ends.remote.to_string(), request->ends, std::move(options));
    try {
        ServerHandshake& handshake = manager.add<ServerHandshake>(
            std::move(request->socket), endpoint.peer().shared_from_this());
        endpoint.peer().ticket = ConnectionManager::number_of(handshake);
        handshake.send(endpoint.ordinal(), address);
    } catch (...) {
        close_endpoint(endpoint, CloseMode::force);
        throw;
    }
    return endpoint;
}

void on_join(Peer& peer, const wire::Join& join) {
    ConnectionManager* manager = connect::find_manager(peer.worker());
    auto* handshake =
        dynamic_cast<ServerHandshake*>(manager != nullptr ? manager->find(join.ticket) : nullptr);
    if (handshake == nullptr || handshake->waiting_peer() == nullptr) {
        peer.send_control(wire::Hangup{join.endpoint});
        return;
    }
    peer.take_over(*handshake->waiting_peer(), static_cast<std::uint32_t>(join.endpoint));
    handshake->on_joined();
}

} // namespace weft::ucp
