#include "transports/shm/cache_gauge.hpp"

#include "ucs/clock.hpp"
#include "ucs/host.hpp"
#include "ucs/log.hpp"

namespace weft::shm {

namespace {

constexpr std::uint32_t longest_trial = 16 * ucs::KiB;

std::uint32_t trial_size(CacheGauge::Payloads payloads) noexcept {
    return payloads == CacheGauge::Payloads::long_ones && ucs::processor::has_several_dies()
               ? longest_trial
               : 2 * ucs::KiB;
}

// The reader then loads from memory instead of a cache, so the writer must gain well. Less will do
// to go on, or noise would have it change back and forth.
constexpr double gain_to_start = 2;
constexpr double gain_to_go_on = 1.25;

// The lines that are timed are still in the reader's own cache. In a ring that is larger, they
// would have moved on to the shared one, from which a near core takes them faster than it can write
// to memory. So there, the longest trial must also be slower than it is on any one die.
constexpr ucs::Duration longest_near_trial = std::chrono::nanoseconds(1300);

constexpr unsigned most_between_trials = 64;

template <class Copy>
ucs::Duration time_stores(std::byte* lines, std::size_t size, Copy&& copy) noexcept {
    static constinit std::byte zeros[longest_trial]{}; // not const, to take no room in the file
    for (std::size_t at = 0; at < size; at += ucs::cache_line)
        __builtin_prefetch(zeros + at);
    ucs::await_stores();
    const ucs::Time start = ucs::now();
    copy(lines, zeros, size);
    ucs::await_stores();
    return ucs::now() - start;
}

} // namespace

bool CacheGauge::wants_long_message() noexcept {
    if (distant_ || interval_ == never)
        return distant_;
    if (until_trial_ != 0) {
        --until_trial_;
        return false;
    }
    interval_ = shortest_interval;
    return true;
}

[[gnu::noinline]] void CacheGauge::measure(local::RingWriter& ring) noexcept {
    const std::uint32_t size = trial_size(payloads_);
    std::byte* lines = ring.last_given_back(2 * size);
    if (lines == nullptr)
        return;
    const ucs::Duration streamed = time_stores(lines, size, ucs::copy_past_cache);
    const ucs::Duration cached = time_stores(lines + size, size, ucs::detail::copy_long);
    const bool is_large = size == longest_trial && ring.ring().data_size > ucs::core_cache_size();
    const bool pays = cached > (distant_ ? gain_to_go_on : gain_to_start) * streamed &&
                      (!is_large || cached > longest_near_trial);
    const bool disagrees = pays != distant_;
    measured_at_ = ring.position().data();
    interval_ = disagrees ? shortest_interval : std::min(2 * interval_, longest_interval);
    doubted_ = disagrees && !doubted_;
    if (until_trial_ == 0)
        between_trials_ = std::min(2 * between_trials_, most_between_trials);
    until_trial_ = doubted_ ? 0 : between_trials_;
    if (!disagrees || doubted_)
        return;
    distant_ = !distant_;
    WEFT_LOG(
        debug, "{} payloads now go {}: {} bytes take {} ns through caches, and {} ns past them",
        payloads_ == Payloads::long_ones ? "long" : "short",
        distant_ ? "through memory" : "through caches", size, cached.count(), streamed.count());
}

} // namespace weft::shm
