// How a channel connects, watches its peer and ends.

#include "transports/ofi/port.hpp"
#include "ucs/log.hpp"
#include "ucs/serial.hpp"
#include "uct/liveness.hpp"

namespace weft::ofi {

OfiChannel::OfiChannel(OfiPort& port, Remote remote, std::uint64_t serial) noexcept
    : port_(port), remote_(std::move(remote)), attributes_(port.fabric.attributes()),
      serial_(serial) {
    capabilities_ = {.connection = this, .transmit_queue = this};
    attributes_.bandwidth = port.fabric.reach(remote_).bandwidth;
}

OfiChannel::~OfiChannel() {
    port_.copier.forget(copies_);
    ucs::ListHook<Scheduled>::unlink();
    ucs::ListHook<OfPort>::unlink();
}

std::string OfiChannel::describe_peer() const {
    return ucs::format("the worker at {} on {}", port_.fabric.describe(remote_.name),
                       port_.fabric.offer().provider());
}

void OfiChannel::guard() noexcept {
    const std::lock_guard lock(port_.mutex);
    guarded_ = true;
    port_.copier.stop_counting();
}

// Connecting.

void OfiChannel::dial() noexcept {
    if (failure_ || destination_)
        return;
    prepare_thread();
    try {
        destination_ = port_.endpoint.resolve(remote_.name);
        must_call_ = true;
        well_at_ = port_.running_time();
        port_.schedule(*this);
    } catch (const std::exception& error) {
        end(UCS_ERR_UNREACHABLE, error.what());
    }
}

bool OfiChannel::send_call() noexcept {
    const Call call{remote_.id, port_.name_for(id), remote_name_, serial_};
    std::array<std::byte, sizeof call + sizeof(PortAddress) + PortAddress::longest_name> payload{};
    const auto end = std::ranges::copy(port_.address(),
                                       std::ranges::copy(ucs::bytes_of(call), payload.begin()).out);
    must_call_ = !send_unnumbered(Frame::call, {payload.begin(), end.out});
    return !must_call_;
}

bool OfiChannel::on_call(const Call& call) noexcept {
    if (remote_name_ != ChannelName::none) {
        if (call.serial > remote_serial_)
            end(UCS_ERR_CONNECTION_RESET);
        return !failure_;
    }
    remote_name_ = call.channel;
    remote_serial_ = call.serial;
    dial();
    if (failure_)
        return true;
    connecting_ = false;
    heard_ = true;
    WEFT_LOG(debug, "connected to {} over {}", describe_peer(), attributes_.label());
    port_.schedule(*this);
    port_.note_news();
    return true;
}

// Liveness.

void OfiChannel::check() noexcept {
    const ucs::Duration now = port_.running_time();
    if (ends_at_ && now >= ends_at_->first)
        return end(ends_at_->second, connecting_ ? "the provider can't reach it" : "");
    if (!destination_)
        return;
    const Settings& settings = port_.fabric.settings();
    const ucs::Duration keepalive = uct::liveness_interval(settings.keepalive, guarded_);
    note_signs_of_life(keepalive);
    const ucs::Duration silence = now - well_at_;
    const ucs::Duration until_probed = connecting_ ? ucs::Duration{} : keepalive;
    const ucs::Duration limit = until_probed + uct::liveness_interval(settings.timeout, guarded_);

    if (silence >= limit && connecting_ && guarded_)
        return end(UCS_ERR_UNREACHABLE, "nobody answers there; the worker is gone or stopped, or "
                                        "the two domains are not on one fabric");
    if (silence >= limit && closing_)
        return end(UCS_ERR_CONNECTION_RESET);
    if (silence >= limit && guarded_)
        return end(UCS_ERR_ENDPOINT_TIMEOUT, "it no longer answers; if it may be stopped for that "
                                             "long, raise WEFT_OFI_TIMEOUT");
    if (stalled_for_ >= limit)
        return end(UCS_ERR_ENDPOINT_TIMEOUT, "it runs, but the provider has lost a message to it");

    if (silence >= limit && acknowledged_ != committed_ &&
        !std::exchange(warned_of_silence_, true)) {
        ucs::log::warn_once(uct::silent_peer_warning);
        WEFT_LOG(diag, "{} is silent on {}", describe_peer(), attributes_.label());
    }
    // Probes pile up in the provider while a peer is stopped, so they become rarer.
    const ucs::Duration probe_interval = guarded_ ? keepalive : std::max(keepalive, silence / 2);
    if (!connecting_ && now - std::max(well_at_, probed_at_) >= probe_interval) {
        probed_at_ = now;
        must_probe_ = true;
        port_.schedule(*this);
    }
    if (!guarded_ && silence >= until_probed + settings.timeout)
        ask_peers_host();
}

/// To be heard from is not enough for a peer, if the provider has lost a frame with a connection.
void OfiChannel::note_signs_of_life(ucs::Duration keepalive) noexcept {
    const ucs::Duration now = port_.running_time();
    const bool heard = std::exchange(heard_, false);
    const bool has_advanced = std::exchange(acknowledged_at_check_, acknowledged_) != acknowledged_;
    const bool is_level = !ucs::is_after(committed_when_well_, acknowledged_);
    if (heard)
        stalled_for_ += std::min(now - std::exchange(heard_at_, now), keepalive);
    if ((heard && is_level) || has_advanced) {
        well_at_ = now;
        committed_when_well_ = committed_;
        stalled_for_ = {};
        listener_probe_ = {};
    }
}

/// Ends the channel if the kernel of the peer's host says that the peer is gone.
void OfiChannel::ask_peers_host() noexcept {
    const ucs::Duration now = port_.running_time();
    const auto listener = port_.fabric.listener_of(remote_.name);
    if (!listener ||
        (!listener_probe_.is_pending() && now - host_asked_at_ < port_.fabric.settings().timeout))
        return;
    host_asked_at_ = now;
    const int error = listener_probe_.advance(*listener);
    if (connecting_ && error == ECONNREFUSED)
        end(UCS_ERR_UNREACHABLE, "nobody listens there; the worker is gone");
    else if (connecting_ && (error == EHOSTUNREACH || error == ENETUNREACH))
        end(UCS_ERR_UNREACHABLE, "there is no route to its host");
    else if (error == ECONNREFUSED)
        end(UCS_ERR_CONNECTION_RESET);
}

// Ending. Each side says goodbye behind its last message, and the channel is over once both have
// arrived.

bool OfiChannel::hang_up() noexcept {
    const std::lock_guard lock(port_.mutex);
    close();
    port_.serve_now(*this);
    return true;
}

void OfiChannel::close() noexcept {
    if (failure_ || std::exchange(closing_, true))
        return;
    if (connecting_)
        end(UCS_ERR_CONNECTION_RESET);
    else
        tell(Frame::goodbye, {});
}

void OfiChannel::on_goodbye() noexcept {
    end_soon(UCS_ERR_CONNECTION_RESET);
    peer_has_left_ = must_tell_ = true;
    close();
    port_.schedule(*this);
}

/// What the peer has sent may still be on its way, or with the provider.
void OfiChannel::end_soon(uct::Status status) noexcept {
    if (ends_at_)
        return;
    ends_at_.emplace(port_.running_time() + goodbye_patience,
                     connecting_ ? UCS_ERR_UNREACHABLE : status);
    forsake_windows();
}

[[gnu::noinline]] void OfiChannel::end(uct::Status status, std::string_view reason) noexcept {
    if (failure_)
        return;
    // Whatever goes wrong after the peer's last message is only its leaving.
    failure_ = peer_has_left_ ? UCS_ERR_CONNECTION_RESET : status;
    try {
        reason_ = peer_has_left_ ? "" : reason;
    } catch (const std::bad_alloc&) {
        // The status will have to do.
    }
    if (!connecting_ && !ends_at_)
        send_unnumbered(Frame::reset);
    forsake_windows();
    port_.note_failure(*this);
}

} // namespace weft::ofi
