#include "transports/tcp/linger.hpp"

#include "ucs/bytes.hpp"
#include "ucs/log.hpp"
#include "ucs/net/socket_address.hpp"

#include <linux/sockios.h>
#include <sys/ioctl.h>

#include <array>
#include <cerrno>

namespace weft::tcp {

namespace {
// No event tells that everything has been acknowledged.
constexpr ucs::Duration linger_interval = std::chrono::milliseconds(2);
} // namespace

Lingerer::~Lingerer() {
    std::unique_lock lock(mutex_);
    emptied_.wait(lock, [this] { return sockets_.empty(); });
}

void Lingerer::close(ucs::Fd socket, std::vector<std::byte> rest) noexcept {
    const ucs::Time now = ucs::now();
    Closing closing{std::move(socket), std::move(rest), ucs::later(now, limit_)};
    if (closing.finished())
        return;
    try {
        if (const std::lock_guard starting(start_mutex_); !service_)
            service_.emplace(static_cast<Client&>(*this));
        const std::lock_guard lock(mutex_);
        sockets_.push_back(std::move(closing));
        service_->call_by(now + linger_interval);
    } catch (const std::exception&) {
        // The kernel goes on sending, unless the peer writes.
    }
}

bool Lingerer::Closing::finished() noexcept {
    const int fd = socket.get();
    std::array<std::byte, 16 * ucs::KiB> bin;
    ssize_t discarded = 1;
    for (int reads = 0; reads < 256 && discarded > 0; ++reads)
        discarded = ::recv(fd, bin.data(), bin.size(), MSG_TRUNC);
    // Once the peer has ended its side, nothing can cause a reset, and the kernel does the rest.
    if (discarded == 0 || (discarded < 0 && errno != EAGAIN)) {
        ::shutdown(fd, SHUT_WR); // Closing does nothing while a forked child has the socket.
        return true;
    }
    if (!rest.empty()) {
        const ssize_t written = ::send(fd, rest.data(), rest.size(), MSG_NOSIGNAL);
        rest.erase(rest.begin(), rest.begin() + std::max<ssize_t>(written, 0));
    }
    if (!rest.empty())
        return false;
    if (!std::exchange(shut, true))
        ::shutdown(fd, SHUT_WR);
    // The end of the stream counts as one byte.
    int unacknowledged = 0;
    return ::ioctl(fd, SIOCOUTQ, &unacknowledged) != 0 || unacknowledged <= 1;
}

void Lingerer::on_time(ucs::Time now) noexcept {
    const std::lock_guard lock(mutex_);
    sockets_.remove_if([&](Closing& closing) {
        if (closing.finished())
            return true;
        if (now < closing.deadline)
            return false;
        WEFT_LOG(warn,
                 "the last messages to {} may be lost, as it is not receiving; flush before "
                 "destroying a worker, or raise WEFT_TCP_LINGER",
                 ucs::net::SocketAddress::peer_of(closing.socket.get()).to_string());
        return true;
    });
    if (sockets_.empty())
        emptied_.notify_all();
    else
        service_->call_by(now + linger_interval);
}

} // namespace weft::tcp
