#include "transports/ofi/fabric.hpp"

#include "ucs/checksum.hpp"
#include "ucs/host.hpp"

#include <rdma/fi_atomic.h>

namespace weft::ofi {

namespace {

// The speed that is assumed if the provider reports none.
constexpr std::uint32_t assumed_megabits = 10'000;

std::uint32_t checksum_of(std::string_view text) noexcept {
    return ucs::checksum(std::as_bytes(std::span(text)));
}

std::optional<ucs::net::SocketAddress> socket_address_in(std::string_view name) noexcept {
    sockaddr_storage aligned{};
    const std::size_t size = std::min(name.size(), sizeof aligned);
    std::copy_n(name.data(), size, reinterpret_cast<char*>(&aligned));
    return ucs::net::SocketAddress::from(reinterpret_cast<const sockaddr*>(&aligned), size);
}

std::string_view source_of(const fi_info& info) noexcept {
    return {static_cast<const char*>(info.src_addr), info.src_addr ? info.src_addrlen : 0};
}

Handle<fid_fabric> open_fabric(const Offer& offer) {
    quirks::check_usable(offer);
    const auto defaults = quirks::defaults_for_opening(offer);
    const KeptSignals kept;
    return opened<fid_fabric>("fi_fabric", [&](fid_fabric** made) {
        return fi().fabric(offer.info->fabric_attr, made, nullptr);
    });
}

Handle<fid_domain> open_domain(const Offer& offer, fid_fabric* fabric) {
    const auto defaults = quirks::defaults_for_opening(offer);
    return opened<fid_domain>("fi_domain", [&](fid_domain** made) {
        return fi_domain(fabric, offer.info.get(), made, nullptr);
    });
}

} // namespace

Fabric::Fabric(const Offer& offered, Settings settings)
    : offer_{copy_info(offered.info.get())}, settings_(std::move(settings)),
      fabric_(open_fabric(offer_)), domain_(open_domain(offer_, fabric())),
      keys_(quirks::secure_keys(offer_, *domain_)), inject_size_(info().tx_attr->inject_size),
      last_key_(ucs::random_id()) {
    const std::size_t frame =
        std::min(quirks::longest_datagram(offer_), info().ep_attr->max_msg_size);
    if (frame < datagram_overhead + sizeof(PortAddress) + PortAddress::longest_name)
        throw ucs::Error(UCS_ERR_NO_DEVICE, "its messages of {} bytes are too short", frame);
    const std::size_t speed = info().nic != nullptr && info().nic->link_attr != nullptr
                                  ? info().nic->link_attr->speed
                                  : 0;
    const auto own_ip =
        has_socket_addresses() ? socket_address_in(source_of(info())) : std::nullopt;
    address_ = {
        .domain = ucs::random_id(),
        .boot = ucs::boot_id(),
        .network_namespace = offer_.is_shared_memory() ? 0 : ucs::namespace_id("net"),
        .format = PortAddress::current_format,
        .provider = checksum_of(ucs::format("{} {} {}", offer_.provider(), info().ep_attr->protocol,
                                            own_ip ? own_ip->family() : -1)),
        .fabric = checksum_of(info().fabric_attr->name != nullptr ? info().fabric_attr->name : ""),
        .megabits =
            speed >= 1'000'000 ? static_cast<std::uint32_t>(speed / 1'000'000) : assumed_megabits,
        .on_host = is_on_host()};
    attributes_ = {.transport = "ofi",
                   .device = offer_.domain(),
                   .scope = is_on_host() ? uct::Scope::host : uct::Scope::network,
                   .setup = uct::Setup::device_handshake,
                   .latency = latency(),
                   .bandwidth = address_.megabits * 1e6 / 8,
                   .max_payload = frame - datagram_overhead,
                   .least_fragment = frame - datagram_overhead,
                   .durability = uct::Durability::when_acknowledged,
                   .device_atomics = keys_ == quirks::Keys::all && has_atomics()};
    if (keys_ != quirks::Keys::none) {
        attributes_.bulk = "rma";
        attributes_.copier = uct::Copier::device;
        attributes_.bulk_from = quirks::least_read(offer_);
        attributes_.max_bulk = SIZE_MAX;
    }
}

bool Fabric::has_atomics() const noexcept {
    fi_atomic_attr unused{};
    // The atomics of `ofi_rxd` can crash or hang the target of a fetch that follows a read.
    return (info().caps & FI_ATOMIC) != 0 && !offer_.provider().ends_with("ofi_rxd") &&
           fi_query_atomic(domain(), FI_UINT64, FI_SUM, &unused, FI_FETCH_ATOMIC) == 0 &&
           fi_query_atomic(domain(), FI_UINT64, FI_CSWAP, &unused, FI_COMPARE_ATOMIC) == 0;
}

bool Fabric::has_socket_addresses() const noexcept {
    const std::uint32_t format = info().addr_format;
    return format == FI_SOCKADDR || format == FI_SOCKADDR_IN || format == FI_SOCKADDR_IN6;
}

bool Fabric::is_on_host() const noexcept {
    return offer_.is_shared_memory() || offer_.domain() == "lo";
}

// The latency decides between transports: Weft's own come first wherever they drive the same
// device, but for verbs on Omni-Path, which is slow.
double Fabric::latency() const noexcept {
    const std::string_view core = offer_.core();
    if (quirks::uses_sockets(offer_))
        return is_on_host() ? 6e-6 : 20e-6;
    return core == "verbs" || core == "psm3" ? 3e-6 : 1.2e-6;
}

std::uint64_t Fabric::next_key() const noexcept {
    const std::size_t size = info().domain_attr->mr_key_size;
    // Without the top bit, which some take for a sign.
    return ++last_key_ & (UINT64_MAX >> (size == 0 || size >= 8 ? 1 : 65 - 8 * size));
}

uct::Reach Fabric::reach(const Remote& remote) const noexcept {
    using Way = uct::Reach::Way;
    const auto refuse = [](const char* obstacle) { return uct::Reach{Way::none, 0, obstacle}; };
    if (remote.provider != address_.provider)
        return refuse("the peer has another provider, or another kind of address; give both the "
                      "same WEFT_OFI_PROVIDER");
    if (has_socket_addresses() && !socket_address_in(remote.name))
        return refuse("its address is malformed");
    if (remote.on_host != address_.on_host)
        return refuse("a domain within a host reaches only another such");
    if (address_.on_host != 0 &&
        (remote.boot != address_.boot || remote.network_namespace != address_.network_namespace))
        return refuse("the peer is on another host, or in another network namespace");
    return {remote.fabric == address_.fabric ? Way::direct : Way::routed,
            std::clamp(remote.megabits, 1U, address_.megabits) * 1e6 / 8};
}

std::optional<ucs::net::SocketAddress> Fabric::listener_of(std::string_view name) const noexcept {
    return quirks::listens_on_tcp(offer_) && has_socket_addresses() ? socket_address_in(name)
                                                                    : std::nullopt;
}

std::string Fabric::describe(std::string_view name) const {
    if (const auto socket = has_socket_addresses() ? socket_address_in(name) : std::nullopt)
        return socket->to_string();
    if (info().addr_format == FI_ADDR_STR)
        return ucs::printable(name.substr(0, name.find('\0')));
    std::string digits;
    for (const char byte : name)
        digits += ucs::format("{:02x}", static_cast<unsigned char>(byte));
    return digits;
}

std::optional<Remote> read_remote(ucs::Bytes address) {
    const auto head =
        ucs::read_as<PortAddress>(address.first(std::min(address.size(), sizeof(PortAddress))));
    if (!head || head->format != PortAddress::current_format || head->name_size == 0 ||
        head->name_size > PortAddress::longest_name ||
        head->name_size != address.size() - sizeof *head)
        return std::nullopt;
    return Remote{*head, {reinterpret_cast<const char*>(&address[sizeof *head]), head->name_size}};
}

} // namespace weft::ofi
