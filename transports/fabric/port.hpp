#pragma once

#include "transports/fabric/channel_table.hpp"
#include "transports/fabric/exit_flush.hpp"
#include "transports/fabric/poll_monitor.hpp"
#include "ucs/service.hpp"
#include "ucs/spin_lock.hpp"
#include "uct/alert.hpp"

#include <functional>

namespace weft::fabric {

using PortLock = std::unique_lock<ucs::SpinLock>;

/// A one-sided operation that has ended. `completion` is null if there is none.
struct Report {
    uct::Completion* completion = nullptr;
    uct::Status status = UCS_OK;
};

/// What every port on a fabric does, whatever the device. It owns the channels and their timers,
/// and the inbox of messages that have arrived. A back end adds the queues, and polls them.
///
/// Peers need answers whether or not the owner polls, so the port is behind `mutex`. While the
/// owner doesn't poll, the service thread does so in its place. That thread never delivers: what
/// arrives waits in the inbox. The methods of `uct::Port` take the lock, and all others need it
/// unless they say otherwise.
class Port : public uct::Port, protected ucs::Service::Client {
public:
    unsigned progress() noexcept final;
    unsigned deliver(uct::Receiver& receiver) noexcept final;
    bool needs_polling(bool /*others_busy*/) noexcept final {
        return channels_.in_use() || alert_.raised();
    }
    void tick(ucs::Time now) noexcept final;
    int event_fd() const noexcept final { return alert_.fd(); }
    uct::Status arm() noexcept final;

    // For its channels.

    const Timeouts& timeouts() const noexcept { return timeouts_; }
    std::uint64_t next_serial() noexcept { return ++last_serial_; }
    void start_upkeep() noexcept;

    /// Has the channel served before the present poll ends, or else by the next one.
    void schedule(Channel& channel) noexcept { due_.push_back(channel); }

    /// Has the channel served at that time or earlier.
    void schedule_at(Channel& channel, ucs::Time deadline) noexcept;
    void serve_now(Channel& channel) noexcept;

    /// Posts the requests that the back end has deferred in order to post several in one call.
    virtual void post_deferred() noexcept {}

    /// The owner has given the device something, which may need polling to get on.
    void note_activity() noexcept {
        if (!owner_polls()) [[unlikely]]
            arrange_wakeup(true);
    }

    /// A test replaces the clock.
    virtual ucs::Time now() const noexcept { return ucs::now(); }

    /// `now`, read at most once in a poll.
    ucs::Time poll_time() noexcept {
        if (poll_time_ == ucs::Time{})
            poll_time_ = now();
        return poll_time_;
    }

    void accept(Buffer& message) noexcept { inbox_.push_new(message); }

    /// Something has changed for which a sleeping owner must be woken.
    void note_event() noexcept { has_event_ = true; }

    /// `take_report` has something.
    void note_report() noexcept { has_reports_ = true; }
    void note_end(Channel& channel) noexcept { channels_.note_end(channel); }

    /// Polls until `done`, releasing the lock in between. False if time runs out.
    bool await(PortLock& lock, ucs::Duration limit, const std::function<bool()>& done) noexcept;

    uct::Receiver& owner;
    mutable ucs::SpinLock mutex;

protected:
    /// Throws `ucs::Error`.
    Port(uct::Receiver& receiver, const uct::PortOptions& options, const Timeouts& timeouts);
    ~Port() override;

    // The back end's life cycle. None of these is called with the lock.

    /// Its constructor's last step: from now on other threads may poll. Throws `ucs::Error` or
    /// `std::bad_alloc`.
    void start();

    /// Its destructor's first step. Waits, within bounds, until the peers have what was sent and
    /// know that the port is gone. Nobody polls afterwards.
    void close() noexcept;

    /// The second step: ends the service thread's calls, and deletes the channels and the inbox.
    void stop() noexcept;

    // What a back end does for this class.

    /// Handles a bounded number of completions. True if there were any.
    virtual bool poll_device() noexcept = 0;
    virtual Report take_report() noexcept { return {}; }

    /// Slow work, a few times a second. True if it must go on though no channel is left.
    virtual bool maintain(ucs::Time /*now*/) noexcept { return false; }

    /// Whether one-sided operations are under way that a goodbye could cut off.
    virtual bool is_copying() const noexcept { return false; }

    /// One of the two arranges `on_ready` for the device's next completion. They are called before
    /// and after the port polls for its owner.
    virtual void arm_device() noexcept {}
    virtual void watch_device() noexcept {}

    /// When the service thread must poll though the device has not woken it.
    virtual ucs::Time next_poll(bool /*was_active*/) noexcept { return ucs::never; }

    // A test replaces these two along with `now`.
    virtual void wake_by(ucs::Time time) noexcept { service_->call_by(time); }
    virtual void pause(ucs::Duration time) noexcept;

    // What this class does for a back end.

    const ChannelTable& channels() const noexcept { return channels_; }
    const ucs::Service& service() const noexcept { return *service_; }
    bool is_open() const noexcept { return state_ == State::open; }
    bool owner_polls() const noexcept { return monitor_.owner_polls(); }

    /// Throws `std::bad_alloc`.
    Channel& add_channel(std::unique_ptr<Channel> channel);

    /// Gives a peer's request to its channel. If it is for a new one, `make` makes that, or gives
    /// null to refuse. False if no channel has taken the request. Throws what `make` throws.
    bool route_request(std::uint64_t from_port, const ConnectRequest& request,
                       const std::function<std::unique_ptr<Channel>()>& make);

    void break_all(uct::Status status, std::string_view reason) noexcept;

    /// Does the work of an owner that doesn't poll, short of delivering.
    void poll_for_owner(bool was_active = false) noexcept;

    /// Wakes the owner if anything waits for it, and sets the service thread's timer.
    void arrange_wakeup(bool was_active) noexcept;

    void on_time(ucs::Time now) noexcept final;

private:
    /// open → closed, on `close`. The destructor then polls, and the service thread does not.
    enum class State : std::uint8_t { open, closed };

    // These three release the lock while they call the owner.
    unsigned poll_and_deliver(uct::Receiver& receiver) noexcept;
    unsigned deliver_inbox(uct::Receiver& receiver) noexcept;
    unsigned report(bool failures) noexcept;

    bool poll() noexcept;
    void schedule_overdue() noexcept;
    void serve_due() noexcept;
    void keep_up() noexcept;
    bool needs_owner() const noexcept;
    void on_owner_absent() noexcept;
    void flush_before_exit(PortLock& lock) noexcept;

    Timeouts timeouts_;
    State state_ = State::open;
    ChannelTable channels_;
    std::uint64_t last_serial_ = 0;

    ucs::List<Channel, Scheduled> due_;
    ucs::List<Channel, Scheduled> timed_;
    ucs::Time poll_time_{};
    ucs::Time next_deadline_ = ucs::never; ///< meaningful while `timed_` has any
    ucs::Time next_upkeep_ = ucs::never;
    RunningClock running_clock_{ucs::Time{}};

    // What waits for the owner.
    Buffers inbox_;
    bool has_event_ = false;
    bool has_reports_ = false;
    bool saw_ended_ = false; ///< at the start of the last `progress`

    PollMonitor monitor_;
    uct::Alert alert_;
    std::optional<ExitFlush> exit_flush_;
    std::optional<ucs::Service> service_;
};

} // namespace weft::fabric
