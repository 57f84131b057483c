#pragma once

#include "ucs/config/name_list.hpp"

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace weft::ucs::config {

/// Both ends are included.
template <class T>
struct Range {
    T min;
    T max;
};

/// A size for peers on this host and one for the others. Empty is `auto`, `SIZE_MAX` is `inf`.
struct Threshold {
    std::optional<std::size_t> intra;
    std::optional<std::size_t> inter;

    bool operator==(const Threshold&) const = default;
};

/// Both ends are included. Port 0 lets the system choose.
struct PortRange {
    std::uint16_t first = 0;
    std::uint16_t last = 0;

    bool operator==(const PortRange&) const = default;
};

/// How one kind of value is spelled.
class SyntaxBase {
public:
    virtual ~SyntaxBase() = default;

    /// Completes "expected ...".
    virtual std::string accepted() const = 0;

    /// The usual spelling of the same value, or nothing if the text is not accepted.
    virtual std::optional<std::string> canonical(std::string_view text) const = 0;
};

/// `parse(print(value))` is `value`.
template <class T>
class Syntax : public SyntaxBase {
public:
    virtual std::optional<T> parse(std::string_view text) const = 0;
    virtual std::string print(const T& value) const = 0;

    std::optional<std::string> canonical(std::string_view text) const final {
        const std::optional<T> value = parse(text);
        return value ? std::optional(print(*value)) : std::nullopt;
    }
};

/// One syntax for each field maker in table.hpp.
namespace syntax {

template <class T>
using Of = std::shared_ptr<const Syntax<T>>;

struct Word {
    std::string_view spelling;
    int value;
};

Of<bool> boolean();
Of<std::optional<bool>> ternary();
Of<int> choice(std::vector<Word> words);
Of<std::string> text();
Of<NameList> names();

Of<unsigned> count(Range<unsigned> range);
Of<std::optional<unsigned>> auto_count(Range<unsigned> range);
Of<std::size_t> size(Range<std::size_t> range);
Of<std::optional<std::size_t>> auto_size(Range<std::size_t> range);
Of<Threshold> threshold();
Of<std::chrono::nanoseconds> time(Range<std::chrono::nanoseconds> range);
Of<PortRange> port_range();

} // namespace syntax
} // namespace weft::ucs::config
