#pragma once

#include "tools/perftest/job.hpp"
#include "ucs/fd.hpp"

namespace weft::perftest {

/// The socket over which the leader tells a follower what to run. Nothing on it is measured.
class Control {
public:
    explicit Control(ucs::Fd socket) noexcept : socket_(std::move(socket)) {}

    /// Both functions give a control for each process that the client wants on the server's host.
    /// A server waits for one client, and drops any other program that connects.
    static std::vector<Control> connect(const std::string& host, int port, unsigned processes);
    static std::vector<Control> accept_client(const std::string& address, int port);

    void send(const Json& message) const;

    /// Reports that this side has failed. The other side's `receive` throws the text.
    void send_error(const std::string& what) const noexcept;

    Json receive() const;

    /// Whether `receive` would return without waiting.
    bool is_readable() const noexcept;
    /// Whether the other side has closed the socket, so that `receive` will throw.
    bool has_ended() const noexcept;

private:
    static Control connect_one(const std::string& host, int port);
    static Control accept_one(const ucs::Fd& listener);

    void read(void* bytes, std::size_t size) const;
    void handshake() const;

    ucs::Fd socket_;
};

} // namespace weft::perftest
