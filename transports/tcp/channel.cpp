#include "transports/tcp/channel.hpp"

#include "transports/tcp/port.hpp"
#include "ucs/log.hpp"
#include "ucs/net/socket.hpp"

#include <netinet/tcp.h>

#include <climits>

namespace weft::tcp {

namespace {

// A shorter payload costs less to copy than to list.
constexpr std::size_t shortest_listed_payload = 2 * ucs::KiB;

// Any one frame fits, and all fit the buffer of a new socket.
constexpr std::size_t most_early_bytes = longest_whole_frame + 4 * ucs::KiB;

/// The start of a frame, with zeros for padding.
struct Head {
    Head(const Frame& start, ucs::Bytes header) noexcept : frame(start) {
        std::ranges::copy(header, bytes.begin());
    }

    iovec part() noexcept { return {this, frame.payload_offset()}; }

    Frame frame;
    std::array<std::byte, uct::max_header> bytes{};
};

Frame frame_for(uct::Kind kind, std::size_t header_size, std::size_t payload_size,
                bool divisible = false) noexcept {
    return {static_cast<std::uint32_t>(payload_size), kind, static_cast<std::uint8_t>(header_size),
            divisible};
}

} // namespace

TcpChannel::TcpChannel(TcpPort& port, PortId remote, std::uint64_t remote_megabits,
                       const std::optional<PortAddress>& address) noexcept
    : port_(port), writer_(port.pusher), remote_(remote), address_(address),
      attributes_(port.device.attributes_with(remote_megabits)) {
    if (address_)
        name_ = port.device.routes_to(*address_).front().to;
}

TcpChannel::~TcpChannel() {
    ucs::ListHook<Urgent>::unlink();
    ucs::ListHook<Blocked>::unlink();
    std::vector<std::byte> rest = writer_.stop();
    if (!socket_)
        return;
    port_.unwatch(*this, socket_.get(), far_end_.get());
    if (!far_end_)
        port_.lingerer.close(std::move(socket_), std::move(rest));
}

std::string TcpChannel::describe_peer() const {
    return "the worker at " + (address_ ? name_ : name_.with_port(0)).to_string();
}

void TcpChannel::settle(Connector::Outcome& outcome) noexcept {
    if (failure_ || socket_)
        return;
    if (!outcome.socket)
        return end(UCS_ERR_UNREACHABLE, outcome.reason);
    const bool to_itself = remote_ == port_.id();
    if (to_itself && !far_end_) {
        far_end_ = std::move(outcome.socket);
        return;
    }
    socket_ = std::move(outcome.socket);
    if (!address_)
        name_ = ucs::net::SocketAddress::peer_of(socket_.get());
    if (!port_.watch(*this, to_itself ? far_end_.get() : socket_.get()))
        return end_after(errno);
    // A site's default for this would end writes while the buffer has room.
    ucs::net::set_option(socket_.get(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, INT_MAX);
    writer_.start(socket_.get(), outcome.early_sent);
    state_ = State::open;
    std::array<iovec, 2> rest{
        {{}, {early_.data() + outcome.early_sent, early_.size() - outcome.early_sent}}};
    if (rest[1].iov_len != 0)
        writer_.write(rest, rest[1].iov_len);
    early_ = std::vector<std::byte>();
    WEFT_LOG(debug, "connected to {} over {}", describe_peer(), attributes_.label());
}

unsigned TcpChannel::poll(uct::Receiver& receiver) noexcept {
    if (failure_ || !socket_)
        return 0;
    const unsigned events =
        reader_.poll({far_end_ ? far_end_.get() : socket_.get(), port_.buffer(), *this, receiver});
    if (const std::optional<int> error = reader_.end()) [[unlikely]]
        end_after(*error != 0 ? *error : writer_.error());
    else if (reader_.refused()) [[unlikely]]
        port_.look_at(*this);
    return events;
}

void TcpChannel::end_after(int error) noexcept {
    switch (error) {
    case 0:
    case ECONNRESET:
    case EPIPE: return end(UCS_ERR_CONNECTION_RESET);
    case ETIMEDOUT:
    case EHOSTUNREACH:
    case ENETUNREACH: return end(UCS_ERR_ENDPOINT_TIMEOUT, "its host no longer answers");
    case EPROTO: return end(UCS_ERR_IO_ERROR, "it sent a malformed frame");
    case EFAULT: return end(UCS_ERR_IO_ERROR, "a buffer was unmapped while it was in use");
    case ENOMEM: return end(UCS_ERR_NO_MEMORY, "this process is out of memory");
    default: return end(UCS_ERR_IO_ERROR, ::strerrordesc_np(error));
    }
}

void TcpChannel::end(uct::Status status, std::string_view reason) noexcept {
    failure_ = status;
    state_ = State::hung_up;
    writer_.stop();
    port_.look_at(*this);
    try {
        reason_ = reason;
    } catch (const std::bad_alloc&) {
        // The status will have to do.
    }
}

bool TcpChannel::hang_up() noexcept {
    if (state_ == State::open) {
        // Reading goes on until the peer has seen this and closed its side.
        state_ = State::hung_up;
        writer_.stop();
        ::shutdown(socket_.get(), SHUT_WR);
    } else if (state_ != State::hung_up) {
        end(UCS_ERR_CONNECTION_RESET);
    }
    return true;
}

void TcpChannel::wake_when_unblocked() noexcept {
    ucs::ListHook<Blocked>::unlink();
    if (state_ != State::open || far_end_)
        return;
    waking_ = true;
    // With this limit, writable means that nothing is unsent.
    ucs::net::set_option(socket_.get(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, wants_room_ ? INT_MAX : 1);
    port_.sockets().watch(socket_.get(), EPOLLIN | EPOLLOUT, {.ptr = this});
}

void TcpChannel::stop_waking() noexcept {
    if (!std::exchange(waking_, false))
        return;
    ucs::net::set_option(socket_.get(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, INT_MAX);
    port_.sockets().watch(socket_.get(), EPOLLIN, {.ptr = this});
}

[[gnu::noinline]] void TcpChannel::on_no_room() noexcept {
    writer_.give_up_expecting();
    wants_room_ = true;
    port_.note_blocked(*this);
}

bool TcpChannel::has_sent(std::uint64_t position) noexcept {
    if (socket_ && writer_.has_sent(position))
        return true;
    port_.note_blocked(*this);
    return false;
}

[[gnu::noinline]] bool TcpChannel::has_early_room(std::size_t size) noexcept {
    if (state_ != State::connecting || !address_ || early_.size() + size > most_early_bytes)
        return false;
    try {
        if (early_.size() + size > early_.capacity())
            early_.reserve(2 * early_.size() + size);
        return true;
    } catch (const std::bad_alloc&) {
        return false;
    }
}

void TcpChannel::dial(ucs::Bytes early) noexcept {
    try {
        if (!port_.connector.dial(*address_, early))
            port_.take_connections();
    } catch (const std::bad_alloc&) {
        end_after(ENOMEM);
    }
}

uct::Status TcpChannel::hand_over(uct::Channel& successor) noexcept {
    if (state_ == State::connecting && !early_.empty())
        dial({});
    if (socket_)
        return uct::busy;
    const std::vector<std::byte> frames = std::move(early_);
    unflushed_ = false;
    for (ucs::Bytes rest = frames; !rest.empty();) {
        const Frame frame = *ucs::read_as<Frame>(rest.first(sizeof(Frame)));
        const uct::Reservation room = frame.payload_size <= successor.attributes().max_payload
                                          ? successor.reserve(frame.header_size, frame.payload_size)
                                          : uct::Reservation{};
        if (!room)
            return UCS_ERR_NO_MEMORY;
        std::ranges::copy(rest.subspan(sizeof frame, frame.header_size), room.header);
        std::ranges::copy(rest.subspan(frame.payload_offset(), frame.payload_size), room.payload);
        successor.commit(frame.kind, frame.header_size, frame.payload_size);
        rest = rest.subspan(frame.padded_size());
    }
    return uct::done;
}

uct::Reservation TcpChannel::reserve(std::size_t header_size, std::size_t payload_size) noexcept {
    const Frame frame = frame_for(0, header_size, payload_size);
    if (!writer_.has_room() && !has_early_room(frame.padded_size())) [[unlikely]] {
        on_no_room();
        return {};
    }
    return {port_.stage() + sizeof frame, port_.stage() + frame.payload_offset()};
}

void TcpChannel::commit(uct::Kind kind, std::size_t header_size,
                        std::size_t payload_size) noexcept {
    const Frame frame = frame_for(kind, header_size, payload_size);
    std::byte* stage = port_.stage();
    std::memcpy(stage, &frame, sizeof frame);
    // The padding must not carry what was staged for another peer.
    std::fill(stage + sizeof frame + header_size, stage + frame.payload_offset(), std::byte{});
    std::fill(stage + frame.payload_offset() + payload_size, stage + frame.padded_size(),
              std::byte{});
    std::array<iovec, 2> parts{{{}, {stage, frame.padded_size()}}};
    write(parts, frame.padded_size());
}

bool TcpChannel::send(uct::Kind kind, std::uint64_t header, ucs::Bytes payload) noexcept {
    if (payload.size() < shortest_listed_payload)
        return Channel::send(kind, header, payload);
    if (!reserve(sizeof header, payload.size()))
        return false;
    const Frame frame = frame_for(kind, sizeof header, payload.size());
    Head head(frame, ucs::bytes_of(header));
    std::uint64_t zeros = 0;
    std::array<iovec, 4> parts{
        {{},
         head.part(),
         {const_cast<std::byte*>(payload.data()), payload.size()},
         {&zeros, frame.padded_size() - frame.payload_offset() - payload.size()}}};
    write(parts, frame.padded_size());
    return true;
}

std::size_t TcpChannel::send_from(uct::Kind kind, ucs::Bytes header,
                                  const uct::Slice& payload) noexcept {
    stop_waking();
    std::size_t size = writer_.room_for_payload(payload.length);
    if (size == 0) {
        on_no_room();
        return 0;
    }
    std::array<iovec, IOV_MAX> parts;
    const std::size_t count = 2 + payload.list(std::span(parts).subspan(2), size);
    Head head(frame_for(kind, header.size(), size, true), header);
    parts[1] = head.part();
    write(std::span(parts).first(count), parts[1].iov_len + size);
    return size;
}

void TcpChannel::write(std::span<iovec> parts, std::size_t size) noexcept {
    port_.on_send();
    stop_waking();
    wants_room_ = false;
    if (!std::exchange(unflushed_, true)) [[unlikely]]
        port_.owner.on_unflushed(*this);
    if (state_ == State::open) [[likely]]
        return writer_.write(parts, size);
    for (const iovec& part : parts.subspan(1)) {
        const auto* bytes = static_cast<const std::byte*>(part.iov_base);
        early_.insert(early_.end(), bytes, bytes + part.iov_len);
    }
    writer_.give_up_expecting();
    dial(early_);
}

uct::Status TcpChannel::flush(uct::Completion& /*completion*/) noexcept {
    port_.pusher.on_poll();
    unflushed_ = unflushed_ && !has_sent(position());
    return unflushed_ ? uct::busy : uct::done;
}

} // namespace weft::tcp
