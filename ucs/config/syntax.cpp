#include "ucs/config/syntax.hpp"

#include "ucs/config/number.hpp"
#include "ucs/config/text.hpp"
#include "ucs/format.hpp"

#include <algorithm>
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

/// Another syntax's values, and `auto` or its synonym for an empty one.
template <class T>
struct OrAuto final : Syntax<std::optional<T>> {
    using Value = std::optional<T>;

    OrAuto(Of<T> others, std::string description, std::string_view other_word = "auto")
        : inner(std::move(others)), text(std::move(description)), synonym(other_word) {}

    std::string accepted() const override { return text; }

    std::optional<Value> parse(std::string_view typed) const override {
        if (equal_ignoring_case(typed, "auto") || equal_ignoring_case(typed, synonym))
            return std::make_optional(Value());
        const Value value = inner->parse(typed);
        return value ? std::make_optional(value) : std::nullopt;
    }

    std::string print(const Value& value) const override {
        return value ? inner->print(*value) : "auto";
    }

    Of<T> inner;
    std::string text;
    std::string_view synonym;
};

struct Count final : Syntax<unsigned> {
    Count(Range<unsigned> allowed, bool with_inf) : range(allowed), takes_inf(with_inf) {}

    std::string accepted() const override {
        return "a whole number" + limits(range.min > 0, print(range.min), print(range.max)) +
               ", or inf";
    }

    std::optional<unsigned> parse(std::string_view text) const override {
        return takes_inf && is_infinite(text) ? range.max : within(range, parse_integer(text));
    }

    std::string print(const unsigned& value) const override {
        return value == UINT_MAX ? "inf" : std::to_string(value);
    }

    Range<unsigned> range;
    bool takes_inf;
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

struct Thresholds final : Syntax<Threshold> {
    using Value = std::optional<std::size_t>;

    std::string accepted() const override {
        return size->accepted() + ", or intra:SIZE,inter:SIZE for this host and for others";
    }

    /// An item without a key stands for the keys that are left out.
    std::optional<Threshold> parse(std::string_view text) const override {
        std::optional<Value> intra, inter, other;
        while (!text.empty()) {
            std::string_view item = take_until(text, ',');
            const bool keyed = item.find(':') != item.npos;
            const std::string key = keyed ? lower_case(trimmed(take_until(item, ':'))) : "";
            auto& slot = key == "intra" ? intra : key == "inter" ? inter : other;
            if (slot || (keyed && &slot == &other))
                return std::nullopt;
            slot = size->parse(trimmed(item));
            if (!slot)
                return std::nullopt;
        }
        const Value rest = other.value_or(std::nullopt);
        return Threshold{intra.value_or(rest), inter.value_or(rest)};
    }

    std::string print(const Threshold& value) const override {
        if (value.intra == value.inter)
            return size->print(value.intra);
        return ucs::format("intra:{},inter:{}", size->print(value.intra), size->print(value.inter));
    }

    Of<Value> size = auto_size({0, SIZE_MAX});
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

struct Boolean final : Syntax<bool> {
    std::string accepted() const override { return "y or n (or yes/no, on/off, true/false, 1/0)"; }

    std::optional<bool> parse(std::string_view text) const override {
        const std::string word = lower_case(text);
        if (word == "y" || word == "yes" || word == "on" || word == "true" || word == "1")
            return true;
        if (word == "n" || word == "no" || word == "off" || word == "false" || word == "0")
            return false;
        return std::nullopt;
    }

    std::string print(const bool& value) const override { return value ? "y" : "n"; }
};

struct Choice final : Syntax<int> {
    explicit Choice(std::vector<Word> list) : words(std::move(list)) {}

    std::string accepted() const override {
        std::string text = "one of";
        for (const Word& word : words)
            text.append(&word == words.data() ? " " : ", ").append(word.spelling);
        return text;
    }

    std::optional<int> parse(std::string_view text) const override {
        for (const Word& word : words)
            if (equal_ignoring_case(text, word.spelling))
                return word.value;
        return std::nullopt;
    }

    std::string print(const int& value) const override {
        return std::string(std::ranges::find(words, value, &Word::value)->spelling);
    }

    std::vector<Word> words;
};

struct Text final : Syntax<std::string> {
    std::string accepted() const override { return "text without control characters"; }

    std::optional<std::string> parse(std::string_view text) const override {
        return printable(text) == text ? std::optional(std::string(text)) : std::nullopt;
    }

    std::string print(const std::string& value) const override { return value; }
};

struct Names final : Syntax<NameList> {
    std::string accepted() const override {
        return "all, names or globs separated by commas, or ^ and a list of those to avoid";
    }

    std::optional<NameList> parse(std::string_view text) const override {
        return NameList::parse(text);
    }

    std::string print(const NameList& value) const override { return value.to_string(); }
};

} // namespace

Of<bool> boolean() {
    return std::make_shared<Boolean>();
}

Of<std::optional<bool>> ternary() {
    return std::make_shared<OrAuto<bool>>(boolean(), "auto, try, " + Boolean().accepted(), "try");
}

Of<int> choice(std::vector<Word> words) {
    return std::make_shared<Choice>(std::move(words));
}

Of<std::string> text() {
    return std::make_shared<Text>();
}

Of<NameList> names() {
    return std::make_shared<Names>();
}

Of<unsigned> count(Range<unsigned> range) {
    return std::make_shared<Count>(range, true);
}

Of<std::optional<unsigned>> auto_count(Range<unsigned> range) {
    return std::make_shared<OrAuto<unsigned>>(
        std::make_shared<Count>(range, false),
        ucs::format("a whole number from {} to {}, or auto", range.min, range.max));
}

Of<std::size_t> size(Range<std::size_t> range) {
    return std::make_shared<Size>(range);
}

Of<std::optional<std::size_t>> auto_size(Range<std::size_t> range) {
    const Of<std::size_t> sizes = size(range);
    return std::make_shared<OrAuto<std::size_t>>(sizes, sizes->accepted());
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
