#include "transports/verbs/buffers.hpp"

#include "ucs/log.hpp"

namespace weft::verbs {

namespace {

constexpr std::size_t fewest_buffers = 2;

// A worker has up to six pools on each device, and transfers want room too.
constexpr std::size_t shares_of_lock_limit = 16;

} // namespace

void BufferPool::grow_to(std::size_t wanted) {
    if (count_ >= wanted || at_limit_)
        return;
    const std::size_t share =
        std::max(ucs::lockable_memory() / shares_of_lock_limit / buffer_size_, fewest_buffers);
    at_limit_ = count_ >= share;
    if (at_limit_)
        return;
    for (std::size_t count = std::min(wanted, share) - count_; !add_slab(count); count /= 2) {
        at_limit_ = count_ != 0;
        if (at_limit_)
            return;
        if (count / 2 < fewest_buffers)
            throw call_error("ibv_reg_mr", errno);
    }
}

bool BufferPool::add_slab(std::size_t count) {
    std::list<Slab> fresh;
    Slab& slab = fresh.emplace_back(count, buffer_size_);
    slab.region.reset(ibv().reg_mr(device_.domain(), slab.memory.base(), count * buffer_size_,
                                   IBV_ACCESS_LOCAL_WRITE | device_.relaxed_ordering()));
    if (!slab.region)
        return false;
    std::byte* next = slab.memory.base();
    for (RegisteredBuffer& buffer : slab.buffers) {
        buffer.start = std::exchange(next, next + buffer_size_);
        buffer.local_key = slab.region->lkey;
        buffer.pool = this;
        spare_.push_new(buffer);
    }
    slabs_.splice(slabs_.end(), fresh);
    count_ += count;
    spare_count_ += count;
    return true;
}

RegisteredBuffer* BufferPool::take() noexcept {
    RegisteredBuffer* buffer = spare_.first();
    if (buffer != nullptr) {
        buffer->unlink();
        buffer->data = buffer->start;
        --spare_count_;
    }
    return buffer;
}

void BufferPool::take_back(Buffer& buffer) noexcept {
    spare_.push_front(buffer); // It is the likeliest to be in a cache.
    ++spare_count_;
}

ibv_recv_wr* ReceiveBuffers::prepare(Batch& work) noexcept {
    ibv_recv_wr* first = nullptr;
    for (std::size_t i = std::min(batch, pool_.spare()); i-- != 0; ++posted_count_) {
        RegisteredBuffer& buffer = *pool_.take();
        buffer.size = static_cast<std::uint32_t>(pool_.buffer_size());
        posted_.push_new(buffer);
        work.pieces[i] = piece_of(buffer);
        work.requests[i] = {ucs::address_of(&buffer), first, &work.pieces[i], 1};
        first = &work.requests[i];
    }
    return first;
}

void ReceiveBuffers::take_back(const ibv_recv_wr* requests) noexcept {
    for (; requests != nullptr; requests = requests->next, --posted_count_)
        reinterpret_cast<RegisteredBuffer*>(requests->wr_id)->release();
}

Buffer* ReceiveBuffers::claim(const ibv_wc& completion, std::size_t skip) noexcept {
    Buffer& buffer = *reinterpret_cast<RegisteredBuffer*>(completion.wr_id);
    buffer.unlink();
    --posted_count_;
    if (completion.status != IBV_WC_SUCCESS || completion.byte_len < skip) [[unlikely]] {
        buffer.release();
        return nullptr;
    }
    buffer.data += skip;
    buffer.size = completion.byte_len - static_cast<std::uint32_t>(skip);
    if (2 * (posted_count_ + pool_.spare()) >= pool_.count()) [[likely]]
        return &buffer;
    Buffer* copy = Buffer::copy_of(buffer.bytes());
    if (copy == nullptr)
        return &buffer;
    buffer.release();
    return copy;
}

void ReceiveBuffers::reclaim() noexcept {
    while (Buffer* buffer = posted_.first())
        buffer->release();
    posted_count_ = 0;
}

// No query gives a device's limit on inline data, so this tries smaller and smaller sizes.
QpHandle create_queue_pair(const Device& device, ibv_qp_init_attr& attributes) {
    for (ibv_qp_init_attr wanted = attributes;; wanted.cap.max_inline_data /= 2) {
        attributes = wanted;
        if (ibv_qp* made = ibv().create_qp(device.domain(), &attributes))
            return QpHandle(made);
        if (wanted.cap.max_inline_data == 0)
            throw call_error("ibv_create_qp", errno);
    }
}

} // namespace weft::verbs
