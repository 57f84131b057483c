#pragma once

#include <algorithm>
#include <cstdint>
#include <forward_list>
#include <map>
#include <string>

namespace weft::ucp {

/// Messages that a transport carried from this process, or for a remote read, to it.
struct Traffic {
    std::uint64_t messages = 0;
    std::uint64_t bytes = 0;

    void add(std::uint64_t message_count, std::uint64_t byte_count) noexcept {
        messages += message_count;
        bytes += byte_count;
    }
};

/// By `uct::Attributes::label`. Entries never move.
using TrafficTable = std::map<std::string, Traffic>;

/// One peer's traffic by transport. It is added to its worker's table when the peer ends. Entries
/// never move, so a send counts without a lookup.
class PeerTraffic {
public:
    struct Entry {
        TrafficTable::value_type* total;
        Traffic counts;
    };

    ~PeerTraffic() { add_to_totals(); }

    /// Throws `std::bad_alloc`.
    Traffic& of(TrafficTable& totals, std::string label) {
        TrafficTable::value_type* total = &*totals.try_emplace(std::move(label)).first;
        const auto known = std::ranges::find(entries_, total, &Entry::total);
        return (known != entries_.end() ? *known : entries_.emplace_front(Entry{total})).counts;
    }

    const std::forward_list<Entry>& entries() const noexcept { return entries_; }

    void add_to_totals() noexcept {
        for (Entry& entry : entries_) {
            entry.total->second.add(entry.counts.messages, entry.counts.bytes);
            entry.counts = {};
        }
    }

private:
    std::forward_list<Entry> entries_;
};

} // namespace weft::ucp
