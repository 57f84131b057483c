#pragma once

#include "transports/ofi/channel.hpp"
#include "transports/ofi/exposures.hpp"
#include "ucs/close_on_fork.hpp"
#include "ucs/spin_lock.hpp"
#include "uct/alert.hpp"
#include "uct/attendance.hpp"
#include "uct/channel_table.hpp"
#include "uct/exit_flush.hpp"

#include <functional>

namespace weft::ofi {

using PortLock = std::unique_lock<ucs::SpinLock>;

/// One worker's endpoint on one domain.
///
/// A provider may do nothing unless it is polled, not even serve a peer's read, so the port is
/// behind a lock. While the owner is silent, the service thread does its work, short of delivering:
/// what arrives waits in the inbox. That thread sleeps on the provider's descriptor if there is
/// one, and otherwise looks at growing intervals.
class OfiPort final : public uct::Port, private ucs::Service::Client, private Regions::Listener {
public:
    /// Throws `ucs::Error`.
    OfiPort(const Fabric& domain, Regions& regions, uct::Receiver& receiver,
            const uct::PortOptions& options);

    /// Waits, within bounds, until the peers have what was sent and know that it is gone.
    ~OfiPort() override;

    ucs::Bytes address() const noexcept override { return address_; }
    uct::Reach reach(ucs::Bytes address) const noexcept override;
    uct::Channel& connect(ucs::Bytes address) override;
    unsigned progress() noexcept override;
    unsigned deliver(uct::Receiver& receiver) noexcept override;
    bool needs_polling(bool /*others_busy*/) noexcept override {
        return channels_.in_use() || alert_.raised();
    }
    void tick(ucs::Time now) noexcept override;
    int event_fd() const noexcept override { return alert_.fd(); }
    uct::Status arm() noexcept override;

    // For its channels, with the lock held.

    ChannelName name_for(ucs::SlotId channel) const noexcept {
        return ChannelName{static_cast<std::uint64_t>(channel) ^ id_};
    }

    /// Takes the frame, unless it gives what the provider has refused it with.
    ssize_t post_send(Buffer& frame, fi_addr_t destination, ucs::SlotId sender) noexcept;

    /// Has the channel served by the next poll, or at once.
    void schedule(OfiChannel& channel) noexcept { due_.push_back(channel); }
    void serve_now(OfiChannel& channel) noexcept;

    /// The provider has been given something, which may need polling to get on.
    void note_activity() noexcept {
        if (!attendance_.attended()) [[unlikely]]
            leave(true);
    }

    void accept(Buffer& message) noexcept { inbox_.push_new(message); }
    void note_news() noexcept { news_ = true; }
    void note_failure(OfiChannel& channel) noexcept { channels_.note_failure(channel); }

    /// A clock that stands still while this process does, so that no peer is blamed for that.
    ucs::Duration running_time() const noexcept { return clock_.last_reading(); }

    /// Polls until `done`, or for that long.
    void await(PortLock& lock, ucs::Duration limit, const std::function<bool()>& done) noexcept;

    const Fabric& fabric;
    uct::Receiver& owner;
    mutable ucs::SpinLock mutex;
    Endpoint endpoint;
    BufferPool send_buffers;
    Exposures exposures;
    Copier copier;

private:
    // Polling; see port.cpp.
    unsigned deliver(uct::Receiver& receiver, PortLock& lock) noexcept;
    unsigned report(PortLock& lock, bool failures) noexcept;
    bool poll() noexcept;
    void on_event(const Endpoint::Event& event) noexcept;
    void on_arrival(Buffer& buffer) noexcept;
    void restock() noexcept;
    void serve_due() noexcept;
    void keep_up() noexcept;
    bool has_news() const noexcept;

    // Standing in for the owner; see port_service.cpp.
    void stand_in() noexcept;
    void leave(bool was_active) noexcept;
    void on_ready(int fd) noexcept override;
    void on_time(ucs::Time now) noexcept override;

    // Channels; see port_channels.cpp.
    OfiChannel& add_channel(Remote remote);
    void on_call(ucs::Bytes payload) noexcept;
    void on_unmap(std::uint32_t region) noexcept override;
    void flush_before_exit(PortLock& lock) noexcept;
    void close_channels() noexcept;

    Regions& regions_;
    std::uint64_t id_;
    std::vector<std::byte> address_;
    std::optional<ucs::CloseOnFork> listener_; ///< see listener.hpp

    BufferPool receive_buffers_;
    std::size_t receives_posted_ = 0;

    uct::ChannelTable<OfiChannel, OfPort> channels_;
    ucs::List<OfiChannel, Scheduled> due_;
    std::uint64_t last_serial_ = 0;
    ucs::Time last_upkeep_ = ucs::now();
    uct::RunningClock clock_;

    Buffers inbox_;
    bool news_ = false;
    bool failures_seen_ = false;
    bool closing_ = false;

    uct::Attendance attendance_;
    ucs::Time last_activity_{};
    bool watching_ = false; ///< the service thread waits on the provider's descriptor
    uct::Alert alert_;
    std::optional<uct::ExitFlush> exit_flush_;
    std::optional<ucs::Service> service_;
};

} // namespace weft::ofi
