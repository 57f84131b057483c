#pragma once

#include "ucs/fd.hpp"
#include "ucs/service.hpp"

#include <condition_variable>
#include <list>
#include <mutex>
#include <optional>
#include <vector>

namespace weft::tcp {

/// Closes the sockets of ports that are gone, without losing what they wrote last.
///
/// A closed socket that has unread bytes, or is sent any, resets the connection and discards what
/// it has not sent. So the service thread keeps each one open, and reads it empty, until the peer's
/// host has acknowledged everything.
class Lingerer final : private ucs::Service::Client {
public:
    explicit Lingerer(ucs::Duration limit) noexcept : limit_(limit) {}

    /// Waits until every socket is closed, each within the limit.
    ~Lingerer();

    /// `rest` is what has still to be written. Safe to call from several threads.
    void close(ucs::Fd socket, std::vector<std::byte> rest) noexcept;

private:
    struct Closing {
        bool finished() noexcept;

        ucs::Fd socket;
        std::vector<std::byte> rest;
        ucs::Time deadline;
        bool shut = false;
    };

    void on_time(ucs::Time now) noexcept override;

    ucs::Duration limit_;
    std::mutex start_mutex_; ///< as a `Service` can't be made with `mutex_` held
    std::mutex mutex_;
    std::condition_variable emptied_;
    std::list<Closing> sockets_;
    std::optional<ucs::Service> service_; ///< from the first use
};

} // namespace weft::tcp
