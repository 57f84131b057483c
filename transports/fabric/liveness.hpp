#pragma once

#include "ucs/clock.hpp"

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>

namespace weft::fabric {

/// A back end's settings.
struct Timeouts {
    ucs::Duration keepalive;         ///< a peer that has been silent for this long is probed
    ucs::Duration answer;            ///< a peer has this long to answer
    ucs::Duration linger;            ///< a port that closes waits this long for its peers
    std::string_view answer_setting; ///< the setting's name, for messages
};

/// Measures the time in which this process runs, so that a process that was stopped doesn't wake to
/// expired time-outs. A long gap between two readings counts as a short one.
class RunningClock {
public:
    explicit RunningClock(ucs::Time start) noexcept : read_at_(start) {}

    /// The running time since the start.
    ucs::Duration read(ucs::Time now) noexcept {
        return elapsed_ += std::clamp(now - std::exchange(read_at_, now), {}, longest_gap);
    }

private:
    static constexpr ucs::Duration longest_gap = std::chrono::milliseconds(400);

    ucs::Time read_at_;
    ucs::Duration elapsed_{};
};

/// One channel's record of its peer's silence. Each `now` is a reading of the port's
/// `RunningClock`, taken a few times a second, so the data path only sets a flag.
///
/// A stopped process is as silent as a dead one. So silence fails a channel only if it is guarded
/// by error handling, or is closing. Any other channel fails only on a report from the device, the
/// provider, the kernel or the peer.
class Liveness {
public:
    explicit Liveness(const Timeouts& timeouts) noexcept : timeouts_(timeouts) {}

    void guard() noexcept { guarded_ = true; }
    bool is_guarded() const noexcept { return guarded_; }

    /// The settings, or without error handling, where haste gains nothing, a multiple of them. The
    /// two can be added without overflow.
    ucs::Duration keepalive() const noexcept { return scaled(timeouts_.keepalive); }
    ucs::Duration limit() const noexcept { return scaled(timeouts_.answer); }

    void note_heard() noexcept { heard_ = true; }

    /// Begins each check.
    void advance(ucs::Duration now) noexcept {
        now_ = now;
        if (std::exchange(heard_, false)) {
            heard_at_ = now;
            probed_at_ = waiting_since_ = std::nullopt;
        }
    }

    /// True if a probe should go now. Probes pile up in a device while the peer is stopped, so
    /// without error handling they become rarer.
    bool take_probe() noexcept {
        const ucs::Duration interval =
            guarded_ ? keepalive() : std::max(keepalive(), (now_ - heard_at_) / 2);
        if (now_ - probed_at_.value_or(heard_at_) < interval)
            return false;
        probed_at_ = now_;
        return true;
    }

    bool has_unanswered_probe() const noexcept { return probed_at_.has_value(); }

    void note_waiting(bool awaits_answer) noexcept {
        if (!awaits_answer)
            waiting_since_.reset();
        else if (!waiting_since_)
            waiting_since_ = now_;
    }

    /// Whether the peer has owed an answer for longer than `limit`.
    bool is_overdue() const noexcept { return waiting_since_ && now_ - *waiting_since_ >= limit(); }

    /// True once in each `Timeouts::answer` for which the peer has owed an answer.
    bool take_inquiry() noexcept {
        if (!waiting_since_ || now_ - std::max(*waiting_since_, inquired_at_) < timeouts_.answer)
            return false;
        inquired_at_ = now_;
        return true;
    }

    /// True only the first time.
    bool take_warning() noexcept { return !std::exchange(warned_, true); }

private:
    ucs::Duration scaled(ucs::Duration time) const noexcept {
        constexpr int unguarded_factor = 15;
        return std::min(time, ucs::Duration::max() / (2 * unguarded_factor)) *
               (guarded_ ? 1 : unguarded_factor);
    }

    const Timeouts& timeouts_;
    bool guarded_ = false;
    bool heard_ = true; ///< since the last check; true at first, so that silence counts from that
    bool warned_ = false;
    ucs::Duration now_{};
    ucs::Duration heard_at_{};
    ucs::Duration inquired_at_{};
    std::optional<ucs::Duration> probed_at_;
    std::optional<ucs::Duration> waiting_since_;
};

} // namespace weft::fabric
