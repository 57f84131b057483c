#pragma once

#include "transports/fabric/port.hpp"
#include "transports/ofi/channel.hpp"
#include "transports/ofi/exposures.hpp"
#include "ucs/close_on_fork.hpp"

namespace weft::ofi {

using fabric::PortLock;

/// One worker's endpoint on one domain, with its buffers, its copier and the memory that it has
/// exposed. The rules for the lock are `fabric::Port`'s.
///
/// A provider may do nothing unless it is polled, not even serve a peer's read. So while the owner
/// doesn't poll, the service thread sleeps on the provider's descriptor if there is one, and also
/// polls at growing intervals.
class OfiPort final : public fabric::Port, private Regions::Listener {
public:
    /// Throws `ucs::Error`.
    OfiPort(const Fabric& domain, Regions& regions, uct::Receiver& receiver,
            const uct::PortOptions& options);
    ~OfiPort() override;

    ucs::Bytes address() const noexcept override { return address_; }
    uct::Reach reach(ucs::Bytes address) const noexcept override;
    uct::Channel& connect(ucs::Bytes address) override;

    // For its channels.
    const Fabric& fabric;
    Endpoint endpoint;
    BufferPool send_buffers;
    Exposures exposures;
    Copier copier;

private:
    bool poll_device() noexcept override;
    fabric::Report take_report() noexcept override { return copier.take_report(); }
    bool maintain(ucs::Time now) noexcept override;
    bool is_copying() const noexcept override { return copier.is_busy(); }
    void watch_device() noexcept override;
    ucs::Time next_poll(bool was_active) noexcept override;

    void on_ready(int fd) noexcept override;
    void on_unmap(std::uint32_t region) noexcept override;

    void on_event(const Endpoint::Event& event) noexcept;
    void on_arrival(PoolBuffer& buffer) noexcept;
    void on_request(fabric::Buffer& datagram) noexcept;
    void replenish() noexcept;

    Regions& regions_;
    std::uint64_t id_;
    std::vector<std::byte> address_;
    std::optional<ucs::CloseOnFork> listener_; ///< see listener.hpp

    BufferPool receive_buffers_;
    std::size_t receives_posted_ = 0;

    ucs::Time last_activity_{};
    bool watching_ = false; ///< the service thread waits on the provider's descriptor
};

} // namespace weft::ofi
