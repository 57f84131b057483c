#include "ucs/config/unknown.hpp"

#include "ucs/config/table.hpp"
#include "ucs/config/ucx_names.hpp"
#include "ucs/log.hpp"

#include <algorithm>

namespace weft::ucs::config {
namespace {

struct General {
    bool warn_unknown;
};

const Table<General>& table() {
    static const Table<General> instance{
        "General",
        "",
        {boolean("WARN_UNUSED_ENV_VARS", &General::warn_unknown, "y",
                 "Warn about WEFT_ and UCX_ variables that name no setting.")}};
    return instance;
}

/// Insertions, deletions, replacements and swaps of neighbours that turn `a` into `b`.
std::size_t typos_between(std::string_view a, std::string_view b) {
    const std::size_t width = b.size() + 1;
    std::vector<std::size_t> costs((a.size() + 1) * width);
    const auto cost = [&](std::size_t i, std::size_t j) -> auto& {
        return costs[i * width + j];
    };
    for (std::size_t i = 0; i <= a.size(); ++i) {
        for (std::size_t j = 0; j <= b.size(); ++j) {
            cost(i, j) = i == 0 || j == 0 ? i + j
                                          : std::min({cost(i - 1, j) + 1, cost(i, j - 1) + 1,
                                                      cost(i - 1, j - 1) + (a[i - 1] != b[j - 1])});
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost(i, j) = std::min(cost(i, j), cost(i - 2, j - 2) + 1);
        }
    }
    return costs.back();
}

} // namespace

NameClass classify(Tables tables, std::string_view name) {
    const std::string wanted = setting_name(name);
    for (const TableBase* table : tables)
        for (const Setting& setting : table->settings())
            if (setting.name == wanted || (!wanted.empty() && setting.parent == wanted))
                return NameClass::known;
    return is_ucx_name(wanted) ? NameClass::ignored : NameClass::unknown;
}

std::string nearest_name(Tables tables, std::string_view name) {
    constexpr std::size_t longest_compared = 64;
    const std::string typed = setting_name(name).substr(0, longest_compared);
    std::string nearest;
    std::size_t fewest = SIZE_MAX;
    const auto consider = [&](const std::string& candidate) {
        if (const std::size_t typos = typos_between(typed, candidate); typos < fewest) {
            fewest = typos;
            nearest = candidate;
        }
    };
    for (const TableBase* table : tables)
        for (const Setting& setting : table->settings())
            consider(setting.name);
    // A name without effect is worth suggesting only if it is clearly the one that was meant.
    if (!nearest.empty())
        fewest = std::min<std::size_t>(fewest, 3);
    std::ranges::for_each(ucx_names_near(typed), consider);
    return nearest;
}

void warn_about_unknown(Tables tables, const Source& source) {
    if (!table().read(source).warn_unknown)
        return;
    for (const Entry& entry : source.entries()) {
        if (classify(tables, entry.name) != NameClass::unknown)
            continue;
        const std::string_view prefix(entry.variable.data(),
                                      entry.variable.size() - entry.name.size());
        log::warn_once(ucs::format("{} is not a setting and has no effect; the nearest is {}{}",
                                   entry.cite(), prefix, nearest_name(tables, entry.name)));
    }
}

const TableBase& general_table() {
    return table();
}

} // namespace weft::ucs::config
