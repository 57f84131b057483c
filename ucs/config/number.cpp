#include "ucs/config/number.hpp"

#include "ucs/config/text.hpp"
#include "ucs/format.hpp"

#include <charconv>

namespace weft::ucs::config {
namespace {

struct TimeUnit {
    std::string_view name;
    std::int64_t nanoseconds;
};

constexpr std::int64_t second = 1'000'000'000;

/// Largest first, and the usual name of each before its others.
constexpr TimeUnit time_units[] = {
    {"h", 3600 * second}, {"m", 60 * second}, {"min", 60 * second}, {"s", second}, {"sec", second},
    {"", second},         {"ms", 1'000'000},  {"msec", 1'000'000},  {"us", 1000},  {"usec", 1000},
    {"\u00b5s", 1000},    {"ns", 1},          {"nsec", 1}};

std::optional<std::uint64_t> parse_digits(std::string_view text, int base = 10) {
    std::uint64_t value = 0;
    const char* const end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data(), end, value, base);
    return error == std::errc() && stop == end ? std::optional(value) : std::nullopt;
}

/// Splits `1.5 MB` into its number and its unit in lower case.
std::pair<std::string_view, std::string> split_unit(std::string_view text) {
    const std::string_view number = text.substr(0, text.find_first_not_of("0123456789."));
    return {number, lower_case(trimmed(text.substr(number.size())))};
}

/// A decimal number times `unit`, rounded down. `unit` is below 2^60.
std::optional<std::uint64_t> scale(std::string_view number, std::uint64_t unit) {
    const std::string_view whole = take_until(number, '.');
    if (number.find('.') != number.npos)
        return std::nullopt;
    std::uint64_t fraction = 0;
    for (std::string_view digits = number; !digits.empty(); digits.remove_suffix(1))
        fraction = (fraction + static_cast<std::uint64_t>(digits.back() - '0') * unit) / 10;

    std::optional<std::uint64_t> value = whole.empty() && !number.empty() ? 0 : parse_digits(whole);
    if (!value || __builtin_mul_overflow(*value, unit, &*value) ||
        __builtin_add_overflow(*value, fraction, &*value))
        return std::nullopt;
    return value;
}

} // namespace

bool is_infinite(std::string_view text) {
    return text == "-1" || equal_ignoring_case(text, "inf") ||
           equal_ignoring_case(text, "infinity");
}

std::optional<std::uint64_t> parse_integer(std::string_view text) {
    const int base = take_prefix(text, "0x") ? 16 : 10;
    return parse_digits(text, base);
}

std::optional<std::uint64_t> parse_bytes(std::string_view text) {
    const auto [number, unit] = split_unit(text);
    // Bytes have no fraction, so `8.192` is a thousands mark or a mistake.
    if (unit.empty() || unit == "b")
        return parse_digits(number);
    const std::size_t power = std::string_view("kmgtp").find(unit.front());
    const std::string_view tail = std::string_view(unit).substr(1);
    if (power == tail.npos || !(tail.empty() || tail == "b" || tail == "i" || tail == "ib"))
        return std::nullopt;
    return scale(number, std::uint64_t{1024} << (10 * power));
}

std::optional<std::chrono::nanoseconds> parse_duration(std::string_view text) {
    const auto [number, name] = split_unit(text);
    for (const TimeUnit& unit : time_units)
        if (unit.name == name)
            if (const auto count = scale(number, unit.nanoseconds); count && *count <= INT64_MAX)
                return std::chrono::nanoseconds(*count);
    return std::nullopt;
}

std::string format_duration(std::chrono::nanoseconds duration) {
    if (duration == duration.max())
        return "inf";
    if (duration == duration.zero())
        return "0s";
    const TimeUnit* unit = time_units;
    while (duration.count() % unit->nanoseconds != 0)
        ++unit;
    return ucs::format("{}{}", duration.count() / unit->nanoseconds, unit->name);
}

} // namespace weft::ucs::config
