#include "ucs/config/source.hpp"

#include "ucs/config/file.hpp"
#include "ucs/config/text.hpp"
#include "ucs/format.hpp"
#include "ucs/installation.hpp"

#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <iterator>

namespace weft::ucs::config {
namespace {

bool has_family(std::string_view variable) {
    return variable.starts_with("WEFT_") || variable.starts_with("UCX_");
}

/// The entries of one file or of the environment, ordered by the strength of their spelling.
class Layer {
public:
    explicit Layer(std::string_view client) : client_(client) {}

    /// The variable less the client's prefix, if it is one of the client's.
    std::string_view without_client(std::string_view variable) const {
        std::string_view rest = variable;
        const bool ours = !client_.empty() && take_prefix(rest, client_) &&
                          (client_.ends_with('_') || take_prefix(rest, "_"));
        return ours && has_family(rest) ? rest : variable;
    }

    void add(std::string_view variable, std::string_view value, std::string place) {
        const std::string upper = upper_case(variable);
        const std::string_view plain = without_client(upper);
        const int strength = 2 * (plain.size() < upper.size()) + !plain.starts_with("UCX_");
        const bool from_file = !place.empty();
        by_strength_[strength].push_back({setting_name(plain), std::string(unquoted(value)),
                                          std::string(variable), std::move(place), from_file});
    }

    void move_to(std::vector<Entry>& entries) {
        for (std::vector<Entry>& group : by_strength_)
            std::move(group.begin(), group.end(), std::back_inserter(entries));
    }

private:
    std::string_view client_;
    std::vector<Entry> by_strength_[4];
};

/// Such as `OSHMEM_UCX_TLS`, in a file that MPI reads too.
bool is_for_other_client(std::string_view variable) {
    return !has_family(variable) &&
           (variable.find("_UCX_") != variable.npos || variable.find("_WEFT_") != variable.npos);
}

void load_file(std::vector<Entry>& entries, std::string_view client, const std::string& path) {
    Layer layer(client);
    for (const auto& [variable, value, line] : read_file(path))
        if (!is_for_other_client(layer.without_client(upper_case(variable))))
            layer.add(variable, value, ucs::format("{}:{}", path, line));
    layer.move_to(entries);
}

void load_environment(std::vector<Entry>& entries, std::string_view client) {
    Layer layer(client);
    for (char** item = environ; item && *item; ++item) {
        std::string_view value = *item;
        const std::string_view variable = take_until(value, '=');
        if (has_family(layer.without_client(variable)))
            layer.add(variable, value, {});
    }
    layer.move_to(entries);
}

std::vector<std::string> search_folders() {
    std::vector<std::string> folders{installation::config_folder()};
    if (::getauxval(AT_SECURE) == 0) {
        for (const char* variable : {"HOME", "UCX_CONFIG_DIR", "WEFT_CONFIG_DIR"})
            if (const char* folder = std::getenv(variable))
                folders.emplace_back(unquoted(folder));
        folders.emplace_back(".");
    }
    std::erase(folders, "");
    return folders;
}

/// Opening a stray FIFO would hang the program.
bool is_regular_file(const std::string& path) {
    struct stat status {};
    return ::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

} // namespace

std::string Entry::cite() const {
    const std::string assignment = variable + '=' + ucs::quoted(value);
    return place.empty() ? assignment : ucs::format("{} ({})", assignment, place);
}

Source Source::load(std::string_view prefix, std::string_view filename) {
    Source source;
    for (const std::string& folder : search_folders())
        for (const char* name : {"/ucx.conf", "/weft.conf"})
            if (const std::string path = folder + name; is_regular_file(path))
                load_file(source.entries_, prefix, path);
    if (const std::string path(filename); !path.empty() && ::access(path.c_str(), F_OK) == 0)
        load_file(source.entries_, prefix, path);
    load_environment(source.entries_, prefix);
    return source;
}

void Source::set(std::string_view name, std::string_view value) {
    name = trimmed(name);
    entries_.push_back(
        {setting_name(name), std::string(unquoted(value)), std::string(name), "ucp_config_modify"});
}

const Entry* Source::find(std::string_view name) const {
    const auto entry = std::ranges::find(entries_.rbegin(), entries_.rend(), name, &Entry::name);
    return entry == entries_.rend() || entry->value.empty() ? nullptr : &*entry;
}

std::string setting_name(std::string_view variable) {
    variable = trimmed(variable);
    if (!take_prefix(variable, "WEFT_"))
        take_prefix(variable, "UCX_");
    return upper_case(variable);
}

} // namespace weft::ucs::config
