#include "ucs/pool.hpp"

#include "ucs/bytes.hpp"

#include <algorithm>
#include <cstdlib>

namespace weft::ucs {

namespace {
// Chunks stop doubling here, so that a large pool wastes a bounded amount of address space.
constexpr std::size_t max_chunk_bytes = std::size_t{16} << 20;
} // namespace

void Pool::ChunkDeleter::operator()(std::byte* memory) const noexcept {
    std::free(memory);
}

Pool::Pool(std::size_t block_size, PoolLimits limits, Visitor on_first_use)
    : block_size_(align_up(std::max(block_size, sizeof(FreeBlock)), alignment)), limits_(limits),
      on_first_use_(std::move(on_first_use)) {}

bool Pool::owns(const void* block) const noexcept {
    return std::any_of(chunks_.begin(), chunks_.end(), [&](const Chunk& chunk) {
        return address_of(block) - address_of(chunk.memory.get()) < chunk.used * block_size_;
    });
}

void Pool::for_each_block(const Visitor& visit) const {
    for (const Chunk& chunk : chunks_)
        for (std::size_t i = 0; i < chunk.used; ++i)
            visit(chunk.memory.get() + i * block_size_);
}

void* Pool::carve() noexcept {
    if ((chunks_.empty() || chunks_.back().used == chunks_.back().capacity) && !grow())
        return nullptr;
    Chunk& chunk = chunks_.back();
    void* block = chunk.memory.get() + chunk.used++ * block_size_;
    if (on_first_use_)
        on_first_use_(block);
    return block;
}

bool Pool::grow() noexcept {
    const std::size_t wanted = chunks_.empty() ? limits_.first_chunk : 2 * chunks_.back().capacity;
    const std::size_t blocks =
        std::min(std::max<std::size_t>(std::min(wanted, max_chunk_bytes / block_size_), 1),
                 limits_.max_blocks - capacity_);
    if (blocks == 0)
        return false;
    std::unique_ptr<std::byte, ChunkDeleter> memory(
        static_cast<std::byte*>(std::aligned_alloc(alignment, blocks * block_size_)));
    if (!memory)
        return false;
    try {
        chunks_.push_back({std::move(memory), blocks, 0});
    } catch (const std::bad_alloc&) {
        return false;
    }
    capacity_ += blocks;
    return true;
}

} // namespace weft::ucs
