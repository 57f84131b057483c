#include "tools/run/clients.hpp"

#include "tools/run/launch_options.hpp"

#include <initializer_list>
#include <optional>

namespace weft::run {
namespace {

std::optional<Choice> find_parameter(const std::string& name, const Command& command) {
    return find_choice(command, "OMPI_MCA_" + name);
}

/// Returns the user's choice for a parameter, under any of its names, or else sets `value`.
std::optional<Choice> keep_or_set(std::initializer_list<std::string> names, const char* value,
                                  const Command& command) {
    for (const std::string& name : names) {
        if (auto choice = find_parameter(name, command)) {
            // It may have been made for only one of the job's programs.
            if (choice->value == value)
                set_variable("OMPI_MCA_" + name, value);
            return choice;
        }
    }
    set_variable("OMPI_MCA_" + *names.begin(), value);
    return std::nullopt;
}

/// Reads a list of components: `a,b` allows only these, `^a,b` all but these, and an empty one all.
bool allows_ucx(std::string_view components) {
    const std::vector<std::string> names = split(components, "^,");
    const bool listed = std::find(names.begin(), names.end(), "ucx") != names.end();
    return names.empty() || listed != components.starts_with('^');
}

bool insists_on_pt2pt(std::string_view components) {
    return !components.starts_with('^') && !allows_ucx(components) &&
           components.find("pt2pt") != std::string_view::npos;
}

/// Open MPI's UCX window component gives wrong results that UCP can't mend, such as an integer sum
/// of floating-point words. So windows keep the component that they have without Weft, and that one
/// is only allowed, for those that no other can serve. Debian's `oshrun` also needs it loaded, or
/// it unloads the code of a memory hook and crashes at exit.
const char* window_components(const Command& command) {
    // `pt2pt` reads the tag in a send's status, which the UCX layer leaves unset, and then hangs.
    // `rdma` bids for a window even when it has no way to reach a peer.
    const auto btl = find_parameter("btl", command);
    return btl && btl->value == "self" ? "^pt2pt,rdma" : "^pt2pt";
}

} // namespace

void configure_open_mpi(const Command& command, Warnings& warnings) {
    const auto warn = [&](const Choice& choice, const char* consequence) {
        warnings.push_back("keeping " + choice.as_typed + ", so " + consequence);
    };
    const auto osc = keep_or_set({"osc"}, window_components(command), command);
    if (osc && insists_on_pt2pt(osc->value) && !find_parameter("pml", command)) {
        keep_or_set({"pml"}, "^ucx", command);
        warn(*osc, "Open MPI will not send through Weft, since that component hangs on its UCX "
                   "layer; remove it to use Weft");
        return;
    }

    const auto pml = keep_or_set({"pml"}, "ucx", command);
    // Without this, Open MPI refuses its UCX layer on all but Mellanox's transports.
    const auto tls =
        keep_or_set({"opal_common_ucx_tls", "pml_ucx_tls", "osc_ucx_tls"}, "any", command);
    // This lifts that layer over its rivals. It lifts the UCX window component too, so it is set
    // only if there are any.
    std::optional<Choice> devices;
    if (pml && pml->value != "ucx")
        devices = keep_or_set({"opal_common_ucx_devices", "pml_ucx_devices", "osc_ucx_devices"},
                              "any", command);

    if (pml && !allows_ucx(pml->value))
        warn(*pml, "Open MPI will not send through Weft; remove it to use Weft");
    else if (tls && tls->value != "any")
        warn(*tls, "Open MPI may refuse Weft; remove it to use Weft");
    else if (devices && devices->value != "any")
        warn(*devices, "Open MPI may prefer another layer; remove it to use Weft");
}

void configure_mpich(const Command& command, bool all_traffic, Warnings& warnings) {
    // MPICH reads each setting under three prefixes.
    const auto keep_or_set_cvar = [&](const std::string& name, const std::string& value,
                                      const char* consequence) {
        for (const char* prefix : {"MPIR_CVAR_", "MPIR_PARAM_", "MPICH_"}) {
            const std::optional<Choice> chosen = find_choice(command, prefix + name);
            if (!chosen || chosen->value.empty())
                continue;
            if (chosen->value == value)
                set_variable(prefix + name, value);
            else
                warnings.push_back("keeping " + chosen->as_typed + ", so " + consequence +
                                   "; remove it to use Weft");
            return;
        }
        set_variable("MPIR_CVAR_" + name, value);
    };
    keep_or_set_cvar("CH4_NETMOD", "ucx", "MPICH will not send through Weft");
    if (all_traffic)
        keep_or_set_cvar("NOLOCAL", "1", "MPICH may keep traffic within a host to itself");
}

bool is_later_rank() {
    for (const char* name : {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"}) {
        if (const std::string rank = get_variable(name); !rank.empty())
            return rank != "0";
    }
    return false;
}

} // namespace weft::run
