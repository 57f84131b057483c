#include "transports/ofi/buffers.hpp"

#include "ucs/log.hpp"

namespace weft::ofi {

void BufferPool::move_to(Endpoint* endpoint) {
    endpoint_ = endpoint;
    for (Slab& slab : slabs_)
        register_slab(slab);
}

void BufferPool::register_slab(Slab& slab) {
    slab.pin.reset();
    if (endpoint_ != nullptr && fabric_.demands(FI_MR_LOCAL))
        slab.pin =
            endpoint_->pin_exactly({slab.memory.base(), buffers_per_slab * buffer_size_}, access_);
    for (PoolBuffer& buffer : slab.buffers)
        buffer.descriptor = slab.pin ? slab.pin->descriptor : nullptr;
}

void BufferPool::grow() {
    std::list<Slab> fresh;
    Slab& slab = fresh.emplace_back(buffer_size_);
    register_slab(slab);
    std::byte* next = slab.memory.base();
    for (PoolBuffer& buffer : slab.buffers) {
        buffer.start = std::exchange(next, next + buffer_size_);
        buffer.pool = this;
        spare_.push_new(buffer);
    }
    slabs_.splice(slabs_.end(), fresh);
    spare_count_ += buffers_per_slab;
}

[[gnu::noinline]] bool BufferPool::try_to_grow() noexcept {
    try {
        if (count() < limit_)
            grow();
    } catch (const std::exception& error) {
        WEFT_LOG(diag, "{} makes do with {} buffers: {}", fabric_.offer().domain(), count(),
                 error.what());
        limit_ = count() != 0 ? count() : limit_;
    }
    return !spare_.empty();
}

} // namespace weft::ofi
