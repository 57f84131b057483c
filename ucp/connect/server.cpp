#include "ucp/connect/server.hpp"

#include "ucp/worker.hpp"
#include "ucs/net/socket.hpp"

namespace weft::ucp {

namespace {

// A client may join, send and leave before we have polled its lane. So after its socket has closed,
// it gets this many more turns of our progress, this far apart.
constexpr unsigned turns_of_grace = 10;
constexpr ucs::Duration turn_of_grace = std::chrono::milliseconds(50);

/// An accepted client that has not joined yet. The socket tells if it goes away instead.
class Invitation final : public SocketHandler {
public:
    Invitation(ConnectionManager& manager, ucs::Fd socket, std::shared_ptr<Peer> stand_in) noexcept
        : SocketHandler(manager, std::move(socket), EPOLLIN), stand_in_(std::move(stand_in)) {}

    void send(std::uint32_t ordinal, ucs::Bytes address) const {
        const introduction::Record<introduction::Reply> reply{
            .body = {UCS_OK, ConnectionManager::number_of(*this), ordinal,
                     static_cast<std::uint32_t>(address.size())}};
        std::vector<std::byte> bytes(sizeof reply + address.size());
        std::ranges::copy(address, std::ranges::copy(ucs::bytes_of(reply), bytes.begin()).out);
        // If this fails, the socket has ended, and says so.
        ucs::net::send_record(fd(), bytes);
    }

    Peer* waiting_peer() const noexcept override { return stand_in_.get(); }

private:
    void on_ready() override {
        std::byte unexpected{};
        std::size_t filled = 0;
        if (ucs::net::read_record(fd(), {&unexpected, 1}, filled) == ucs::net::Reading::partial)
            return;
        take_socket();
        on_deadline();
    }

    void on_deadline() override {
        if (turns_++ < turns_of_grace)
            set_deadline(ucs::now() + turn_of_grace);
        else
            on_trouble(UCS_ERR_CONNECTION_RESET, "");
    }

    void on_trouble(Status status, const char* /*what*/) noexcept override {
        const std::shared_ptr<Peer> peer = stand_in_;
        close();
        peer->fail(status);
        peer->retire();
    }

    std::shared_ptr<Peer> stand_in_;
    unsigned turns_ = 0;
};

} // namespace

Endpoint& accept_client(Worker& worker, std::unique_ptr<ConnectionRequest> request,
                        EndpointOptions options) {
    const std::vector<std::byte> address = worker.address(false).pack();
    ConnectionManager& manager = worker.connection_manager();
    Endpoint& endpoint = worker.peers.open_unintroduced(
        "the client at " + request->ends.remote.to_string(), request->ends, std::move(options));
    try {
        ucs::net::keep_alive(request->socket.get(), introduction::keepalive);
        Invitation& invitation =
            manager.add<Invitation>(std::move(request->socket), endpoint.peer().shared_from_this());
        endpoint.peer().socket_handler = ConnectionManager::number_of(invitation);
        invitation.send(endpoint.ordinal(), address);
    } catch (...) {
        endpoint.force_close({});
        throw;
    }
    return endpoint;
}

void on_join(Peer& peer, const wire::Join& join) {
    ConnectionManager* manager = peer.worker().connection_manager_if_any();
    auto* invitation =
        dynamic_cast<Invitation*>(manager != nullptr ? manager->find(join.ticket) : nullptr);
    if (invitation == nullptr) {
        peer.send_control(wire::Hangup{join.endpoint});
        return;
    }
    peer.take_over(*invitation->waiting_peer(), static_cast<std::uint32_t>(join.endpoint));
    invitation->close();
}

} // namespace weft::ucp
