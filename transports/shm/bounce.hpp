#pragma once

#include "transports/local/ring.hpp"

#include <array>

/// Bounce buffers, which travel back and forth between two ports with their messages.
///
/// A writer pays most for taking cache lines from their last reader. Lines that it has just read
/// itself are in its own cache. So whoever receives a payload in a bounce buffer keeps that buffer,
/// and sends its next payload in it. A side that holds none uses its ring's data area.
///
/// Each private ring brings a few buffers, which its writer holds at first. When the writer leaves
/// the ring, both sides drop them, and the ring is free once none is still on its way.
namespace weft::shm {

constexpr unsigned bounce_buffers_per_ring = 16;
constexpr std::size_t bounce_buffer_size = local::max_ring_payload;

/// In the kind of a message whose cell has a `BounceBuffer` in place of the payload.
constexpr uct::Kind bounced_flag = 0x40;
static_assert(bounced_flag == uct::first_transport_kind);

/// Names a buffer, as its holder or its sender sees it.
struct BounceBuffer {
    enum class Home : std::uint8_t { own_segment, peers_segment };

    /// The same buffer as the other side sees it.
    BounceBuffer mirrored() const noexcept {
        return {home == Home::own_segment ? Home::peers_segment : Home::own_segment, ring, index,
                size};
    }

    Home home;
    std::uint8_t ring;
    std::uint16_t index;
    std::uint16_t size; ///< of its last payload: the lines that are in the holder's cache
};

/// The buffers that one side holds. The last to arrive is the first to be used.
class BounceStack {
public:
    bool empty() const noexcept { return count_ == 0; }
    std::size_t size() const noexcept { return count_; }
    const BounceBuffer& top() const noexcept { return buffers_[count_ - 1]; }
    void pop() noexcept { --count_; }

    /// Only a peer that breaks the protocol can bring too many.
    void push(const BounceBuffer& buffer) noexcept {
        if (count_ < buffers_.size())
            buffers_[count_++] = buffer;
    }

    void drop(BounceBuffer::Home home) noexcept {
        const auto lives_there = [&](const BounceBuffer& buffer) { return buffer.home == home; };
        count_ = std::remove_if(buffers_.begin(), buffers_.begin() + count_, lives_there) -
                 buffers_.begin();
    }

private:
    std::size_t count_ = 0;
    std::array<BounceBuffer, 2 * bounce_buffers_per_ring> buffers_{};
};

} // namespace weft::shm
