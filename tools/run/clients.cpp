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
bool allows(std::string_view components, std::string_view name) {
    const std::vector<std::string> names = split(components, "^,");
    const bool listed = std::find(names.begin(), names.end(), name) != names.end();
    return names.empty() || listed != components.starts_with('^');
}

bool insists_on_pt2pt(std::string_view components) {
    return !components.starts_with('^') && !allows(components, "ucx") &&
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

/// MPICH reads each setting under three prefixes.
std::vector<std::string> mpich_names(const std::string& name) {
    return {"MPIR_CVAR_" + name, "MPIR_PARAM_" + name, "MPICH_" + name};
}

/// Returns the user's choice, under any of the variable's names, if it differs from `value`.
/// Otherwise sets `value`. An empty value is no choice.
std::optional<Choice> keep_or_set_variable(const std::vector<std::string>& names,
                                           const std::string& value, const Command& command) {
    for (const std::string& name : names) {
        std::optional<Choice> chosen = find_choice(command, name);
        if (!chosen || chosen->value.empty())
            continue;
        if (chosen->value != value)
            return chosen;
        // It may have been made for only one of the job's programs.
        set_variable(name, value);
        return std::nullopt;
    }
    set_variable(names.front(), value);
    return std::nullopt;
}

void warn_of(const Choice& choice, const char* consequence, Warnings& warnings) {
    warnings.push_back("keeping " + choice.as_typed + ", so " + consequence +
                       "; remove it to use Weft");
}

} // namespace

void configure_open_mpi(const Command& command, Warnings& warnings) {
    const auto osc = keep_or_set({"osc"}, window_components(command), command);
    if (osc && insists_on_pt2pt(osc->value) && !find_parameter("pml", command)) {
        keep_or_set({"pml"}, "^ucx", command);
        warn_of(*osc,
                "Open MPI will not send through Weft, since that component hangs on its UCX layer",
                warnings);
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

    if (pml && !allows(pml->value, "ucx"))
        warn_of(*pml, "Open MPI will not send through Weft", warnings);
    else if (tls && tls->value != "any")
        warn_of(*tls, "Open MPI may refuse Weft", warnings);
    else if (devices && devices->value != "any")
        warn_of(*devices, "Open MPI may prefer another layer", warnings);
}

void configure_mpich(const Command& command, bool all_traffic, Warnings& warnings) {
    if (const auto netmod = keep_or_set_variable(mpich_names("CH4_NETMOD"), "ucx", command))
        warn_of(*netmod, "MPICH will not send through Weft", warnings);
    if (!all_traffic)
        return;
    if (const auto no_local = keep_or_set_variable(mpich_names("NOLOCAL"), "1", command))
        warn_of(*no_local, "MPICH may keep traffic within a host to itself", warnings);
}

void configure_intel_mpi(const Command& command, Warnings& warnings) {
    // FI_PROVIDER is never set, since it would bind every user of libfabric, Weft included. If it
    // excludes `mlx`, Intel MPI fails to start when told to use that. Most users of the variable
    // have another MPI library, so they are warned only if Intel's has been set up.
    const std::optional<Choice> allowed = find_choice(command, "FI_PROVIDER");
    if (allowed && !allows(allowed->value, "mlx") && !get_variable("I_MPI_ROOT").empty()) {
        warn_of(*allowed, "Intel MPI will not send through Weft", warnings);
        return;
    }
    if (const auto provider = keep_or_set_variable({"I_MPI_OFI_PROVIDER"}, "mlx", command)) {
        warn_of(*provider, "Intel MPI will not send through Weft", warnings);
        return;
    }

    if (const auto fabrics = keep_or_set_variable({"I_MPI_FABRICS"}, "ofi", command);
        fabrics && fabrics->value != "ofi:ofi")
        warn_of(*fabrics, "Intel MPI may keep traffic within a host to itself", warnings);
    // Without these, the provider leaves TCP out, and refuses a host that has no Mellanox adapter.
    // It copies the second to UCX_NET_DEVICES, where Weft passes over this one value.
    keep_or_set_variable({"FI_MLX_TLS"}, "auto", command);
    keep_or_set_variable({"FI_MLX_DEVICES"}, "unset", command);
    // The provider's own puts fail on windows that are allocated within a host, on UCX too, so
    // windows use messages.
    keep_or_set_variable(mpich_names("CH4_OFI_ENABLE_RMA"), "0", command);
}

bool is_later_rank() {
    for (const char* name : {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"}) {
        if (const std::string rank = get_variable(name); !rank.empty())
            return rank != "0";
    }
    return false;
}

} // namespace weft::run
