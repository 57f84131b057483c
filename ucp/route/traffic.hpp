#pragma once

#include <cstdint>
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

/// By `uct::Attributes::label`. Entries never move, so a peer can count without a lookup.
using TrafficTable = std::map<std::string, Traffic>;

} // namespace weft::ucp
