#include "transports/verbs/address_handles.hpp"

#include "transports/verbs/device.hpp"
#include "ucs/thread.hpp"

namespace weft::verbs {

namespace {

// A failure is kept for long enough that every channel that waits for the handle hears of it.
constexpr ucs::Duration failure_lifetime = std::chrono::seconds(1);

} // namespace

AddressHandles::~AddressHandles() {
    {
        const std::lock_guard lock(mutex_);
        queue_.clear();
    }
    for (Resolver& resolver : resolvers_)
        if (resolver.thread.joinable())
            resolver.thread.join();
}

ibv_ah* AddressHandles::find(const PortAddress& remote, const ibv_ah_attr& path) {
    const std::lock_guard lock(mutex_);
    Entry& entry = entries_[{remote.gid, remote.lid, path.is_global}];
    if (entry.state == State::missing ||
        (entry.state == State::failed && ucs::now() - entry.failed_at > failure_lifetime)) {
        entry.path = path;
        if (creation_blocks_) {
            enqueue(entry);
        } else {
            ibv_ah* handle = ibv().create_ah(domain_, &entry.path);
            settle(entry, handle, errno);
        }
    }
    if (entry.state == State::failed)
        throw ucs::Error(UCS_ERR_UNREACHABLE, "there is no path to {} (ibv_create_ah: {})",
                         describe(remote), ucs::errno_text(entry.error));
    return entry.handle.get();
}

void AddressHandles::enqueue(Entry& entry) {
    const auto idle = std::ranges::find(resolvers_, false, &Resolver::running);
    if (idle != resolvers_.end()) {
        if (idle->thread.joinable())
            idle->thread.join();
        idle->thread = ucs::start_thread("weft-resolve", [this, idle] { resolve_queued(*idle); });
        idle->running = true;
    }
    queue_.push_back(&entry);
    entry.state = State::pending;
}

void AddressHandles::resolve_queued(Resolver& resolver) noexcept {
    std::unique_lock lock(mutex_);
    while (!queue_.empty()) {
        Entry& entry = *queue_.front();
        queue_.pop_front();
        lock.unlock();
        ibv_ah* handle = ibv().create_ah(domain_, &entry.path);
        // A busy network may be late with the neighbour's address.
        if (handle == nullptr && errno == ETIMEDOUT)
            handle = ibv().create_ah(domain_, &entry.path);
        const int error = errno;
        lock.lock();
        settle(entry, handle, error);
    }
    resolver.running = false;
}

void AddressHandles::settle(Entry& entry, ibv_ah* handle, int error) noexcept {
    entry.handle.reset(handle);
    entry.state = handle != nullptr ? State::ready : State::failed;
    entry.error = error;
    entry.failed_at = ucs::now();
}

} // namespace weft::verbs
