// The one file that lists the built-in transports, and the names that people select them by.

#include "transports/cuda/cuda.hpp"
#include "transports/module/module.hpp"
#include "transports/ofi/ofi.hpp"
#include "transports/self/self.hpp"
#include "transports/shm/shm.hpp"
#include "transports/tcp/tcp.hpp"
#include "transports/verbs/verbs.hpp"
#include "ucs/config/source.hpp"
#include "ucs/config/table.hpp"
#include "ucs/log.hpp"
#include "uct/inventory.hpp"

#include <fnmatch.h>

namespace weft::uct {

namespace {

namespace config = ucs::config;

enum Part : unsigned { self = 1, shm = 2, cma = 4, tcp = 8, rc = 16, ud = 32, ofi = 64 };

struct Alias {
    const char* name;
    unsigned parts;
};

// Names without parts are UCX's for things that Weft doesn't have, or always uses if it can. They
// are accepted in silence.
// clang-format off
constexpr Alias aliases[] = {
    {"all", ~0U},
    {"self", self},
    {"sm", shm | cma}, {"shm", shm | cma}, {"mm", shm}, {"posix", shm}, {"sysv", shm},
    {"cma", cma}, {"knem", cma}, {"xpmem", cma},
    {"tcp", tcp},
    {"rc", rc}, {"rc_v", rc}, {"rc_verbs", rc}, {"rc_x", rc}, {"rc_mlx5", rc},
    {"ud", ud}, {"ud_v", ud}, {"ud_verbs", ud}, {"ud_x", ud}, {"ud_mlx5", ud},
    {"ib", rc | ud}, {"dc", rc | ud}, {"dc_x", rc | ud}, {"dc_mlx5", rc | ud},
    {"ofi", ofi}, {"libfabric", ofi},
    {"cuda", 0}, {"cuda_copy", 0}, {"cuda_ipc", 0}, {"gdr_copy", 0},
    {"rocm", 0}, {"rocm_copy", 0}, {"rocm_ipc", 0}, {"rocm_gdr", 0},
    {"ze", 0}, {"ze_copy", 0}, {"ze_ipc", 0}, {"sockcm", 0}, {"rdmacm", 0},
    {"srd", 0}, {"gga", 0}, {"gga_mlx5", 0}, {"rc_gda", 0},
    {"ugni", 0}, {"ugni_smsg", 0}, {"ugni_udt", 0}, {"ugni_rdma", 0},
};
// clang-format on

struct Selection {
    config::NameList transports;
    config::NameList net_devices;
};

const config::Table<Selection>& selection_table() {
    static const config::Table<Selection> table{
        "Transport selection",
        "",
        {
            config::names("TLS", &Selection::transports, "all",
                          "Transports to use, or after ^ to avoid: self; shm or sm (shared memory "
                          "with single copy); posix, sysv or mm (without); cma (single copy); tcp, "
                          "rc, ud, ib, ofi; a module's name. Only ^self leaves self out."),
            config::names("NET_DEVICES", &Selection::net_devices, "all",
                          "Network devices to use, or after ^ to avoid, such as mlx5_0:1 or eth*. "
                          "It does not affect self and shared memory."),
        }};
    return table;
}

using Modules = std::vector<module::File>;

/// A module can't take the name of a built-in transport.
Modules find_modules(const config::Source& source) {
    Modules modules = module::find_all(source);
    std::erase_if(modules, [](const module::File& file) {
        const bool taken = std::ranges::any_of(
            aliases, [&](const Alias& alias) { return file.name == alias.name; });
        if (taken)
            ucs::log::warn_once(ucs::format("passing over {}, whose name is taken; rename it",
                                            ucs::quoted(file.path)));
        return taken;
    });
    return modules;
}

unsigned parts_named(std::string_view name, const Modules& modules) {
    const std::string pattern(name.substr(0, name.find(":aux")));
    unsigned parts = 0;
    bool known = std::ranges::any_of(modules, [&](const module::File& file) {
        return ::fnmatch(pattern.c_str(), file.name.c_str(), 0) == 0;
    });
    for (const Alias& alias : aliases) {
        const bool is_all = alias.parts == ~0U;
        if (is_all ? pattern == alias.name : ::fnmatch(pattern.c_str(), alias.name, 0) == 0) {
            parts |= alias.parts;
            known = true;
        }
    }
    if (!known)
        ucs::log::warn_once(ucs::format(
            "WEFT_TLS names {}, which is no transport; the names are self, shm (or sm), cma, tcp, "
            "rc, ud, ofi and those of the modules in WEFT_TRANSPORT_PATH",
            ucs::quoted(name)));
    return parts;
}

unsigned parts_selected(const config::NameList& list, const Modules& modules) {
    unsigned parts = 0;
    for (const std::string& name : list.names)
        parts |= parts_named(name, modules);
    return list.negated ? ~parts : parts;
}

std::string cite(const config::Source& source, const std::string& name) {
    const config::Entry* typed = source.find(name);
    return typed != nullptr ? typed->cite() : "WEFT_" + name + "=all";
}

} // namespace

Inventory take_inventory(const config::Source& source) {
    const Selection selection = selection_table().read(source);
    const shm::Settings shm_settings = shm::Settings::read(source);
    const Modules modules = find_modules(source);
    const unsigned selected = parts_selected(selection.transports, modules);

    Inventory inventory;
    inventory.selection = cite(source, "TLS");
    const auto admitted = [&](const std::string& name, bool is_selected) {
        if (!is_selected)
            inventory.refusals.push_back({name, "left out by " + inventory.selection});
        return is_selected;
    };
    const auto wanted = [&](const char* name, unsigned part) {
        return admitted(name, (selected & part) != 0);
    };

    // Programs expect a message to their own worker to arrive at once, so a list need not name it.
    inventory.self_is_implied = !selection.transports.negated && (selected & self) == 0;
    if (!inventory.self_is_implied && wanted("self", self))
        inventory.domains.push_back(self::make_domain());
    const bool want_shm = wanted("shm", shm);
    const bool want_cma = wanted("cma", cma);
    if (want_shm)
        shm::add_domain(inventory, shm_settings, want_cma);
    else if (want_cma)
        inventory.refusals.push_back({"cma", "it works only with shm, which is left out"});
    if (wanted("tcp", tcp))
        tcp::add_domains(inventory, tcp::Settings::read(source), selection.net_devices,
                         cite(source, "NET_DEVICES"));
    if (const verbs::Wanted kinds{wanted("rc", rc), wanted("ud", ud)}; kinds.rc || kinds.ud)
        verbs::add_domains(inventory, kinds, verbs::Settings::read(source), selection.net_devices,
                           cite(source, "NET_DEVICES"));
    if (wanted("ofi", ofi))
        ofi::add_domains(inventory, !selection.transports.negated, ofi::Settings::read(source),
                         selection.net_devices, cite(source, "NET_DEVICES"));
    for (const module::File& file : modules)
        if (admitted(file.name, selection.transports.allows(file.name)))
            module::add_domain(inventory, file);
    if (inventory.self_is_implied && admitted("self", !inventory.domains.empty()))
        inventory.domains.push_back(self::make_domain());
    return inventory;
}

bool allows_shared_memory(const config::Source& source) {
    const Selection selection = selection_table().read(source);
    return (parts_selected(selection.transports, find_modules(source)) & shm) != 0;
}

std::vector<Alternative> list_alternatives() {
    return ofi::list_alternatives();
}

MemoryDriver* find_memory_driver() noexcept {
    return cuda::find_driver();
}

MemoryDriver* load_memory_driver() noexcept {
    return cuda::load_driver();
}

std::vector<const config::TableBase*> transport_settings() {
    std::vector<const config::TableBase*> tables = shm::Settings::tables();
    tables.insert(tables.begin(), &selection_table());
    tables.push_back(&tcp::Settings::table());
    for (const config::TableBase* table : verbs::Settings::tables())
        tables.push_back(table);
    tables.push_back(&ofi::Settings::table());
    tables.push_back(&module::settings_table());
    return tables;
}

} // namespace weft::uct
