#pragma once

#include "ucp/wire/messages.hpp"
#include "uct/alert.hpp"

#include <map>
#include <unordered_map>

namespace weft::ucp {

class Peer;
class ConnectionManager;
class WorkerCore;

/// A listener, or one side of an introduction. It owns its socket, and the connection manager owns
/// it. Its steps run inside the worker's progress, and may call the client.
class SocketHandler {
public:
    virtual ~SocketHandler() = default;

    /// Destroys it, and closes the socket unless that has been taken.
    void close() noexcept;

    WorkerCore& worker() const noexcept;

protected:
    SocketHandler(ConnectionManager& manager, ucs::Fd socket, std::uint32_t events) noexcept
        : manager_(manager), socket_(std::move(socket)), events_(events) {}

    /// Both may throw `std::bad_alloc` or `ucs::Error`, which goes to `on_error`, but not after a
    /// `close`. The socket may turn out not to be ready.
    virtual void on_ready() = 0;
    virtual void on_deadline() = 0;
    virtual void on_error(ucs::Status /*status*/, const char* /*what*/) noexcept { close(); }

    /// The peer whose endpoint waits for this handler, if any.
    virtual Peer* waiting_peer() const noexcept { return nullptr; }

    /// What `on_ready` waits for. It is negative if there is nothing.
    virtual int event_fd() const noexcept { return fd(); }

    void wait_for(std::uint32_t events) noexcept;
    void set_deadline(ucs::Time time) noexcept;
    ucs::Fd take_socket() noexcept;
    int fd() const noexcept { return socket_.get(); }

    ConnectionManager& manager_;

private:
    friend class ConnectionManager;

    ucs::Fd socket_;
    std::uint32_t events_;
    std::uint64_t number_ = 0;
    std::multimap<ucs::Time, SocketHandler*>::iterator deadline_;
};

/// A worker's listeners, and the sockets of its connections that are still being introduced. They
/// cost its progress nothing until the service thread sees that one is ready.
class ConnectionManager {
public:
    /// Throws `ucs::Error`.
    ConnectionManager(WorkerCore& worker, const uct::PortOptions& options);

    /// Cancels what waits for an introduction.
    ~ConnectionManager();

    WorkerCore& worker() const noexcept { return worker_; }

    /// Readable when there is something to do.
    int event_fd() const noexcept { return alert_.fd(); }
    bool has_work() const noexcept { return alert_.raised(); }
    unsigned progress() noexcept;

    /// Throws `std::bad_alloc`, or what the constructor does.
    template <class Kind, class... Args>
    Kind& add(Args&&... args) {
        return static_cast<Kind&>(
            adopt(std::make_unique<Kind>(*this, std::forward<Args>(args)...)));
    }

    /// Handlers are numbered at random, so a number can serve as a client's ticket.
    static std::uint64_t number_of(const SocketHandler& handler) noexcept {
        return handler.number_;
    }
    SocketHandler* find(std::uint64_t number) const noexcept;

private:
    friend class SocketHandler;

    SocketHandler& adopt(std::unique_ptr<SocketHandler> handler);
    void watch(SocketHandler& handler) noexcept;
    void run(SocketHandler& handler, void (SocketHandler::*step)()) noexcept;
    void reschedule(SocketHandler& handler, ucs::Time time) noexcept;
    void set_timer() noexcept;

    WorkerCore& worker_;
    ucs::EventSet sockets_;
    ucs::Timer timer_;
    ucs::Time watch_again_at_ = ucs::never; ///< after the set has refused a socket
    std::multimap<ucs::Time, SocketHandler*>
        deadlines_; ///< It has every handler, if only at `never`.
    std::unordered_map<std::uint64_t, std::unique_ptr<SocketHandler>> handlers_;
    uct::Alert alert_;
};

} // namespace weft::ucp
