#pragma once

#include "transports/ofi/buffers.hpp"

#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>

/// One-sided requests, spelled as libfabric wants them. Each gives what its call returns.
namespace weft::ofi {

/// A place in a peer's memory.
struct Place {
    fi_addr_t peer;
    std::uint64_t address;
    std::uint64_t key;
};

inline ssize_t post_copy(Endpoint& endpoint, uct::Direction direction, std::span<std::byte> local,
                         void* descriptor, const Place& place, void* context,
                         std::uint64_t flags) noexcept {
    const iovec here{local.data(), local.size()};
    const fi_rma_iov there{place.address, local.size(), place.key};
    const fi_msg_rma request{&here, &descriptor, 1, place.peer, &there, 1, context, 0};
    // A read's completion says as much without being asked, and some providers are slower if it is.
    return direction == uct::Direction::read
               ? fi_readmsg(endpoint.get(), &request, flags)
               : fi_writemsg(endpoint.get(), &request, flags | FI_DELIVERY_COMPLETE);
}

/// What a buffer holds for an atomic.
struct AtomicWords {
    static AtomicWords& in(const PoolBuffer& buffer) noexcept {
        return *reinterpret_cast<AtomicWords*>(buffer.data);
    }

    std::uint64_t before; ///< comes first, so that it is copied out like the bytes of a read
    std::uint64_t operand;
    std::uint64_t replacement;
};

inline ssize_t post_atomic(Endpoint& endpoint, const uct::DeviceAtomic& atomic, PoolBuffer& buffer,
                           const Place& place, Posted& context) noexcept {
    AtomicWords& words = AtomicWords::in(buffer) = {0, atomic.operand, atomic.replacement};
    const bool adds = atomic.code == uct::DeviceAtomic::Code::add;
    const fi_ioc given{adds ? &words.operand : &words.replacement, 1};
    const fi_ioc compared{&words.operand, 1};
    fi_ioc result{&words.before, 1};
    const fi_rma_ioc there{place.address, 1, place.key};
    void** descriptor = &buffer.descriptor;
    const fi_msg_atomic request{&given,   descriptor, 1,         place.peer,
                                &there,   1,          FI_UINT64, adds ? FI_SUM : FI_CSWAP,
                                &context, 0};
    const auto post = [&](std::uint64_t flags) {
        return adds ? fi_fetch_atomicmsg(endpoint.get(), &request, &result, descriptor, 1, flags)
                    : fi_compare_atomicmsg(endpoint.get(), &request, &compared, descriptor, 1,
                                           &result, descriptor, 1, flags);
    };
    // Only if it is asked does `cxi` write the word back from its cache, and for some keys it
    // can't.
    const ssize_t outcome = post(FI_COMPLETION | FI_DELIVERY_COMPLETE);
    return outcome == -FI_EINVAL ? post(FI_COMPLETION) : outcome;
}

} // namespace weft::ofi
