// The syntaxes whose values are words.

#include "ucs/config/syntax.hpp"
#include "ucs/config/text.hpp"
#include "ucs/format.hpp"

#include <algorithm>

namespace weft::ucs::config::syntax {
namespace {

std::optional<bool> parse_boolean(std::string_view text) {
    const std::string word = lower_case(text);
    if (word == "y" || word == "yes" || word == "on" || word == "true" || word == "1")
        return true;
    if (word == "n" || word == "no" || word == "off" || word == "false" || word == "0")
        return false;
    return std::nullopt;
}

struct Boolean final : Syntax<bool> {
    std::string accepted() const override { return "y or n (or yes/no, on/off, true/false, 1/0)"; }
    std::optional<bool> parse(std::string_view text) const override { return parse_boolean(text); }
    std::string print(const bool& value) const override { return value ? "y" : "n"; }
};

struct Ternary final : Syntax<std::optional<bool>> {
    using Value = std::optional<bool>;

    std::string accepted() const override { return "auto, try, " + Boolean().accepted(); }

    std::optional<Value> parse(std::string_view text) const override {
        const Value value = parse_boolean(text);
        if (value || equal_ignoring_case(text, "auto") || equal_ignoring_case(text, "try"))
            return std::make_optional(value);
        return std::nullopt;
    }

    std::string print(const Value& value) const override {
        return value ? Boolean().print(*value) : "auto";
    }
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
    return std::make_shared<Ternary>();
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

} // namespace weft::ucs::config::syntax
