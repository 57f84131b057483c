#pragma once

#include "tools/perftest/job.hpp"
#include "ucs/fd.hpp"

namespace weft::perftest {

/// The socket over which the leader tells the follower what to run. Nothing on it is measured.
class Control {
public:
    explicit Control(ucs::Fd socket) noexcept : socket_(std::move(socket)) {}

    /// Both shake hands. A server waits for one client, and passes over whatever else connects.
    static Control call(const std::string& host, int port);
    static Control await_client(const std::string& address, int port);

    void tell(const Json& message) const;

    /// For a side that is giving up. The other's `hear` throws it.
    void tell_error(const std::string& what) const noexcept;

    Json hear() const;

    /// Whether `hear` would end at once, and whether it would throw.
    bool has_news() const noexcept;
    bool has_ended() const noexcept;

private:
    void read(void* bytes, std::size_t size) const;
    void shake_hands() const;

    ucs::Fd socket_;
};

} // namespace weft::perftest
