#include "tools/run/forwarding.hpp"

#include "tools/run/clients.hpp"
#include "tools/run/launch_options.hpp"
#include "tools/run/libraries.hpp"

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
    std::vector<std::string> names;
    if (std::getenv("LD_PRELOAD") != nullptr)
        names.emplace_back("LD_PRELOAD");
    for (char** entry = environ; *entry != nullptr; ++entry) {
        const std::string_view text = *entry;
        if (std::string name(text.substr(0, text.find('=')));
            is_setting(name) || name == "ASAN_OPTIONS")
            names.push_back(std::move(name));
    }
    return names;
}

/// The entries for Open MPI 4's list of variables. A value that holds `=` must be spelled out, or
/// Open MPI takes its first part for a name. A value that is spelled out passes through the remote
/// shell, so it must hold no special character.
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
    // Open MPI 4 refuses to mix its three ways of naming variables, so the way that the user chose
    // is extended. If the user chose none, its internal list for tuning files is used, which it
    // does accept together with -x.
    const std::string variable = "OMPI_MCA_mca_base_env_list";
    const auto extend = [&](std::string& list) {
        list = extended(list, list_entries(names, warnings), list_separator());
    };

    if (edit_assignments(command, variable, extend))
        return;
    if (std::getenv(variable.c_str()) != nullptr) {
        std::string list = get_variable(variable);
        extend(list);
        set_variable(variable, list);
    } else if (const std::optional<size_t> tune = find_tune_option(command)) {
        // A value that the launcher is given must not be replaced by this process's.
        for (const std::string& name : names)
            if (!edit_assignments(command, name, [](std::string& /*value*/) {}))
                command.insert(command.begin() + static_cast<std::ptrdiff_t>(*tune), {"-x", name});
    } else {
        const std::string internal = variable + "_internal";
        set_variable(internal,
                     extended(get_variable(internal), list_entries(names, warnings), ";"));
    }
}

/// Has Open MPI 4 start its daemons under weft_run, so that their ranks inherit the preload. A list
/// of variables won't do here: Open MPI would refuse a job whose user gives another kind of list.
void wrap_open_mpi_4_daemons(Warnings& warnings) {
    const std::string variable = "OMPI_MCA_orte_launch_agent";
    const std::string chosen = get_variable(variable);
    const std::filesystem::path self = own_executable();
    const std::string wrapper = preloadable_name(self.parent_path()) / self.filename();
    if (wrapper.find_first_of("\t\n!\"#&'()*;<>?[\\]`{|}") != std::string::npos)
        warnings.push_back("a remote shell would misread '" + wrapper +
                           "', so Open MPI 4 will not use Weft on other hosts; move Weft, or "
                           "put weft_run in front of mpirun");
    else if (!chosen.starts_with(wrapper + ' '))
        set_variable(variable, wrapper + ' ' + (chosen.empty() ? "orted" : chosen));
}

/// Open MPI 5 has PMIx forward variables, and PMIx accepts patterns.
void forward_by_pmix(std::vector<std::string> names, const Command& command) {
    const std::string variable = "PMIX_MCA_pmdl_ompi_include_envars";
    const std::string chosen = get_variable(variable);
    // A variable that the user's list assigns is left out, or PMIx would overwrite that value.
    const std::optional<Choice> list = find_choice(command, "OMPI_MCA_mca_base_env_list");
    std::erase_if(names, [&](const std::string& name) {
        return name.starts_with("WEFT_") || name.starts_with("UCX_") ||
               (list &&
                (list_separator() + list->value).find(list_separator() + name + '=') != name.npos);
    });
    names.insert(names.end(), {"WEFT_*", "UCX_*"});
    set_variable(variable, extended(chosen.empty() ? "OMPI_*,OPAL_*" : chosen, names, ","));
}

/// Adds Weft's variables to the options that filter the ranks' environment. UCX's settings are left
/// out, since without Weft the ranks would not get them either.
void pass_filters(std::vector<std::string> names, Command& command) {
    std::erase_if(names, [](const std::string& name) { return name.find("UCX_") != name.npos; });
    for (const char* name : client_variables)
        if (std::getenv(name) != nullptr)
            names.emplace_back(name);
    let_through(command, names);
}

} // namespace

void forward_to_other_hosts(Command& command, Warnings& warnings) {
    const std::vector<std::string> names = names_to_forward();
    forward_by_open_mpi_4(names, command, warnings);
    forward_by_pmix(names, command);
    pass_filters(names, command);
}

void forward_from_shell(Warnings& warnings) {
    const std::vector<std::string> names = names_to_forward();
    Command none;
    wrap_open_mpi_4_daemons(warnings);
    forward_by_pmix(names, none);
    pass_filters(names, none);
}

} // namespace weft::run
