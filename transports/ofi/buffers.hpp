#pragma once

#include "transports/fabric/buffer.hpp"
#include "transports/ofi/endpoint.hpp"
#include "ucs/mapping.hpp"
#include "ucs/slot_map.hpp"

#include <list>

namespace weft::ofi {

/// A buffer that the provider may be given.
struct PoolBuffer : fabric::Buffer, Posted {
    std::byte* start = nullptr; ///< where `data` is when it leaves the pool
    void* descriptor = nullptr;
    ucs::SlotId sender = ucs::SlotId::none; ///< of a posted send; the channel may end meanwhile
};

/// Buffers of one size, registered if the provider wants that. It grows up to a limit.
class BufferPool final : public fabric::Buffer::Pool {
public:
    BufferPool(const Fabric& fabric, std::size_t buffer_size, std::size_t limit,
               std::uint64_t access) noexcept
        : fabric_(fabric), buffer_size_(ucs::align_up(buffer_size, ucs::cache_line)), limit_(limit),
          access_(access) {}

    /// Registers the buffers with another endpoint, or none. Throws `ucs::Error` or
    /// `std::bad_alloc`, but not for none.
    void move_to(Endpoint* endpoint);

    /// Adds buffers, and throws likewise.
    void grow();

    /// Null at the limit, or if it can't grow. The last one back is the first one out.
    PoolBuffer* take() noexcept {
        if (spare_.empty() && !try_to_grow()) [[unlikely]]
            return nullptr;
        PoolBuffer& buffer = spare_.front();
        buffer.unlink();
        buffer.data = buffer.start;
        --spare_count_;
        return &buffer;
    }

    void take_back(fabric::Buffer& buffer) noexcept override {
        spare_.push_front(buffer);
        ++spare_count_;
    }

    std::size_t count() const noexcept { return slabs_.size() * buffers_per_slab; }
    std::size_t spare() const noexcept { return spare_count_; }

private:
    static constexpr std::size_t buffers_per_slab = 16;

    struct Slab {
        explicit Slab(std::size_t buffer_size) : memory(buffers_per_slab * buffer_size) {}

        ucs::Mapping memory;
        SharedPin pin;
        std::array<PoolBuffer, buffers_per_slab> buffers;
    };

    bool try_to_grow() noexcept;
    void register_slab(Slab& slab);

    const Fabric& fabric_;
    Endpoint* endpoint_ = nullptr;
    std::size_t buffer_size_;
    std::size_t limit_;
    std::uint64_t access_;
    std::list<Slab> slabs_;
    ucs::List<PoolBuffer> spare_;
    std::size_t spare_count_ = 0;
};

} // namespace weft::ofi
