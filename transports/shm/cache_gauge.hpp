#pragma once

#include "transports/local/ring.hpp"

#include <optional>

namespace weft::shm {

/// Finds out whether a ring's payloads should go past the caches, through memory.
///
/// Between two dies or sockets, taking a line back from the reader's cache can cost four times as
/// much as that. A virtual machine hides where its cores are, and processes move, so the gauge now
/// and then times both kinds of store on lines that the reader has just given back.
class CacheGauge {
public:
    /// Each has a gauge of its own. A core that takes many lines at once pays one round trip for a
    /// short payload either way, and gains only on long ones.
    enum class Payloads : std::uint8_t { short_ones, long_ones };
    static constexpr std::size_t least_long_payload = 8 * ucs::KiB;

    CacheGauge() = default;

    /// With `fixed`, it always gives that answer.
    CacheGauge(const local::RingWriter& ring, Payloads payloads, std::optional<bool> fixed) noexcept
        : measured_at_(ring.position().data()), interval_(fixed ? never : shortest_interval),
          payloads_(payloads), distant_(fixed.value_or(false)) {}

    bool distant() const noexcept { return distant_; }

    /// Call it before a payload is reserved: it writes to the ring's free room.
    void update(local::RingWriter& ring) noexcept {
        if (ring.position().data() - measured_at_ > interval_) [[unlikely]]
            measure(ring);
    }

    /// Whether a long message that could do without the ring should go through it. Now and then
    /// some must, until they have brought a measurement.
    bool wants_long_message() noexcept;

private:
    // In bytes through the ring. The interval doubles while the answer stays the same.
    static constexpr std::uint32_t shortest_interval = 128 * ucs::KiB;
    static constexpr std::uint32_t longest_interval = 4 * ucs::MiB;
    static constexpr std::uint32_t never = UINT32_MAX;

    void measure(local::RingWriter& ring) noexcept;

    std::uint32_t measured_at_ = 0;
    std::uint32_t interval_ = never;
    Payloads payloads_ = Payloads::short_ones;
    bool distant_ = false;
    bool doubted_ = false; ///< the last measurement disagreed, which one interrupt can cause

    // In long messages. Early trials come close together, as fresh pages can spoil one.
    unsigned between_trials_ = 1;
    unsigned until_trial_ = 1;
};

} // namespace weft::shm
