#include "ucp/connect/client.hpp"

#include "ucp/connect/close.hpp"
#include "ucp/connect/listener.hpp"
#include "ucp/connect/state.hpp"
#include "ucs/log.hpp"
#include "ucs/net/socket.hpp"

#include <cassert>

namespace weft::ucp {

namespace {

using Read = ucs::net::Handshake::Read;

// How long the server's host may take to answer. Its application has no limit for deciding.
constexpr ucs::Duration time_to_connect = std::chrono::seconds(30);

// How often a joining client checks that it can reach the server's worker. If it can't, it closes
// the socket, which tells the server.
constexpr ucs::Duration join_check_interval = std::chrono::milliseconds(100);

// How many of those checks the worker's own routes get before the socket becomes the lane. One that
// connects later still takes over. A device is slow to make its queues.
constexpr unsigned checks_for_routes = 2;
constexpr unsigned checks_for_devices = 20;

/// The client's side of an introduction.
class ClientHandshake final : public SocketHandler, private LastResort {
public:
    ClientHandshake(ConnectionManager& manager, ucs::Fd socket, Endpoint& endpoint,
                    std::uint64_t client_id)
        : SocketHandler(manager, std::move(socket), EPOLLOUT),
          peer_(endpoint.peer().shared_from_this()), server_(peer_->describe()),
          ordinal_(endpoint.ordinal()), client_id_(client_id),
          handshake_(fd(), introduction_preamble) {}

    ~ClientHandshake() override {
        if (peer_->lane.last_resort == this)
            peer_->lane.last_resort = nullptr;
    }

    /// `error` is the `errno` of a connect that failed at once. Progress reports it, as any other.
    void start(int error) {
        early_error_ = error;
        set_deadline(ucs::now() + time_to_connect);
        if (error == 0)
            send_greeting();
        else
            set_deadline(ucs::now());
    }

private:
    /// Each state leads only to the next. A failure in any of them closes the handler.
    enum class State { connecting, awaiting_reply, awaiting_address, joining };

    void set_state(State next) noexcept {
        assert(static_cast<int>(next) == static_cast<int>(state_) + 1);
        state_ = next;
    }

    Peer* waiting_peer() const noexcept override {
        return state_ != State::joining ? peer_.get() : nullptr;
    }

    /// Where nothing listens, the kernel may give a socket the very port that it connects to.
    bool is_connected_to_itself() const {
        const auto own = ucs::net::SocketAddress::local_of(fd());
        const auto other = ucs::net::SocketAddress::peer_of(fd());
        return own && own.port() == other.port() && own.same_ip(other);
    }

    void send_greeting() {
        if (handshake_.send_greeting(introduction::Knock{client_id_})) {
            if (is_connected_to_itself()) {
                early_error_ = ECONNREFUSED;
                return set_deadline(ucs::now());
            }
            set_state(State::awaiting_reply);
            ucs::net::keep_alive(fd(), introduction::keepalive);
            wait_for(EPOLLIN);
            set_deadline(ucs::never);
        } else if (errno != EAGAIN) {
            early_error_ = errno;
            set_deadline(ucs::now());
        }
    }

    /// Throws `ucs::Error` if the read has failed.
    bool is_whole(Read read) const {
        if (read == Read::ended &&
            (errno == ETIMEDOUT || errno == EHOSTUNREACH || errno == ENETUNREACH))
            throw ucs::Error(UCS_ERR_UNREACHABLE,
                             "its host no longer answers; check it and the network");
        if (read == Read::ended)
            throw ucs::Error(UCS_ERR_CONNECTION_RESET,
                             "it closed the connection without an answer; check that it is a Weft "
                             "listener, and is still running");
        if (read == Read::foreign)
            throw ucs::Error(UCS_ERR_UNREACHABLE, "it is not a Weft listener; check the port, and "
                                                  "run the server on Weft too");
        if (read == Read::other_version)
            throw ucs::Error(UCS_ERR_UNSUPPORTED,
                             "it speaks wire version {}, and Weft " WEFT_VERSION " speaks {}; run "
                             "the same version of Weft in every process",
                             handshake_.peer_version(), wire::version);
        return read == Read::whole;
    }

    void on_ready() override {
        if (state_ == State::connecting && early_error_ == 0)
            send_greeting();
        // Closing with a byte unread would reset the connection.
        if (state_ == State::joining && (fd() < 0 || ucs::net::has_input_or_ended(fd())))
            return close();
        if (state_ == State::awaiting_reply && is_whole(handshake_.read_greeting(reply_)))
            check_reply();
        if (state_ == State::awaiting_address && is_whole(handshake_.read_bytes(address_)))
            join();
    }

    void check_reply() {
        if (reply_.status != UCS_OK)
            throw ucs::Error(UCS_ERR_REJECTED, "it rejected the connection");
        if (reply_.address_size == 0 || reply_.address_size > Address::max_size)
            throw ucs::Error(UCS_ERR_IO_ERROR, "its answer is malformed");
        address_.resize(reply_.address_size);
        set_state(State::awaiting_address);
    }

    void join() {
        set_deadline(ucs::now() + join_check_interval);
        Peer& server = worker().peers.reach(Address::unpack(ucs::Bytes(address_)), this);
        if (server.status() != UCS_OK)
            throw ucs::Error(server.status(), "this process has revoked its worker");
        server.take_over(*peer_, reply_.endpoint);
        // Ahead of the endpoint's operations, which go only in the next round of progress.
        server.send_control(wire::Join{reply_.ticket, ordinal_});
        peer_ = server.shared_from_this();
        server.lane.last_resort = this;
        set_state(State::joining);
        address_ = std::vector<std::byte>();
    }

    uct::Channel* take_channel() override {
        uct::Port* port = worker().ports.find_adopter();
        if (port == nullptr || reply_.adopts == 0 || fd() < 0)
            return nullptr;
        WEFT_LOG(diag, "no port of {} answers, so the connection to its listener is kept", server_);
        return port->adopt(take_socket());
    }

    void check_join() noexcept {
        Lane& lane = peer_->lane;
        const bool is_device = lane.plan().attributes.setup == uct::Setup::device_handshake;
        if (++checks_ >= (is_device ? checks_for_devices : checks_for_routes) && !peer_->ending() &&
            uct::is_connecting(lane.channel()))
            lane.fall_back_on(*this);
        if (peer_->status() == UCS_OK && fd() >= 0)
            set_deadline(ucs::now() + join_check_interval);
        else
            close();
    }

    void on_deadline() override {
        if (state_ == State::joining)
            return check_join();
        // The deadline may have passed while this process was stopped, or didn't poll.
        if (early_error_ == 0)
            send_greeting();
        if (state_ != State::connecting)
            return;
        if (early_error_ == ECONNREFUSED)
            throw ucs::Error(UCS_ERR_NOT_CONNECTED,
                             "nothing listens there; start the server first, or check the port");
        throw ucs::Error(UCS_ERR_UNREACHABLE, "{}; check the address, routes and firewalls",
                         ucs::errno_text(early_error_ != 0 ? early_error_ : ETIMEDOUT));
    }

    void on_error(Status status, const char* what) noexcept override {
        if (state_ == State::joining)
            return close();
        const std::shared_ptr<Peer> peer = peer_;
        // A client that handles failures may well be retrying until the server is up.
        if (peer->is_guarded() && (status == UCS_ERR_NOT_CONNECTED || status == UCS_ERR_REJECTED))
            WEFT_LOG(diag, "can't connect to {}: {}", server_, what);
        else
            WEFT_LOG(error, "can't connect to {}: {}", server_, what);
        close();
        peer->fail_explained(status);
        peer->retire();
    }

    std::shared_ptr<Peer> peer_; ///< a stand-in, and the server's worker once it is known
    std::string server_;
    std::uint32_t ordinal_;
    std::uint64_t client_id_;
    State state_ = State::connecting;
    int early_error_ = 0;
    unsigned checks_ = 0;
    ucs::net::Handshake handshake_;
    introduction::Reply reply_;
    std::vector<std::byte> address_;
};

} // namespace

Endpoint& call_server(WorkerCore& worker, const SocketEnds& ends, std::uint64_t client_id,
                      EndpointOptions options) {
    ConnectionManager& manager = connect::manager_of(worker);
    int error = 0;
    ucs::Fd socket = ucs::net::start_connecting(ends.local, ends.remote, error);
    Endpoint& endpoint = worker.peers.open_unintroduced(
        "the server at " + ends.remote.to_string(),
        {ucs::net::SocketAddress::local_of(socket.get()), ends.remote}, std::move(options));
    try {
        ClientHandshake& handshake =
            manager.add<ClientHandshake>(std::move(socket), endpoint, client_id);
        endpoint.peer().ticket = ConnectionManager::number_of(handshake);
        handshake.start(error);
    } catch (...) {
        close_endpoint(endpoint, CloseMode::force);
        throw;
    }
    return endpoint;
}

} // namespace weft::ucp
