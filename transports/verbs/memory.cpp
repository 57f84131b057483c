#include "transports/verbs/memory.hpp"

#include "ucs/log.hpp"

namespace weft::verbs {

namespace {

std::atomic<std::size_t> pinned_in_process = 0;

std::size_t pinned_size(std::span<std::byte> bytes, unsigned access) noexcept {
    return (access & IBV_ACCESS_ON_DEMAND) != 0 ? 0 : uct::Pages::around(bytes).size();
}

/// Where libibverbs protects pins from `fork`, it splits their mappings and hides their pages from
/// children. That must not outlast a transfer.
uct::CacheSettings cache_settings_for(const Device& device) noexcept {
    uct::CacheSettings settings = device.settings().cache;
    if (!settings.enabled.has_value() && ibv().is_fork_initialized() == IBV_FORK_ENABLED)
        settings.enabled = false;
    return settings;
}

} // namespace

SharedPin MemoryPin::make(const Device& device, std::span<std::byte> bytes, unsigned access) {
    const std::size_t size = pinned_size(bytes, access);
    errno = ENOMEM;
    if (pinned_in_process + size > ucs::lockable_memory() / 2 ||
        bytes.size() > device.limits().max_mr_size)
        return nullptr;
    // A target has no completion for a peer's write. It may be polling a flag that a fence has put
    // behind that write, and the fence waits only until the device has acknowledged it.
    if ((access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) == 0)
        access |= device.relaxed_ordering();
    MrHandle region(ibv().reg_mr(device.domain(), bytes.data(), bytes.size(), access));
    if (!region)
        return nullptr;
    auto pin = std::make_shared<MemoryPin>(std::move(region), access);
    pinned_in_process += size;
    return pin;
}

MemoryPin::~MemoryPin() {
    pinned_in_process -=
        pinned_size({static_cast<std::byte*>(region->addr), region->length}, access);
}

class DeviceMemory::Region final : public uct::Registration {
public:
    Region(DeviceMemory& owner, const SharedPin& pin)
        : owner_(owner), pin_(pin), key_{owner.device_.address().device, pin->region->rkey,
                                         (pin->access & IBV_ACCESS_REMOTE_ATOMIC) != 0} {
        const std::lock_guard lock(owner_.mutex_);
        entry_ =
            owner_.mapped_.emplace(ucs::address_of(pin->region->addr), Mapped{pin->region->length});
    }

    ~Region() override {
        const std::lock_guard lock(owner_.mutex_);
        owner_.mapped_.erase(entry_);
    }

    std::span<std::byte> memory() const noexcept override {
        const ibv_mr& region = *pin_->region;
        return {static_cast<std::byte*>(region.addr), region.length};
    }

    ucs::Bytes key() const noexcept override { return ucs::bytes_of(key_); }
    bool does_atomics() const noexcept override { return key_.has_atomics != 0; }

    uct::Status apply(const uct::DeviceAtomic& atomic, std::uint64_t address,
                      std::uint64_t& before) noexcept override {
        return owner_.apply(atomic, address, key_.key, before);
    }

private:
    DeviceMemory& owner_;
    SharedPin pin_;
    RegionKey key_;
    MappedRegions::iterator entry_;
};

DeviceMemory::DeviceMemory(const Device& device)
    : CachingPinner(cache_settings_for(device), device.limits().max_mr), device_(device),
      has_windows_(device.settings().memory_windows &&
                   (device.limits().device_cap_flags & IBV_DEVICE_MEM_WINDOW) != 0 &&
                   // A device may claim memory windows and have none, as bnxt_re does.
                   MwHandle(ibv_alloc_mw(device.domain(), IBV_MW_TYPE_1)) != nullptr) {}

DeviceMemory::~DeviceMemory() {
    forget_all();
}

std::shared_ptr<uct::Pin> DeviceMemory::pin(uct::Pages pages) noexcept {
    try {
        return MemoryPin::make(device_, {reinterpret_cast<std::byte*>(pages.begin), pages.size()},
                               local_access());
    } catch (const std::bad_alloc&) {
        errno = ENOMEM;
        return nullptr;
    }
}

SharedPin DeviceMemory::pin_exactly(std::span<std::byte> bytes, unsigned access) noexcept {
    try {
        SharedPin pin = MemoryPin::make(device_, bytes, access);
        if (!pin && errno == ENOMEM && bytes.size() <= ucs::lockable_memory() / 2) {
            errno = ENOMEM;
            if (clear_cache())
                pin = MemoryPin::make(device_, bytes, access);
        }
        if (!pin)
            explain_failure(device_.name(), call_error("ibv_reg_mr", errno));
        return pin;
    } catch (const std::bad_alloc&) {
        return nullptr;
    }
}

SharedPin DeviceMemory::find_mapped(std::span<std::byte> bytes) noexcept {
    const std::lock_guard lock(mutex_);
    auto after = mapped_.upper_bound(ucs::address_of(bytes.data()));
    if (after == mapped_.begin())
        return nullptr;
    auto& [start, mapped] = *--after;
    if (ucs::address_of(bytes.data()) + bytes.size() > start + mapped.length ||
        mapped.length > device_.settings().pin_limit)
        return nullptr;
    try {
        if (!mapped.local)
            mapped.local = MemoryPin::make(
                device_, {reinterpret_cast<std::byte*>(start), mapped.length}, local_access());
    } catch (const std::bad_alloc&) {
        // There are other ways.
    }
    return mapped.local;
}

SharedPin DeviceMemory::pin_for_reuse(std::span<std::byte> bytes) noexcept {
    SharedPin pin = find_mapped(bytes);
    return pin ? pin : std::static_pointer_cast<MemoryPin>(pin_through_cache(bytes));
}

SharedPin DeviceMemory::pin_locally(std::span<std::byte> bytes, uct::Direction direction) noexcept {
    const unsigned access = direction == uct::Direction::read ? IBV_ACCESS_LOCAL_WRITE : 0;
    SharedPin pin = pin_for_reuse(bytes);
    return pin ? pin : pin_exactly(bytes, access);
}

SharedPin DeviceMemory::pin_for_window(std::span<std::byte> bytes) noexcept {
    return has_windows_ ? pin_for_reuse(bytes) : nullptr;
}

SharedPin DeviceMemory::pin_for_peers(std::span<std::byte> bytes) noexcept {
    return pin_exactly(bytes, IBV_ACCESS_REMOTE_READ);
}

bool DeviceMemory::pages_on_demand(unsigned access) const noexcept {
    const ibv_odp_caps& offered = device_.features().odp_caps;
    const std::uint32_t needed =
        IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_WRITE |
        ((access & IBV_ACCESS_REMOTE_ATOMIC) != 0 ? IBV_ODP_SUPPORT_ATOMIC : 0);
    return (offered.general_caps & IBV_ODP_SUPPORT) != 0 &&
           (offered.per_transport_caps.rc_odp_caps & needed) == needed;
}

std::unique_ptr<uct::Registration> DeviceMemory::open(std::span<std::byte> memory,
                                                      uct::Rights rights) {
    unsigned access =
        (rights.read ? IBV_ACCESS_REMOTE_READ : 0) | (rights.write ? IBV_ACCESS_REMOTE_WRITE : 0);
    if (access == 0)
        return nullptr;
    if (rights.atomics && device_.has_atomics()) {
        const std::lock_guard lock(mutex_);
        access |= prepare_loopback() ? IBV_ACCESS_REMOTE_ATOMIC : 0;
    }
    if (memory.size() > device_.settings().pin_limit) {
        if (!pages_on_demand(access)) {
            WEFT_LOG(diag, "{} bytes are over WEFT_IB_PIN_LIMIT, so {} reaches them by messages",
                     memory.size(), device_.name());
            return nullptr;
        }
        access |= IBV_ACCESS_ON_DEMAND;
    }
    // For writing even if peers only read, or the owner's next store could replace a pinned page.
    SharedPin pin = pin_exactly(memory, access | IBV_ACCESS_LOCAL_WRITE);
    return pin ? std::make_unique<Region>(*this, pin) : nullptr;
}

bool DeviceMemory::prepare_loopback() noexcept {
    try {
        results_.grow_to(2);
        if (!loopback_)
            loopback_.emplace(device_, 1);
    } catch (const std::exception& error) {
        WEFT_LOG(diag, "{} does no atomics: {}", device_.name(), error.what());
    }
    return loopback_.has_value();
}

uct::Status DeviceMemory::apply(const uct::DeviceAtomic& atomic, std::uint64_t address,
                                std::uint32_t key, std::uint64_t& before) noexcept {
    const std::lock_guard lock(mutex_);
    if (!prepare_loopback())
        return UCS_ERR_IO_ERROR;
    RegisteredBuffer& result = *results_.take();
    result.size = sizeof before;
    ibv_sge piece = piece_of(result);
    ibv_send_wr request{.sg_list = &piece, .num_sge = 1};
    describe_atomic(request, atomic, address, key);
    if (!loopback_->post(request) || !loopback_->finish())
        loopback_.reset();
    std::memcpy(&before, result.data, sizeof before);
    result.release();
    return loopback_ ? UCS_OK : UCS_ERR_IO_ERROR;
}

} // namespace weft::verbs
