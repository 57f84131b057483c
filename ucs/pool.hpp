#pragma once

#include <cstddef>
#include <functional>
#include <limits>
#include <memory>
#include <new>
#include <utility>
#include <vector>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace weft::ucs {

struct PoolLimits {
    std::size_t first_chunk = 32; ///< blocks; each later chunk is twice the one before
    std::size_t max_blocks = std::numeric_limits<std::size_t>::max();
};

/// Blocks of one size that never move. The pool grows on demand up to its limit, touches a block
/// only when it first hands it out, and gives memory back only when it is destroyed.
///
/// A free block's first word is the pool's. The rest keeps its contents across reuse.
class Pool {
public:
    static constexpr std::size_t alignment = 64;

    using Visitor = std::function<void(void* block)>;

    /// `on_first_use` runs once per block, before the block is first handed out.
    explicit Pool(std::size_t block_size, PoolLimits limits = {}, Visitor on_first_use = {});

    /// Null at the limit, or when memory runs out.
    void* get() noexcept {
        if (free_ == nullptr) [[unlikely]]
            return carve();
        return std::exchange(free_, free_->next);
    }

    /// Whether `get` has a block without growing.
    bool has_spare() const noexcept { return free_ != nullptr; }

    void put(void* block) noexcept { free_ = new (block) FreeBlock{free_}; }

    /// Gets the first chunk now, without touching it. False if memory has run out.
    bool reserve() noexcept { return !chunks_.empty() || grow(); }

    bool owns(const void* block) const noexcept;

    /// Visits every block that was ever handed out, free or not.
    void for_each_block(const Visitor& visit) const;

private:
    struct FreeBlock {
        FreeBlock* next;
    };
    struct ChunkDeleter {
        void operator()(std::byte* memory) const noexcept;
    };
    struct Chunk {
        std::unique_ptr<std::byte, ChunkDeleter> memory;
        std::size_t capacity;
        std::size_t used;
    };

    void* carve() noexcept;
    bool grow() noexcept;

    FreeBlock* free_ = nullptr;
    std::size_t block_size_;
    std::size_t capacity_ = 0;
    PoolLimits limits_;
    Visitor on_first_use_;
    std::vector<Chunk> chunks_;
};

/// A pool of constructed objects. The owner destroys every object before the pool goes.
template <class T>
class ObjectPool {
    static_assert(alignof(T) <= Pool::alignment);

public:
    explicit ObjectPool(PoolLimits limits = {}) : pool_(sizeof(T), limits) {}

    bool reserve() noexcept { return pool_.reserve(); }

    /// Null when the pool is exhausted.
    template <class... Args>
    T* make(Args&&... args) noexcept {
        void* block = pool_.get();
        if (block == nullptr)
            return nullptr;
#ifdef __SANITIZE_ADDRESS__
        ASAN_UNPOISON_MEMORY_REGION(block, sizeof(T));
#endif
        return new (block) T(std::forward<Args>(args)...);
    }

    void destroy(T& object) noexcept {
        void* block = &object;
        object.~T();
        pool_.put(block);
#ifdef __SANITIZE_ADDRESS__
        ASAN_POISON_MEMORY_REGION(static_cast<void**>(block) + 1, sizeof(T) - sizeof(void*));
#endif
    }

private:
    Pool pool_;
};

} // namespace weft::ucs
