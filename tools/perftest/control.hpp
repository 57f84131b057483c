#pragma once

#include "tools/perftest/job.hpp"
#include "ucs/fd.hpp"

namespace weft::perftest {

/// The socket over which the leader tells the follower what to run. Nothing on it is measured.
class Control {
public:
    explicit Control(ucs::Fd socket) noexcept : socket_(std::move(socket)) {}

    /// Both functions exchange a greeting. A server waits for one client, and drops any other
    /// program that connects.
    static Control connect(const std::string& host, int port);
    static Control accept_client(const std::string& address, int port);

    void send(const Json& message) const;

    /// Reports that this side has failed. The other side's `receive` throws the text.
    void send_error(const std::string& what) const noexcept;

    Json receive() const;

    /// Whether `receive` would return without waiting.
    bool is_readable() const noexcept;
    /// Whether the other side has closed the socket, so that `receive` will throw.
    bool has_ended() const noexcept;

private:
    void read(void* bytes, std::size_t size) const;
    void handshake() const;

    ucs::Fd socket_;
};

} // namespace weft::perftest
