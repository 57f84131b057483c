#include "ucs/config/table_base.hpp"

#include "ucs/config/text.hpp"
#include "ucs/error.hpp"
#include "ucs/log.hpp"

namespace weft::ucs::config {
namespace {

const Entry* trusted_entry_for(const Setting& setting, const Source& source) {
    const Entry* trusted = source.find_trusted(setting.name);
    const Entry* strongest = source.find(setting.name);
    if (strongest && strongest->value != (trusted ? trusted->value : setting.default_value))
        log::warn_once(strongest->cite() +
                       " has no effect, since a file in the current folder can't "
                       "name other files; set it in the environment");
    return trusted;
}

const Entry* entry_for(const Setting& setting, const Source& source) {
    if (setting.names_files)
        return trusted_entry_for(setting, source);
    const Entry* own = source.find(setting.name);
    return own || setting.parent.empty() ? own : source.find(setting.parent);
}

std::string origin_of(const Entry* entry) {
    if (!entry)
        return {};
    return entry->place.empty() ? entry->variable
                                : ucs::format("{} ({})", entry->variable, entry->place);
}

} // namespace

void TableBase::add(std::string_view prefix, Setting setting) {
    setting.name.insert(0, prefix);
    if (!setting.syntax->canonical(setting.default_value))
        throw Error(UCS_ERR_INVALID_PARAM, "the default of {} is not {}", setting.name,
                    setting.syntax->accepted());
    settings_.push_back(std::move(setting));
}

std::string_view TableBase::resolve(const Setting& setting, const Source& source) {
    const Entry* entry = entry_for(setting, source);
    if (entry && setting.syntax->canonical(entry->value))
        return entry->value;
    if (!entry || equal_ignoring_case(entry->value, "auto"))
        return setting.default_value;
    if (entry->author == Author::site) {
        log::warn_once(ucs::format("{} has no effect: expected {}", entry->cite(),
                                   setting.syntax->accepted()));
        return setting.default_value;
    }
    throw Error(UCS_ERR_INVALID_PARAM, "{}{}: expected {}", entry->cite(),
                entry->name == setting.name ? "" : ", inherited by " + setting.name,
                setting.syntax->accepted());
}

std::vector<Description> TableBase::describe(const Source& source) const {
    std::vector<Description> descriptions;
    descriptions.reserve(settings_.size());
    for (const Setting& setting : settings_)
        descriptions.push_back({
            .name = setting.name,
            .value = *setting.syntax->canonical(resolve(setting, source)),
            .default_value = *setting.syntax->canonical(setting.default_value),
            .help = std::string(setting.help),
            .syntax = setting.syntax->accepted(),
            .parent = std::string(setting.parent),
            .origin = origin_of(entry_for(setting, source)),
        });
    return descriptions;
}

} // namespace weft::ucs::config
