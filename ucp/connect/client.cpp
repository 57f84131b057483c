#include "ucp/connect/client.hpp"

#include "ucp/connect/connection_manager.hpp"
#include "ucp/connect/introduction.hpp"
#include "ucp/worker.hpp"
#include "ucs/log.hpp"
#include "ucs/net/socket.hpp"

namespace weft::ucp {

namespace {

using ucs::net::Reading;

// For the server's host. Its application may take as long as it likes to decide.
constexpr ucs::Duration time_to_connect = std::chrono::seconds(30);

// The server learns that we can't reach it from our closing the socket.
constexpr ucs::Duration look_while_joining = std::chrono::milliseconds(100);

/// The client's side of an introduction.
class Call final : public SocketHandler {
public:
    Call(ConnectionManager& manager, ucs::Fd socket, Endpoint& endpoint, std::uint64_t client_id)
        : SocketHandler(manager, std::move(socket), EPOLLOUT),
          peer_(endpoint.peer().shared_from_this()), server_(peer_->describe()),
          ordinal_(endpoint.ordinal()), client_id_(client_id) {}

    /// `error` is from an attempt that failed at once. That too is reported from progress.
    void start(int error) {
        early_error_ = error;
        set_deadline(ucs::now() + time_to_connect);
        if (error == 0)
            knock();
        else
            set_deadline(ucs::now());
    }

private:
    enum class Stage { connecting, preamble, reply, address, joining };

    Peer* waiting_peer() const noexcept override {
        return stage_ != Stage::joining ? peer_.get() : nullptr;
    }

    /// Where nothing listens, the kernel may give a socket the very port that it calls.
    bool has_called_itself() const {
        const auto own = ucs::net::SocketAddress::local_of(fd());
        const auto other = ucs::net::SocketAddress::peer_of(fd());
        return own && own.port() == other.port() && own.same_ip(other);
    }

    void knock() {
        const introduction::Record<introduction::Knock> record{.body = {client_id_}};
        if (ucs::net::send_record(fd(), ucs::bytes_of(record))) {
            if (has_called_itself()) {
                early_error_ = ECONNREFUSED;
                return set_deadline(ucs::now());
            }
            stage_ = Stage::preamble;
            ucs::net::keep_alive(fd(), introduction::keepalive);
            wait_for(EPOLLIN);
            set_deadline(ucs::never);
        } else if (errno != EAGAIN) {
            early_error_ = errno;
            set_deadline(ucs::now());
        }
    }

    /// True once the record is whole.
    bool read(std::span<std::byte> record) {
        const Reading reading = ucs::net::read_record(fd(), record, filled_);
        if (reading == Reading::ended &&
            (errno == ETIMEDOUT || errno == EHOSTUNREACH || errno == ENETUNREACH))
            throw ucs::Error(UCS_ERR_UNREACHABLE,
                             "its host no longer answers; check it and the network");
        if (reading == Reading::ended)
            throw ucs::Error(UCS_ERR_CONNECTION_RESET,
                             "it closed the connection without an answer; check that it is a Weft "
                             "listener, and is still running");
        return reading == Reading::whole;
    }

    template <ucs::Plain T>
    bool read(T& record) {
        return read(std::as_writable_bytes(std::span(&record, 1)));
    }

    void on_ready() override {
        if (stage_ == Stage::connecting && early_error_ == 0)
            knock();
        if (stage_ == Stage::joining)
            return close();
        if (stage_ == Stage::preamble && read(answer_.preamble))
            check_preamble();
        if (stage_ == Stage::reply && read(answer_.body))
            check_reply();
        if (stage_ == Stage::address && read(std::span(address_)))
            join();
    }

    void check_preamble() {
        const introduction::Preamble& preamble = answer_.preamble;
        if (preamble.magic != introduction::Preamble::expected_magic)
            throw ucs::Error(UCS_ERR_UNREACHABLE, "it is not a Weft listener; check the port, and "
                                                  "run the server on Weft too");
        if (preamble.version != wire::version)
            throw ucs::Error(UCS_ERR_UNSUPPORTED,
                             "it speaks wire version {}, and Weft " WEFT_VERSION " speaks {}; run "
                             "the same version of Weft in every process",
                             preamble.version, wire::version);
        stage_ = Stage::reply;
    }

    void check_reply() {
        if (answer_.body.status != UCS_OK)
            throw ucs::Error(UCS_ERR_REJECTED, "it rejected the connection");
        if (answer_.body.address_size == 0 || answer_.body.address_size > Address::max_size)
            throw ucs::Error(UCS_ERR_IO_ERROR, "its answer is malformed");
        address_.resize(answer_.body.address_size);
        stage_ = Stage::address;
    }

    void join() {
        set_deadline(ucs::now() + look_while_joining);
        Peer& server = worker().peers.reach(Address::unpack(ucs::Bytes(address_)));
        server.take_over(*peer_, answer_.body.endpoint);
        // Ahead of the endpoint's operations, which go only in the next round of progress.
        server.send_control(wire::Join{answer_.body.ticket, ordinal_});
        peer_ = server.shared_from_this();
        stage_ = Stage::joining;
        address_ = std::vector<std::byte>();
    }

    void on_deadline() override {
        if (stage_ == Stage::joining)
            return peer_->status() == UCS_OK ? set_deadline(ucs::now() + look_while_joining)
                                             : close();
        // The deadline may have passed while this process was stopped, or didn't poll.
        if (early_error_ == 0)
            knock();
        if (stage_ != Stage::connecting)
            return;
        if (early_error_ == ECONNREFUSED)
            throw ucs::Error(UCS_ERR_NOT_CONNECTED,
                             "nothing listens there; start the server first, or check the port");
        throw ucs::Error(UCS_ERR_UNREACHABLE, "{}; check the address, routes and firewalls",
                         ucs::errno_text(early_error_ != 0 ? early_error_ : ETIMEDOUT));
    }

    void on_trouble(Status status, const char* what) noexcept override {
        if (stage_ == Stage::joining)
            return close();
        const std::shared_ptr<Peer> peer = peer_;
        // A client that handles failures may well be retrying until the server is up.
        if (peer->guarded && (status == UCS_ERR_NOT_CONNECTED || status == UCS_ERR_REJECTED))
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
    Stage stage_ = Stage::connecting;
    int early_error_ = 0;
    introduction::Record<introduction::Reply> answer_;
    std::vector<std::byte> address_;
    std::size_t filled_ = 0;
};

} // namespace

Endpoint& call_server(Worker& worker, const SocketEnds& ends, std::uint64_t client_id,
                      EndpointOptions options) {
    ConnectionManager& manager = worker.connection_manager();
    int error = 0;
    ucs::Fd socket = ucs::net::start_connecting(ends.local, ends.remote, error);
    Endpoint& endpoint = worker.peers.open_unintroduced(
        "the server at " + ends.remote.to_string(),
        {ucs::net::SocketAddress::local_of(socket.get()), ends.remote}, std::move(options));
    try {
        Call& call = manager.add<Call>(std::move(socket), endpoint, client_id);
        endpoint.peer().socket_handler = ConnectionManager::number_of(call);
        call.start(error);
    } catch (...) {
        endpoint.force_close({});
        throw;
    }
    return endpoint;
}

} // namespace weft::ucp
