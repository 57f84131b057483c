#pragma once

#include "ucs/list.hpp"

#include <mutex>
#include <shared_mutex>
#include <utility>

namespace weft::ucp {

/// The threads that serve peers' accesses to a context's memory behind the program's back. None
/// runs until memory is mapped, and none is in the middle of an access when memory is unmapped.
class MemoryServers {
public:
    class Server : public ucs::ListHook<MemoryServers> {
    public:
        /// Each is called at most once, from any thread.
        virtual void start() noexcept = 0;
        virtual void stop() noexcept = 0;

    protected:
        ~Server() = default;
    };

    void add(Server& server) noexcept {
        const std::lock_guard lock(list_mutex_);
        servers_.push_new(server);
        if (started_)
            server.start();
    }

    void remove(Server& server) noexcept {
        const std::lock_guard lock(list_mutex_);
        server.unlink();
        server.stop();
    }

    void start_all() noexcept {
        const std::lock_guard lock(list_mutex_);
        if (!std::exchange(started_, true))
            for (Server& server : servers_)
                server.start();
    }

    /// For the workers that a program has not destroyed before their context.
    void remove_all() noexcept {
        while (Server* server = servers_.first())
            remove(*server);
    }

    /// Shared by a server while it touches mapped memory, and held alone by an unmap.
    std::shared_mutex access;

private:
    std::mutex list_mutex_;
    ucs::List<Server, MemoryServers> servers_;
    bool started_ = false;
};

} // namespace weft::ucp
