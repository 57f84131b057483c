#pragma once

#include "ucs/config/table_base.hpp"

#include <climits>
#include <functional>
#include <initializer_list>
#include <type_traits>
#include <utility>

namespace weft::ucs::config {

/// A setting and the member of `S` that it fills. The functions below make them.
template <class S>
struct Field {
    /// Takes text that the setting's syntax accepts.
    using Assign = std::function<void(S& settings, std::string_view text)>;

    template <class Member, class T>
    Field(std::string_view name, Member S::*member, std::string_view default_value,
          std::string_view help, const syntax::Of<T>& syntax)
        : setting{std::string(name), default_value, help, syntax, {}},
          assign([member, parser = syntax.get()](S& settings, std::string_view text) {
              settings.*member = static_cast<Member>(*parser->parse(text));
          }) {}

    /// `parent` is a full name, without `WEFT_`. It need not be in any table.
    Field inherits(std::string_view parent) && {
        setting.parent = parent;
        return std::move(*this);
    }

    Setting setting;
    Assign assign;
};

/// The settings of one component, read into a struct `S`. Keep it in a function-local static:
///
///     static const config::Table<CmaSettings> table{"Single copy", "CMA_", {
///         config::size("SEG_SIZE", &CmaSettings::segment_size, "256K", "Help.", {4096, 1 << 30}),
///     }};
template <class S>
class Table : public TableBase {
public:
    Table(std::string_view title, std::string_view prefix, std::initializer_list<Field<S>> fields)
        : TableBase(title) {
        for (const Field<S>& field : fields) {
            add(prefix, field.setting);
            assigners_.push_back(field.assign);
        }
    }

    /// Throws on a bad value.
    S read(const Source& source) const {
        S result{};
        for (std::size_t i = 0; i < assigners_.size(); ++i)
            assigners_[i](result, resolve(settings()[i], source));
        return result;
    }

private:
    std::vector<typename Field<S>::Assign> assigners_; ///< parallel to `settings()`
};

template <class S>
Field<S> boolean(std::string_view name, bool S::*member, std::string_view default_value,
                 std::string_view help) {
    return {name, member, default_value, help, syntax::boolean()};
}

/// Empty for `auto` or `try`.
template <class S>
Field<S> ternary(std::string_view name, std::optional<bool> S::*member,
                 std::string_view default_value, std::string_view help) {
    return {name, member, default_value, help, syntax::ternary()};
}

/// `inf` is the range's maximum.
template <class S>
Field<S> count(std::string_view name, unsigned S::*member, std::string_view default_value,
               std::string_view help, Range<unsigned> range = {0, UINT_MAX}) {
    return {name, member, default_value, help, syntax::count(range)};
}

/// A count that is empty for `auto`.
template <class S>
Field<S> auto_count(std::string_view name, std::optional<unsigned> S::*member,
                    std::string_view default_value, std::string_view help, Range<unsigned> range) {
    return {name, member, default_value, help, syntax::auto_count(range)};
}

/// `inf` is the range's maximum.
template <class S>
Field<S> size(std::string_view name, std::size_t S::*member, std::string_view default_value,
              std::string_view help, Range<std::size_t> range = {0, SIZE_MAX}) {
    return {name, member, default_value, help, syntax::size(range)};
}

/// A size that is empty for `auto`.
template <class S>
Field<S> auto_size(std::string_view name, std::optional<std::size_t> S::*member,
                   std::string_view default_value, std::string_view help,
                   Range<std::size_t> range = {0, SIZE_MAX}) {
    return {name, member, default_value, help, syntax::auto_size(range)};
}

template <class S>
Field<S> threshold(std::string_view name, Threshold S::*member, std::string_view default_value,
                   std::string_view help) {
    return {name, member, default_value, help, syntax::threshold()};
}

/// `inf` is `nanoseconds::max()`, whatever the range.
template <class S>
Field<S> time(std::string_view name, std::chrono::nanoseconds S::*member,
              std::string_view default_value, std::string_view help,
              Range<std::chrono::nanoseconds> range = {{}, std::chrono::nanoseconds::max()}) {
    return {name, member, default_value, help, syntax::time(range)};
}

template <class S>
Field<S> text(std::string_view name, std::string S::*member, std::string_view default_value,
              std::string_view help) {
    return {name, member, default_value, help, syntax::text()};
}

/// Text that names something to write or to load.
template <class S>
Field<S> path(std::string_view name, std::string S::*member, std::string_view default_value,
              std::string_view help) {
    Field<S> field = text(name, member, default_value, help);
    field.setting.names_files = true;
    return field;
}

template <class S>
Field<S> names(std::string_view name, NameList S::*member, std::string_view default_value,
               std::string_view help) {
    return {name, member, default_value, help, syntax::names()};
}

template <class S>
Field<S> port_range(std::string_view name, PortRange S::*member, std::string_view default_value,
                    std::string_view help) {
    return {name, member, default_value, help, syntax::port_range()};
}

/// A value may have several spellings. The first is the one printed.
template <class S, class Enum>
Field<S>
choice(std::string_view name, Enum S::*member, std::string_view default_value,
       std::string_view help,
       std::initializer_list<std::pair<std::string_view, std::type_identity_t<Enum>>> spellings) {
    std::vector<syntax::Word> words;
    words.reserve(spellings.size());
    for (const auto& [spelling, value] : spellings)
        words.push_back({spelling, static_cast<int>(value)});
    return {name, member, default_value, help, syntax::choice(std::move(words))};
}

} // namespace weft::ucs::config
