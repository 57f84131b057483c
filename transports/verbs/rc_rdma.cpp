#include "transports/verbs/rc_rdma.hpp"

#include "transports/verbs/rc_channel.hpp"

namespace weft::verbs {

namespace {

// How long a cancel waits for the peer's device, before it replaces the queue pair instead.
constexpr ucs::Duration cancel_timeout = std::chrono::milliseconds(250);

} // namespace

std::optional<uct::RemoteBuffer> RcRdma::expose(const uct::Region& source) noexcept {
    uct::RegionWalker walker;
    const std::span<std::byte> bytes = walker.run_at(source, 0);
    if (bytes.size() != source.length)
        return std::nullopt;
    try {
        std::optional<std::uint32_t> key;
        if (SharedPin pin = resources_.memory.pin_for_window(bytes)) {
            const std::lock_guard lock(port_.mutex);
            key = resources_.exposures.bind(std::move(pin), bytes);
        }
        if (SharedPin pin = key ? nullptr : resources_.memory.pin_for_peers(bytes)) {
            const std::lock_guard lock(port_.mutex);
            key = resources_.exposures.add(std::move(pin));
        }
        if (key)
            return std::bit_cast<uct::RemoteBuffer>(
                WindowWords{ucs::address_of(bytes.data()), *key, channel_.withdrawals()});
    } catch (const std::bad_alloc&) {
        // The data goes as messages.
    }
    return std::nullopt;
}

void RcRdma::release(const uct::RemoteBuffer& window) noexcept {
    const std::lock_guard lock(port_.mutex);
    resources_.exposures.close(static_cast<std::uint32_t>(WindowWords::of(window).key));
}

void RcRdma::withdraw(const uct::RemoteBuffer& window) noexcept {
    release(window);
    const std::lock_guard lock(port_.mutex);
    resources_.exposures.settle();
    channel_.note_withdrawal();
    port_.serve_now(channel_);
}

bool RcRdma::can_begin() noexcept {
    const std::lock_guard lock(port_.mutex);
    if (channel_.is_open() && copier_.has_room())
        return true;
    copier_.request_completion();
    channel_.wait_for_room();
    return false;
}

uct::Status RcRdma::begin(std::unique_ptr<Operation> operation, std::uint64_t address,
                          std::uint32_t key, uct::Completion& completion) noexcept {
    if (!operation)
        return UCS_ERR_NO_MEMORY;
    const bool is_done = !operation->kept.empty();
    operation->address = address;
    operation->key = key;
    operation->completion = is_done ? nullptr : &completion;
    const std::lock_guard lock(port_.mutex);
    if (operation->withdrawals && channel_.has_withdrawn_since(*operation->withdrawals))
        return UCS_ERR_REJECTED;
    if (!channel_.open_copies())
        return UCS_ERR_NO_MEMORY;
    copier_.add(std::move(operation));
    channel_.note_unflushed();
    port_.serve_now(channel_);
    return is_done ? uct::done : uct::posted;
}

uct::Status RcRdma::read(const uct::RemoteBuffer& source, const uct::Region& target,
                         std::size_t offset, uct::Completion& completion) noexcept {
    if (!can_begin())
        return uct::busy;
    const WindowWords window = WindowWords::of(source);
    std::unique_ptr<Operation> operation = Operation::to_copy(
        resources_.memory, uct::Direction::read, target, offset, port_.device.max_transfer());
    if (operation)
        operation->withdrawals = static_cast<std::uint16_t>(window.withdrawals);
    return begin(std::move(operation), window.address + offset,
                 static_cast<std::uint32_t>(window.key), completion);
}

std::optional<uct::RemoteAccess::Grant> RcRdma::open(ucs::Bytes key) const noexcept {
    const std::optional<RegionKey> region = ucs::read_as<RegionKey>(key);
    if (!region || region->device != channel_.remote().device)
        return std::nullopt;
    return Grant{region->key, region->has_atomics != 0 && port_.device.has_atomics()};
}

uct::Status RcRdma::transfer(uct::Direction direction, const uct::Region& local,
                             std::uint64_t address, Grant grant,
                             uct::Completion& completion) noexcept {
    if (!can_begin())
        return uct::busy;
    return begin(
        Operation::to_copy(resources_.memory, direction, local, 0, port_.device.max_transfer()),
        address, grant.token, completion);
}

uct::Status RcRdma::apply(const uct::DeviceAtomic& atomic, std::uint64_t address, Grant grant,
                          std::uint64_t& before, uct::Completion& completion) noexcept {
    return can_begin()
               ? begin(Operation::to_apply(atomic, before), address, grant.token, completion)
               : uct::busy;
}

uct::Status RcRdma::take_late_error() noexcept {
    const std::lock_guard lock(port_.mutex);
    return copier_.take_late_error();
}

void RcRdma::cancel(uct::Completion& completion) noexcept {
    std::unique_lock lock(port_.mutex);
    const std::optional<std::uint32_t> serial =
        copier_.cancel(*static_cast<Operation*>(completion.handle));
    const auto is_over = [&] { return channel_.has_ended() || !copier_.is_posted(*serial); };
    if (!serial || channel_.has_ended() || port_.await(lock, cancel_timeout, is_over))
        return;
    channel_.replace_copies(std::nullopt);
    port_.serve_now(channel_);
}

} // namespace weft::verbs
