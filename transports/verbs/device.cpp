#include "transports/verbs/device.hpp"

#include "ucs/host.hpp"
#include "ucs/log.hpp"

#include <sys/epoll.h>

#include <algorithm>
#include <charconv>

namespace weft::verbs {

namespace {

constexpr std::uint16_t full_member = 0x8000;
constexpr std::uint16_t partition_bits = 0x7fff;

// DSCP 26 with ECN, which the usual set-up of lossless RoCE maps to its lossless priority.
constexpr std::uint8_t lossless_traffic_class = 106;

bool is_ipv4(const Gid& gid) noexcept {
    constexpr std::array<std::uint8_t, 12> prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
    return std::equal(prefix.begin(), prefix.end(), gid.begin());
}

bool is_link_local(const Gid& gid) noexcept {
    return is_ipv4(gid) ? gid[12] == 169 && gid[13] == 254 : gid[0] == 0xfe && gid[1] == 0x80;
}

ucs::net::SocketAddress ip_of(const Gid& gid) noexcept {
    return {std::as_bytes(std::span(gid)).last(is_ipv4(gid) ? 4 : 16), 0};
}

Gid gid_of(const ibv_gid_entry& entry) noexcept {
    return std::to_array(entry.gid.raw);
}

/// The signalling rate of all lanes, less their encoding.
std::uint32_t megabits_of(const ibv_port_attr& port) noexcept {
    constexpr std::array<std::uint32_t, 8> speeds{2'000,  4'000,  8'000,  10'000,
                                                  14'000, 25'000, 50'000, 100'000};
    constexpr std::array<std::uint32_t, 5> widths{1, 4, 8, 12, 2};
    const std::size_t speed = std::countr_zero(port.active_speed);
    const std::size_t width = std::countr_zero(port.active_width);
    return speeds[std::min(speed, speeds.size() - 1)] * widths[width < widths.size() ? width : 0];
}

} // namespace

Device::Device(ibv_device* adapter, std::uint8_t port, const Settings& settings)
    : name_(ucs::format("{}:{}", adapter->name, port)), settings_(settings), port_(port),
      context_(checked<ContextHandle>("ibv_open_device", ibv().open_device(adapter))),
      commands_(context_->cmd_fd) {
    check("ibv_query_device", ibv().query_device_ex(context(), nullptr, &features_));
    check("ibv_query_port", ibv().query_port(context(), port, &state_));
    if (state_.state != IBV_PORT_ACTIVE)
        throw ucs::Error(UCS_ERR_NO_DEVICE, "{}",
                         state_.state == IBV_PORT_DOWN
                             ? "it is down; check its cable and the switch's port"
                             : "it is not active yet; check the subnet manager");
    address_ = {.device = ucs::random_id(),
                .format = PortAddress::current_format,
                .megabits = megabits_of(state_),
                .lid = state_.lid,
                .mtu = static_cast<std::uint8_t>(state_.active_mtu)};
    look_up_quirks();
    choose_gid();
    choose_partition();
    choose_traffic_class(*adapter);
    domain_ = checked<PdHandle>("ibv_alloc_pd", ibv().alloc_pd(context()));
    handles_.emplace(domain(), address_.fabric != Fabric::infiniband);
    never_block_on(context_->async_fd);
    if (!service_.emplace(static_cast<Client&>(*this)).watch(context_->async_fd, EPOLLIN))
        throw ucs::descriptor_error("epoll_ctl", errno);
}

Device::~Device() {
    service_->unwatch(context_->async_fd);
}

void Device::look_up_quirks() {
    for (const QuirkRow& row : quirk_table) {
        if (row.vendor != limits().vendor_id)
            continue;
        quirks_.set(static_cast<std::size_t>(row.quirk));
        WEFT_LOG(debug, "{}: {}; so {}", name_, row.reason, row.remedy);
    }
}

void Device::choose_gid() {
    // The call refuses an empty table, and one whose size doesn't fit 16 bits.
    std::size_t room = 1;
    for (unsigned port = 1; port <= limits().phys_port_cnt; ++port)
        if (ibv_port_attr other{};
            ibv().query_port(context(), static_cast<std::uint8_t>(port), &other) == 0)
            room += other.gid_tbl_len;
    std::vector<ibv_gid_entry> table(std::min(room, UINT16_MAX / sizeof(ibv_gid_entry)));
    const ssize_t count = ibv().query_gid_table(context(), table.data(), table.size(), 0);
    check("ibv_query_gid_table", count < 0 ? static_cast<int>(-count) : 0);
    table.resize(count);
    std::erase_if(table, [&](const ibv_gid_entry& entry) {
        return entry.port_num != port_ || entry.gid_index > UINT8_MAX ||
               entry.gid_index != settings_.gid_index.value_or(entry.gid_index);
    });
    if (table.empty())
        throw ucs::Error(UCS_ERR_NO_DEVICE, "{}",
                         settings_.gid_index
                             ? ucs::format("it has no GID at WEFT_IB_GID_INDEX={}; see "
                                           "`ibv_devinfo -v`",
                                           *settings_.gid_index)
                             : "it has no GID in this network namespace");

    const ibv_gid_entry& best =
        *std::ranges::min_element(table, {}, [](const ibv_gid_entry& entry) {
            const bool roce = entry.gid_type != IBV_GID_TYPE_IB;
            return std::tuple(entry.gid_type != IBV_GID_TYPE_ROCE_V2,
                              roce && is_link_local(gid_of(entry)), !is_ipv4(gid_of(entry)),
                              entry.gid_index);
        });
    gid_index_ = static_cast<std::uint8_t>(best.gid_index);
    address_.gid = gid_of(best);
    address_.fabric = state_.link_layer != IBV_LINK_LAYER_ETHERNET ? Fabric::infiniband
                      : best.gid_type == IBV_GID_TYPE_ROCE_V2      ? Fabric::roce_v2
                                                                   : Fabric::roce_v1;
    if (address_.fabric != Fabric::infiniband || settings_.gid_index ||
        (state_.flags & IBV_QPF_GRH_REQUIRED) != 0)
        address_.flags = PortAddress::needs_gid;
    if (address_.fabric == Fabric::roce_v2)
        for (const ucs::net::Interface& interface : ucs::net::list_interfaces())
            for (const ucs::net::Subnet& subnet : interface.subnets)
                if (subnet.address.same_ip(ip_of(address_.gid)))
                    subnet_ = subnet;
}

void Device::choose_partition() {
    for (std::uint16_t index = 0; index < state_.pkey_tbl_len; ++index) {
        __be16 raw = 0;
        const std::uint16_t key =
            ibv().query_pkey(context(), port_, index, &raw) == 0 ? ntohs(raw) : 0;
        const std::uint16_t partition = key & partition_bits;
        // Two limited members can't talk to each other, so that takes asking for.
        if (partition != 0 &&
            (settings_.partition_key ? partition == (*settings_.partition_key & partition_bits)
                                     : (key & full_member) != 0)) {
            partition_index_ = index;
            address_.partition = partition;
            return;
        }
    }
    throw ucs::Error(
        UCS_ERR_NO_DEVICE, "it is not {}",
        settings_.partition_key
            ? ucs::format("in the partition WEFT_IB_PKEY={:#x}", *settings_.partition_key)
            : "a full member of any partition; name one with WEFT_IB_PKEY");
}

// NVIDIA's driver forces the class in this file on connected queue pairs, and not on datagrams.
void Device::choose_traffic_class(const ibv_device& adapter) {
    if (settings_.traffic_class || address_.fabric != Fabric::roce_v2) {
        traffic_class_ = static_cast<std::uint8_t>(settings_.traffic_class.value_or(0));
        return;
    }
    constexpr std::string_view prefix = "Global tclass=";
    const std::string line =
        ucs::read_line(ucs::format("{}/tc/{}/traffic_class", adapter.ibdev_path, port_).c_str());
    traffic_class_ = lossless_traffic_class;
    // This changes nothing unless the number fits.
    if (line.starts_with(prefix))
        std::from_chars(line.data() + prefix.size(), line.data() + line.size(), traffic_class_);
}

std::vector<std::string> Device::describe_addresses() const {
    constexpr std::array fabrics{"InfiniBand", "RoCE v1", "RoCE v2"};
    return {ucs::format("{} {}", fabrics.at(static_cast<std::size_t>(address_.fabric)),
                        describe(address_)),
            ucs::format("GID index {}", gid_index_),
            ucs::format("partition {:#x}", address_.partition | full_member),
            ucs::format("service level {}", settings_.service_level.value_or(0)),
            ucs::format("traffic class {}", traffic_class_)};
}

uct::Reach Device::reach(const PortAddress& remote) const noexcept {
    using Way = uct::Reach::Way;
    const double bandwidth = std::min(address_.megabits, remote.megabits) * 1e6 / 8;
    if (down_)
        return {Way::none, 0, "the port is down"};
    if (remote.fabric != address_.fabric)
        return {Way::none, 0,
                "the peer has another kind of fabric or version of RoCE; check WEFT_IB_GID_INDEX"};
    if (remote.partition != address_.partition)
        return {Way::none, 0, "the peer is in another partition; check WEFT_IB_PKEY"};
    if (address_.fabric == Fabric::infiniband &&
        !std::equal(remote.gid.begin(), remote.gid.begin() + 8, address_.gid.begin()))
        return {Way::none, 0, "the peer is in another InfiniBand subnet"};
    if (address_.fabric != Fabric::roce_v2)
        return {Way::direct, bandwidth};
    if (is_ipv4(remote.gid) != is_ipv4(address_.gid))
        return {Way::none, 0, "the peer has another version of IP; check WEFT_IB_GID_INDEX"};
    return {!subnet_ || subnet_->contains(ip_of(remote.gid)) ? Way::direct : Way::routed,
            bandwidth};
}

ibv_ah_attr Device::path_to(const PortAddress& remote) const noexcept {
    ibv_ah_attr path{.dlid = remote.lid,
                     .sl = static_cast<std::uint8_t>(settings_.service_level.value_or(0)),
                     .port_num = port_};
    if (((address_.flags | remote.flags) & PortAddress::needs_gid) != 0) {
        path.is_global = 1;
        path.grh = {.sgid_index = gid_index_, .hop_limit = 64, .traffic_class = traffic_class_};
        std::ranges::copy(remote.gid, path.grh.dgid.raw);
    }
    return path;
}

void Device::subscribe(Listener& listener) noexcept {
    const std::lock_guard lock(listeners_mutex_);
    listeners_.push_back(listener);
}

void Device::unsubscribe(Listener& listener) noexcept {
    const std::lock_guard lock(listeners_mutex_);
    listener.unlink();
}

void Device::on_ready(int /*fd*/) noexcept {
    for (ibv_async_event event{}; ibv().get_async_event(context(), &event) == 0;) {
        const ibv_event_type type = event.event_type;
        const bool of_queue_pair = type == IBV_EVENT_QP_FATAL || type == IBV_EVENT_QP_REQ_ERR ||
                                   type == IBV_EVENT_QP_ACCESS_ERR ||
                                   type == IBV_EVENT_QP_LAST_WQE_REACHED;
        const bool of_port = type >= IBV_EVENT_PORT_ACTIVE && type <= IBV_EVENT_PKEY_CHANGE;
        const std::uint32_t number = of_queue_pair ? event.element.qp->qp_num : 0;
        const void* queue = type == IBV_EVENT_CQ_ERR    ? static_cast<void*>(event.element.cq)
                            : type == IBV_EVENT_SRQ_ERR ? event.element.srq
                                                        : nullptr;
        // Destroying the queue waits for this, perhaps with a listener's lock held.
        ibv().ack_async_event(&event);
        WEFT_LOG(debug, "{}: {}", name_, ibv().event_type_str(type));

        if (of_port && event.element.port_num == port_)
            on_port_event(type);
        const std::lock_guard lock(listeners_mutex_);
        for (Listener& listener : listeners_) {
            if (of_queue_pair)
                listener.on_queue_pair_event(number, type);
            else if (queue != nullptr || type == IBV_EVENT_DEVICE_FATAL)
                listener.on_fatal_event(queue, ibv().event_type_str(type));
        }
        if (type == IBV_EVENT_DEVICE_FATAL) {
            down_ = true;
            return service_->unwatch(context_->async_fd);
        }
    }
}

// A port may be back within a moment, so its peers are left to the device and the time-outs.
void Device::on_port_event(ibv_event_type event) noexcept {
    if (event == IBV_EVENT_PORT_ERR && !down_.exchange(true))
        WEFT_LOG(warn, "{} has gone down; its peers are out of reach until it comes back", name_);
    else if (event == IBV_EVENT_PORT_ACTIVE && down_.exchange(false))
        WEFT_LOG(warn, "{} is active again", name_);
    else if (event == IBV_EVENT_LID_CHANGE || event == IBV_EVENT_PKEY_CHANGE)
        WEFT_LOG(diag, "{}: {}; its peers may lose it", name_, ibv().event_type_str(event));
}

std::string describe(const PortAddress& address) {
    return address.fabric == Fabric::infiniband ? ucs::format("LID {}", address.lid)
                                                : ip_of(address.gid).to_string();
}

std::optional<PortAddress> read_address(ucs::Bytes bytes) noexcept {
    const std::optional<PortAddress> address = ucs::read_as<PortAddress>(bytes);
    return address && address->format == PortAddress::current_format &&
                   address->mtu >= IBV_MTU_256 && address->mtu <= IBV_MTU_4096 &&
                   address->megabits != 0
               ? address
               : std::nullopt;
}

} // namespace weft::verbs
