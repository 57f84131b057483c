#include "ucp/proto/rma_order.hpp"

#include "ucp/proto/flush.hpp"
#include "ucp/proto/rma_strided.hpp"

namespace weft::ucp::rma {

namespace {

// Past this many requests, a fence costs less than the search.
constexpr unsigned longest_search = 256;

bool may_overtake_get(const Peer& peer, std::uint64_t first, std::size_t length) noexcept {
    std::size_t unseen = peer.one_sided.gets;
    unsigned searched = 0;
    for (const Request* request = peer.requests().last(); request != nullptr && unseen != 0;
         request = peer.requests().before(*request)) {
        const Transfer& transfer = request->transfer;
        if (flush::is_fence(*request))
            return false;
        if (++searched > longest_search)
            return true;
        if (!transfer.one_sided || !transfer.rma.is_get())
            continue;
        --unseen;
        const Reach read = reach_of(*request);
        const std::uint64_t first_read = transfer.rma.address - read.before;
        if (first_read < first + length && first < first_read + read.length)
            return true;
    }
    return false;
}

} // namespace

void order_behind_gets(Peer& peer, std::uint64_t address, Reach reach) noexcept {
    if (may_overtake_get(peer, address - reach.before, reach.length))
        flush::fence(peer);
}

} // namespace weft::ucp::rma
