#include "transports/shm/doorbell.hpp"

#include "ucs/fd.hpp"
#include "ucs/net/abstract_address.hpp"

#include <cerrno>

namespace weft::shm {

namespace {

ucs::net::AbstractAddress name_of(std::uint64_t cookie) noexcept {
    // Any user can list these names, so a name shows only a digest of the cookie.
    return {"weft.", cookie * 0x9e3779b97f4a7c15 >> 8};
}

ucs::Fd open_socket() noexcept {
    return ucs::Fd(::socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

bool send_to(const ucs::Fd& socket, const ucs::net::AbstractAddress& name) noexcept {
    return ::sendto(socket.get(), "", 1, MSG_NOSIGNAL, name.get(), name.size()) == 1;
}

} // namespace

void Doorbell::listen(std::uint64_t cookie) {
    listener_ = open_socket();
    if (!listener_)
        throw ucs::descriptor_error("socket", errno);
    const ucs::net::AbstractAddress name = name_of(cookie);
    if (::bind(listener_.get(), name.get(), name.size()) != 0)
        throw ucs::descriptor_error("bind", errno);
}

void Doorbell::clear() const noexcept {
    // Bounded, since anyone may keep ringing.
    char ignored = 0;
    for (int i = 0; i < 1024 && ::recv(listener_.get(), &ignored, 1, 0) >= 0; ++i) {
    }
}

void Doorbell::prepare_to_ring() {
    if (!sender_ && !(sender_ = open_socket()))
        throw ucs::descriptor_error("socket", errno);
}

bool Doorbell::ring(std::uint64_t cookie) noexcept {
    const ucs::net::AbstractAddress name = name_of(cookie);
    if (sender_ && send_to(sender_, name))
        return true;
    // Unread datagrams count against their sender, so a socket that has woken many ports can be
    // full. From a fresh one, EAGAIN can only mean that the port has wake-ups waiting already.
    sender_ = {}; // Its number is then free, even at the limit.
    sender_ = open_socket();
    return sender_ && (send_to(sender_, name) || errno == EAGAIN || errno == ECONNREFUSED);
}

} // namespace weft::shm
