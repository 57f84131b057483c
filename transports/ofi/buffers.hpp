#pragma once

#include "transports/ofi/endpoint.hpp"
#include "ucs/list.hpp"
#include "ucs/mapping.hpp"
#include "ucs/slot_map.hpp"

#include <list>

namespace weft::ofi {

class BufferPool;
class OfiChannel;

/// Bytes on their way in or out: from a pool, or a block of the heap, which can only be injected.
/// Whoever has it on a list owns it, and ends that with `release`.
struct Buffer : Posted, ucs::ListHook<> {
    /// Both give null if memory has run out.
    static Buffer* make(std::size_t size) noexcept;
    static Buffer* copy_of(ucs::Bytes bytes) noexcept;

    void release() noexcept;

    ucs::Bytes bytes() const noexcept { return {data, size}; }

    /// Only if it is long enough.
    Frame frame() const noexcept { return *ucs::read_as<Frame>({data, sizeof(Frame)}); }

    /// What is in a frame that has been checked.
    uct::Message message() const noexcept {
        const Frame head = frame();
        return {head.kind, bytes().subspan(sizeof head, head.header_size),
                bytes().subspan(head.payload_offset())};
    }

    std::byte* data = nullptr;
    std::size_t size = 0;
    BufferPool* home = nullptr;
    void* descriptor = nullptr;

    OfiChannel* from = nullptr;             ///< while it waits for the port's owner
    ucs::SlotId sender = ucs::SlotId::none; ///< while it is posted; the channel may end meanwhile
};

/// Releases what it still has when it goes.
class Buffers : public ucs::List<Buffer> {
public:
    Buffers() = default;
    ~Buffers() { clear(); }

    void clear() noexcept {
        for (Buffer* next = first(); next != nullptr;)
            std::exchange(next, after(*next))->release();
    }
};

/// Buffers of one size, registered if the provider wants that. It grows up to a limit.
class BufferPool {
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
    Buffer* take() noexcept {
        if (spare_.empty() && !try_to_grow()) [[unlikely]]
            return nullptr;
        Buffer& buffer = spare_.front();
        buffer.unlink();
        --spare_count_;
        return &buffer;
    }

    void take_back(Buffer& buffer) noexcept {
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
        std::array<Buffer, buffers_per_slab> buffers;
    };

    bool try_to_grow() noexcept;
    void register_slab(Slab& slab);

    const Fabric& fabric_;
    Endpoint* endpoint_ = nullptr;
    std::size_t buffer_size_;
    std::size_t limit_;
    std::uint64_t access_;
    std::list<Slab> slabs_;
    ucs::List<Buffer> spare_;
    std::size_t spare_count_ = 0;
};

inline void Buffer::release() noexcept {
    if (home != nullptr)
        return home->take_back(*this);
    unlink();
    ::operator delete(this);
}

} // namespace weft::ofi
