#include "transports/tcp/tcp.hpp"

#include "transports/tcp/port.hpp"
#include "ucs/log.hpp"

namespace weft::tcp {

namespace {

// Each takes about a hundred of the 4,096 bytes that a worker's address may have.
constexpr std::size_t most_devices = 24;

// Each device may listen on two addresses. These are for all that have more, at 20 bytes each.
constexpr std::size_t own_listeners = 2;
constexpr std::size_t shared_listeners = 24;

/// Hosts that route to each other by BGP keep their addresses on the loopback interface. Those are
/// a device of their own, which other hosts can reach. Its name is no label of `lo`, so that
/// choosing `lo` opens nothing to them.
void split_loopback(std::vector<ucs::net::Interface>& all) {
    const auto loopback = std::ranges::find_if(all, &ucs::net::Interface::loopback);
    if (loopback == all.end())
        return;
    ucs::net::Interface global{loopback->name + "-global", false, loopback->running};
    const auto is_global = [](const ucs::net::Subnet& subnet) {
        return !subnet.address.is_loopback();
    };
    std::ranges::copy_if(loopback->subnets, std::back_inserter(global.subnets), is_global);
    std::erase_if(loopback->subnets, is_global);
    for (ucs::net::Subnet& subnet : global.subnets)
        if (subnet.label == loopback->name)
            subnet.label = global.name;
    if (!global.subnets.empty())
        all.push_back(std::move(global));
}

/// One that is down may come up later, but must not take the place of one that works. Only its IPv4
/// addresses can be listened on meanwhile.
void put_running_first(std::vector<ucs::net::Interface>& all) {
    std::vector<ucs::net::Interface> down;
    std::ranges::remove_copy_if(all, std::back_inserter(down), &ucs::net::Interface::running);
    std::erase_if(all, [](const ucs::net::Interface& each) { return !each.running; });
    for (ucs::net::Interface& each : down) {
        std::erase_if(each.subnets, [](const ucs::net::Subnet& subnet) {
            return subnet.address.family() != AF_INET;
        });
        all.push_back(std::move(each));
    }
}

class TcpDomain final : public uct::Domain {
public:
    TcpDomain(const ucs::net::Interface& interface, std::span<const ucs::net::Interface> all,
              std::size_t listeners, const Settings& settings)
        : device_(interface, all, listeners), settings_(settings), lingerer_(settings.linger) {}

    const uct::Attributes& attributes() const noexcept override { return device_.attributes(); }

    std::vector<std::string> addresses() const override {
        std::vector<std::string> all;
        for (const ucs::net::SocketAddress& address : device_.own_addresses())
            all.push_back(address.to_string() + (device_.is_running() ? "" : " (down)"));
        return all;
    }

    std::unique_ptr<uct::Port> open_port(uct::Receiver& receiver,
                                         const uct::PortOptions& options) const override {
        return std::make_unique<TcpPort>(device_, settings_, lingerer_, receiver, options);
    }

private:
    Device device_;
    Settings settings_;
    mutable Lingerer lingerer_;
};

} // namespace

void add_domains(uct::Inventory& inventory, const Settings& settings,
                 const ucs::config::NameList& devices, const std::string& devices_as_typed) {
    std::vector<ucs::net::Interface> all;
    try {
        all = ucs::net::list_interfaces();
    } catch (const ucs::Error& error) {
        inventory.refusals.push_back({"tcp", error.what()});
    }
    split_loopback(all);
    put_running_first(all);
    std::size_t added = 0;
    std::size_t spare_listeners = shared_listeners;
    for (ucs::net::Interface interface : all) {
        const bool has_address = !interface.subnets.empty();
        std::erase_if(interface.subnets, [&](const ucs::net::Subnet& subnet) {
            return !devices.allows(subnet.label);
        });
        std::string obstacle;
        if (has_address ? interface.subnets.empty() : !devices.allows(interface.name))
            obstacle = "left out by " + devices_as_typed;
        else if (!interface.running && (interface.subnets.empty() || interface.loopback))
            obstacle = "it is down; bring it up with `ip link set`, and check its cable";
        else if (interface.subnets.empty())
            obstacle = "it has no address, or only a link-local IPv6 one";
        else if (++added > most_devices)
            obstacle = ucs::format(
                "only {} interfaces can be used; choose them with WEFT_NET_DEVICES", most_devices);
        if (!obstacle.empty()) {
            inventory.refusals.push_back({"tcp/" + interface.name, obstacle});
            continue;
        }
        const std::size_t listeners =
            std::clamp(interface.subnets.size(), own_listeners,
                       std::min(most_listeners, own_listeners + spare_listeners));
        spare_listeners -= listeners - own_listeners;
        inventory.domains.push_back(
            std::make_unique<TcpDomain>(interface, all, listeners, settings));
    }
}

} // namespace weft::tcp
