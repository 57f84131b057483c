#pragma once

#include "ucs/clock.hpp"

#include <atomic>
#include <cstdint>
#include <memory>

namespace weft::ucs {

class ServiceThread;

/// A client's registration with the service thread: the one thread in a process that acts for
/// transports while the program makes no calls. The thread sleeps until a descriptor is ready or a
/// time is due, and lives as long as any `Service` does.
///
/// Make it the client's last member, so that the calls end before the rest is destroyed. Its
/// methods may be called from any thread, and with the client's own lock held.
class Service {
public:
    /// The callbacks. They run on the service thread, so they must not block or run the
    /// application's code. Either may be called spuriously.
    class Client {
    public:
        virtual void on_ready(int /*fd*/) noexcept {}
        virtual void on_time(Time /*now*/) noexcept {}

    protected:
        ~Client() = default;
    };

    /// Throws `ucs::Error`. Don't construct or destroy a `Service` on the service thread, or with
    /// the client's lock held.
    explicit Service(Client& client);
    ~Service();

    /// Asks for `on_ready` when the descriptor has these events. False, with `errno` set, on
    /// failure.
    bool watch(int fd, std::uint32_t events) const noexcept;
    void unwatch(int fd) const noexcept;

    /// Asks for `on_time` no later than this. A call of `on_time` clears all earlier requests.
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
