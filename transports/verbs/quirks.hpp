#pragma once

#include <array>
#include <cstdint>
#include <string_view>

/// Where a device departs from the verbs specification. Nothing else in this transport knows a
/// vendor: code asks `Device::has`.
namespace weft::verbs {

enum class Quirk : std::uint8_t {
    retries_for_ever,
    fails_to_repeat_long_sends,
    completes_broken_reads,
    completes_fetches_with_writes,
    frees_armed_queues,
};

struct QuirkRow {
    std::uint32_t vendor; ///< `ibv_device_attr::vendor_id`
    Quirk quirk;
    std::string_view reason;
    std::string_view remedy;
};

constexpr std::uint32_t soft_roce = 0xff'ffff;

constexpr std::array quirk_table{
    QuirkRow{soft_roce, Quirk::retries_for_ever,
             "it takes the largest retry count for no limit, and so never reports a dead peer",
             "an RC peer that misses two probes is probed over UD, and times out as on UD"},
    QuirkRow{soft_roce, Quirk::fails_to_repeat_long_sends,
             "under loss, it can fail while it repeats a send of several packets",
             "by default an RC message fits one packet"},
    QuirkRow{soft_roce, Quirk::completes_broken_reads,
             "when a repeated packet breaks the queue pair, it reports the read as a success",
             "a read of several packets counts only once a later request has completed"},
    QuirkRow{soft_roce, Quirk::completes_fetches_with_writes,
             "it acknowledges a repeated write with the latest request's number, which ends a "
             "one-packet read or atomic whose response was lost",
             "those wait until earlier writes have completed"},
    QuirkRow{soft_roce, Quirk::frees_armed_queues,
             "in Linux 6.1 it frees a completion queue whose event is on the way, which corrupts "
             "the kernel",
             "a port causes that event and waits for it before it destroys the queue"},
};

} // namespace weft::verbs
