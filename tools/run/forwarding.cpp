#include "tools/run/forwarding.hpp"

#include "tools/run/clients.hpp"

#include <unistd.h>

namespace weft::run {
namespace {

constexpr std::string_view name_characters =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";

bool is_setting(const std::string& name) {
    const std::string padded = "_" + name; // A client's prefix may come first.
    return name.find_first_not_of(name_characters) == std::string::npos &&
           !name.starts_with("OMPI_") &&
           (padded.find("_WEFT_") != std::string::npos ||
            padded.find("_UCX_") != std::string::npos);
}

std::vector<std::string> names_to_forward() {
    std::vector<std::string> names{"LD_PRELOAD"};
    for (char** entry = environ; *entry != nullptr; ++entry) {
        const std::string_view text = *entry;
        if (std::string name(text.substr(0, text.find('=')));
            is_setting(name) || name == "ASAN_OPTIONS")
            names.push_back(std::move(name));
    }
    return names;
}

/// Adds the items that a list lacks.
std::string extended(std::string list, const std::vector<std::string>& items,
                     const std::string& separator) {
    const std::vector<std::string> present = split(list, separator);
    for (const std::string& item : items)
        if (std::ranges::find(present, item) == present.end())
            list.append(list.empty() ? "" : separator).append(item);
    return list;
}

/// Given only a name, Open MPI takes an `=` in the value for the end of another name. Given the
/// value too, it puts that on the remote shell's command line.
std::vector<std::string> list_entries(const std::vector<std::string>& names, Warnings& warnings) {
    const std::string harmless = std::string(name_characters) + "=:,./%^+-";
    std::vector<std::string> entries;
    for (const std::string& name : names) {
        const std::string value = get_variable(name);
        if (value.find('=') == std::string::npos)
            entries.push_back(name);
        else if (value.find_first_not_of(harmless) == std::string::npos)
            entries.emplace_back(name).append("=").append(value);
        else
            warnings
                .emplace_back("Open MPI 4 can't be told to pass one value to other hosts; if "
                              "ranks there need it, give mpirun -x ")
                .append(name);
    }
    return entries;
}

void forward_by_open_mpi_4(const std::vector<std::string>& names, Command& command,
                           Warnings& warnings) {
    // It refuses to mix its three ways of naming variables, so the user's way is extended. Without
    // one, the list that a tuning file would fill is used, which goes together with -x.
    const std::string variable = "OMPI_MCA_mca_base_env_list";
    const std::string delimiter = get_variable(variable + "_delimiter");
    const std::string separator = delimiter.empty() ? ";" : delimiter;
    const auto is_tune = [](const std::string& word) {
        return word == "--tune" || word == "-tune";
    };

    if (std::string* list = find_mca_argument(command, "mca_base_env_list")) {
        *list = extended(*list, list_entries(names, warnings), separator);
    } else if (std::getenv(variable.c_str()) != nullptr) {
        set_variable(variable,
                     extended(get_variable(variable), list_entries(names, warnings), separator));
    } else if (is_open_mpi_launcher(command) && std::ranges::any_of(command, is_tune)) {
        for (const std::string& name : names)
            command.insert(command.begin() + 1, {"-x", name});
    } else {
        const std::string internal = variable + "_internal";
        set_variable(internal,
                     extended(get_variable(internal), list_entries(names, warnings), ";"));
    }
}

/// Open MPI 5 leaves it to PMIx, which takes patterns.
void forward_by_pmix(std::vector<std::string> names) {
    const std::string variable = "PMIX_MCA_pmdl_ompi_include_envars";
    const std::string chosen = get_variable(variable);
    std::erase_if(names, [](const std::string& name) {
        return name.starts_with("WEFT_") || name.starts_with("UCX_");
    });
    names.insert(names.end(), {"WEFT_*", "UCX_*"});
    set_variable(variable, extended(chosen.empty() ? "OMPI_*,OPAL_*" : chosen, names, ","));
}

} // namespace

void forward_to_other_hosts(Command& command, Warnings& warnings) {
    const std::vector<std::string> names = names_to_forward();
    forward_by_open_mpi_4(names, command, warnings);
    forward_by_pmix(names);
}

} // namespace weft::run
