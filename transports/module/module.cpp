#include "transports/module/module.hpp"

#include "transports/module/domain.hpp"
#include "ucs/config/source.hpp"
#include "ucs/config/table.hpp"
#include "ucs/config/text.hpp"
#include "ucs/installation.hpp"
#include "ucs/log.hpp"

#include <dirent.h>
#include <sys/auxv.h>

namespace weft::module {

namespace {

namespace config = ucs::config;

constexpr std::size_t longest_name = 32;

struct Search {
    std::string path;
};

const config::Table<Search>& search_table() {
    static const config::Table<Search> table{
        "Transport modules",
        "",
        {config::text("TRANSPORT_PATH", &Search::path, "",
                      "Folders with further transports, each a file NAME.so, separated by colons. "
                      "A settings file can't set it.")}};
    return table;
}

/// Settings are also read from the current folder, whose owner must not get to run code.
std::string trusted_path(const config::Source& source) {
    const config::Entry* entry = source.find("TRANSPORT_PATH");
    if (entry == nullptr || ::getauxval(AT_SECURE) != 0)
        return {};
    if (!entry->from_file)
        return search_table().read(source).path;
    ucs::log::warn_once(entry->cite() + " has no effect in a file; set it in the environment");
    return {};
}

bool is_name(std::string_view name) {
    return !name.empty() && name.size() <= longest_name &&
           name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == name.npos;
}

/// False if the folder can't be read, with the cause in `errno`.
bool look_in(const std::string& folder, std::vector<File>& files) {
    const std::unique_ptr<DIR, int (*)(DIR*)> listing(::opendir(folder.c_str()), ::closedir);
    if (!listing)
        return false;
    while (const dirent* entry = ::readdir(listing.get())) {
        const std::string_view file = entry->d_name;
        if (!file.ends_with(".so"))
            continue;
        File found{config::lower_case(file.substr(0, file.size() - 3)),
                   (folder + '/').append(file)};
        if (!is_name(found.name))
            ucs::log::warn_once(ucs::format(
                "passing over {}; a transport's name is up to {} letters, digits and underscores",
                ucs::quoted(found.path), longest_name));
        else if (std::ranges::find(files, found.name, &File::name) == files.end())
            files.push_back(std::move(found));
    }
    return true;
}

} // namespace

std::vector<File> find_all(const config::Source& source) {
    std::vector<File> files;
    const std::string path = trusted_path(source);
    for (std::string_view rest = path; !rest.empty();) {
        const std::string folder(config::take_until(rest, ':'));
        if (folder.empty() || look_in(folder, files))
            continue;
        const std::string cause = ucs::errno_text(errno);
        ucs::log::warn_once(ucs::format("WEFT_TRANSPORT_PATH names {}: {}; it takes folders",
                                        ucs::quoted(folder), cause));
    }
    look_in(ucs::installation::library_folder() + "/transports", files);
    std::ranges::sort(files, {}, &File::name);
    return files;
}

void add_domain(uct::Inventory& inventory, const File& file) {
    try {
        const auto load = reinterpret_cast<decltype(&weft_transport_load)>(
            ucs::installation::load_symbol(file.path, "weft_transport_load",
                                           "build it against weft/transport.h, or remove it"));
        const char* reason = "it can't work on this host";
        if (const weft_transport_t* calls = load(&reason))
            inventory.domains.push_back(make_domain(file.name, calls));
        else
            inventory.refusals.push_back({file.name, reason});
    } catch (const ucs::Error& error) {
        ucs::log::warn_once(
            ucs::format("going on without {}: {}", ucs::quoted(file.path), error.what()));
        inventory.refusals.push_back({file.name, error.what()});
    }
}

const config::TableBase& settings_table() {
    return search_table();
}

} // namespace weft::module
