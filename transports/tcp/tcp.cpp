#include "transports/tcp/tcp.hpp"

#include "transports/tcp/port.hpp"
#include "ucs/log.hpp"

namespace weft::tcp {

namespace {

// Each takes about a hundred of the 4,096 bytes that a worker's address may have.
constexpr std::size_t most_devices = 24;

class TcpDomain final : public uct::Domain {
public:
    TcpDomain(const ucs::net::Interface& interface, std::span<const ucs::net::Interface> all,
              const Settings& settings)
        : device_(interface, all), settings_(settings), lingerer_(settings.linger) {}

    const uct::Attributes& attributes() const noexcept override { return device_.attributes(); }

    std::vector<std::string> addresses() const override {
        std::vector<std::string> all;
        for (const ucs::net::SocketAddress& address : device_.own_addresses())
            if (address)
                all.push_back(address.to_string());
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
    std::size_t added = 0;
    for (const ucs::net::Interface& interface : all) {
        std::string obstacle;
        if (!devices.allows(interface.name))
            obstacle = "left out by " + devices_as_typed;
        else if (!interface.running)
            obstacle = "it is down; bring it up with `ip link set`, and check its cable";
        else if (interface.subnets.empty())
            obstacle = "it has no address, or only a link-local one";
        else if (++added > most_devices)
            obstacle = ucs::format(
                "only {} interfaces can be used; choose them with WEFT_NET_DEVICES", most_devices);
        if (obstacle.empty())
            inventory.domains.push_back(std::make_unique<TcpDomain>(interface, all, settings));
        else
            inventory.refusals.push_back({"tcp/" + interface.name, obstacle});
    }
}

} // namespace weft::tcp
