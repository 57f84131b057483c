#include "ucs/net/handshake.hpp"

#include <cassert>
#include <cerrno>

namespace weft::ucs::net {

Handshake::Read Handshake::read_greeting_bytes(std::span<std::byte> body) noexcept {
    assert(state_ != State::records);
    if (state_ == State::preamble) {
        if (const Read result = read_preamble(); result != Read::whole)
            return result;
        state_ = State::greeting_body;
    }
    const Read result = fill(body);
    if (result == Read::whole)
        state_ = State::records;
    return result;
}

Handshake::Read Handshake::read_preamble() noexcept {
    const Read result = fill(std::as_writable_bytes(std::span(&peer_, 1)));
    if (peer_.magic != own_.magic)
        return Read::foreign;
    if (result != Read::whole || peer_.version == own_.version)
        return result;
    // Closing a socket with unread bytes resets the connection, and the peer could then miss the
    // answer that tells it our version.
    std::array<std::byte, 256> rest;
    ::recv(socket_, rest.data(), rest.size(), 0);
    return Read::other_version;
}

Handshake::Read Handshake::read_bytes(std::span<std::byte> record) noexcept {
    assert(state_ == State::records);
    return fill(record);
}

Handshake::Read Handshake::fill(std::span<std::byte> record) noexcept {
    assert(filled_ < record.size());
    errno = 0;
    const ssize_t count = ::recv(socket_, record.data() + filled_, record.size() - filled_, 0);
    if (count <= 0)
        return count < 0 && (errno == EAGAIN || errno == EINTR) ? Read::partial : Read::ended;
    filled_ = (filled_ + count) % record.size();
    return filled_ == 0 ? Read::whole : Read::partial;
}

} // namespace weft::ucs::net
