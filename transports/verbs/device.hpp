#pragma once

#include "transports/verbs/address_handles.hpp"
#include "transports/verbs/quirks.hpp"
#include "transports/verbs/settings.hpp"
#include "transports/verbs/wire.hpp"
#include "ucs/close_on_fork.hpp"
#include "ucs/net/interfaces.hpp"
#include "ucs/service.hpp"
#include "uct/port.hpp"

#include <bitset>
#include <mutex>

namespace weft::verbs {

/// One active port of an adapter, with a protection domain of its own, shared by the RC and UD
/// domains of a context. Any thread may use it.
class Device final : private ucs::Service::Client {
public:
    /// Hears of asynchronous events, on the service thread. The queue that an event names may
    /// be gone already, or belong to another listener.
    class Listener : public ucs::ListHook<Device> {
    public:
        virtual void on_queue_pair_event(std::uint32_t number, ibv_event_type event) noexcept = 0;

        /// Of a completion queue or a shared receive queue, or with null, of the whole device.
        virtual void on_fatal_event(const void* queue, const char* text) noexcept = 0;

    protected:
        ~Listener() = default;
    };

    /// Throws `ucs::Error` with the reason why the port can't be used.
    Device(ibv_device* adapter, std::uint8_t port, const Settings& settings);
    ~Device();

    const std::string& name() const noexcept { return name_; }
    const Settings& settings() const noexcept { return settings_; }
    const ibv_device_attr_ex& features() const noexcept { return features_; }
    const ibv_device_attr& limits() const noexcept { return features_.orig_attr; }
    ibv_context* context() const noexcept { return context_.get(); }
    ibv_pd* domain() const noexcept { return domain_.get(); }
    std::uint8_t port() const noexcept { return port_; }
    std::uint16_t partition_index() const noexcept { return partition_index_; }
    std::size_t max_transfer() const noexcept { return state_.max_msg_sz; }
    bool has_atomics() const noexcept { return limits().atomic_cap != IBV_ATOMIC_NONE; }
    bool has(Quirk quirk) const noexcept { return quirks_[static_cast<std::size_t>(quirk)]; }

    /// The access flag for memory whose new bytes are read only after a completion on this host. A
    /// completion is ordered behind them even so, and one write behind another is not.
    unsigned relaxed_ordering() const noexcept {
        return settings_.relaxed_ordering.value_or(true) ? IBV_ACCESS_RELAXED_ORDERING : 0;
    }

    /// What all its ports' addresses have in common.
    const PortAddress& address() const noexcept { return address_; }
    std::vector<std::string> describe_addresses() const;

    uct::Reach reach(const PortAddress& remote) const noexcept;

    /// The smaller of the two sides' MTUs.
    ibv_mtu path_mtu(const PortAddress& remote) const noexcept {
        return static_cast<ibv_mtu>(std::min(address_.mtu, remote.mtu));
    }
    ibv_ah_attr path_to(const PortAddress& remote) const noexcept;

    /// As `AddressHandles::find`.
    ibv_ah* handle_for(const PortAddress& remote) {
        return handles_->find(remote, path_to(remote));
    }

    /// Neither is called with a lock that the listener takes.
    void subscribe(Listener& listener) noexcept;
    void unsubscribe(Listener& listener) noexcept;

    std::atomic<std::uint64_t> repeated_datagrams = 0;

private:
    void look_up_quirks();
    void choose_gid();
    void choose_partition();
    void choose_traffic_class(const ibv_device& adapter);
    void on_ready(int fd) noexcept override;
    void on_port_event(ibv_event_type event) noexcept;

    std::string name_;
    Settings settings_;
    std::uint8_t port_;
    ContextHandle context_;
    ucs::CloseOnFork commands_; ///< queue pairs answer for as long as any process has this file
    PdHandle domain_;
    ibv_device_attr_ex features_{};
    std::bitset<32> quirks_;
    ibv_port_attr state_{};
    PortAddress address_{};
    std::uint8_t gid_index_ = 0;
    std::uint8_t traffic_class_ = 0;
    std::uint16_t partition_index_ = 0;
    std::optional<ucs::net::Subnet> subnet_; ///< of a RoCE v2 address
    std::atomic<bool> down_ = false;

    std::optional<AddressHandles> handles_;

    std::mutex listeners_mutex_;
    ucs::List<Listener, Device> listeners_;
    std::optional<ucs::Service> service_;
};

constexpr std::size_t bytes_in(ibv_mtu mtu) noexcept {
    return std::size_t{128} << mtu;
}

/// `10.0.0.1` or `LID 7`.
std::string describe(const PortAddress& address);

/// Nothing if the bytes are no address of this version.
std::optional<PortAddress> read_address(ucs::Bytes bytes) noexcept;

} // namespace weft::verbs
