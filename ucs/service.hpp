#pragma once

#include "ucs/clock.hpp"

#include <atomic>
#include <cstdint>
#include <memory>

namespace weft::ucs {

class ServiceThread;

/// A client's share of the service thread: the thread in a process that acts for transports
/// while their owners are silent. It sleeps unless a descriptor or a time is due, and lives as
/// long as any `Service` does.
///
/// Make it the client's last member, so that the calls end before the rest is destroyed. Its
/// methods may be called from any thread, and with the client's own lock held.
class Service {
public:
    /// Called on the service thread, so never running an application's code or blocking. Either
    /// call may come without cause.
    class Client {
    public:
        virtual void on_ready(int /*fd*/) noexcept {}
        virtual void on_time(Time /*now*/) noexcept {}

    protected:
        ~Client() = default;
    };

    /// Throws `ucs::Error`. Neither is called on the service thread or with the client's lock held.
    explicit Service(Client& client);
    ~Service();

    /// As in `EventSet`.
    bool watch(int fd, std::uint32_t events) const noexcept;
    void unwatch(int fd) const noexcept;

    /// Asks for `on_time` no later than this. That call clears all such requests.
    void call_by(Time time) noexcept;

    /// The same for a time that must be kept to a fraction of a millisecond, though every CPU is
    /// busy. The first such call in a process starts a second thread, which backs the first up.
    void call_promptly_by(Time time) noexcept;

private:
    friend class ServiceThread;

    std::shared_ptr<ServiceThread> thread_;
    Client& client_;
    std::atomic<Time> due_{never};
    std::uint32_t number_;
};

} // namespace weft::ucs
