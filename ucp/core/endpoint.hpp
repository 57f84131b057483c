#pragma once

#include "ucp/core/peer.hpp"
#include "ucs/net/socket_address.hpp"

#include <bit>

namespace weft::ucp {

/// The socket that introduced a client to a server.
struct SocketEnds {
    ucs::net::SocketAddress local;
    ucs::net::SocketAddress remote;
};

/// An endpoint's ordinal, and that of its partner at the peer.
struct Pairing {
    std::uint32_t ordinal;
    std::uint32_t partner;
};

struct EndpointOptions {
    bool guarded = false;     ///< the client handles the peer's failure
    bool fails_over = false;  ///< ... and prefers a put that lands twice to that failure
    bool no_loopback = false; ///< to its own worker, it pairs with the next such, not with itself
    bool permanent = false;   ///< many handles lead to it, so closing does nothing
    ucp_err_handler_t on_failure{};
    void* user_data = nullptr;
    std::string name;
    std::unique_ptr<SocketEnds> sockets; ///< only if it was made through a listener
};

/// What the handle of a reply endpoint points to; see `ReplyEndpoints`. The handle also has `mark`
/// set, and a generation above the address.
struct ReplySlot {
    static constexpr std::uint64_t mark = 1;
    static constexpr std::uint64_t one_generation = std::uint64_t{1} << 48;

    [[gnu::always_inline]] static Endpoint& find(std::uint64_t wanted) noexcept {
        const auto& slot = *reinterpret_cast<const ReplySlot*>(wanted % one_generation - mark);
        // In this order, so that a later generation's endpoint is never taken for this one's.
        Endpoint* found = slot.endpoint.load(std::memory_order_acquire);
        return *(slot.handle.load(std::memory_order_relaxed) == wanted ? found : slot.failed);
    }

    std::atomic<std::uint64_t> handle;
    std::atomic<Endpoint*> endpoint;
    Endpoint* failed = nullptr;
    ReplySlot* next_free = nullptr;
};

/// A client's handle on a peer. Its worker owns it, from `Peers::open` until the client closes it.
class Endpoint : public ucs::ListHook<> {
public:
    /// Of the endpoint that a peer gets when it asks for a reply and has no partner here.
    static constexpr std::uint32_t reply_ordinal = Attachment::no_endpoint - 1;

    /// Endpoints that are made from an address count from zero for each peer, and so pair by
    /// themselves. Those that are paired explicitly count from here, for the whole worker.
    static constexpr std::uint32_t first_unique_ordinal = 1U << 31;

    Endpoint(std::shared_ptr<Peer> peer, Pairing pairing, EndpointOptions options);
    ~Endpoint();

    static bool is_reply_handle(ucp_ep_h handle) noexcept {
        return (ucs::address_of(handle) & ReplySlot::mark) != 0;
    }

    [[gnu::always_inline]] static Endpoint& from(ucp_ep_h handle) noexcept {
        if (is_reply_handle(handle)) [[unlikely]]
            return ReplySlot::find(ucs::address_of(handle));
        return *reinterpret_cast<Endpoint*>(handle);
    }

    ucp_ep_h handle() noexcept {
        return reinterpret_cast<ucp_ep_h>(slot != nullptr ? slot->handle.load()
                                                          : ucs::address_of(this));
    }

    Peer& peer() const noexcept { return *peer_; }
    WorkerCore& worker() const noexcept { return worker_; }
    const Plan& plan() const noexcept { return *plan_; }
    std::uint32_t ordinal() const noexcept { return pairing_.ordinal; }
    std::uint32_t partner() const noexcept { return pairing_.partner; }
    EndpointOptions& options() noexcept { return options_; }

    /// `UCS_OK` until the peer fails, or closes its end of a connection through a listener.
    Status status() const noexcept { return hung_up_ ? UCS_ERR_CONNECTION_RESET : peer_->status(); }

    /// For its peer, whose lane has changed or who has taken over from a stand-in.
    void set_plan(const Plan& plan) noexcept;
    void move_to(std::shared_ptr<Peer> peer, const Plan& plan, std::uint32_t partner) noexcept;

    /// Whether a plain message of this length can go straight to the channel, in one piece.
    bool can_send_whole(std::size_t length) const noexcept {
        return length < whole_below_ && peer_->clear_to_send();
    }

    /// The same, if the message is then complete too.
    bool can_send_at_once(std::size_t length) const noexcept {
        return length < at_once_below_ && peer_->clear_to_send();
    }

    /// Sends such a message with no call, if the lane has a cell for it.
    template <wire::Header Header>
    [[gnu::always_inline]] bool send_in_cell(const Header& header, ucs::Bytes payload) noexcept {
        if (payload.size() >= in_cell_below_ || !peer_->clear_to_send())
            return false;
        uct::CellWriter* cells = peer_->lane.channel().capabilities().cells;
        if (cells == nullptr || !cells->send_in_cell(static_cast<uct::Kind>(Header::kind),
                                                     std::bit_cast<std::uint64_t>(header), payload))
            return false;
        peer_->lane.traffic().add(1, payload.size());
        return true;
    }

    /// What the posting call of a message that went whole returns.
    ucs_status_ptr_t report_sent(const Reporting& reporting) noexcept {
        return peer_->holds_unsent() ? await_transmission(reporting)
                                     : requests().succeed(reporting);
    }

    /// As `Peer::attach`, for a request posted on this endpoint.
    bool attach(Request& request) noexcept;

    /// As `RequestPool::post`, for a send that needs a request. `start` gets it attached, and
    /// starts its operation.
    template <class Start>
    ucs_status_ptr_t post_send(const Buffer& buffer, const Reporting& reporting,
                               Start&& start) noexcept;

    /// Moves the requests that have been posted on it, and have not ended, to a list.
    void take_requests(ucs::List<Attachment, OfEndpoint>& list) noexcept { list.splice(attached_); }

    /// Ends those requests. A callback may close the endpoint meanwhile.
    void end_requests(Status status) noexcept;

    /// Its partner has been closed, so it takes no more operations.
    void note_hangup() noexcept;
    bool is_hung_up() const noexcept { return hung_up_; }

    /// Marks the worker's client as one that handles errors, if the options say that it does.
    void note_error_handling() const noexcept;

    /// Tells the client, once.
    void report_failure(Status status) noexcept;

    std::vector<std::string> describe() const;

    ReplySlot* slot = nullptr; ///< only a reply endpoint has one

private:
    RequestPool& requests() const noexcept;
    ucs_status_ptr_t await_transmission(const Reporting& reporting) noexcept;

    std::shared_ptr<Peer> peer_;
    WorkerCore& worker_;
    const Plan* plan_ = nullptr;
    std::size_t in_cell_below_ = 0; ///< zero on a network, which has no cells
    std::uint32_t whole_below_ = 0;
    std::uint32_t at_once_below_ = 0;
    Pairing pairing_;
    bool hung_up_ = false;
    bool failure_reported_ = false;
    ucs::List<Attachment, OfEndpoint> attached_; ///< posted on it, and not ended
    EndpointOptions options_;
};

template <class Start>
ucs_status_ptr_t Endpoint::post_send(const Buffer& buffer, const Reporting& reporting,
                                     Start&& start) noexcept {
    if (reporting.immediate_only)
        return UCS_STATUS_PTR(status() != UCS_OK ? status() : UCS_ERR_NO_RESOURCE);
    return requests().post(buffer, Cursor::Use::pack, reporting, [&](Request& request) {
        request.stake = Stake::send;
        if (!attach(request))
            return status();
        start(request);
        return UCS_OK;
    });
}

} // namespace weft::ucp
