#include "tests/support/catch.hpp"
#include "tests/support/sandbox.hpp"
#include "ucs/topology/topology.hpp"

#include <dlfcn.h>

using namespace weft::ucs::topology;
using weft::test::Sandbox;

namespace {

CpuSet cpus(std::initializer_list<unsigned> list) {
    return CpuSet(std::vector(list));
}

/// Two packages of one CPU and one NUMA node. `mlx5_0` is on the second, `eth0` on neither.
constexpr std::string_view host_with_devices = R"(<?xml version="1.0" encoding="UTF-8"?>
<topology version="2.0">
<object type="Machine" cpuset="0x3" complete_cpuset="0x3" nodeset="0x3" complete_nodeset="0x3">
 <object type="Package" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1">
  <object type="NUMANode" os_index="0" cpuset="0x1" complete_cpuset="0x1"
          nodeset="0x1" complete_nodeset="0x1"/>
  <object type="PU" os_index="0" cpuset="0x1" complete_cpuset="0x1"
          nodeset="0x1" complete_nodeset="0x1"/>
 </object>
 <object type="Package" cpuset="0x2" complete_cpuset="0x2" nodeset="0x2" complete_nodeset="0x2">
  <object type="NUMANode" os_index="1" cpuset="0x2" complete_cpuset="0x2"
          nodeset="0x2" complete_nodeset="0x2"/>
  <object type="PU" os_index="1" cpuset="0x2" complete_cpuset="0x2"
          nodeset="0x2" complete_nodeset="0x2"/>
  <object type="OSDev" name="mlx5_0" osdev_type="3"/>
  <object type="PCIDev" pci_busid="0000:c1:00.0" pci_type="0200 [17db:0501] [0000:0000] 02"/>
 </object>
 <object type="OSDev" name="eth0" osdev_type="2"/>
</object>
</topology>
)";

} // namespace

TEST_CASE("a CPU set is ordered, and prints in ranges", "[topology]") {
    CHECK(cpus({8, 2, 0, 1, 2, 3, 2000}).to_string() == "0-3,8,2000");
    CHECK(CpuSet().to_string().empty());
}

TEST_CASE_METHOD(Sandbox, "the parts of a host", "[topology]") {
    set("HWLOC_SYNTHETIC", "package:2 group:2 [numa(memory=1073741824)] l3:2(size=8388608) "
                           "l2:2(size=524288) core:1 pu:2");
    const Topology topology = discover(Scope::cpus);
    CAPTURE(topology.problem);
    REQUIRE(topology.problem.empty());
    CHECK(topology.packages.size() == 2);
    CHECK(topology.cores.size() == 16);
    CHECK(topology.pus.size() == 32);
    REQUIRE(topology.numa_nodes.size() == 4);
    CHECK(topology.numa_nodes[1].cpus.to_string() == "8-15");
    CHECK(topology.numa_nodes[1].bytes == 1 << 30);
    CHECK(topology.cache_size(1) == 0);
    CHECK(topology.cache_size(2) == 512 << 10);
    CHECK(topology.cache_size(3) == 8 << 20);
    CHECK(topology.numa_nodes_of(cpus({7, 24})) == std::vector{0U, 3U});
}

TEST_CASE_METHOD(Sandbox, "devices are placed", "[topology]") {
    write("host.xml", host_with_devices);
    set("HWLOC_XMLFILE", "host.xml");
    const Topology topology = discover(Scope::cpus_and_devices);
    CHECK(topology.numa_node_of("mlx5_0:1") == 1U);
    CHECK_FALSE(topology.numa_node_of("eth0"));
    CHECK_FALSE(topology.numa_node_of("absent"));
    CHECK(topology.distance(cpus({1}), "mlx5_0") == Distance::same_numa_node);
    CHECK(topology.distance(cpus({0}), "mlx5_0") == Distance::same_host);
    CHECK(discover(Scope::cpus).devices.empty());
}

TEST_CASE_METHOD(Sandbox, "a libfabric domain is placed by its name or its PCI address",
                 "[topology]") {
    write("host.xml", host_with_devices);
    set("HWLOC_XMLFILE", "host.xml");
    Topology topology = discover(Scope::cpus_and_devices);
    topology.sysfs = path("sys");
    CHECK(topology.distance(cpus({1}), "mlx5_0-rdm") == Distance::same_numa_node);
    CHECK(topology.distance(cpus({1}), "cxi0") == Distance::unknown);
    std::filesystem::create_directories("sys/class/cxi/cxi0");
    std::filesystem::create_symlink("../../../0000:c1:00.0", "sys/class/cxi/cxi0/device");
    CHECK(topology.distance(cpus({1}), "cxi0") == Distance::same_numa_node);
    CHECK(topology.distance(cpus({0}), "cxi0") == Distance::same_host);
}

TEST_CASE("this process is found on this host, and hwloc stays out of sight", "[topology]") {
    CAPTURE(host().problem);
    REQUIRE(host().problem.empty());
    CHECK_FALSE(host().numa_nodes_of(CpuSet::of_process()).empty());
    CHECK(host(Scope::cpus_and_devices).pus.size() == host().pus.size());
    CHECK(::dlsym(RTLD_DEFAULT, "hwloc_topology_init") == nullptr);
}

TEST_CASE("without the module, queries answer and the reason is kept", "[topology]") {
    const Topology topology = discover(Scope::cpus, "/absent/libweft_hwloc.so");
    CHECK(topology.problem.starts_with("cannot load the hwloc module: /absent/libweft_hwloc.so"));
    CHECK(topology.distance(cpus({0}), "mlx5_0") == Distance::unknown);
    CHECK(topology.numa_nodes_of(cpus({0})).empty());
    CHECK(topology.cache_size(2) == 0);
}
