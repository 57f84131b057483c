#include "transports/verbs/exposures.hpp"

#include "ucs/log.hpp"

namespace weft::verbs {

MwHandle Exposures::take_window() noexcept {
    try {
        if (usable_ && !binder_)
            binder_.emplace(device_, most_closing + 1);
    } catch (const std::exception& error) {
        WEFT_LOG(diag, "{} uses no memory windows: {}", device_.name(), error.what());
        usable_ = false;
    }
    if (!usable_)
        return nullptr;
    return spare_count_ != 0 ? std::move(spare_windows_[--spare_count_])
                             : MwHandle(ibv_alloc_mw(device_.domain(), IBV_MW_TYPE_1));
}

/// Binding a window to no bytes unbinds it.
bool Exposures::post_bind(const Exposure& exposure, std::span<std::byte> bytes) noexcept {
    return binder_->bind(*exposure.window,
                         {exposure.pin->region.get(), ucs::address_of(bytes.data()), bytes.size(),
                          bytes.empty() ? 0U : unsigned{IBV_ACCESS_REMOTE_READ}});
}

bool Exposures::finish_binds() noexcept {
    const bool succeeded = binder_->finish();
    if (!succeeded) {
        WEFT_LOG(diag, "{} uses no more memory windows: binding one has failed", device_.name());
        usable_ = false;
        binder_.reset();
    }
    // Freeing a window closes it too.
    for (Exposure& closed : std::span(closing_).first(std::exchange(closing_count_, 0))) {
        if (succeeded && spare_count_ < spare_windows_.size())
            spare_windows_[spare_count_++] = std::move(closed.window);
        closed.window.reset();
        closed.pin.reset();
    }
    return succeeded;
}

std::optional<std::uint32_t> Exposures::bind(SharedPin pin, std::span<std::byte> bytes) {
    Exposure exposure{std::move(pin), take_window()};
    if (!exposure.window || !post_bind(exposure, bytes) || !finish_binds())
        return std::nullopt;
    const std::uint32_t key = exposure.window->rkey;
    open_.emplace(key, std::move(exposure));
    return key;
}

std::uint32_t Exposures::add(SharedPin pin) {
    const std::uint32_t key = pin->region->rkey;
    open_.emplace(key, Exposure{std::move(pin)});
    return key;
}

void Exposures::close(std::uint32_t key) noexcept {
    if (closing_count_ == most_closing)
        finish_binds();
    const auto entry = open_.extract(key);
    if (!entry.empty() && entry.mapped().window && usable_ &&
        post_bind(entry.mapped(), {static_cast<std::byte*>(entry.mapped().pin->region->addr), 0}))
        closing_[closing_count_++] = std::move(entry.mapped());
}

void Exposures::settle() noexcept {
    if (closing_count_ != 0)
        finish_binds();
}

} // namespace weft::verbs
