#include "transports/shm/doorbell.hpp"

#include "ucs/fd.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <charconv>
#include <cstddef>
#include <string_view>

namespace weft::shm {

namespace {

class Name {
public:
    explicit Name(std::uint64_t cookie) noexcept {
        constexpr std::string_view prefix = "weft.";
        // Any user can list these names, so a name shows only a digest of the cookie.
        const std::uint64_t digest = cookie * 0x9e3779b97f4a7c15 >> 8;
        char* start = address_.sun_path + 1;
        const char* end = std::to_chars(start + prefix.copy(start, prefix.size()),
                                        std::end(address_.sun_path), digest, 16)
                              .ptr;
        size_ = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + (end - address_.sun_path));
    }

    const sockaddr* get() const noexcept { return reinterpret_cast<const sockaddr*>(&address_); }
    socklen_t size() const noexcept { return size_; }

private:
    sockaddr_un address_{.sun_family = AF_UNIX};
    socklen_t size_;
};

ucs::Fd open_socket() noexcept {
    return ucs::Fd(::socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

bool send_to(const ucs::Fd& socket, const Name& name) noexcept {
    return ::sendto(socket.get(), "", 1, MSG_NOSIGNAL, name.get(), name.size()) == 1;
}

} // namespace

void Doorbell::listen(std::uint64_t cookie) {
    listener_ = open_socket();
    if (!listener_)
        throw ucs::descriptor_error("socket", errno);
    const Name name(cookie);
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
    const Name name(cookie);
    if (sender_ && send_to(sender_, name))
        return true;
    // Unread datagrams count against their sender, so a socket that has woken many ports can be
    // full. From a fresh one, EAGAIN can only mean that the port has wake-ups waiting already.
    sender_ = {}; // Its number is then free, even at the limit.
    sender_ = open_socket();
    return sender_ && (send_to(sender_, name) || errno == EAGAIN || errno == ECONNREFUSED);
}

} // namespace weft::shm
