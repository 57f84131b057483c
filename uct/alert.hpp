#pragma once

#include "ucs/events.hpp"
#include "ucs/service.hpp"
#include "uct/port.hpp"

#include <mutex>
#include <optional>

namespace weft::uct {

/// Tells a worker's owner, from any thread, that something which it has stopped polling needs it.
class Alert final : private ucs::Service::Client {
public:
    /// Throws `ucs::Error`.
    explicit Alert(const PortOptions& options);

    /// Readable from `raise` to `take`; -1 if the owner never sleeps.
    int fd() const noexcept { return bell_ ? bell_->fd() : -1; }

    void raise() noexcept;
    bool raised() const noexcept { return raised_.load(); }
    void take() noexcept;

    /// Only gets the owner to poll; for the owner's own thread.
    void call_attention() const noexcept;

    /// Raises it once, when the descriptor is next readable.
    bool raise_when_readable(int fd) const noexcept;
    void forget(int fd) const noexcept { service_.unwatch(fd); }

private:
    void on_ready(int /*fd*/) noexcept override { raise(); }

    std::mutex mutex_; ///< keeps the flag and the bell in step
    std::atomic<bool> raised_ = false;
    std::atomic<bool>* attention_;
    std::optional<ucs::Bell> bell_;
    ucs::Service service_{*this};
};

} // namespace weft::uct
