#include "transports/ofi/rma.hpp"

#include "transports/ofi/port.hpp"
#include "ucs/serial.hpp"

namespace weft::ofi {

namespace {

constexpr ucs::Duration recall_poll_interval = std::chrono::microseconds(100);

} // namespace

Rma::~Rma() {
    port_.copier.forget(copies_);
}

bool Rma::usable() const noexcept {
    return channel_.attributes().copier != uct::Copier::none && port_.endpoint.has_safe_reads();
}

// This side's exposed buffers.

std::optional<uct::RemoteBuffer> Rma::expose(const uct::Region& source) noexcept {
    uct::RegionWalker walker;
    const std::span<std::byte> bytes = walker.run_at(source, 0);
    if (!usable() || bytes.size() != source.length)
        return std::nullopt;
    const std::lock_guard lock(port_.mutex);
    std::optional<ExposureWords> words = port_.exposures.open_exposure(bytes);
    if (!words)
        return std::nullopt;
    words->recalls = recalls_;
    return std::bit_cast<uct::RemoteBuffer>(*words);
}

void Rma::release(const uct::RemoteBuffer& exposure) noexcept {
    const std::lock_guard lock(port_.mutex);
    port_.exposures.close_exposure(ExposureWords::of(exposure).number);
}

void Rma::withdraw(const uct::RemoteBuffer& exposure) noexcept {
    PortLock lock(port_.mutex);
    // A peer that doesn't answer in time finds the recall before it reports a read.
    if (ExposureWords::of(exposure).recalls == recalls_ && channel_.is_open() &&
        !channel_.is_peer_leaving()) {
        channel_.send_control(RmaControl::recall, ucs::bytes_of(++recalls_));
        port_.await(lock, Copier::abort_timeout, [&] {
            return recalls_confirmed_ == recalls_ || channel_.has_ended() ||
                   channel_.is_peer_leaving();
        });
    }
    port_.exposures.close_exposure(ExposureWords::of(exposure).number);
}

// The peer's memory.

bool Rma::can_begin() noexcept {
    if (channel_.is_open() && copies_.has_room())
        return true;
    channel_.wait_for_room();
    return false;
}

uct::Status Rma::begin(const Description& operation) noexcept {
    prepare_thread();
    const uct::Status status = port_.copier.begin(copies_, operation);
    if (status == uct::done || status == uct::posted)
        channel_.note_unflushed();
    port_.note_activity();
    return status;
}

uct::Status Rma::read(const uct::RemoteBuffer& source, const uct::Region& target,
                      std::size_t offset, uct::Completion& completion) noexcept {
    if (!usable())
        return UCS_ERR_UNSUPPORTED;
    const ExposureWords exposure = ExposureWords::of(source);
    const std::lock_guard lock(port_.mutex);
    if (!can_begin())
        return uct::busy;
    if (ucs::is_after(copies_.recalls, exposure.recalls))
        return UCS_ERR_REJECTED;
    return begin({.local = {target, offset, target.length - offset},
                  .address = exposure.address + offset,
                  .key = exposure.key,
                  .recalls = exposure.recalls,
                  .completion = &completion});
}

void Rma::invalidate_exposures() noexcept {
    copies_.recalls += 1U << 16;
    port_.copier.recall(copies_);
}

std::optional<uct::RemoteAccess::Grant> Rma::open(ucs::Bytes key) const noexcept {
    const std::optional<RegionKey> region = ucs::read_as<RegionKey>(key);
    if (!region || region->domain != remote_.domain || region->region == 0)
        return std::nullopt;
    return Grant{region->region, region->has_atomics != 0 && channel_.attributes().device_atomics};
}

uct::Status Rma::begin_in_region(Description operation) noexcept {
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
        channel_.send_control(RmaControl::ask, ucs::bytes_of(operation.region));
        port_.serve_now(channel_);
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

uct::Status Rma::transfer(uct::Direction direction, const uct::Region& local, std::uint64_t address,
                          Grant grant, uct::Completion& completion) noexcept {
    return begin_in_region({.direction = direction,
                            .local = {local, 0, local.length},
                            .address = address,
                            .region = grant.token,
                            .completion = &completion});
}

uct::Status Rma::apply(const uct::DeviceAtomic& atomic, std::uint64_t address, Grant grant,
                       std::uint64_t& before, uct::Completion& completion) noexcept {
    return begin_in_region({.atomic = atomic,
                            .local = {{&before, 0, sizeof before}, 0, sizeof before},
                            .address = address,
                            .region = grant.token,
                            .completion = &completion});
}

uct::Status Rma::take_late_error() noexcept {
    const std::lock_guard lock(port_.mutex);
    return copies_.take_late_error();
}

void Rma::cancel(uct::Completion& completion) noexcept {
    PortLock lock(port_.mutex);
    port_.copier.cancel(*static_cast<Operation*>(completion.handle));
    if (port_.copier.is_unwinding())
        port_.await(lock, ucs::Duration::max(), [&] { return !port_.copier.is_unwinding(); });
}

bool Rma::has_copied(std::uint32_t count) noexcept {
    return port_.copier.has_copied(copies_, count);
}

// Control frames.

ucs::Time Rma::confirm_recall() noexcept {
    if (!owes_confirmation_) [[likely]]
        return ucs::never;
    if (copies_.reads_before(copies_.recalls))
        return port_.poll_time() + recall_poll_interval;
    owes_confirmation_ = false;
    channel_.send_control(RmaControl::recalled, ucs::bytes_of(copies_.recalls));
    return ucs::never;
}

bool Rma::on_control(const uct::Message& frame) noexcept {
    if (frame.kind == RmaControl::lease) {
        const std::optional<Lease> lease = ucs::read_as<Lease>(frame.header);
        const auto asked = lease ? leases_.find(lease->region) : leases_.end();
        if (asked == leases_.end() || lease->state == Lease::State::asked ||
            lease->state > Lease::State::out_of_reach)
            return false;
        asked->second = *lease;
        port_.note_event();
        return true;
    }
    const std::optional<std::uint32_t> number = ucs::read_as<std::uint32_t>(frame.header);
    switch (number ? frame.kind : 0) {
    case RmaControl::ask:
        channel_.send_control(RmaControl::lease,
                              ucs::bytes_of(port_.exposures.lease(*number, channel_.id())));
        break;
    case RmaControl::revoke:
        if (leases_.erase(*number) != 0)
            port_.copier.revoke(copies_, *number);
        break;
    case RmaControl::recall:
        if (!channel_.is_peer_leaving())
            copies_.recalls = *number;
        port_.copier.recall(copies_);
        owes_confirmation_ = true;
        port_.schedule(channel_);
        break;
    case RmaControl::recalled: recalls_confirmed_ = *number; break;
    default: return false;
    }
    return true;
}

} // namespace weft::ofi
