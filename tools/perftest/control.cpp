#include "tools/perftest/control.hpp"

#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <cstring>
#include <thread>

namespace weft::perftest {

namespace {

// A message is its length, and then CBOR. A worker's address is the longest thing in one.
constexpr std::uint32_t longest_message = 1 << 20;
constexpr int control_version = 2;

// How long a client retries a server that is still starting, and how long a server waits for a
// greeting.
constexpr std::chrono::seconds handshake_timeout{5};

using Addresses = std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)>;

Addresses resolve(std::string host, int port, int flags) {
    if (host.starts_with('[') && host.ends_with(']'))
        host = host.substr(1, host.size() - 2);
    const addrinfo hints{.ai_flags = flags, .ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    if (const int error = ::getaddrinfo(host.empty() ? nullptr : host.c_str(),
                                        std::to_string(port).c_str(), &hints, &found))
        throw std::runtime_error("can't find the host " + host + ": " + ::gai_strerror(error));
    return {found, ::freeaddrinfo};
}

ucs::Fd open_socket(const addrinfo& address) {
    ucs::Fd socket(::socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const int on = 1;
    ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    ::setsockopt(socket.get(), SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
    return socket;
}

void limit_waits(const ucs::Fd& socket, std::chrono::seconds limit) {
    const timeval time{limit.count(), 0};
    for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
        ::setsockopt(socket.get(), SOL_SOCKET, option, &time, sizeof time);
}

ucs::Fd listen_at(const std::string& host, int port) {
    const Addresses addresses = resolve(host, port, AI_PASSIVE);
    int error = 0;
    // IPv6 first, since its wildcard takes both families.
    for (const int family : {AF_INET6, AF_INET}) {
        for (const addrinfo* at = addresses.get(); at != nullptr; at = at->ai_next) {
            if (at->ai_family != family)
                continue;
            ucs::Fd socket = open_socket(*at);
            const int off = 0;
            ::setsockopt(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
            if (::bind(socket.get(), at->ai_addr, at->ai_addrlen) == 0 &&
                ::listen(socket.get(), SOMAXCONN) == 0)
                return socket;
            error = errno;
        }
    }
    throw std::runtime_error("can't listen on port " + std::to_string(port) + ": " +
                             std::strerror(error) + "; check -p and --bind");
}

bool is_ready(const ucs::Fd& socket, short events) noexcept {
    pollfd entry{socket.get(), events, 0};
    return ::poll(&entry, 1, 0) == 1;
}

} // namespace

std::vector<Control> Control::connect(const std::string& host, int port, unsigned processes) {
    std::vector<Control> controls;
    controls.push_back(connect_one(host, port));
    controls.front().send({{"processes", processes}});
    while (controls.size() < processes)
        controls.push_back(connect_one(host, port));
    return controls;
}

Control Control::connect_one(const std::string& host, int port) {
    const Addresses addresses = resolve(host, port, 0);
    const auto deadline = std::chrono::steady_clock::now() + handshake_timeout;
    int error = 0;
    do {
        for (const addrinfo* at = addresses.get(); at != nullptr; at = at->ai_next) {
            ucs::Fd socket = open_socket(*at);
            limit_waits(socket, 4 * handshake_timeout);
            if (::connect(socket.get(), at->ai_addr, at->ai_addrlen) == 0) {
                Control control(std::move(socket));
                control.handshake();
                return control;
            }
            error = errno == EINPROGRESS ? ETIMEDOUT : errno;
        }
        std::this_thread::sleep_for(std::chrono::milliseconds(50));
    } while (std::chrono::steady_clock::now() < deadline);
    throw std::runtime_error("can't connect to " + host + ", port " + std::to_string(port) + ": " +
                             std::strerror(error) + "; start `weft_perftest --server` there");
}

std::vector<Control> Control::accept_client(const std::string& address, int port) {
    const ucs::Fd listener = listen_at(address, port);
    std::fprintf(stderr, "Waiting for a client on port %d\n", port);
    std::vector<Control> controls;
    controls.push_back(accept_one(listener));
    const unsigned processes = controls.front().receive().at("processes");
    if (processes > most_processes)
        throw std::runtime_error("the client wants too many processes");
    limit_waits(listener, handshake_timeout);
    while (controls.size() < processes)
        controls.push_back(accept_one(listener));
    return controls;
}

Control Control::accept_one(const ucs::Fd& listener) {
    for (;;) {
        Control control(ucs::Fd(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)));
        if (!control.socket_ && errno == EAGAIN)
            throw std::runtime_error("the client has not made all its connections");
        if (!control.socket_ && errno != ECONNABORTED && errno != EINTR)
            throw std::runtime_error(std::string("accept failed: ") + std::strerror(errno));
        try {
            limit_waits(control.socket_, handshake_timeout);
            control.handshake();
            return control;
        } catch (const std::runtime_error& error) {
            std::fprintf(stderr, "Passed over a connection: %s\n", error.what());
        }
    }
}

void Control::handshake() const {
    const Json greeting{{"weft_perftest", control_version}};
    Json answer;
    try {
        send(greeting);
        answer = receive();
    } catch (const std::exception&) {
        // A failed read is reported below, as a wrong greeting is.
    }
    if (answer != greeting)
        throw std::runtime_error("the other side is not this version of weft_perftest");
    limit_waits(socket_, {});
}

void Control::send(const Json& message) const {
    std::vector<std::uint8_t> bytes(sizeof(std::uint32_t));
    Json::to_cbor(message, bytes);
    const auto size = static_cast<std::uint32_t>(bytes.size() - sizeof(std::uint32_t));
    std::memcpy(bytes.data(), &size, sizeof size);
    // If the other side has gone, the next `receive` gives its reason.
    ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

void Control::send_error(const std::string& what) const noexcept {
    try {
        send({{"error", what}});
    } catch (const std::bad_alloc&) {
        // The other side still sees the socket close.
    }
    ::shutdown(socket_.get(), SHUT_WR);
}

void Control::read(void* bytes, std::size_t size) const {
    for (std::size_t filled = 0; filled < size;) {
        const ssize_t got =
            ::recv(socket_.get(), static_cast<char*>(bytes) + filled, size - filled, 0);
        if (got == 0 || (got < 0 && errno != EINTR))
            throw std::runtime_error("the other side has gone");
        filled += std::max<ssize_t>(got, 0);
    }
}

Json Control::receive() const {
    std::uint32_t size = 0;
    read(&size, sizeof size);
    std::vector<std::uint8_t> bytes(std::min(size, longest_message));
    if (size <= longest_message)
        read(bytes.data(), size);
    // The parser recurses, so deep nesting is refused before it can overflow the stack.
    struct Shallow : nlohmann::detail::json_sax_acceptor<Json> {
        bool start_object(std::size_t /*count*/) { return ++containers < 8; }
        bool start_array(std::size_t /*count*/) { return false; }
        int containers = 0;
    } shallow;
    if (size > longest_message || !Json::sax_parse(bytes, &shallow, Json::input_format_t::cbor))
        throw std::runtime_error("the other side's message makes no sense");
    Json message = Json::from_cbor(bytes);
    if (message.contains("error"))
        throw std::runtime_error("on the other side: " + message["error"].get<std::string>());
    return message;
}

bool Control::is_readable() const noexcept {
    return is_ready(socket_, POLLIN);
}

bool Control::has_ended() const noexcept {
    return is_ready(socket_, POLLRDHUP);
}

} // namespace weft::perftest
