// How a port makes its channels, finds them and closes them.

#include "transports/ofi/port.hpp"
#include "ucs/log.hpp"

#include <thread>

namespace weft::ofi {

uct::Reach OfiPort::reach(ucs::Bytes address) const noexcept {
    const char* obstacle = "its address is malformed";
    try {
        if (const std::optional<Remote> remote = read_remote(address))
            return fabric.reach(*remote);
    } catch (const std::bad_alloc&) {
        obstacle = "this process is out of memory";
    }
    return {uct::Reach::Way::none, 0, obstacle};
}

uct::Channel& OfiPort::connect(ucs::Bytes address) {
    if (const uct::Reach way = reach(address); way.way == uct::Reach::Way::none)
        throw ucs::Error(UCS_ERR_UNREACHABLE, "{}", way.obstacle);
    Remote remote = read_remote(address).value();
    const PortLock lock(mutex);
    OfiChannel* known = channels_.find_remote(remote.id);
    return known != nullptr ? *known : add_channel(std::move(remote));
}

OfiChannel& OfiPort::add_channel(Remote remote) {
    return channels_.add(std::make_unique<OfiChannel>(*this, std::move(remote), ++last_serial_),
                         alert_);
}

[[gnu::noinline]] void OfiPort::on_call(ucs::Bytes payload) noexcept {
    const auto call = ucs::read_as<Call>(payload.first(std::min(payload.size(), sizeof(Call))));
    if (!call || call->callee != id_ || call->channel == ChannelName::none ||
        reach(payload.subspan(sizeof *call)).way == uct::Reach::Way::none)
        return;
    try {
        Remote caller = read_remote(payload.subspan(sizeof *call)).value();
        const bool is_answer = call->heard != ChannelName::none;
        if (OfiChannel* known = channels_.find_remote(caller.id)) {
            if ((is_answer && call->heard != name_for(known->id)) || known->on_call(*call))
                return;
        }
        if (is_answer || closing_)
            return;
        OfiChannel& channel = add_channel(std::move(caller));
        channel.on_call(*call);
        // Its owner has never heard of the channel, and so won't report it.
        if (channel.failure())
            ucs::log::warn_once(ucs::format("{} can't answer a peer: {}",
                                            fabric.attributes().label(), channel.failure_reason()));
    } catch (const std::bad_alloc&) {
        WEFT_LOG(diag, "{} has no memory to answer a peer", fabric.offer().domain());
    }
}

void OfiPort::on_unmap(std::uint32_t region) noexcept {
    const PortLock lock(mutex);
    for (const ucs::SlotId holder : exposures.close_region(region)) {
        if (OfiChannel* channel = channels_.find(holder)) {
            channel->revoke(region);
            serve_now(*channel);
        }
    }
}

void OfiPort::flush_before_exit(PortLock& lock) noexcept {
    await(lock, fabric.settings().linger, [&] {
        // A peer that exits too waits for these receipts.
        for (OfiChannel* each = channels_.first(); each != nullptr; each = channels_.after(*each))
            each->acknowledge();
        serve_due();
        OfiChannel* channel = channels_.first();
        while (channel != nullptr && (channel->connecting() || channel->is_drained()))
            channel = channels_.after(*channel);
        return channel == nullptr;
    });
    poll();
}

void OfiPort::close_channels() noexcept {
    PortLock lock(mutex);
    closing_ = true;
    for (uct::RunningClock clock; !channels_.empty() && clock.read() < fabric.settings().linger;) {
        bool drained = true;
        for (OfiChannel* next = channels_.first(); next != nullptr;) {
            OfiChannel& channel = *std::exchange(next, channels_.after(*next));
            // A goodbye lets the peer go, and with it the target of our last writes.
            const bool has_arrived = channel.connecting() || channel.is_drained();
            if (has_arrived || !copier.is_busy())
                channel.close();
            drained = drained && has_arrived;
        }
        if (drained && clock.last_reading() >= goodbye_patience)
            break;
        inbox_.clear();
        keep_up();
        if (poll() || channels_.empty())
            continue;
        lock.unlock();
        std::this_thread::sleep_for(std::chrono::microseconds(100));
        lock.lock();
    }
    // A provider may hold the last receipts until it is polled again.
    poll();
}

} // namespace weft::ofi
