#include "team/coll/hosts.hpp"

#include <numeric>
#include <unordered_map>

namespace weft::coll {

Hosts::Hosts(std::span<const std::uint64_t> keys, Rank self)
    : order_(keys.size()), host_of_(keys.size()), local_of_(keys.size()) {
    std::unordered_map<std::uint64_t, Rank> by_key;
    for (Rank rank = 0; rank < keys.size(); ++rank) {
        const auto fresh = static_cast<Rank>(count());
        const Rank host =
            keys[rank] != 0 ? by_key.try_emplace(keys[rank], fresh).first->second : fresh;
        if (host == fresh)
            starts_.push_back(0);
        host_of_[rank] = host;
        local_of_[rank] = starts_[host + 1]++;
    }
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    for (Rank rank = 0; rank < keys.size(); ++rank)
        order_[starts_[of(rank)] + local_of(rank)] = rank;
    own_ = of(self);
    local_ranks_ = ranks(own_);
}

HostOrder::HostOrder(const Hosts& hosts, const Blocks& blocks) : shape_(blocks), starts_{0} {
    std::size_t ranks = 0;
    for (std::size_t host = 0; host < hosts.count(); ++host)
        ranks += hosts.ranks(host).size();
    offsets_.resize(ranks);
    starts_.reserve(hosts.count() + 1);

    std::size_t end = 0;
    bool is_in_order = true;
    for (std::size_t host = 0; host < hosts.count(); ++host) {
        for (const Rank rank : hosts.ranks(host)) {
            const Span block = blocks[rank];
            original_ = end == 0 ? block.data() : original_;
            is_in_order &=
                block.empty() || ucs::address_of(block.data()) == ucs::address_of(original_) + end;
            offsets_[rank] = static_cast<std::ptrdiff_t>(end);
            end += block.size();
        }
        starts_.push_back(end);
    }
    original_ = is_in_order ? original_ : nullptr;
}

} // namespace weft::coll
