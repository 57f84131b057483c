// How a channel connects, watches its peer and ends.

#include "transports/verbs/port.hpp"
#include "ucs/config/number.hpp"
#include "ucs/log.hpp"
#include "uct/liveness.hpp"

namespace weft::verbs {

namespace {

constexpr ucs::Duration first_call_delay = std::chrono::milliseconds(10);

// How often a channel looks whether its address handle has been made.
constexpr ucs::Duration shortest_path_poll = std::chrono::microseconds(100);
constexpr ucs::Duration longest_path_poll = std::chrono::milliseconds(20);

} // namespace

VerbsChannel::VerbsChannel(VerbsPort& port, const PortAddress& remote)
    : port_(port), attributes_(port.shape.attributes),
      link_(*this, std::min(port.shape.datagram_size, bytes_in(port.device.path_mtu(remote))) -
                       sizeof(DatagramHeader)),
      remote_(remote), serial_(port.next_serial()) {
    capabilities_ = {.connection = this, .transmit_queue = this};
    attributes_.bandwidth = std::min(attributes_.bandwidth, remote.megabits * 1e6 / 8);
}

VerbsChannel::~VerbsChannel() {
    ucs::ListHook<Scheduled>::unlink();
    ucs::ListHook<OfPort>::unlink();
}

std::string VerbsChannel::describe_peer() const {
    return ucs::format("the worker at {}, queue pair {}", describe(remote_), remote_.queue_pair);
}

void VerbsChannel::guard() noexcept {
    const std::lock_guard lock(port_.mutex);
    guarded_ = true;
}

// Connecting.

void VerbsChannel::dial() noexcept {
    if (failure_ || std::exchange(dialled_, true))
        return;
    try {
        port_.prepare_for_handshake();
        dialled_at_ = ucs::now();
        port_.schedule(*this);
    } catch (const std::exception& error) {
        end(UCS_ERR_UNREACHABLE, error.what());
    }
}

/// False while the address handle is being made, or if that has failed and so ended the channel.
bool VerbsChannel::find_path() noexcept {
    try {
        if (destination_.path == nullptr)
            destination_ = port_.destination_of(remote_);
    } catch (const std::exception& error) {
        end(UCS_ERR_UNREACHABLE, error.what());
    }
    return destination_.path != nullptr;
}

void VerbsChannel::send_call(bool wants_answer) noexcept {
    const Call call{port_.own_address(), remote_.id, id,
                    remote_id_,          serial_,    wants_answer ? Call::wants_answer : 0};
    if (destination_.path != nullptr)
        port_.datagrams.send(destination_, {}, ucs::bytes_of(call));
}

// Only the delays count, so time in which this side did not run is not held against the peer.
ucs::Time VerbsChannel::keep_calling(ucs::Time now) noexcept {
    if (!find_path())
        return failure_ ? ucs::never
                        : now + std::clamp((now - dialled_at_) / 4, shortest_path_poll,
                                           longest_path_poll);
    if (now < call_at_)
        return call_at_;
    const ucs::Duration timeout = port_.device.settings().ud_timeout;
    const bool is_overdue = called_for_ >= uct::liveness_interval(timeout, guarded_);
    if (is_overdue && fails_by_silence()) {
        end(UCS_ERR_UNREACHABLE, "nobody answers there; the worker is gone or stopped, or the two "
                                 "ports are not on one fabric");
        return ucs::never;
    }
    warn_of_silence(called_for_);
    send_call(true);
    const ucs::Duration delay =
        is_overdue ? timeout : std::clamp(called_for_, first_call_delay, Link::longest_timeout);
    called_for_ += delay;
    return call_at_ = now + delay;
}

void VerbsChannel::on_refusal(const Call& refusal) noexcept {
    if (refusal.channel == ucs::SlotId::none) {
        if (!known_)
            end(UCS_ERR_UNREACHABLE,
                "the peer has all the RC peers that WEFT_RC_MAX_PEERS and `ulimit -l` allow");
    } else if (refusal.channel == remote_id_ && connecting_) {
        end(UCS_ERR_UNREACHABLE, "the peer has given the connection up; see its messages");
    } else if (refusal.channel == remote_id_) {
        end(UCS_ERR_CONNECTION_RESET);
    }
}

void VerbsChannel::on_call(const Call& call) noexcept {
    if ((call.flags & Call::refusal) != 0)
        return on_refusal(call);
    if (remote_id_ != ucs::SlotId::none && call.channel != remote_id_) {
        // The peer has given this channel up. Its next call gets a new one.
        if (call.serial > remote_serial_)
            end(UCS_ERR_CONNECTION_RESET);
        return;
    }
    const bool is_calling =
        std::exchange(remote_id_, call.channel) != ucs::SlotId::none || dialled_;
    remote_serial_ = call.serial;
    dial();
    if (failure_)
        return;
    if (call.heard == id && !known_)
        become_known();
    if ((call.flags & Call::wants_answer) != 0 && (is_calling || known_))
        send_call(!known_);
}

[[gnu::noinline]] void VerbsChannel::become_known() noexcept {
    known_ = true;
    call_at_ = {};
    port_.schedule(*this);
    on_linked();
}

[[gnu::noinline]] void VerbsChannel::open() noexcept {
    if (failure_ || closing_ || !connecting_.exchange(false))
        return;
    WEFT_LOG(debug, "connected to {} over {}", describe_peer(), attributes_.label());
    port_.schedule(*this);
    port_.note_news();
}

// Liveness.

void VerbsChannel::check(ucs::Time now) noexcept {
    if (std::exchange(heard_, false) || !known_) {
        quiet_since_ = now;
    } else if (now - quiet_since_ >=
               uct::liveness_interval(port_.device.settings().keepalive, guarded_)) {
        quiet_since_ = now;
        probe();
        port_.schedule(*this);
    }
}

ucs::Time VerbsChannel::serve_link(ucs::Time now) noexcept {
    const ucs::Time next = link_.serve(now);
    if (const std::uint64_t repeats = link_.take_repeats())
        port_.device.repeated_datagrams += repeats;
    if (now >= end_by_ ||
        (end_by_ != ucs::never && said_goodbye_ && link_.is_quiet() && acknowledged() == sent_))
        end(UCS_ERR_CONNECTION_RESET);
    else if (link_.silence() >= port_.device.settings().ud_timeout && !is_vouched_for())
        on_long_silence(now);
    return failure_ ? ucs::never : std::min(next, end_by_);
}

[[gnu::noinline]] void VerbsChannel::on_long_silence(ucs::Time now) noexcept {
    const ucs::Duration timeout = port_.device.settings().ud_timeout;
    if (fails_by_silence() && link_.silence() >= uct::liveness_interval(timeout, guarded_)) {
        if (closing_)
            end(UCS_ERR_CONNECTION_RESET);
        else
            end(UCS_ERR_ENDPOINT_TIMEOUT, "it no longer answers; if it may be stopped for that "
                                          "long, raise WEFT_UD_TIMEOUT");
    } else if (now >= call_at_) {
        // A port drops the datagrams of a channel that it has given up, but refuses its calls.
        call_at_ = now + timeout;
        send_call(true);
        warn_of_silence(link_.silence());
    }
}

void VerbsChannel::warn_of_silence(ucs::Duration silence) noexcept {
    if (silence < uct::liveness_interval(port_.device.settings().ud_timeout, false) ||
        committed_ == acknowledged() || std::exchange(warned_of_silence_, true))
        return;
    ucs::log::warn_once(uct::silent_peer_warning);
    WEFT_LOG(diag, "{} is silent on {}", describe_peer(), attributes_.label());
}

// Ending. Each side says how many messages it has sent, and the channel is over once all of them
// have arrived on both.

bool VerbsChannel::hang_up() noexcept {
    const std::lock_guard lock(port_.mutex);
    close();
    port_.serve_now(*this);
    return true;
}

void VerbsChannel::close() noexcept {
    if (failure_ || std::exchange(closing_, true))
        return;
    if (remote_id_ == ucs::SlotId::none)
        end(UCS_ERR_CONNECTION_RESET);
    port_.schedule(*this);
}

void VerbsChannel::insist_on_goodbye(ucs::Time now) noexcept {
    link_.limit_timeouts(goodbye_patience / goodbye_attempts, now);
    port_.schedule(*this);
}

[[gnu::noinline]] void VerbsChannel::notice_goodbye() noexcept {
    if (arrived_ != *last_message_ || end_by_ != ucs::never)
        return;
    end_by_ = ucs::now() + goodbye_patience;
    close();
    port_.schedule(*this);
}

void VerbsChannel::say_goodbye() noexcept {
    if (said_goodbye_ || (!backlog_.empty() && !connecting_ && end_by_ == ucs::never))
        return;
    said_goodbye_ = true;
    if (!connecting_) {
        backlog_.clear();
        hasten();
    }
    tell_over_link(Frame::goodbye, ucs::bytes_of(Goodbye{sent_}));
}

[[gnu::noinline]] void VerbsChannel::end(uct::Status status, std::string_view reason) noexcept {
    if (failure_)
        return;
    // Whatever goes wrong after the peer's last message is only its leaving.
    const bool has_left = end_by_ != ucs::never;
    failure_ = has_left ? UCS_ERR_CONNECTION_RESET : status;
    try {
        reason_ = has_left ? "" : reason;
    } catch (const std::bad_alloc&) {
        // The status will have to do.
    }
    on_end();
    port_.note_failure(*this);
}

} // namespace weft::verbs
