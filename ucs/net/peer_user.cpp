#include "ucs/net/peer_user.hpp"

#include "ucs/fd.hpp"
#include "ucs/net/socket_address.hpp"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>

#include <array>
#include <cstdio>
#include <cstring>
#include <memory>

namespace weft::ucs::net {

namespace {

// A socket that no process holds has no inode, and the kernel then gives root as its owner.

std::optional<uid_t> ask_sock_diag(const SocketAddress& local, const SocketAddress& remote) {
    struct {
        nlmsghdr header;
        inet_diag_req_v2 body;
    } request{{.nlmsg_len = sizeof request,
               .nlmsg_type = SOCK_DIAG_BY_FAMILY,
               .nlmsg_flags = NLM_F_REQUEST},
              {.sdiag_family = static_cast<std::uint8_t>(local.family()),
               .sdiag_protocol = IPPROTO_TCP,
               .idiag_states = ~0U,
               .id = {.idiag_sport = htons(local.port()),
                      .idiag_dport = htons(remote.port()),
                      .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
    std::memcpy(request.body.id.idiag_src, local.ip().data(), local.ip().size());
    std::memcpy(request.body.id.idiag_dst, remote.ip().data(), remote.ip().size());
    struct {
        nlmsghdr header;
        inet_diag_msg body;
    } answer{};
    const Fd kernel(::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
    // Where there is no such connection, the answer may be about a listener on that port.
    if (::send(kernel.get(), &request, sizeof request, 0) != sizeof request ||
        ::recv(kernel.get(), &answer, sizeof answer, MSG_DONTWAIT) != sizeof answer ||
        answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY ||
        answer.body.idiag_state != TCP_ESTABLISHED || answer.body.idiag_inode == 0)
        return std::nullopt;
    return answer.body.idiag_uid;
}

std::string as_in_proc(const SocketAddress& address) {
    std::string text;
    for (std::size_t offset = 0; offset < address.ip().size(); offset += sizeof(std::uint32_t)) {
        std::uint32_t word = 0;
        std::memcpy(&word, &address.ip()[offset], sizeof word);
        text += ucs::format("{:08X}", word);
    }
    return text + ucs::format(":{:04X}", address.port());
}

/// Slower, as it lists every socket, but it needs no kernel module and no netlink.
std::optional<uid_t> ask_proc(const SocketAddress& local, const SocketAddress& remote) {
    const std::string wanted =
        ucs::format(" {} {} {:02X} ", as_in_proc(local), as_in_proc(remote), int{TCP_ESTABLISHED});
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> table(
        std::fopen(local.family() == AF_INET ? "/proc/thread-self/net/tcp"
                                             : "/proc/thread-self/net/tcp6",
                   "re"),
        std::fclose);
    for (std::array<char, 256> line{};
         table && std::fgets(line.data(), line.size(), table.get()) != nullptr;) {
        const char* found = std::strstr(line.data(), wanted.c_str());
        uid_t user = 0;
        unsigned long inode = 0;
        // Passed over are the queues, the timer, the retransmissions and the probes.
        if (found != nullptr &&
            std::sscanf(found + wanted.size(), "%*s %*s %*s %u %*s %lu", &user, &inode) == 2 &&
            inode != 0)
            return user;
    }
    return std::nullopt;
}

} // namespace

std::optional<uid_t> peer_user(int socket) {
    const SocketAddress ours = SocketAddress::local_of(socket);
    const SocketAddress theirs = SocketAddress::peer_of(socket);
    if (!ours || !theirs)
        return std::nullopt;
    const std::optional<uid_t> user = ask_sock_diag(theirs, ours);
    return user ? user : ask_proc(theirs, ours);
}

} // namespace weft::ucs::net
