#include "ucp/team/removal_notices.hpp"

#include <algorithm>

namespace weft::ucp::team {

constinit const RemovalNotices::Page RemovalNotices::blank_{};

const Key& RemovalNotices::key(Memory& memory) {
    if (region_ == nullptr) {
        // Without rights, no device registers it and no message can touch it.
        region_ = &memory.map({.length = sizeof(Page), .allocate = true, .access = 0});
        page_ = static_cast<const Page*>(region_->address());
    }
    return region_->key;
}

void RemovalNotices::post(const RemoteKey& key, Incarnation remover) noexcept {
    if (key.memory.mapped == nullptr || key.extent.length != sizeof(Page) || !key.memory.is_open())
        return;
    Page& page = *reinterpret_cast<Page*>(key.memory.mapped);
    for (std::atomic<Incarnation>& slot : page.removers)
        if (Incarnation none = 0; slot.compare_exchange_strong(none, remover))
            break;
    ++page.count;
}

// A member that more have removed than the page holds takes itself for removed by all.
bool RemovalNotices::is_removed_by(Incarnation member) const noexcept {
    return page_->count > page_->removers.size() ||
           std::ranges::any_of(page_->removers, [&](const auto& slot) { return slot == member; });
}

} // namespace weft::ucp::team
