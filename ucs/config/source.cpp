#include "ucs/config/source.hpp"

#include "ucs/config/file.hpp"
#include "ucs/config/text.hpp"
#include "ucs/format.hpp"
#include "ucs/installation.hpp"
#include "ucs/log.hpp"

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
    Layer(std::string_view client, Author author) : client_(client), author_(author) {}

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
                                          std::string(variable), std::move(place), from_file,
                                          author_});
    }

    void move_to(std::vector<Entry>& entries) {
        for (std::vector<Entry>& group : by_strength_)
            std::move(group.begin(), group.end(), std::back_inserter(entries));
    }

private:
    std::string_view client_;
    Author author_;
    std::vector<Entry> by_strength_[4];
};

/// Whether the variable has another client's prefix, as `OSHMEM_UCX_TLS` has when MPI reads the
/// file.
bool is_for_other_client(std::string_view variable) {
    return !has_family(variable) &&
           (variable.find("_UCX_") != variable.npos || variable.find("_WEFT_") != variable.npos);
}

void load_file(std::vector<Entry>& entries, std::string_view client, const std::string& path,
               Author author) {
    Layer layer(client, author);
    for (const auto& [variable, value, line] :
         read_file(path, author == Author::site ? BadLines::skip : BadLines::refuse))
        if (!is_for_other_client(layer.without_client(upper_case(variable))))
            layer.add(variable, value, ucs::format("{}:{}", path, line));
    layer.move_to(entries);
}

void load_environment(std::vector<Entry>& entries, std::string_view client) {
    Layer layer(client, Author::user);
    for (char** item = environ; item && *item; ++item) {
        std::string_view value = *item;
        // Intel MPI copies FI_MLX_DEVICES here, and without an adapter it needs some value. This is
        // the one that weft_run gives, and it must not override a file's choice of devices.
        if (value == "UCX_NET_DEVICES=unset")
            continue;
        const std::string_view variable = take_until(value, '=');
        if (has_family(layer.without_client(variable)))
            layer.add(variable, value, {});
    }
    layer.move_to(entries);
}

struct Folder {
    std::string path;
    Author author;
};

bool is_current_folder(const Folder& folder) {
    struct stat named {};
    struct stat current {};
    return ::stat(folder.path.c_str(), &named) == 0 && ::stat(".", &current) == 0 &&
           named.st_dev == current.st_dev && named.st_ino == current.st_ino;
}

std::vector<Folder> search_folders() {
    std::vector<Folder> folders{{"/etc/ucx", Author::site},
                                {installation::config_folder(), Author::user}};
    if (::getauxval(AT_SECURE) == 0) {
        for (const char* variable : {"HOME", "UCX_CONFIG_DIR", "WEFT_CONFIG_DIR"})
            if (const char* folder = std::getenv(variable))
                folders.push_back({std::string(unquoted(folder)), Author::user});
        const auto same = std::ranges::find_if(folders, is_current_folder);
        folders.push_back({".", same != folders.end() ? same->author : Author::unknown});
    }
    std::erase_if(folders, [](const Folder& folder) { return folder.path.empty(); });
    return folders;
}

/// Why a file that nobody named is passed over, or null.
const char* objection_to(const std::string& path, Author author) {
    struct stat status {};
    if (::access(path.c_str(), R_OK) != 0 || ::lstat(path.c_str(), &status) != 0)
        return "can't be read";
    if (author != Author::unknown)
        return nullptr;
    if (S_ISLNK(status.st_mode))
        return "is a link; set WEFT_CONFIG_DIR=. to trust this folder";
    if ((status.st_uid != ::geteuid() && status.st_uid != 0) || (status.st_mode & S_IWOTH) != 0)
        return "other users can write; set WEFT_CONFIG_DIR=. to trust this folder";
    return nullptr;
}

/// Only regular files are read, since opening a stray FIFO would hang the program.
bool is_regular_file(const std::string& path) {
    struct stat status {};
    return ::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

template <class Predicate>
const Entry* strongest(const std::vector<Entry>& entries, Predicate counts) {
    const auto entry = std::find_if(entries.rbegin(), entries.rend(), counts);
    return entry == entries.rend() || entry->value.empty() ? nullptr : &*entry;
}

} // namespace

std::string Entry::cite() const {
    const std::string assignment = variable + '=' + ucs::quoted(value);
    return place.empty() ? assignment : ucs::format("{} ({})", assignment, place);
}

Source Source::load(std::string_view prefix, std::string_view filename) {
    Source source;
    for (const auto& [folder, author] : search_folders()) {
        for (const char* name : {"/ucx.conf", "/weft.conf"}) {
            const std::string path = folder + name;
            if (!is_regular_file(path))
                continue;
            if (const char* objection = objection_to(path, author))
                log::warn_once(ucs::format("passing over {}, which {}", path, objection));
            else
                load_file(source.entries_, prefix, path, author);
        }
    }
    if (const std::string path(filename); !path.empty() && ::access(path.c_str(), F_OK) == 0)
        load_file(source.entries_, prefix, path, Author::user);
    load_environment(source.entries_, prefix);
    return source;
}

void Source::set(std::string_view name, std::string_view value) {
    name = trimmed(name);
    entries_.push_back(
        {setting_name(name), std::string(unquoted(value)), std::string(name), "ucp_config_modify"});
}

const Entry* Source::find(std::string_view name) const {
    return strongest(entries_, [&](const Entry& entry) { return entry.name == name; });
}

const Entry* Source::find_trusted(std::string_view name) const {
    return strongest(entries_, [&](const Entry& entry) {
        return entry.name == name && entry.author != Author::unknown;
    });
}

std::string setting_name(std::string_view variable) {
    variable = trimmed(variable);
    if (!take_prefix(variable, "WEFT_"))
        take_prefix(variable, "UCX_");
    return upper_case(variable);
}

} // namespace weft::ucs::config
