// What a channel offers beyond messages: windows, reads, writes and atomics.

#include "transports/ofi/port.hpp"
#include "ucs/serial.hpp"

namespace weft::ofi {

bool OfiChannel::usable() const noexcept {
    return attributes_.copier != uct::Copier::none && port_.endpoint.has_safe_reads();
}

// Our windows.

std::optional<uct::RemoteBuffer> OfiChannel::expose(const uct::Region& source) noexcept {
    uct::RegionWalker walker;
    const std::span<std::byte> bytes = walker.run_at(source, 0);
    if (!usable() || bytes.size() != source.length)
        return std::nullopt;
    const std::lock_guard lock(port_.mutex);
    std::optional<WindowWords> words = port_.exposures.open_window(bytes);
    if (!words)
        return std::nullopt;
    words->recalls = recalls_;
    return std::bit_cast<uct::RemoteBuffer>(*words);
}

void OfiChannel::release(const uct::RemoteBuffer& window) noexcept {
    const std::lock_guard lock(port_.mutex);
    port_.exposures.close_window(WindowWords::of(window).number);
}

void OfiChannel::withdraw(const uct::RemoteBuffer& window) noexcept {
    PortLock lock(port_.mutex);
    // A peer that doesn't answer in time finds the recall before it reports a read.
    if (WindowWords::of(window).recalls == recalls_ && is_open() && !ends_at_) {
        tell(Frame::recall, ucs::bytes_of(++recalls_));
        port_.await(lock, Copier::patience,
                    [&] { return recalls_confirmed_ == recalls_ || failure_ || ends_at_; });
    }
    port_.exposures.close_window(WindowWords::of(window).number);
}

// The peer's memory.

bool OfiChannel::can_begin() noexcept {
    if (is_open() && copies_.has_room())
        return true;
    blocked_ = true;
    dial();
    port_.serve_now(*this);
    return false;
}

uct::Status OfiChannel::begin(const Description& operation) noexcept {
    prepare_thread();
    const uct::Status status = port_.copier.begin(copies_, operation);
    if ((status == uct::done || status == uct::posted) && !std::exchange(unflushed_, true))
        port_.owner.on_unflushed(*this);
    port_.note_activity();
    return status;
}

uct::Status OfiChannel::read(const uct::RemoteBuffer& source, const uct::Region& target,
                             std::size_t offset, uct::Completion& completion) noexcept {
    if (!usable())
        return UCS_ERR_UNSUPPORTED;
    const WindowWords window = WindowWords::of(source);
    const std::lock_guard lock(port_.mutex);
    if (!can_begin())
        return uct::busy;
    if (ucs::is_after(copies_.recalls, window.recalls))
        return UCS_ERR_REJECTED;
    return begin({.local = {target, offset, target.length - offset},
                  .address = window.address + offset,
                  .key = window.key,
                  .recalls = window.recalls,
                  .completion = &completion});
}

/// The peer will not wait for its windows to be given up.
void OfiChannel::forsake_windows() noexcept {
    copies_.recalls += 1U << 16;
    port_.copier.recall(copies_);
}

std::optional<uct::RemoteAccess::Grant> OfiChannel::open(ucs::Bytes key) const noexcept {
    const std::optional<RegionKey> region = ucs::read_as<RegionKey>(key);
    if (!region || region->domain != remote_.domain || region->region == 0)
        return std::nullopt;
    return Grant{region->region, region->has_atomics != 0 && attributes_.device_atomics};
}

uct::Status OfiChannel::begin_in_region(Description operation) noexcept {
    const std::lock_guard lock(port_.mutex);
    if (!can_begin())
        return uct::busy;
    const auto known = leases_.find(operation.region);
    if (known == leases_.end()) [[unlikely]] {
        try {
            leases_.emplace(operation.region, Lease{.state = Lease::State::asked});
        } catch (const std::bad_alloc&) {
            return UCS_ERR_NO_MEMORY;
        }
        tell(Frame::ask, ucs::bytes_of(operation.region));
        port_.serve_now(*this);
        return uct::busy;
    }
    switch (const Lease& lease = known->second; lease.state) {
    case Lease::State::asked: return uct::busy;
    case Lease::State::out_of_reach: return UCS_ERR_UNSUPPORTED;
    case Lease::State::closed: leases_.erase(known); return UCS_ERR_INVALID_ADDR;
    case Lease::State::open: operation.address -= lease.origin; operation.key = lease.key;
    }
    return begin(operation);
}

uct::Status OfiChannel::transfer(uct::Direction direction, const uct::Region& local,
                                 std::uint64_t address, Grant grant,
                                 uct::Completion& completion) noexcept {
    return begin_in_region({.direction = direction,
                            .local = {local, 0, local.length},
                            .address = address,
                            .region = grant.token,
                            .completion = &completion});
}

uct::Status OfiChannel::apply(const uct::DeviceAtomic& atomic, std::uint64_t address, Grant grant,
                              std::uint64_t& before, uct::Completion& completion) noexcept {
    return begin_in_region({.atomic = atomic,
                            .local = {{&before, 0, sizeof before}, 0, sizeof before},
                            .address = address,
                            .region = grant.token,
                            .completion = &completion});
}

uct::Status OfiChannel::take_late_error() noexcept {
    const std::lock_guard lock(port_.mutex);
    return copies_.take_late_error();
}

void OfiChannel::cancel(uct::Completion& completion) noexcept {
    PortLock lock(port_.mutex);
    port_.copier.cancel(*static_cast<Operation*>(completion.handle));
    if (port_.copier.is_unwinding())
        port_.await(lock, ucs::Duration::max(), [&] { return !port_.copier.is_unwinding(); });
}

/// False if it is malformed.
bool OfiChannel::on_copy_control(const uct::Message& message) noexcept {
    if (message.kind == Frame::lease) {
        const std::optional<Lease> lease = ucs::read_as<Lease>(message.header);
        const auto asked = lease ? leases_.find(lease->region) : leases_.end();
        if (asked == leases_.end() || lease->state == Lease::State::asked ||
            lease->state > Lease::State::out_of_reach)
            return false;
        asked->second = *lease;
        port_.note_news();
        return true;
    }
    const std::optional<std::uint32_t> number = ucs::read_as<std::uint32_t>(message.header);
    switch (number ? message.kind : 0) {
    case Frame::ask: tell(Frame::lease, ucs::bytes_of(port_.exposures.lease(*number, id))); break;
    case Frame::revoke:
        if (leases_.erase(*number) != 0)
            port_.copier.revoke(copies_, *number);
        break;
    case Frame::recall:
        if (!ends_at_)
            copies_.recalls = *number;
        port_.copier.recall(copies_);
        owes_recalled_ = true;
        port_.schedule(*this);
        break;
    case Frame::recalled: recalls_confirmed_ = *number; break;
    default: return false;
    }
    return true;
}

} // namespace weft::ofi
