#pragma once

#include "team/handles.hpp"
#include "team/wire.hpp"

#include <atomic>

namespace weft::team {

/// A page of this member's, in which members on its host write that they have removed it. This
/// member reaches their regions by stores and single copy, which they can't refuse, and it may not
/// be polling for their messages. So it reads the page before each operation.
class RemovalNotices {
public:
    struct Page {
        std::atomic<std::uint64_t> count;
        std::array<std::atomic<Incarnation>, 511> removers;
    };

    /// The page, which the first call maps in `context`. Throws `ucs::Error`.
    const MappedMemory& memory(ucp_context_h context);

    /// Whether others can write here. If not, this member must reach their regions by messages.
    bool is_shared() const noexcept { return memory_ && memory_->is_shared(); }

    bool has_unread() const noexcept {
        return page_->count.load(std::memory_order_acquire) != seen_;
    }

    /// For a caller that goes on to call `is_removed_by` for every member.
    void mark_as_read() noexcept { seen_ = page_->count.load(); }
    bool is_removed_by(Incarnation member) const noexcept;

private:
    static const Page blank_;

    std::optional<MappedMemory> memory_;
    const Page* page_ = &blank_;
    std::uint64_t seen_ = 0;
};

/// Another member's page of notices.
struct RemoteNotices {
    /// Tells that member of its removal. It does nothing unless the page is mapped here.
    void post(Incarnation remover) const noexcept;

    OwnedKey key;
    std::uint64_t address = 0; ///< in that member's process
};

} // namespace weft::team
