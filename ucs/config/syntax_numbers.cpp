// The syntaxes whose values are numbers.

#include "ucs/config/number.hpp"
#include "ucs/config/syntax.hpp"
#include "ucs/config/text.hpp"
#include "ucs/format.hpp"

#include <climits>

namespace weft::ucs::config::syntax {
namespace {

using std::chrono::nanoseconds;

template <class T, class Parsed>
std::optional<T> within(Range<T> range, std::optional<Parsed> value) {
    if (value && *value >= range.min && *value <= range.max)
        return static_cast<T>(*value);
    return std::nullopt;
}

/// Completes "a size", and says nothing of a range that excludes nothing.
std::string limits(bool has_min, const std::string& min, const std::string& max) {
    if (max != "inf")
        return ucs::format(" from {} to {}", min, max);
    return has_min ? " of at least " + min : "";
}

struct Count final : Syntax<unsigned> {
    explicit Count(Range<unsigned> allowed) : range(allowed) {}

    std::string accepted() const override {
        return "a whole number" + limits(range.min > 0, print(range.min), print(range.max)) +
               ", or inf";
    }

    std::optional<unsigned> parse(std::string_view text) const override {
        return is_infinite(text) ? range.max : within(range, parse_integer(text));
    }

    std::string print(const unsigned& value) const override {
        return value == UINT_MAX ? "inf" : std::to_string(value);
    }

    Range<unsigned> range;
};

struct AutoCount final : Syntax<std::optional<unsigned>> {
    using Value = std::optional<unsigned>;

    explicit AutoCount(Range<unsigned> allowed) : range(allowed) {}

    std::string accepted() const override {
        return ucs::format("a whole number from {} to {}, or auto", range.min, range.max);
    }

    std::optional<Value> parse(std::string_view text) const override {
        if (equal_ignoring_case(text, "auto"))
            return std::make_optional(Value());
        const Value value = within(range, parse_integer(text));
        return value ? std::make_optional(value) : std::nullopt;
    }

    std::string print(const Value& value) const override {
        return value ? std::to_string(*value) : "auto";
    }

    Range<unsigned> range;
};

struct Size final : Syntax<std::size_t> {
    explicit Size(Range<std::size_t> allowed) : range(allowed) {}

    std::string accepted() const override {
        return "a size" + limits(range.min > 0, print(range.min), print(range.max)) +
               " (bytes, or with K, M or G), inf or auto";
    }

    std::optional<std::size_t> parse(std::string_view text) const override {
        return is_infinite(text) ? range.max : within(range, parse_bytes(text));
    }

    std::string print(const std::size_t& value) const override { return format_size(value); }

    Range<std::size_t> range;
};

struct AutoSize final : Syntax<std::optional<std::size_t>> {
    using Value = std::optional<std::size_t>;

    explicit AutoSize(Range<std::size_t> allowed) : size(allowed) {}

    std::string accepted() const override { return size.accepted(); }

    std::optional<Value> parse(std::string_view text) const override {
        if (equal_ignoring_case(text, "auto"))
            return std::make_optional(Value());
        const Value value = size.parse(text);
        return value ? std::make_optional(value) : std::nullopt;
    }

    std::string print(const Value& value) const override {
        return value ? size.print(*value) : "auto";
    }

    Size size;
};

struct Thresholds final : Syntax<Threshold> {
    std::string accepted() const override {
        return size.accepted() + ", or intra:SIZE,inter:SIZE for this host and for others";
    }

    /// An item without a key stands for the keys that are left out.
    std::optional<Threshold> parse(std::string_view text) const override {
        std::optional<AutoSize::Value> intra, inter, other;
        while (!text.empty()) {
            std::string_view item = take_until(text, ',');
            const bool keyed = item.find(':') != item.npos;
            const std::string key = keyed ? lower_case(trimmed(take_until(item, ':'))) : "";
            auto& slot = key == "intra" ? intra : key == "inter" ? inter : other;
            if (slot || (keyed && &slot == &other))
                return std::nullopt;
            slot = size.parse(trimmed(item));
            if (!slot)
                return std::nullopt;
        }
        const AutoSize::Value rest = other.value_or(std::nullopt);
        return Threshold{intra.value_or(rest), inter.value_or(rest)};
    }

    std::string print(const Threshold& value) const override {
        if (value.intra == value.inter)
            return size.print(value.intra);
        return ucs::format("intra:{},inter:{}", size.print(value.intra), size.print(value.inter));
    }

    AutoSize size{{0, SIZE_MAX}};
};

struct Time final : Syntax<nanoseconds> {
    explicit Time(Range<nanoseconds> allowed) : range(allowed) {}

    std::string accepted() const override {
        return "a time" + limits(range.min.count() > 0, print(range.min), print(range.max)) +
               " (seconds, or with ns, us, ms, s, m or h), or inf";
    }

    std::optional<nanoseconds> parse(std::string_view text) const override {
        return is_infinite(text) ? nanoseconds::max() : within(range, parse_duration(text));
    }

    std::string print(const nanoseconds& value) const override { return format_duration(value); }

    Range<nanoseconds> range;
};

struct Ports final : Syntax<PortRange> {
    std::string accepted() const override {
        return "a port up to 65535, a range such as 5000-5100, or 0 for any port";
    }

    std::optional<PortRange> parse(std::string_view text) const override {
        const auto port = [](std::string_view digits) {
            return within<std::uint16_t>({0, UINT16_MAX}, parse_integer(trimmed(digits)));
        };
        const std::size_t dash = text.find('-');
        const auto first = port(text.substr(0, dash));
        const auto last = dash == text.npos ? first : port(text.substr(dash + 1));
        if (first && last && *first <= *last)
            return PortRange{*first, *last};
        return std::nullopt;
    }

    std::string print(const PortRange& value) const override {
        return value.first == value.last ? std::to_string(value.first)
                                         : ucs::format("{}-{}", value.first, value.last);
    }
};

} // namespace

Of<unsigned> count(Range<unsigned> range) {
    return std::make_shared<Count>(range);
}

Of<std::optional<unsigned>> auto_count(Range<unsigned> range) {
    return std::make_shared<AutoCount>(range);
}

Of<std::size_t> size(Range<std::size_t> range) {
    return std::make_shared<Size>(range);
}

Of<std::optional<std::size_t>> auto_size(Range<std::size_t> range) {
    return std::make_shared<AutoSize>(range);
}

Of<Threshold> threshold() {
    return std::make_shared<Thresholds>();
}

Of<nanoseconds> time(Range<nanoseconds> range) {
    return std::make_shared<Time>(range);
}

Of<PortRange> port_range() {
    return std::make_shared<Ports>();
}

} // namespace weft::ucs::config::syntax
