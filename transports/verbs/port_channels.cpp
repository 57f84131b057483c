// How a port makes its channels, finds them and closes them.

#include "transports/verbs/port.hpp"
#include "ucs/log.hpp"
#include "uct/liveness.hpp"

#include <thread>

namespace weft::verbs {

namespace {

constexpr ucs::Duration handshake_time = std::chrono::milliseconds(100);

} // namespace

bool VerbsPort::is_full_for(const PortAddress& remote) const noexcept {
    return (remote.flags & PortAddress::has_ud) != 0 && channels_.size() >= shape.max_peers &&
           channels_.find_remote(remote.id) == nullptr;
}

uct::Reach VerbsPort::reach(ucs::Bytes address) const noexcept {
    const std::optional<PortAddress> remote = read_address(address);
    const PortLock lock(mutex);
    const char* obstacle =
        !remote   ? "its address is malformed"
        : broken_ ? "the device has failed"
        : is_full_for(*remote)
            ? "this worker has all the RC peers that WEFT_RC_MAX_PEERS and `ulimit -l` allow"
            : nullptr;
    return obstacle != nullptr ? uct::Reach{uct::Reach::Way::none, 0, obstacle}
                               : device.reach(*remote);
}

uct::Channel& VerbsPort::connect(ucs::Bytes address) {
    if (const uct::Reach way = reach(address); way.way == uct::Reach::Way::none)
        throw ucs::Error(UCS_ERR_UNREACHABLE, "{}", way.obstacle);
    const PortAddress remote = *read_address(address);
    const PortLock lock(mutex);
    VerbsChannel* known = channels_.find_remote(remote.id);
    return known != nullptr ? *known : add_channel(remote);
}

VerbsChannel& VerbsPort::add_channel(const PortAddress& remote) {
    return channels_.add(carrier_->make_channel(remote), alert_);
}

Datagrams::Destination VerbsPort::destination_of(const PortAddress& remote) {
    return {device.handle_for(remote), remote.queue_pair, remote.queue_key};
}

void VerbsPort::prepare_for_handshake() {
    datagrams.prepare_for(channels_.size());
    carrier_->prepare_for(channels_.size());
    const ucs::Time now = ucs::now();
    next_upkeep_ = std::min(next_upkeep_, now);
    handshaking_until_ = now + handshake_time;
    if (!armed_)
        armed_ = ibv_req_notify_cq(completions(), 0) == 0;
}

void VerbsPort::on_datagram(Parcel& datagram) noexcept {
    const std::optional<DatagramHeader> header = ucs::read_as<DatagramHeader>(
        datagram.bytes().first(std::min<std::size_t>(datagram.size, sizeof(DatagramHeader))));
    if (!header)
        return datagram.release();
    datagram.data += sizeof *header;
    datagram.size -= sizeof *header;
    if (VerbsChannel* channel = channels_.find(header->to)) [[likely]]
        return channel->on_datagram(header->link, datagram);
    on_stranger(*header, datagram);
}

[[gnu::noinline]] void VerbsPort::on_stranger(const DatagramHeader& header,
                                              Parcel& datagram) noexcept {
    const std::optional<Call> call = ucs::read_as<Call>(datagram.bytes());
    datagram.release();
    try {
        if (call && header.to == ucs::SlotId::none && call->callee == address_.id &&
            read_address(ucs::bytes_of(call->caller)))
            on_call(*call);
    } catch (const std::exception& error) {
        WEFT_LOG(diag, "{} can't answer a peer: {}", device.name(), error.what());
    }
}

void VerbsPort::on_call(const Call& call) {
    VerbsChannel* channel = channels_.find_remote(call.caller.id);
    const bool is_new = call.heard == ucs::SlotId::none;
    if (channel == nullptr && is_new && !is_full_for(call.caller) && !broken_)
        channel = &add_channel(call.caller);
    if (channel != nullptr && (is_new || call.heard == channel->id)) {
        channel->on_call(call);
        // Its owner has never heard of the channel, and so won't report it.
        if (channel->failure() == UCS_ERR_UNREACHABLE && is_new)
            ucs::log::warn_once(ucs::format("{} can't answer a peer: {}", shape.attributes.label(),
                                            channel->failure_reason()));
    } else if ((call.flags & Call::wants_answer) != 0) {
        const Call refusal{.caller = address_,
                           .callee = call.caller.id,
                           .channel = call.heard,
                           .heard = call.channel,
                           .flags = Call::refusal};
        prepare_for_handshake();
        // Without a path yet, a later call gets the refusal.
        if (const Datagrams::Destination caller = destination_of(call.caller);
            caller.path != nullptr)
            datagrams.send(caller, {}, ucs::bytes_of(refusal));
    }
}

[[gnu::cold, gnu::noinline]] void VerbsPort::give_up(const char* reason) noexcept {
    if (std::exchange(broken_, true))
        return;
    WEFT_LOG(error, "{} has failed: {}", shape.attributes.label(), reason);
    while (VerbsChannel* channel = channels_.first())
        channel->end(UCS_ERR_IO_ERROR, "the device has failed");
}

void VerbsPort::flush_before_exit(PortLock& lock) noexcept {
    await(lock, device.settings().linger, [&] {
        VerbsChannel* channel = channels_.first();
        while (channel != nullptr &&
               (channel->connecting() || (channel->is_drained() && channel->is_link_quiet())))
            channel = channels_.after(*channel);
        return channel == nullptr;
    });
}

void VerbsPort::close_channels() noexcept {
    PortLock lock(mutex);
    uct::RunningClock clock;
    ucs::Time leave_at = ucs::never;
    for (ucs::Time now = ucs::now();
         !channels_.empty() && clock.read(now) < device.settings().linger; now = ucs::now()) {
        bool drained = true;
        for (VerbsChannel* next = channels_.first(); next != nullptr;) {
            VerbsChannel& channel = *std::exchange(next, channels_.after(*next));
            channel.close();
            drained = drained && (channel.connecting() || channel.is_drained());
            // Serving one channel may end others.
            if (next != nullptr && next->failure())
                next = channels_.first();
        }
        if (drained && leave_at == ucs::never) {
            leave_at = now + goodbye_patience;
            for (VerbsChannel* each = channels_.first(); each != nullptr;
                 each = channels_.after(*each))
                each->insist_on_goodbye(now);
        }
        if (drained && now >= leave_at)
            break;
        inbox_.clear();
        release_delivered();
        if (poll() || channels_.empty())
            continue;
        lock.unlock();
        std::this_thread::sleep_for(std::chrono::microseconds(100));
        lock.lock();
    }
    broken_ = true;
}

} // namespace weft::verbs
