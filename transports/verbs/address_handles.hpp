#pragma once

#include "transports/verbs/library.hpp"
#include "transports/verbs/wire.hpp"

#include <deque>
#include <map>
#include <mutex>
#include <thread>

namespace weft::verbs {

/// A protection domain's address handles: one for each remote device, which lasts as long as this.
/// Any thread may use it.
///
/// On RoCE, `ibv_create_ah` waits for the neighbour's MAC address, for seconds if nobody answers.
/// Callers hold a port's lock and may be the service thread, so short-lived threads make the call.
class AddressHandles {
public:
    AddressHandles(ibv_pd* domain, bool creation_blocks) noexcept
        : domain_(domain), creation_blocks_(creation_blocks) {}

    /// Waits for the calls that have begun.
    ~AddressHandles();

    /// Null while the handle is being made; ask again later. Throws `ucs::Error` or
    /// `std::bad_alloc`.
    ibv_ah* find(const PortAddress& remote, const ibv_ah_attr& path);

private:
    enum class State { missing, pending, ready, failed };

    struct Entry {
        State state = State::missing;
        ibv_ah_attr path{};
        AhHandle handle;
        int error = 0;
        ucs::Time failed_at{};
    };

    struct Resolver {
        std::thread thread;
        bool running = false;
    };

    void enqueue(Entry& entry);
    void resolve_queued(Resolver& resolver) noexcept;
    static void settle(Entry& entry, ibv_ah* handle, int error) noexcept;

    ibv_pd* domain_;
    bool creation_blocks_;

    std::mutex mutex_;
    std::map<std::tuple<Gid, std::uint16_t, std::uint8_t>, Entry> entries_;
    std::deque<Entry*> queue_;
    std::array<Resolver, 8> resolvers_; ///< several, so that a silent host delays no other
};

} // namespace weft::verbs
