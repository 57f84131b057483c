#include "transports/ofi/regions.hpp"

#include "ucs/log.hpp"

namespace weft::ofi {

class Regions::Region final : public uct::Registration {
public:
    Region(Regions& owner, const Mapped& mapped, SharedPin for_atomics)
        : owner_(owner), memory_(mapped.memory), for_atomics_(std::move(for_atomics)) {
        const std::lock_guard lock(owner_.mutex_);
        while (++owner_.last_region_ == 0 ||
               !owner_.mapped_.emplace(owner_.last_region_, mapped).second) {
        }
        key_ = {owner_.fabric_.address().domain, owner_.last_region_, for_atomics_ != nullptr};
    }

    ~Region() override { owner_.close(key_.region); }

    std::span<std::byte> memory() const noexcept override { return memory_; }
    ucs::Bytes key() const noexcept override { return ucs::bytes_of(key_); }
    bool does_atomics() const noexcept override { return for_atomics_ != nullptr; }

    uct::Status apply(const uct::DeviceAtomic& atomic, std::uint64_t address,
                      std::uint64_t& before) noexcept override {
        return owner_.apply(atomic, address, *for_atomics_, before);
    }

private:
    Regions& owner_;
    std::span<std::byte> memory_;
    SharedPin for_atomics_;
    RegionKey key_{};
};

Regions::Loopback::Loopback(const Fabric& fabric)
    : endpoint(fabric, Endpoint::Role::own), itself(endpoint.resolve(endpoint.name())),
      pool(fabric, sizeof(AtomicWords), 1, FI_READ | FI_WRITE) {
    pool.move_to(&endpoint);
    pool.grow();
    words = pool.take();
}

Regions::Loopback::~Loopback() {
    endpoint.stop([&] { pool.move_to(nullptr); });
}

std::unique_ptr<uct::Registration> Regions::open(std::span<std::byte> memory, uct::Rights rights) {
    if (fabric_.keys() != quirks::Keys::all || (!rights.read && !rights.write))
        return nullptr;
    if (fabric_.pins_pages() && memory.size() > fabric_.settings().pin_limit) {
        WEFT_LOG(diag, "{} bytes are over WEFT_OFI_PIN_LIMIT, so {} reaches them by messages",
                 memory.size(), fabric_.offer().domain());
        return nullptr;
    }
    // As the target of a read too, or the owner's next store could replace a pinned page.
    const Mapped mapped{memory, FI_READ | (rights.read ? FI_REMOTE_READ : 0) |
                                    (rights.write ? FI_REMOTE_WRITE : 0)};
    const bool atomics = rights.atomics && rights.read && fabric_.attributes().device_atomics;
    return std::make_unique<Region>(*this, mapped, atomics ? prepare_atomics(memory) : nullptr);
}

std::optional<Regions::Mapped> Regions::find(std::uint32_t region) const noexcept {
    const std::lock_guard lock(mutex_);
    const auto found = mapped_.find(region);
    return found != mapped_.end() ? std::optional(found->second) : std::nullopt;
}

void Regions::close(std::uint32_t region) noexcept {
    {
        const std::lock_guard lock(mutex_);
        mapped_.erase(region);
    }
    const std::lock_guard lock(listeners_mutex_);
    for (Listener* listener : listeners_)
        listener->on_unmap(region);
}

void Regions::subscribe(Listener& listener) {
    const std::lock_guard lock(listeners_mutex_);
    listeners_.push_back(&listener);
}

void Regions::unsubscribe(Listener& listener) noexcept {
    const std::lock_guard lock(listeners_mutex_);
    std::erase(listeners_, &listener);
}

SharedPin Regions::prepare_atomics(std::span<std::byte> memory) {
    const std::lock_guard lock(loopback_mutex_);
    try {
        if (!loopback_)
            loopback_.emplace(fabric_);
        if (!loopback_->broken)
            return loopback_->endpoint.pin_exactly(memory, FI_REMOTE_READ | FI_REMOTE_WRITE);
    } catch (const ucs::Error& error) {
        WEFT_LOG(diag, "{} does no atomics: {}", fabric_.offer().domain(), error.what());
    }
    return nullptr;
}

uct::Status Regions::apply(const uct::DeviceAtomic& atomic, std::uint64_t address, const Pin& pin,
                           std::uint64_t& before) noexcept {
    const std::lock_guard lock(loopback_mutex_);
    auto& [endpoint, itself, pool, words, broken] = *loopback_;
    const Place place{itself, address - pin.origin, pin.key};
    ssize_t result = -FI_EAGAIN;
    std::optional<int> error;
    for (const ucs::Time deadline = ucs::later(ucs::now(), fabric_.settings().timeout);
         !error && !broken; broken = !error && ucs::coarse_now() > deadline) {
        if (result == -FI_EAGAIN)
            result = post_atomic(endpoint, atomic, *words, place, *words);
        if (result != 0 && result != -FI_EAGAIN)
            return UCS_ERR_IO_ERROR;
        endpoint.poll([&](const Endpoint::Event& event) { error = event.error; });
    }
    before = AtomicWords::in(*words).before;
    return error == 0 ? UCS_OK : UCS_ERR_IO_ERROR;
}

} // namespace weft::ofi
