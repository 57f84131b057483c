#pragma once

#include "ucp/memory/memory.hpp"
#include "ucp/team/wire.hpp"

namespace weft::ucp::team {

/// A page of this member's, in which members on its host write that they have removed it. This
/// member reaches their regions by stores and single copy, which they can't refuse, and it may not
/// be polling for their notes. So it looks here before each operation.
class RemovalNotices {
public:
    /// Room for the packed key, which only transports that map memory have a part in.
    static constexpr std::size_t key_size = 256;

    /// Maps the page at the first call. It lasts as long as `memory`. Throws `ucs::Error`.
    const Key& key(Memory& memory);

    /// Whether others can write here. If not, this member must reach their regions by messages.
    bool is_shared() const noexcept { return region_ != nullptr && !region_->allocator.empty(); }

    /// Writes into another member's page, which `key` has mapped.
    static void post(const RemoteKey& key, Incarnation remover) noexcept;

    bool has_news() const noexcept { return page_->count.load(std::memory_order_acquire) != seen_; }

    /// Ends the news, for a caller that goes on to ask about every member.
    void mark_as_read() noexcept { seen_ = page_->count.load(); }
    bool is_removed_by(Incarnation member) const noexcept;

private:
    struct Page {
        std::atomic<std::uint64_t> count;
        std::array<std::atomic<Incarnation>, 511> removers;
    };

    static const Page blank_;

    const MappedRegion* region_ = nullptr;
    const Page* page_ = &blank_;
    std::uint64_t seen_ = 0;
};

} // namespace weft::ucp::team
