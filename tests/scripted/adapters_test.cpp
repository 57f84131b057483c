// How the ranks of two-socket hosts spread over their adapters.

#include "tests/support/catch.hpp"
#include "tests/support/sandbox.hpp"
#include "ucp/route/placement.hpp"
#include "ucp/route/routes.hpp"
#include "ucs/format.hpp"

#include <deque>
#include <numeric>

namespace weft::test {
namespace {

using ucs::topology::CpuSet;

constexpr unsigned socket_cpus = 8;

/// hwloc's XML for two sockets, each with half of the adapters behind a host bridge.
std::string two_socket_xml(unsigned adapters) {
    const auto sets = [](unsigned cpus, unsigned nodes) {
        return ucs::format(
            R"(cpuset="{0:#x}" complete_cpuset="{0:#x}" nodeset="{1:#x}" complete_nodeset="{1:#x}")",
            cpus, nodes);
    };
    std::string xml = ucs::format("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
                                  "<topology version=\"2.0\">\n<object type=\"Machine\" {}>\n",
                                  sets(0xffff, 3));
    for (unsigned socket = 0; socket < 2; ++socket) {
        xml += ucs::format(
            R"(<object type="Package" {0}><object type="NUMANode" os_index="{1}" {0}/>)",
            sets(0xffU << socket * socket_cpus, 1U << socket), socket);
        for (unsigned cpu = socket * socket_cpus; cpu < (socket + 1) * socket_cpus; ++cpu)
            xml += ucs::format(R"(<object type="PU" os_index="{}" {}/>)", cpu,
                               sets(1U << cpu, 1U << socket));
        for (unsigned i = socket * adapters / 2; i < (socket + 1) * adapters / 2; ++i)
            xml += ucs::format(
                R"(<object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[{0:02x}-{0:02x}]">
                <object type="PCIDev" pci_busid="0000:{0:02x}:00.0" pci_type="0207 [15b3:101b] [0000:0000] 00">
                <object type="OSDev" name="mlx5_{1}" osdev_type="3"/></object></object>)",
                16 * (i + 1), i);
        xml += "</object>\n";
    }
    return xml + "</object>\n</topology>\n";
}

CpuSet cpus_from(unsigned first, unsigned count) {
    std::vector<unsigned> cpus(count);
    std::iota(cpus.begin(), cpus.end(), first);
    return CpuSet(cpus);
}

using Places = std::vector<ucp::Placement>;

class TwoSockets : private Sandbox {
public:
    explicit TwoSockets(unsigned adapters) {
        write("host.xml", two_socket_xml(adapters));
        set("HWLOC_XMLFILE", "host.xml");
        topology = ucs::topology::discover(ucs::topology::Scope::cpus_and_devices);
        REQUIRE(topology.problem.empty());
        for (unsigned i = 0; i < adapters; ++i)
            add(ucs::format("mlx5_{}:1", i));
    }

    uct::Attributes& add(std::string name) {
        uct::Attributes& added = attributes_.emplace_back(uct::Attributes{
            .transport = "rc", .device = names_.emplace_back(std::move(name)), .bandwidth = 1e10});
        devices.push_back(&added);
        return added;
    }

    Places place(const CpuSet& cpus, unsigned rank) const {
        return ucp::place(devices, topology, cpus, rank);
    }

    ucs::topology::Topology topology;
    std::vector<const uct::Attributes*> devices;

private:
    std::deque<std::string> names_;
    std::deque<uct::Attributes> attributes_;
};

enum class Wiring { any_to_any, rail_only };

std::vector<ucp::Route> ranked(const Places& here, const Places& there, bool leads,
                               Wiring wiring = Wiring::any_to_any) {
    std::vector<ucp::Route> routes;
    for (std::size_t i = 0; i < here.size(); ++i)
        for (std::size_t k = 0; k < there.size(); ++k)
            if (wiring == Wiring::any_to_any || i == k)
                routes.push_back({1e-6, 1e10, ucp::Route::Way::direct,
                                  static_cast<std::uint16_t>(i), static_cast<std::uint16_t>(k),
                                  "rc", here[i], there[k], here[i].number != there[k].number});
    ucp::rank_routes(routes, leads);
    return routes;
}

} // namespace

TEST_CASE("each adapter is the lane of equally many ranks, which are on its socket if bound") {
    const unsigned adapters = GENERATE(4, 8);
    const unsigned bound_to = GENERATE(1, socket_cpus, 2 * socket_cpus);
    const bool dealt_to_sockets = GENERATE(false, true);
    const Wiring wiring = GENERATE(Wiring::any_to_any, Wiring::rail_only);
    CAPTURE(adapters, bound_to, dealt_to_sockets, wiring);
    const TwoSockets host(adapters);
    std::vector<unsigned> lanes(adapters);
    for (unsigned rank = 0; rank < 2 * socket_cpus; ++rank) {
        const unsigned cpu = dealt_to_sockets ? rank % 2 * socket_cpus + rank / 2 : rank;
        const Places places = host.place(cpus_from(cpu / bound_to * bound_to, bound_to), rank);
        const std::vector routes = ranked(places, places, rank % 3 == 0, wiring);
        ++lanes[routes.front().local];
        for (const std::size_t rail : ucp::choose_rails(routes, 0, 2)) {
            CHECK(routes[rail].local == routes[rail].remote);
            if (bound_to <= socket_cpus)
                CHECK(routes[rail].local / (adapters / 2) == cpu / socket_cpus);
        }
    }
    CHECK(lanes == std::vector(adapters, 2 * socket_cpus / adapters));
}

TEST_CASE("any two ranks agree on their lane and rails, which are near both") {
    const unsigned adapters = GENERATE(4, 8);
    const TwoSockets host(adapters);
    for (unsigned a = 0; a < 2 * socket_cpus; ++a) {
        for (unsigned b = 0; b < 2 * socket_cpus; ++b) {
            CAPTURE(adapters, a, b);
            const Places west = host.place(cpus_from(a, 1), a);
            const Places east = host.place(cpus_from(b, 1), b);
            const std::vector ours = ranked(west, east, true);
            const std::vector theirs = ranked(east, west, false);
            REQUIRE(std::ranges::equal(ours, theirs, [](const auto& x, const auto& y) {
                return x.local == y.remote && x.remote == y.local;
            }));
            const std::vector rails = ucp::choose_rails(ours, 0, 2);
            REQUIRE(rails.size() == 2);
            REQUIRE(rails == ucp::choose_rails(theirs, 0, 2));
            for (const std::size_t rail : rails) {
                REQUIRE(ours[rail].local / (adapters / 2) == a / socket_cpus);
                REQUIRE(ours[rail].remote / (adapters / 2) == b / socket_cpus);
            }
        }
    }
}

TEST_CASE("on a rail-only fabric that looks whole, the second route works, and so do its rails") {
    const TwoSockets host(8);
    const std::vector routes =
        ranked(host.place(cpus_from(1, 1), 1), host.place(cpus_from(9, 1), 9), true);
    CHECK(routes[0].local != routes[0].remote);
    for (const std::size_t rail : ucp::choose_rails(routes, 1, 4))
        CHECK(routes[rail].local == routes[rail].remote);
}

TEST_CASE("a virtual device comes last, and without a topology ranks still spread") {
    TwoSockets host(4);
    host.add("veth0");
    for (unsigned rank = 0; rank < 5; ++rank) {
        const Places places = host.place(cpus_from(0, 2 * socket_cpus), rank);
        CHECK(ranked(places, places, true, Wiring::rail_only).back().local == 4);
    }
    host.topology = {.problem = "there is no hwloc"};
    for (unsigned rank = 0; rank < 5; ++rank)
        CHECK(host.place({}, rank)[rank].turn == 0);
}

TEST_CASE("only a choice of adapters costs a topology and bytes of the address") {
    TwoSockets host(0);
    host.add("mlx5_0:1");
    host.add("mlx5_1:1").bandwidth = 1e9;
    for (const char* name : {"eth0", "eth1"})
        host.add(name) = {.transport = "tcp", .device = name, .latency = 1e-5};
    CHECK_FALSE(ucp::has_choice_of_adapters(host.devices));
    CHECK(ucp::place(host.devices) == Places(4));
    host.add("mlx5_2:1");
    CHECK(ucp::has_choice_of_adapters(host.devices));

    ucp::Address address{1, "name", {{"rc", {}}, {"rc", {}}}};
    const std::size_t plain = address.pack().size();
    address.ports[1].placement = {2, 1, 1};
    CHECK(address.pack().size() == plain + 2 * sizeof(ucp::Placement));
    CHECK(ucp::Address::unpack(address.pack().data()) == address);
}

} // namespace weft::test
