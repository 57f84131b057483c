#include "transports/ofi/listener.hpp"

#include "ucs/net/socket.hpp"

#include <dirent.h>
#include <poll.h>

#include <charconv>
#include <memory>

namespace weft::ofi {

namespace {

int socket_option(int fd, int name) noexcept {
    int value = 0;
    socklen_t size = sizeof value;
    return ::getsockopt(fd, SOL_SOCKET, name, &value, &size) == 0 ? value : 0;
}

} // namespace

int find_listener(const ucs::net::SocketAddress& address) noexcept {
    const auto close = [](DIR* folder) { ::closedir(folder); };
    const std::unique_ptr<DIR, decltype(close)> descriptors(::opendir("/proc/self/fd"));
    while (const dirent* entry = descriptors ? ::readdir(descriptors.get()) : nullptr) {
        const std::string_view number = entry->d_name;
        int fd = -1;
        std::from_chars(number.data(), number.data() + number.size(), fd);
        if (socket_option(fd, SO_ACCEPTCONN) == 0)
            continue;
        const auto local = ucs::net::SocketAddress::local_of(fd);
        if (local && local.port() == address.port() && local.same_ip(address))
            return fd;
    }
    return -1;
}

int ListenerProbe::advance(const ucs::net::SocketAddress& listener) noexcept {
    int error = 0;
    try {
        if (!socket_)
            socket_ = ucs::net::start_connecting({}, listener, error);
    } catch (const std::exception&) {
        return 0; // A shortage here says nothing of the peer.
    }
    if (error == 0) {
        if (pollfd entry{socket_.get(), POLLOUT, 0}; ::poll(&entry, 1, 0) != 1)
            return 0;
        error = socket_option(socket_.get(), SO_ERROR);
    }
    socket_ = {};
    return error;
}

} // namespace weft::ofi
