#include "transports/tcp/channel.hpp"

#include "transports/tcp/port.hpp"
#include "ucs/host.hpp"
#include "ucs/log.hpp"
#include "ucs/net/socket.hpp"

#include <netinet/tcp.h>

#include <algorithm>
#include <cassert>
#include <climits>

namespace weft::tcp {

namespace {

// Frames that are committed while connecting: any one fits, and all fit a new socket's buffer.
constexpr std::size_t most_early_bytes = Frame::max_payload + 4 * ucs::KiB;

Head head_for(Frame::Form form, uct::Kind kind, ucs::Bytes header,
              std::size_t payload_size) noexcept {
    Head head{{form, kind, static_cast<std::uint16_t>(header.size()),
               static_cast<std::uint32_t>(payload_size)}};
    std::ranges::copy(header, head.header.begin());
    return head;
}

} // namespace

TcpChannel::TcpChannel(TcpPort& port, PortId remote, std::uint64_t remote_megabits,
                       const std::optional<PortAddress>& address)
    : port_(port), writer_(port.flusher), remote_(remote),
      attributes_(&port.share(port.device.attributes_with(remote_megabits))) {
    capabilities_ = {.connection = this, .transmit_queue = this, .gather = this};
    if (remote != port.id())
        capabilities_.recovery = this;
    if (!address)
        return;
    address_.assign(address->packed().begin(), address->packed().end());
    name_ = port.device.best_route_to(*address).to;
}

TcpChannel::~TcpChannel() {
    ucs::ListHook<Urgent>::unlink();
    ucs::ListHook<Blocked>::unlink();
    std::vector<std::byte> rest = writer_.stop();
    if (!socket_)
        return;
    port_.remove_connection(*this, read_socket());
    port_.dead_host_detector.remove(watch_);
    // An orderly end would tell the peer that this side has hung up.
    if (watch_.silent || cause_ == Cause::broken)
        ucs::net::reset_on_close(socket_.get());
    else if (!far_end_)
        port_.lingerer.close(std::move(socket_), std::move(rest));
}

std::string TcpChannel::describe_peer() const {
    return "the worker at " + (address_.empty() ? name_.with_port(0) : name_).to_string();
}

void TcpChannel::set_state(State next) noexcept {
    assert(next != State::connecting || can_connect());
    assert(next != State::unreachable || can_connect());
    assert(next != State::open || (state_ == State::connecting && socket_));
    assert(next != State::closing || state_ == State::open);
    state_ = next;
}

void TcpChannel::take_outcome(Connector::Outcome& outcome) noexcept {
    using Kind = Connector::Outcome::Kind;
    // If the peer has lost this connection, its host answers with a reset.
    if (outcome.kind == Kind::called_again && state_ == State::open)
        writer_.write_padding();
    if (!can_connect() || outcome.kind == Kind::called_again)
        return;
    if (outcome.kind != Kind::connected)
        return end(UCS_ERR_UNREACHABLE,
                   outcome.kind == Kind::refused ? Cause::refused : Cause::broken, outcome.reason);
    cause_ = Cause::final;
    set_state(State::connecting); // The peer's attempt makes up for one of ours that failed.
    reason_.clear();
    const bool to_itself = remote_ == port_.id();
    if (to_itself && !far_end_) {
        far_end_ = std::move(outcome.socket);
        return;
    }
    socket_ = std::move(outcome.socket);
    if (address_.empty())
        name_ = ucs::net::SocketAddress::peer_of(socket_.get());
    port_.add_connection(*this);
    watch_socket();
    // A host's default for this limit could refuse writes while the buffer has room.
    ucs::net::set_option(socket_.get(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, INT_MAX);
    writer_.start(socket_.get(), std::exchange(early_, {}), outcome.early_sent);
    port_.dead_host_detector.add(watch_, socket_.get());
    set_state(State::open);
    WEFT_LOG(debug, "connected to {} over {}", describe_peer(), attributes_->label());
}

PortId TcpChannel::give_up_id() noexcept {
    has_remote_id_ = false;
    return remote_ = PortId{ucs::random_id()};
}

void TcpChannel::adopt(ucs::Fd socket) noexcept {
    has_remote_id_ = false;
    static const uct::Attributes of_adopted = Device::attributes_of_adopted();
    attributes_ = &of_adopted;
    Connector::Outcome outcome{.socket = std::move(socket)};
    take_outcome(outcome);
}

// The set refuses a socket only for lack of memory or watches, and the connection works without it.
void TcpChannel::watch_socket() noexcept {
    watched_ = port_.sockets().watch(read_socket(), EPOLLIN, {.ptr = this});
    if (!watched_)
        port_.schedule_poll(*this);
}

void TcpChannel::guard() noexcept {
    if (!std::exchange(guarded_, true) && state_ == State::connecting)
        port_.connector.guard(remote_);
}

unsigned TcpChannel::poll(uct::Receiver& receiver) noexcept {
    if (state_ != State::open && state_ != State::closing)
        return 0;
    if (!watched_) [[unlikely]]
        watch_socket();
    const unsigned events =
        reader_.poll({read_socket(), port_.buffer(), port_.spare, *this, receiver});
    if (state_ == State::failed) [[unlikely]] // The receiver has severed it.
        return events;
    if (const std::optional<int> error = reader_.end()) [[unlikely]]
        end_after(watch_.silent ? ETIMEDOUT : *error != 0 ? *error : writer_.error());
    else if (reader_.refused()) [[unlikely]]
        port_.schedule_poll(*this);
    return events;
}

void TcpChannel::end_after(int error) noexcept {
    const Cause broken = state_ == State::open && has_remote_id_ ? Cause::broken : Cause::final;
    switch (error) {
    case 0:
    case EPIPE: return end(UCS_ERR_CONNECTION_RESET, Cause::final);
    case ECONNRESET:
    case ECONNABORTED: return end(UCS_ERR_CONNECTION_RESET, broken);
    case ETIMEDOUT:
    case EHOSTUNREACH:
    case ENETUNREACH: return end(UCS_ERR_ENDPOINT_TIMEOUT, broken, "its host no longer answers");
    case EPROTO: return end(UCS_ERR_IO_ERROR, Cause::final, "it sent a malformed frame");
    case EFAULT:
        return end(UCS_ERR_IO_ERROR, Cause::final, "a buffer was unmapped while it was in use");
    case ENOMEM: return end(UCS_ERR_NO_MEMORY, Cause::final, "this process is out of memory");
    default:
        std::array<char, 128> text{};
        return end(UCS_ERR_IO_ERROR, Cause::final, ::strerror_r(error, text.data(), text.size()));
    }
}

void TcpChannel::end(uct::Status status, Cause cause, std::string_view reason) noexcept {
    failure_ = status;
    cause_ = cause;
    set_state(status == UCS_ERR_UNREACHABLE ? State::unreachable : State::failed);
    writer_.stop();
    port_.schedule_poll(*this);
    try {
        reason_ = reason;
    } catch (const std::bad_alloc&) {
        // The status will have to do.
    }
}

bool TcpChannel::hang_up() noexcept {
    if (state_ == State::open) {
        // Reading goes on until the peer has seen this and closed its side.
        set_state(State::closing);
        writer_.stop();
        ::shutdown(socket_.get(), SHUT_WR);
    } else if (can_connect()) {
        end(UCS_ERR_CONNECTION_RESET, Cause::final);
    }
    return true;
}

void TcpChannel::sever() noexcept {
    if (state_ != State::failed)
        end(UCS_ERR_CONNECTION_RESET, Cause::broken);
}

uct::Recovery::Tail TcpChannel::unacknowledged() noexcept {
    if (!socket_)
        return {};
    // Of a frame that is cut short, the reader may hold back what is less than a grain.
    const std::size_t bytes = writer_.unacknowledged();
    return {.bytes = bytes != 0 ? bytes + Frame::grain : 0};
}

bool TcpChannel::is_unanswered() noexcept {
    if (state_ == State::connecting)
        return !port_.connector.is_answered(remote_);
    return !socket_ || DeadHostDetector::is_asking_in_vain(socket_.get());
}

void TcpChannel::wake_when_unblocked() noexcept {
    ucs::ListHook<Blocked>::unlink();
    if (state_ != State::open || far_end_)
        return;
    waking_ = true;
    // With this limit, writable means that nothing is unsent.
    ucs::net::set_option(socket_.get(), IPPROTO_TCP, TCP_NOTSENT_LOWAT,
                         std::exchange(wants_room_, false) ? INT_MAX : 1);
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
    return state_ == State::connecting && !address_.empty() &&
           early_.size() + size <= most_early_bytes && reserve_early(size);
}

bool TcpChannel::reserve_early(std::size_t size) noexcept {
    try {
        if (early_.size() + size > early_.capacity())
            early_.reserve(2 * early_.size() + size);
        return true;
    } catch (const std::bad_alloc&) {
        return false;
    }
}

void TcpChannel::connect(ucs::Bytes early) noexcept {
    try {
        if (!port_.connector.connect(*PortAddress::unpack(address_), early, guarded_))
            port_.take_connections();
    } catch (const std::bad_alloc&) {
        end_after(ENOMEM);
    }
}

bool TcpChannel::take_over(const uct::Message& message) noexcept {
    if (!connecting() || message.payload.size() > attributes_->max_payload)
        return Channel::take_over(message);
    if (!reserve_early(sizeof(Head) + message.payload.size() + Frame::word))
        return false;
    write_whole(message.kind, message.header, message.payload);
    return true;
}

uct::Status TcpChannel::hand_over(uct::Channel& successor) noexcept {
    if (state_ == State::connecting && !early_.empty())
        connect({});
    if (socket_)
        return uct::busy;
    const std::vector<std::byte> frames = std::move(early_);
    unflushed_ = false;
    for (ucs::Bytes rest = frames; !rest.empty();) {
        const Frame frame = *ucs::read_as<Frame>(rest.first(sizeof(Frame)));
        if (!successor.take_over({frame.kind, rest.subspan(sizeof frame, frame.header_size),
                                  rest.subspan(frame.payload_offset(), frame.payload_size)}))
            return UCS_ERR_NO_MEMORY;
        rest =
            rest.subspan(ucs::align_up(frame.payload_offset() + frame.payload_size, Frame::word));
    }
    return uct::done;
}

inline bool TcpChannel::has_room(std::size_t payload_size) noexcept {
    if (writer_.has_room() || has_early_room(sizeof(Head) + payload_size + Frame::word)) [[likely]]
        return true;
    on_no_room();
    return false;
}

uct::Reservation TcpChannel::reserve(std::size_t /*header_size*/,
                                     std::size_t payload_size) noexcept {
    if (!has_room(payload_size)) [[unlikely]]
        return {};
    return {port_.stage(), port_.stage() + ucs::cache_line};
}

void TcpChannel::commit(uct::Kind kind, std::size_t header_size,
                        std::size_t payload_size) noexcept {
    write_whole(kind, {port_.stage(), header_size},
                {port_.stage() + ucs::cache_line, payload_size});
}

bool TcpChannel::send_copy(uct::Kind kind, ucs::Bytes header, ucs::Bytes payload) noexcept {
    if (!has_room(payload.size()))
        return false;
    write_whole(kind, header, payload);
    return true;
}

bool TcpChannel::send(uct::Kind kind, std::uint64_t header, ucs::Bytes payload) noexcept {
    return send_copy(kind, ucs::bytes_of(header), payload);
}

void TcpChannel::write_whole(uct::Kind kind, ucs::Bytes header, ucs::Bytes payload) noexcept {
    const Head head = head_for(Frame::Form::whole, kind, header, payload.size());
    note_send();
    if (state_ == State::open) [[likely]] {
        std::array<iovec, 3> parts{
            {{}, {const_cast<std::byte*>(payload.data()), payload.size()}, {}}};
        return writer_.write(head, parts);
    }
    for (const ucs::Bytes part : {head.bytes(), payload})
        early_.insert(early_.end(), part.begin(), part.end());
    early_.resize(ucs::align_up(early_.size(), Frame::word));
    writer_.give_up_expecting();
    if (state_ == State::connecting && !address_.empty())
        connect(early_);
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
    const std::size_t count = payload.list(std::span(parts).subspan(1, parts.size() - 2), size);
    note_send();
    writer_.write(head_for(Frame::Form::divisible, kind, header, size),
                  std::span(parts).first(count + 2));
    return size;
}

void TcpChannel::note_send() noexcept {
    port_.on_send();
    stop_waking();
    wants_room_ = false;
    if (!std::exchange(unflushed_, true)) [[unlikely]]
        port_.owner.on_unflushed(*this);
}

uct::Status TcpChannel::flush(uct::Completion& /*completion*/) noexcept {
    port_.flusher.on_poll();
    unflushed_ = unflushed_ && !has_sent(position());
    return unflushed_ ? uct::busy : uct::done;
}

} // namespace weft::tcp
