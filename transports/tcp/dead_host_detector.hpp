#pragma once

#include "ucs/list.hpp"
#include "ucs/service.hpp"

#include <mutex>

namespace weft::tcp {

/// Finds the connections whose far host has gone silent while bytes are outstanding. The kernel's
/// keepalive covers only idle ones, and `TCP_USER_TIMEOUT` would also end the connection of a peer
/// that has merely stopped reading.
class DeadHostDetector final : private ucs::Service::Client {
public:
    struct Watch : ucs::ListHook<> {
        int socket = -1;
        unsigned retransmits_when_heard = 0;
        std::atomic<bool> silent = false; ///< then the socket's reading is shut down
    };

    /// It gives up after about twice `interval`, as the keepalive does. Throws `ucs::Error`.
    explicit DeadHostDetector(ucs::Duration interval) : interval_(interval) {}

    /// The socket stays open until the watch is removed.
    void add(Watch& watch, int socket) noexcept;
    void remove(Watch& watch) noexcept;

    /// Whether the kernel is repeating itself. One probe of a shut window may go unanswered, since
    /// a host limits how often it answers those.
    static bool is_asking_in_vain(int socket) noexcept;

private:
    void on_time(ucs::Time now) noexcept override;
    void plan_round(ucs::Time now) noexcept;
    bool is_silent(Watch& watch) const noexcept;

    ucs::Duration interval_;
    std::mutex mutex_;
    ucs::List<Watch> watches_;
    ucs::Service service_{*this};
};

} // namespace weft::tcp
