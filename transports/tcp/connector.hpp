#pragma once

#include "transports/tcp/dial.hpp"

#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <unordered_map>
#include <unordered_set>

namespace weft::tcp {

/// Makes a port's connections, both ways, on the service thread, so that neither owner has to be
/// polling. It gives the port at most one connection to each remote port.
class Connector final : private ucs::Service::Client {
public:
    /// A handshake that has ended.
    struct Outcome {
        PortId remote;
        std::uint64_t megabits = 0;
        ucs::Fd socket;     ///< none if our call failed
        std::string reason; ///< why it did
        std::size_t early_sent = 0;
    };

    /// Starts listening. `notify` runs on any thread when there are outcomes to take. Throws
    /// `ucs::Error`.
    Connector(const Device& device, const Settings& settings, std::function<void()> notify);
    ~Connector();

    const PortAddress& address() const noexcept { return address_; }

    /// Calls a port, unless there is a connection or a call already. `early` is all that is to be
    /// written as soon as there is a connection, and replaces what was given before. False if
    /// there is an outcome to take instead. Throws `std::bad_alloc`.
    bool dial(const PortAddress& remote, ucs::Bytes early, bool guarded);

    /// Sets `Dial::guarded` for a call that is under way.
    void guard(PortId remote) noexcept;

    /// Stops calling that port, and allows a new connection with it.
    void forget(PortId remote) noexcept;

    /// A call to the port itself has two outcomes, one for each end.
    std::list<Outcome> take_outcomes() noexcept;

private:
    /// Someone who has connected to us, and not passed the handshake yet.
    struct Caller {
        ucs::Fd socket;
        ucs::Time deadline;
        bool knew_id = false;
        std::size_t filled = 0;
        Greeting greeting;
        Credentials credentials{};
    };
    using Callers = std::list<Caller>;

    void on_ready(int fd) noexcept override;
    void on_time(ucs::Time now) noexcept override;

    void listen();
    void watch_listeners(std::uint32_t events) const noexcept;
    void watch_caller(int socket) const;
    void accept_callers(int listener);
    void pause_accepting(const char* cause) noexcept;
    void resume_accepting() noexcept;
    void hear(Callers::iterator caller);
    bool answer_greeting(Caller& caller) noexcept;
    void admit(Caller& caller);
    void drop(Callers::iterator caller) noexcept;

    void advance(PortId remote, ucs::Time now) noexcept;
    void end_dial(PortId remote) noexcept;

    const Device& device_;
    const Settings& settings_;
    std::function<void()> notify_;
    PortAddress address_;
    std::vector<ucs::Fd> listeners_;

    std::mutex mutex_;
    bool closing_ = false;
    bool dial_is_stuck_ = false;          ///< for lack of memory, so its socket may go unheard
    ucs::Time paused_until_ = ucs::never; ///< while accepting fails
    ucs::Duration short_for_{};           ///< the pauses since a caller was last taken on
    Callers strangers_;                   ///< the oldest first
    Callers acquaintances_;               ///< those who knew the port's id
    std::unordered_map<int, Callers::iterator> callers_by_fd_;
    std::map<PortId, Dial> dials_;
    std::unordered_map<int, PortId> dials_by_fd_;
    std::unordered_set<PortId> connected_;
    std::list<Outcome> outcomes_;

    ucs::Service service_{*this};
};

} // namespace weft::tcp
