#include "team/removal_notices.hpp"

#include <algorithm>

namespace weft::team {

constinit const RemovalNotices::Page RemovalNotices::blank_{};

const MappedMemory& RemovalNotices::memory(ucp_context_h context) {
    if (!memory_) {
        // Without remote rights, no device registers it and no message can touch it.
        memory_.emplace(context, nullptr, sizeof(Page),
                        UCP_MEM_MAP_PROT_LOCAL_READ | UCP_MEM_MAP_PROT_LOCAL_WRITE);
        page_ = static_cast<const Page*>(memory_->address());
    }
    return *memory_;
}

void RemoteNotices::post(Incarnation remover) const noexcept {
    using Page = RemovalNotices::Page;
    void* first = nullptr;
    void* last = nullptr;
    if (address % alignof(Page) != 0 || ucp_rkey_ptr(key.get(), address, &first) != UCS_OK ||
        ucp_rkey_ptr(key.get(), address + sizeof(Page) - 1, &last) != UCS_OK)
        return;
    Page& page = *static_cast<Page*>(first);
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

} // namespace weft::team
