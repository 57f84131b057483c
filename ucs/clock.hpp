#pragma once

#include <chrono>
#include <ctime>

namespace weft::ucs {

using Duration = std::chrono::nanoseconds;
using Time = std::chrono::steady_clock::time_point;

constexpr Time never = Time::max();

/// `time + delay`, or `never` if that is out of range.
constexpr Time later(Time time, Duration delay) noexcept {
    return delay < never - time ? time + delay : never;
}

inline Time now() noexcept {
    return std::chrono::steady_clock::now();
}

/// Several times cheaper than `now`, and up to 10 ms behind it.
inline Time coarse_now() noexcept {
    timespec time{};
    ::clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    return Time(std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec));
}

} // namespace weft::ucs
