#pragma once

#include "ucs/bytes.hpp"
#include "ucs/clock.hpp"
#include "ucs/list.hpp"

#include <algorithm>
#include <new>
#include <utility>

namespace weft::fabric {

class Channel;

/// The bytes of one frame or datagram, from a back end's pool or from the heap. Whoever has it on a
/// list owns it, and ends that with `release`.
struct Buffer : ucs::ListHook<> {
    class Pool {
    public:
        virtual void take_back(Buffer& buffer) noexcept = 0;

    protected:
        ~Pool() = default;
    };

    /// Both allocate from the heap, and give null if memory has run out.
    static Buffer* make(std::size_t size) noexcept {
        void* block = ::operator new(sizeof(Buffer) + size, std::nothrow);
        if (block == nullptr)
            return nullptr;
        auto* buffer = new (block) Buffer;
        buffer->data = static_cast<std::byte*>(block) + sizeof(Buffer);
        buffer->size = static_cast<std::uint32_t>(size);
        return buffer;
    }

    static Buffer* copy_of(ucs::Bytes bytes) noexcept {
        Buffer* buffer = make(bytes.size());
        if (buffer != nullptr)
            std::ranges::copy(bytes, buffer->data);
        return buffer;
    }

    void release() noexcept {
        unlink();
        if (pool != nullptr)
            pool->take_back(*this);
        else
            ::operator delete(this);
    }

    ucs::Bytes bytes() const noexcept { return {data, size}; }

    /// Removes a `Header` from the front. Nothing if the buffer is shorter than one.
    template <ucs::Plain Header>
    std::optional<Header> pull() noexcept {
        if (size < sizeof(Header))
            return std::nullopt;
        size -= sizeof(Header);
        return ucs::read_as<Header>({std::exchange(data, data + sizeof(Header)), sizeof(Header)});
    }

    std::byte* data = nullptr;
    std::uint32_t size = 0;
    std::uint32_t number = 0; ///< its sequence number in a link, or its request's in a send queue
    Pool* pool = nullptr;     ///< null if it is from the heap
    Channel* from = nullptr;  ///< set while it is in the port's inbox

    // Only `Link` uses the rest.
    bool more = false;    ///< the next datagram continues its message
    bool counted = false; ///< see `Link::push`
    bool held = false;    ///< the peer has acknowledged it selectively
    bool lost = false;
    bool repeated = false;
    std::uint64_t transmission = 0; ///< the link's count of transmissions when this was last sent
    ucs::Time sent_at{};            ///< zero if it was not timed
};

/// A list that releases its buffers when it is destroyed.
class Buffers : public ucs::List<Buffer> {
public:
    Buffers() = default;
    ~Buffers() { clear(); }

    void clear() noexcept {
        for (Buffer* next = first(); next != nullptr;)
            std::exchange(next, after(*next))->release();
    }
};

} // namespace weft::fabric
