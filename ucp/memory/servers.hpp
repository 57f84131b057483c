#pragma once

#include "ucs/list.hpp"

#include <mutex>
#include <shared_mutex>

namespace weft::ucp {

/// The threads that serve peers' accesses to a context's memory behind the program's back. None
/// runs until memory is mapped, and none is in the middle of an access when memory is unmapped.
class MemoryServers {
public:
    class Server : public ucs::ListHook<MemoryServers> {
    public:
        /// Called once, from any thread.
        virtual void start() noexcept = 0;

    protected:
        ~Server() = default;
    };

    void add(Server& server) noexcept {
        const std::lock_guard lock(list_mutex_);
        if (started_)
            server.start();
        else
            waiting_.push_new(server);
    }

    void remove(Server& server) noexcept {
        const std::lock_guard lock(list_mutex_);
        server.unlink();
    }

    void start_all() noexcept {
        const std::lock_guard lock(list_mutex_);
        started_ = true;
        while (Server* server = waiting_.first()) {
            server->unlink();
            server->start();
        }
    }

    /// Shared by a server while it touches mapped memory, and held alone by an unmap.
    std::shared_mutex access;

private:
    std::mutex list_mutex_;
    ucs::List<Server, MemoryServers> waiting_;
    bool started_ = false;
};

} // namespace weft::ucp
