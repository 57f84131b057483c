#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

/// Numbers with units, read exactly and in no locale. Each parser gives nothing on overflow.
namespace weft::ucs::config {

/// `inf` or `-1`.
bool is_infinite(std::string_view text);

/// `42` or `0x2a`.
std::optional<std::uint64_t> parse_integer(std::string_view text);

/// `8192`, `8K`, `32kb`, `1.5 MiB`: powers of 1,024.
std::optional<std::uint64_t> parse_bytes(std::string_view text);

/// `500us`, `20m`, or `1.5` for seconds.
std::optional<std::chrono::nanoseconds> parse_duration(std::string_view text);

/// In the largest unit that is exact, or `inf` for the largest value.
std::string format_duration(std::chrono::nanoseconds duration);

} // namespace weft::ucs::config
