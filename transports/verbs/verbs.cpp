#include "transports/verbs/verbs.hpp"

#include "transports/verbs/rc_resources.hpp"
#include "transports/verbs/ud.hpp"

#include <glob.h>

namespace weft::verbs {

namespace {

// Each takes about 130 of the 4,096 bytes that a worker's address may have.
constexpr std::size_t most_ports = 12;

class VerbsDomain : public uct::Domain {
public:
    const uct::Attributes& attributes() const noexcept final { return config_.attributes; }
    std::vector<std::string> addresses() const final { return device_->describe_addresses(); }

    std::vector<std::pair<std::string, std::size_t>> limits() const override {
        return {{"mtu", bytes_in(static_cast<ibv_mtu>(device_->address().mtu))},
                {"completions", device_->limits().max_cqe},
                {"requests", device_->limits().max_qp_wr},
                {"locked memory", ucs::lockable_memory()}};
    }

    std::unique_ptr<uct::Port> open_port(uct::Receiver& receiver,
                                         const uct::PortOptions& options) const final {
        return std::make_unique<VerbsPort>(*device_, config_, receiver, options);
    }

protected:
    explicit VerbsDomain(std::shared_ptr<Device> device) noexcept : device_(std::move(device)) {}

    std::shared_ptr<Device> device_;
    PortConfig config_{};
};

class UdDomain final : public VerbsDomain {
public:
    explicit UdDomain(std::shared_ptr<Device> device) : VerbsDomain(std::move(device)) {
        config_ = ud_config(*device_);
    }

    std::vector<std::string> counters() const override {
        if (device_->repeated_datagrams == 0)
            return {};
        return {ucs::format("repeats {} {} datagrams", device_->name(),
                            device_->repeated_datagrams.load())};
    }
};

class RcDomain final : public VerbsDomain {
public:
    RcDomain(std::shared_ptr<Device> device, bool has_ud)
        : VerbsDomain(std::move(device)), memory_(*device_) {
        config_ = rc_config(*device_, memory_, has_ud);
    }

    std::vector<std::pair<std::string, std::size_t>> limits() const override {
        auto all = VerbsDomain::limits();
        all.insert(all.end(), {{"queue pairs", device_->limits().max_qp},
                               {"reads", device_->limits().max_qp_rd_atom},
                               {"pieces", device_->limits().max_sge}});
        return all;
    }

    std::vector<std::string> counters() const override {
        if (memory_.hits + memory_.misses == 0)
            return {};
        return {ucs::format("registration cache {} {} hits {} misses", device_->name(),
                            memory_.hits.load(), memory_.misses.load())};
    }

    std::unique_ptr<uct::Registration> register_memory(std::span<std::byte> memory,
                                                       uct::Rights rights) const override {
        return memory_.open(memory, rights);
    }

private:
    mutable DeviceMemory memory_;
};

/// From sysfs, so that an adapter which is left out is never opened.
std::size_t count_ports(const ibv_device& adapter) {
    glob_t found{};
    ::glob(ucs::format("{}/ports/*", adapter.ibdev_path).c_str(), GLOB_NOSORT, nullptr, &found);
    const std::size_t count = found.gl_pathc;
    ::globfree(&found);
    return std::clamp<std::size_t>(count, 1, UINT8_MAX);
}

class Survey {
public:
    Survey(uct::Inventory& inventory, Wanted wanted, const Settings& settings) noexcept
        : inventory_(inventory), wanted_(wanted), settings_(settings) {}

    void refuse(const std::string& suffix, const std::string& reason) {
        if (wanted_.rc)
            inventory_.refusals.push_back({"rc" + suffix, reason});
        if (wanted_.ud)
            inventory_.refusals.push_back({"ud" + suffix, reason});
    }

    /// Throws `ucs::Error`.
    void add(ibv_device* adapter, std::uint8_t port) {
        if (adapter->transport_type != IBV_TRANSPORT_IB)
            throw ucs::Error(UCS_ERR_NO_DEVICE, "it is neither InfiniBand nor RoCE");
        if (added_ == most_ports)
            throw ucs::Error(UCS_ERR_EXCEEDS_LIMIT,
                             "only {} ports can be used; choose them with WEFT_NET_DEVICES",
                             most_ports);
        const auto device = std::make_shared<Device>(adapter, port, settings_);
        ++added_;
        try {
            if (wanted_.rc)
                inventory_.domains.push_back(std::make_unique<RcDomain>(device, wanted_.ud));
        } catch (const ucs::Error& error) {
            inventory_.refusals.push_back({"rc/" + device->name(), error.what()});
        }
        if (wanted_.ud)
            inventory_.domains.push_back(std::make_unique<UdDomain>(device));
    }

private:
    uct::Inventory& inventory_;
    Wanted wanted_;
    const Settings& settings_;
    std::size_t added_ = 0;
};

} // namespace

void add_domains(uct::Inventory& inventory, Wanted wanted, const Settings& settings,
                 const ucs::config::NameList& devices, const std::string& devices_as_typed) {
    Survey survey(inventory, wanted, settings);
    if (!ucs::any_file_matches("/sys/class/infiniband_verbs/uverbs*"))
        return survey.refuse("", "this host has no InfiniBand or RoCE device");
    try {
        // Without descriptors to spare, libibverbs would find no device and not say why.
        { const std::array<ucs::Bell, 4> spare; }
        load_library();
    } catch (const ucs::Error& error) {
        return survey.refuse("", error.what());
    }
    int count = 0;
    const std::unique_ptr<ibv_device*, Destroyer<&weft_verbs::free_device_list>> list(
        ibv().get_device_list(&count));
    if (!list || count == 0)
        return survey.refuse("", "libibverbs finds no device; install its providers, and give a "
                                 "container /dev/infiniband");
    // By name, so that all hosts pair their ports alike.
    std::vector adapters(list.get(), list.get() + count);
    std::ranges::sort(adapters, [](const ibv_device* a, const ibv_device* b) {
        return ::strverscmp(a->name, b->name) < 0;
    });
    for (ibv_device* adapter : adapters) {
        for (std::size_t port = 1, ports = count_ports(*adapter); port <= ports; ++port) {
            const std::string name = ucs::format("{}:{}", adapter->name, port);
            try {
                if (devices.allows(name))
                    survey.add(adapter, static_cast<std::uint8_t>(port));
                else
                    survey.refuse("/" + name, "left out by " + devices_as_typed);
            } catch (const ucs::Error& error) {
                survey.refuse("/" + name, error.what());
            }
        }
    }
}

} // namespace weft::verbs
