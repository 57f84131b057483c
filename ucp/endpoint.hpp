#pragma once

#include "ucp/peer.hpp"

namespace weft::ucp {

struct EndpointOptions {
    bool guarded = false; ///< the client handles the peer's failure
    ucp_err_handler_t on_failure{};
    void* user_data = nullptr;
    std::string name;
};

/// A client's handle on a peer. Its worker owns it, from `Peers::open` to `close`.
class Endpoint : public ucs::ListHook<> {
public:
    /// Of the endpoint that a peer gets when it asks for a reply and has no partner here.
    static constexpr std::uint32_t reply_ordinal = Transfer::no_endpoint - 1;

    Endpoint(std::shared_ptr<Peer> peer, std::uint32_t ordinal, EndpointOptions options);
    ~Endpoint();

    static Endpoint& from(ucp_ep_h handle) noexcept { return *reinterpret_cast<Endpoint*>(handle); }
    ucp_ep_h handle() noexcept { return reinterpret_cast<ucp_ep_h>(this); }

    Peer& peer() const noexcept { return *peer_; }
    Worker& worker() const noexcept { return worker_; }
    const Plan& plan() const noexcept { return plan_; }
    std::uint32_t ordinal() const noexcept { return ordinal_; }
    EndpointOptions& options() noexcept { return options_; }

    /// Whether a plain message of this length can go straight to the channel, in one piece.
    bool can_send_whole(std::size_t length) const noexcept {
        return length < whole_below_ && peer_->clear_to_send();
    }

    /// As `Peer::attach`, for a request posted on this endpoint.
    bool attach(Request& request) const noexcept;

    /// As `RequestPool::post`, for a send that needs a request. `start` gets it attached.
    template <class Start>
    ucs_status_ptr_t post_send(const Buffer& buffer, const Reporting& reporting,
                               Start&& start) noexcept;

    /// Both destroy the endpoint before they return. A graceful close ends when what is queued
    /// has been delivered; sends that nobody has matched yet go on after it.
    ucs_status_ptr_t close(const Reporting& reporting) noexcept;
    ucs_status_ptr_t force_close(const Reporting& reporting) noexcept;

    void report_failure(Status status) noexcept;

    std::vector<std::string> describe() const;

private:
    RequestPool& requests() const noexcept;

    std::shared_ptr<Peer> peer_;
    Worker& worker_;
    const Plan& plan_;
    std::size_t whole_below_;
    std::uint32_t ordinal_;
    EndpointOptions options_;
};

template <class Start>
ucs_status_ptr_t Endpoint::post_send(const Buffer& buffer, const Reporting& reporting,
                                     Start&& start) noexcept {
    if (reporting.immediate_only)
        return UCS_STATUS_PTR(peer_->status() != UCS_OK ? peer_->status() : UCS_ERR_NO_RESOURCE);
    return requests().post(buffer, Cursor::Use::pack, reporting, [&](Request& request) {
        if (!attach(request))
            return peer_->status();
        request.transfer.sending = true;
        start(request);
        return UCS_OK;
    });
}

} // namespace weft::ucp
