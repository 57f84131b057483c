#pragma once

#include "transports/verbs/device.hpp"
#include "ucs/mapping.hpp"

#include <list>

namespace weft::verbs {

using fabric::Buffer;
using fabric::Buffers;

struct RegisteredBuffer : Buffer {
    std::byte* start = nullptr; ///< where `data` is before a header is pulled
    std::uint32_t local_key = 0;
};

/// Registered buffers of one size, which peers can't reach. It outlives the queues that use it.
class BufferPool : public Buffer::Pool {
public:
    BufferPool(const Device& device, std::size_t buffer_size) noexcept
        : device_(device), buffer_size_(buffer_size) {}

    /// Grows towards `wanted` buffers in all, as far as its share of `ulimit -l` allows. Throws
    /// `ucs::Error` if it then has too few to work with.
    void grow_to(std::size_t wanted);

    std::size_t buffer_size() const noexcept { return buffer_size_; }
    std::size_t count() const noexcept { return count_; }
    std::size_t spare() const noexcept { return spare_count_; }

    /// Null if there is none.
    RegisteredBuffer* take() noexcept;
    void take_back(Buffer& buffer) noexcept final;

private:
    struct Slab {
        Slab(std::size_t count, std::size_t size) : memory(count * size), buffers(count) {}

        ucs::Mapping memory;
        MrHandle region;
        std::vector<RegisteredBuffer> buffers;
    };

    bool add_slab(std::size_t count);

    const Device& device_;
    std::size_t buffer_size_;
    std::size_t count_ = 0;
    std::size_t spare_count_ = 0;
    bool at_limit_ = false;
    std::list<Slab> slabs_;
    ucs::List<RegisteredBuffer> spare_;
};

/// Keeps buffers posted to a receive queue. The queue never runs dry while anybody polls: once half
/// of its buffers are out, whatever arrives is copied to the heap. Flow control bounds those
/// copies.
class ReceiveBuffers {
public:
    ReceiveBuffers(const Device& device, std::size_t buffer_size) noexcept
        : pool_(device, buffer_size) {}

    void grow_to(std::size_t wanted) { pool_.grow_to(wanted); }

    bool is_low() const noexcept {
        return pool_.spare() >= batch || 8 * pool_.spare() > pool_.count();
    }

    /// Posts the spare buffers in batches, with `post(first, &refused)`.
    template <class Post>
    void replenish(Post&& post) noexcept {
        while (is_low()) {
            Batch work;
            ibv_recv_wr* refused = nullptr;
            if (post(prepare(work), &refused) != 0)
                return take_back(refused);
        }
    }

    /// What a completion has brought, less `skip` bytes. Null if it has failed.
    Buffer* claim(const ibv_wc& completion, std::size_t skip) noexcept;

    /// The queue has been reset, and has forgotten its buffers.
    void reclaim() noexcept;

private:
    static constexpr std::size_t batch = 16;

    struct Batch {
        std::array<ibv_recv_wr, batch> requests;
        std::array<ibv_sge, batch> pieces;
    };

    ibv_recv_wr* prepare(Batch& work) noexcept;
    void take_back(const ibv_recv_wr* requests) noexcept;

    BufferPool pool_;
    ucs::List<Buffer> posted_;
    std::size_t posted_count_ = 0;
};

/// The id of a send queue's work request. It is odd, and that of a receive is a `Buffer`'s address:
/// a completion that has failed says nothing else about its kind.
struct WorkId {
    static bool is_send(const ibv_wc& completion) noexcept { return completion.wr_id % 2 != 0; }
    static WorkId of(const ibv_wc& completion) noexcept {
        return std::bit_cast<WorkId>(completion.wr_id);
    }
    std::uint64_t value() const noexcept { return std::bit_cast<std::uint64_t>(*this); }

    std::uint32_t queue = 1; ///< odd; a queue pair's number may be reused, and this is not
    std::uint16_t number = 0;
    std::uint16_t note = 0;
};

inline ibv_sge piece_of(const RegisteredBuffer& buffer) noexcept {
    return {ucs::address_of(buffer.data), buffer.size, buffer.local_key};
}

/// Inline data needs no key.
inline ibv_sge inline_piece_of(ucs::Bytes bytes) noexcept {
    return {ucs::address_of(bytes.data()), static_cast<std::uint32_t>(bytes.size()), 0};
}

/// A queue pair with as much inline data as the device grants, up to what `attributes` asks for,
/// which becomes what it got. Throws `ucs::Error`.
QpHandle create_queue_pair(const Device& device, ibv_qp_init_attr& attributes);

} // namespace weft::verbs
