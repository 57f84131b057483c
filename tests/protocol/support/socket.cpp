#include "tests/protocol/support/socket.hpp"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

namespace weft::test {

namespace {

bool await_input(int fd, std::chrono::milliseconds timeout) {
    pollfd entry{fd, POLLIN, 0};
    return TEMP_FAILURE_RETRY(::poll(&entry, 1, static_cast<int>(timeout.count()))) == 1;
}

Loopback address_of(int fd) {
    sockaddr_storage storage{};
    socklen_t size = sizeof storage;
    ::getsockname(fd, reinterpret_cast<sockaddr*>(&storage), &size);
    return Loopback(storage);
}

int option_of(int fd, int name) {
    int value = 0;
    socklen_t size = sizeof value;
    ::getsockopt(fd, SOL_SOCKET, name, &value, &size);
    return value;
}

} // namespace

Loopback::Loopback(std::uint16_t port, int family) {
    if (family == AF_INET)
        reinterpret_cast<sockaddr_in&>(storage_) = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    else
        reinterpret_cast<sockaddr_in6&>(storage_) = {AF_INET6, htons(port), 0, in6addr_loopback};
}

Loopback::operator ucs_sock_addr_t() const {
    return {
        reinterpret_cast<const sockaddr*>(&storage_),
        static_cast<socklen_t>(family() == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6))};
}

std::uint16_t Loopback::port() const {
    return ntohs(reinterpret_cast<const sockaddr_in&>(storage_).sin_port);
}

Socket Socket::connected_to(const Loopback& address) {
    const ucs_sock_addr_t target = address;
    Socket socket(::socket(address.family(), SOCK_STREAM | SOCK_CLOEXEC, 0));
    expect(::connect(socket.fd_, target.addr, target.addrlen) == 0, "a connection");
    return socket;
}

Socket Socket::listening(const Loopback& address) {
    const ucs_sock_addr_t own = address;
    const int yes = 1;
    Socket socket(::socket(address.family(), SOCK_STREAM | SOCK_CLOEXEC, 0));
    ::setsockopt(socket.fd_, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    expect(::bind(socket.fd_, own.addr, own.addrlen) == 0 && ::listen(socket.fd_, 8) == 0,
           "a port");
    return socket;
}

Socket::~Socket() {
    if (fd_ >= 0)
        ::close(fd_);
}

Loopback Socket::address() const {
    return address_of(fd_);
}

Socket Socket::accept() const {
    expect(await_input(fd_, time_limit), "a caller");
    return Socket(::accept4(fd_, nullptr, nullptr, SOCK_CLOEXEC));
}

bool Socket::has_news() const {
    return await_input(fd_, {});
}

void Socket::write(std::string_view bytes) const {
    ::send(fd_, bytes.data(), bytes.size(), MSG_NOSIGNAL); // It may have been dropped already.
}

std::string Socket::read(std::size_t size) const {
    std::string bytes;
    for (char part[256]; bytes.size() < size;) {
        expect(await_input(fd_, time_limit), "bytes, or the end of the connection");
        const ssize_t count = ::recv(fd_, part, std::min(sizeof part, size - bytes.size()), 0);
        if (count <= 0)
            break;
        bytes.append(part, count);
    }
    return bytes;
}

OpenSockets open_sockets() {
    OpenSockets found;
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
        const int fd = std::stoi(entry.path().filename());
        const int family = option_of(fd, SO_DOMAIN);
        if (family != AF_INET && family != AF_INET6)
            continue;
        if (option_of(fd, SO_ACCEPTCONN) != 0)
            found.listening.push_back(address_of(fd));
        else
            ++found.connected;
    }
    return found;
}

} // namespace weft::test
