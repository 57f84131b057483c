#pragma once

#include "transports/verbs/channel.hpp"
#include "ucs/spin_lock.hpp"
#include "uct/alert.hpp"
#include "uct/attendance.hpp"
#include "uct/channel_table.hpp"
#include "uct/exit_flush.hpp"

#include <functional>

namespace weft::verbs {

using PortLock = std::unique_lock<ucs::SpinLock>;

/// The part of a port that differs between RC and UD. Every call has the port's lock.
class Carrier {
public:
    virtual ~Carrier() = default;

    /// Both throw `ucs::Error` or `std::bad_alloc`.
    virtual std::unique_ptr<VerbsChannel> make_channel(const PortAddress& remote) = 0;
    virtual void prepare_for(std::size_t /*peers*/) {}

    /// A completion of a queue pair other than the port's own.
    virtual void complete(const ibv_wc& /*completion*/) noexcept {}
    virtual void restock() noexcept {}
    virtual void post_held() noexcept {}

    /// Slow work, just after the completion queue was found empty. True while some is left.
    virtual bool keep_up(ucs::Time /*now*/) noexcept { return false; }

    virtual void on_queue_pair_event(std::uint32_t /*number*/, ibv_event_type /*event*/) noexcept {}
    virtual bool owns(const void* /*queue*/) const noexcept { return false; }

    /// Runs the completions of operations that have ended, each without the lock.
    virtual unsigned report(PortLock& /*lock*/) noexcept { return 0; }

    // What the port asks at every poll.
    bool has_reports = false;
    bool has_held = false;
    const ReceiveBuffers* stock = nullptr;
};

/// What a domain makes its ports from.
struct PortShape {
    uct::Attributes attributes;
    std::size_t datagram_size;
    Datagrams::Depths depths;
    std::size_t carrier_completions = 0; ///< the most that the carrier's queues can have pending
    std::size_t max_peers = SIZE_MAX;    ///< of those that have `PortAddress::has_ud`
    std::uint8_t address_flags = 0;
    std::function<std::unique_ptr<Carrier>(VerbsPort&)> make_carrier;
};

/// One worker's queues on one device, all with one completion queue.
///
/// Peers need answers whether or not the owner polls, so the port is behind a lock. The service
/// thread looks now and then whether the owner still polls. If not, it arms the completion queue
/// and does the owner's work, short of delivering: what arrives waits in the inbox.
class VerbsPort final : public uct::Port, private ucs::Service::Client, private Device::Listener {
public:
    /// Throws `ucs::Error`.
    VerbsPort(Device& device_port, const PortShape& port_shape, uct::Receiver& receiver,
              const uct::PortOptions& options);

    /// Waits, within bounds, until the peers have what was sent and know that it is gone.
    ~VerbsPort() override;

    ucs::Bytes address() const noexcept override { return ucs::bytes_of(address_); }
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

    // For its carrier and its channels, with the lock held.

    const PortAddress& own_address() const noexcept { return address_; }
    ibv_cq* completions() const noexcept { return completions_.get(); }
    std::uint64_t next_serial() noexcept { return ++last_serial_; }

    /// Both throw `ucs::Error` or `std::bad_alloc`. A destination has no path while its address
    /// handle is being made.
    void prepare_for_handshake();
    Datagrams::Destination destination_of(const PortAddress& remote);

    /// Has the channel served before the lock is next released by a poll, or at once.
    void schedule(VerbsChannel& channel) noexcept { due_.push_back(channel); }
    void serve_now(VerbsChannel& channel) noexcept;

    /// Has it served at that time, or earlier.
    void file(VerbsChannel& channel, ucs::Time deadline) noexcept;

    /// The rest of `serve_now`, for a channel that has done its part.
    void served(VerbsChannel& channel, ucs::Time deadline, bool more_follows) noexcept;

    /// Requests may be held, to be posted in one call with those that follow at once. If none does,
    /// they go at the next poll, or when a send finds no room.
    bool may_hold(std::size_t held) const noexcept {
        return attendance_.attended() && held < most_held;
    }
    void post_held() noexcept;
    static constexpr std::size_t most_held = 8;

    /// The time of this poll. Reading the clock is not free, and RC seldom needs to.
    ucs::Time poll_time() noexcept {
        if (poll_time_ == ucs::Time{})
            poll_time_ = ucs::now();
        return poll_time_;
    }

    void accept(Parcel& message) noexcept { inbox_.push_new(message); }
    void note_news() noexcept { news_ = true; }
    void note_failure(VerbsChannel& channel) noexcept { channels_.note_failure(channel); }

    /// Polls until `done`, for something that the peer's device answers. False if time runs out.
    bool await(PortLock& lock, ucs::Duration limit, const std::function<bool()>& done) noexcept;

    Device& device;
    const PortShape& shape;
    uct::Receiver& owner;
    mutable ucs::SpinLock mutex;

private:
    // Polling; see port.cpp.
    unsigned deliver(uct::Receiver& receiver, PortLock& lock) noexcept;
    void release_delivered() noexcept;
    void restock() noexcept;
    bool poll() noexcept;
    bool take_completions() noexcept;
    void serve_due() noexcept;
    void find_overdue() noexcept;
    void keep_up(ucs::Time now) noexcept;
    void repair() noexcept;
    bool has_news() const noexcept;

    // Standing in for the owner; see port_service.cpp.
    void stand_in() noexcept;
    void leave() noexcept;
    void disarm() noexcept;
    void on_ready(int fd) noexcept override;
    void on_time(ucs::Time now) noexcept override;
    void on_queue_pair_event(std::uint32_t number, ibv_event_type event) noexcept override;
    void on_fatal_event(const void* queue, const char* text) noexcept override;

    // Channels; see port_channels.cpp.
    VerbsChannel& add_channel(const PortAddress& remote);
    bool is_full_for(const PortAddress& remote) const noexcept;
    void on_datagram(Parcel& datagram) noexcept;
    void on_stranger(const DatagramHeader& header, Parcel& datagram) noexcept;
    void on_call(const Call& call);
    void give_up(const char* reason) noexcept;
    void flush_before_exit(PortLock& lock) noexcept;
    void close_channels() noexcept;

    EventsHandle events_;
    CqHandle completions_;

public:
    Datagrams datagrams;

private:
    PortAddress address_;
    std::unique_ptr<Carrier> carrier_;

    uct::ChannelTable<VerbsChannel, OfPort> channels_;
    std::uint64_t last_serial_ = 0;

    ucs::List<VerbsChannel, Scheduled> due_;
    ucs::List<VerbsChannel, Scheduled> timed_;
    ucs::Time poll_time_{};
    ucs::Time next_deadline_ = ucs::never;
    ucs::Time next_upkeep_ = ucs::never;

    Parcels inbox_;
    Parcels delivered_; ///< a later poll releases them, so that a reply needn't wait for that
    bool news_ = false;
    bool failures_seen_ = false;
    bool broken_ = false;

    uct::Attendance attendance_;
    bool armed_ = false;
    ucs::Time handshaking_until_{};
    uct::Alert alert_;
    std::optional<uct::ExitFlush> exit_flush_;
    std::optional<ucs::Service> service_;
};

/// What is in a frame that has been checked.
uct::Message message_in(const Parcel& parcel) noexcept;

} // namespace weft::verbs
