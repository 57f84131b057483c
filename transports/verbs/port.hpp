#pragma once

#include "transports/fabric/port.hpp"
#include "transports/verbs/channel.hpp"

namespace weft::verbs {

using fabric::PortLock;

/// What a port's channels share besides its completion queue and its UD queue pair. It differs
/// between RC and UD. Every call has the port's lock.
class Resources {
public:
    virtual ~Resources() = default;

    /// Both throw `ucs::Error` or `std::bad_alloc`.
    virtual std::unique_ptr<VerbsChannel> make_channel(const PortAddress& remote) = 0;
    virtual void prepare_for(std::size_t /*peers*/) {}

    /// Takes a completion of a queue pair other than the port's own.
    virtual void complete(const ibv_wc& /*completion*/) noexcept {}
    virtual void replenish() noexcept {}

    /// These three are as in `fabric::Port`. The completion queue has been emptied just before
    /// `maintain`.
    virtual void post_deferred() noexcept {}
    virtual bool maintain(ucs::Time /*now*/) noexcept { return false; }
    virtual fabric::Report take_report() noexcept { return {}; }

    virtual void on_queue_pair_event(std::uint32_t /*number*/, ibv_event_type /*event*/) noexcept {}
    virtual bool owns(const void* /*queue*/) const noexcept { return false; }

    // The port reads these at every poll, to see whether `post_deferred` or `replenish` is due.
    bool has_deferred = false;
    const ReceiveBuffers* receive_buffers = nullptr;
};

/// What a domain makes its ports from.
struct PortConfig {
    uct::Attributes attributes;
    std::size_t datagram_size;
    UdQueuePair::Depths depths;
    std::size_t extra_completions = 0; ///< the most that other queue pairs can have pending
    std::size_t max_peers = SIZE_MAX;  ///< of those that have `PortAddress::has_ud`
    std::uint8_t address_flags = 0;
    std::function<std::unique_ptr<Resources>(VerbsPort&)> make_resources;
};

/// One worker's queues on one device: a completion queue, a UD queue pair, and the `Resources` of
/// RC or UD. While the owner doesn't poll, the completion queue is armed, and its event wakes the
/// service thread. The rules for the lock are `fabric::Port`'s.
class VerbsPort final : public fabric::Port, private Device::Listener {
public:
    /// Throws `ucs::Error`.
    VerbsPort(Device& device_port, const PortConfig& port_config, uct::Receiver& receiver,
              const uct::PortOptions& options);
    ~VerbsPort() override;

    ucs::Bytes address() const noexcept override { return ucs::bytes_of(address_); }
    uct::Reach reach(ucs::Bytes address) const noexcept override;
    uct::Channel& connect(ucs::Bytes address) override;

    // For its channels and its resources.

    ibv_cq* completions() const noexcept { return completions_.get(); }

    /// Takes every completion that is in the queue now.
    void drain() noexcept;

    /// Both throw `ucs::Error` or `std::bad_alloc`. A destination has no path while its address
    /// handle is being made.
    void prepare_for_handshake();
    UdQueuePair::Destination destination_of(const PortAddress& remote);

    void send_request(const UdQueuePair::Destination& to,
                      const fabric::ConnectRequest& request) noexcept;

    /// Whether another work request may be deferred, to be posted in one call with those that
    /// follow at once. If none follows, it goes at the next poll, or when a send finds no room.
    bool may_defer(std::size_t deferred) const noexcept {
        return owner_polls() && deferred < most_deferred;
    }
    void post_deferred() noexcept override;
    static constexpr std::size_t most_deferred = 8;

    Device& device;
    const PortConfig& config;

private:
    bool poll_device() noexcept override;
    fabric::Report take_report() noexcept override { return resources_->take_report(); }
    bool maintain(ucs::Time now) noexcept override;
    void arm_device() noexcept override;

    void on_ready(int fd) noexcept override;
    void on_queue_pair_event(std::uint32_t number, ibv_event_type event) noexcept override;
    void on_fatal_event(const void* queue, const char* text) noexcept override;

    bool take_completions() noexcept;
    void replenish() noexcept;
    void restart_datagrams() noexcept;
    void give_up(const char* reason) noexcept;
    void await_last_event() noexcept;

    bool is_full_for(const PortAddress& remote) const noexcept;
    void on_datagram(Buffer& datagram) noexcept;
    void on_request(const RequestDatagram& datagram);

    EventsHandle events_;
    CqHandle completions_;

public:
    UdQueuePair datagrams;

private:
    PortAddress address_;
    std::unique_ptr<Resources> resources_;
    bool broken_ = false; ///< the device has failed, and is polled no more
    bool armed_ = false;  ///< the completion queue will make an event
    ucs::Time handshaking_until_{};
};

} // namespace weft::verbs
