#pragma once

#include "ucs/net/socket.hpp"

#include <array>

namespace weft::ucs::net {

/// The first bytes in each direction of every handshake. Its layout holds for every version.
struct Preamble {
    std::array<char, 4> magic;
    std::uint32_t version;
};

/// One end's exchange of fixed-size records over a non-blocking socket, which it doesn't own. The
/// first record in each direction is a greeting: a `Preamble`, and then a body that the protocol
/// defines. It reads nothing beyond the record that is asked for.
class Handshake {
public:
    enum class Read {
        partial,       ///< Call again with the same record, once the socket is readable.
        whole,         ///< The record is complete.
        ended,         ///< `errno` is the cause, or zero if the peer has closed the connection.
        foreign,       ///< The greeting is another protocol's.
        other_version, ///< The greeting has our magic, and `peer_version` is not ours.
    };

    Handshake() = default;
    Handshake(int socket, const Preamble& own) noexcept : socket_(socket), own_(own), peer_(own) {}

    int fd() const noexcept { return socket_; }
    std::uint32_t peer_version() const noexcept { return peer_.version; }

    /// Both give false, with `errno` set, on failure. `EAGAIN` means that the socket is still
    /// connecting.
    template <Plain Body>
    bool send_greeting(const Body& body) const noexcept {
        return send(Greeting<Body>{own_, body});
    }

    template <Plain Record>
    bool send(const Record& record) const noexcept {
        return send_record(socket_, bytes_of(record));
    }

    template <Plain Body>
    Read read_greeting(Body& body) noexcept {
        return read_greeting_bytes(std::as_writable_bytes(std::span(&body, 1)));
    }

    /// For the records after the greeting. They are never `foreign` or of an `other_version`.
    template <Plain Record>
    Read read(Record& record) noexcept {
        return read_bytes(std::as_writable_bytes(std::span(&record, 1)));
    }
    Read read_bytes(std::span<std::byte> record) noexcept;

private:
    /// What is being read. Each state leads only to the next.
    enum class State { preamble, greeting_body, records };

    template <class Body>
    struct Greeting {
        Preamble preamble;
        Body body;
    };

    Read read_greeting_bytes(std::span<std::byte> body) noexcept;
    Read read_preamble() noexcept;
    Read fill(std::span<std::byte> record) noexcept;

    int socket_ = -1;
    Preamble own_{};
    Preamble peer_{}; ///< It starts as ours, so that the first wrong byte shows.
    State state_ = State::preamble;
    std::size_t filled_ = 0; ///< bytes of the current record
};

} // namespace weft::ucs::net
