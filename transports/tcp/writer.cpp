#include "transports/tcp/writer.hpp"

#include "ucs/net/socket.hpp"

#include <linux/sock_diag.h>
#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>

namespace weft::tcp {

namespace {

using namespace std::chrono_literals;

// Messages are a burst if the owner writes them this close together without polling. The first
// goes at once, and the others are held up to about one packet's worth.
constexpr ucs::Duration burst_gap = 10us;
constexpr std::size_t most_held = 60 * ucs::KiB;

constexpr ucs::Duration longest_hold = 200us;
constexpr ucs::Duration retry_when_backed_up = 10ms;

// Other traffic gets its turn between frames.
constexpr std::size_t longest_divisible_payload = 2 * ucs::MiB;

// A shorter payload costs less to copy than to list.
constexpr std::size_t shortest_listed_payload = 2 * ucs::KiB;

// An idle connection keeps no more memory than this.
constexpr std::size_t kept_capacity = 4 * ucs::KiB;

/// How many to put before a frame at this position in the stream. With `source`, its payload is to
/// lie in a cache line as it does there. A whole frame starts on a word in any case.
std::size_t zeros_before(const Head& head, std::uint64_t position, const void* source) noexcept {
    if (source == nullptr)
        return -position % Frame::word;
    std::uintptr_t address = ucs::address_of(source);
    if (head.frame.form == Frame::Form::whole)
        address -= address % Frame::word;
    return (address - position - head.bytes().size()) % ucs::cache_line;
}

} // namespace

void Writer::start(int socket, std::vector<std::byte> early, std::size_t written) noexcept {
    const std::lock_guard lock(flusher_.mutex_);
    socket_ = socket;
    open_ = true;
    taken_ = early.size();
    written_ = written;
    held_ = std::move(early);
    held_.erase(held_.begin(), held_.begin() + static_cast<std::ptrdiff_t>(written));
    last_write_ = ucs::now() - burst_gap;
    if (!push())
        flusher_.add(*this);
}

std::vector<std::byte> Writer::stop() noexcept {
    const std::lock_guard lock(flusher_.mutex_);
    if (linked())
        push();
    unlink();
    open_ = false;
    return std::move(held_);
}

std::size_t Writer::room_for_payload(std::size_t wanted) noexcept {
    wanted = std::min(wanted, longest_divisible_payload);
    if (!has_room() || wanted <= room_)
        return has_room() ? wanted : 0;
    std::array<std::uint32_t, SK_MEMINFO_VARS> memory{};
    socklen_t size = sizeof memory;
    ::getsockopt(socket_, SOL_SOCKET, SO_MEMINFO, memory.data(), &size);
    const std::uint32_t capacity = memory[SK_MEMINFO_SNDBUF];
    // The kernel charges its bookkeeping to the buffer too.
    room_ = std::size_t{capacity - std::min(memory[SK_MEMINFO_WMEM_QUEUED], capacity)} / 4 * 3;
    if (wanted <= room_)
        return wanted;

    // Writable means a third of the buffer free. Asking also tells the kernel that the buffer is
    // too small, and it grows only then.
    pollfd entry{socket_, POLLOUT, 0};
    if (::poll(&entry, 1, 0) != 1 || entry.revents != POLLOUT)
        return 0;
    return std::min(wanted, std::max(room_ - room_ % Frame::grain, Frame::max_payload));
}

bool Writer::should_hold(const Frame& frame) noexcept {
    const bool continues = round_ == flusher_.round_ && ucs::now() - last_write_ < burst_gap;
    if (!continues)
        burst_.start();
    const bool ends = !more_expected_ && burst_.count_frame();
    if (frame.form != Frame::Form::whole || held_.size() + frame.payload_size > most_held)
        return false;
    return more_expected_ || (continues && !ends);
}

void Writer::give_up_expecting() noexcept {
    const std::lock_guard lock(flusher_.mutex_);
    more_expected_ = false;
    if (held_.empty() || linked())
        return;
    last_write_ = ucs::now();
    flusher_.add(*this);
}

void Writer::write(const Head& head, std::span<iovec> payload) noexcept {
    const std::lock_guard lock(flusher_.mutex_);
    if (error_ != 0) {
        taken_ += sizeof head + head.frame.payload_size; // It will never be sent.
        return;
    }
    const std::size_t size = head.frame.payload_size;
    const std::span<const iovec> pieces = payload.subspan(1, payload.size() - 2);
    const bool holding = should_hold(head.frame);
    const bool listed = !holding && size >= shortest_listed_payload;
    make_room(sizeof head);
    take(head.bytes(), zeros_before(head, position(), listed ? pieces.front().iov_base : nullptr));
    taken_.store(position() + size, std::memory_order_relaxed);
    room_ -= std::min(room_, size + sizeof head);
    if (listed)
        send(payload, size);
    else
        hold(pieces, 0);
    if (!listed && !holding)
        push();
    // A frame that only announces the next neither starts a burst nor needs a timer.
    if (std::exchange(more_expected_, false))
        return;
    round_ = flusher_.round_;
    last_write_ = ucs::now();
    if (!held_.empty())
        flusher_.add(*this);
}

/// For `size` more bytes, and the zeros around them.
void Writer::make_room(std::size_t size) noexcept {
    flusher_.spare_.make_room(held_, held_.size() + size + 2 * ucs::cache_line);
}

void Writer::take(ucs::Bytes bytes, std::size_t zeros) {
    held_.resize(held_.size() + zeros);
    held_.insert(held_.end(), bytes.begin(), bytes.end());
    taken_.store(position() + zeros + bytes.size(), std::memory_order_relaxed);
}

/// Writes what is held, then the `size` bytes between the spare parts, and holds what is refused.
void Writer::send(std::span<iovec> parts, std::size_t size) {
    static constexpr std::array<std::byte, ucs::cache_line> zeros{};
    const std::size_t tail = -position() % ucs::cache_line;
    ssize_t result = 0;
    if (size == 0) {
        take({}, tail);
        result = ucs::net::send_some(socket_, held_);
    } else {
        taken_.store(position() + tail, std::memory_order_relaxed);
        size += tail;
        parts.front() = {held_.data(), held_.size()};
        parts.back() = {const_cast<std::byte*>(zeros.data()), tail};
        const msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
        result = ::sendmsg(socket_, &message, MSG_NOSIGNAL);
    }
    if (result < 0 && errno != EAGAIN && errno != EINTR && errno != ENOBUFS && errno != ENOMEM)
        return fail(errno);
    const std::size_t written = std::max<ssize_t>(result, 0);
    const std::size_t from_held = std::min(written, held_.size());
    written_ += written;
    held_.erase(held_.begin(), held_.begin() + static_cast<std::ptrdiff_t>(from_held));
    if (written - from_held != size) [[unlikely]]
        hold(parts.subspan(1), written - from_held);
    backed_up_.store(!held_.empty(), std::memory_order_relaxed);
    if (held_.empty() && held_.capacity() > kept_capacity)
        held_ = std::vector<std::byte>();
}

void Writer::hold(std::span<const iovec> parts, std::size_t skip) {
    for (const iovec& part : parts) {
        const auto* bytes = static_cast<const std::byte*>(part.iov_base);
        const std::size_t skipped = std::min(skip, part.iov_len);
        make_room(part.iov_len - skipped);
        held_.insert(held_.end(), bytes + skipped, bytes + part.iov_len);
        skip -= skipped;
    }
}

bool Writer::push() noexcept {
    try {
        if (!held_.empty())
            send({}, 0);
    } catch (const std::bad_alloc&) {
        // There was no room for the last zeros, and nothing has changed.
    }
    return held_.empty();
}

void Writer::fail(int error) noexcept {
    error_ = error;
    backed_up_ = true;
    held_.clear();
    // The failure is reported when reading ends, so make sure that it does.
    ::shutdown(socket_, SHUT_RDWR);
}

bool Writer::has_sent(std::uint64_t position) noexcept {
    if (position <= known_sent_)
        return true;
    const std::lock_guard lock(flusher_.mutex_);
    int unsent = 0;
    if (position > written_ || ::ioctl(socket_, SIOCOUTQNSD, &unsent) != 0)
        return position <= written_;
    known_sent_ = written_ - std::min<std::uint64_t>(unsent, written_);
    return position <= known_sent_;
}

// The write that has taken the socket's error may be on the service thread, and not done yet.
int Writer::error() const noexcept {
    const std::lock_guard lock(flusher_.mutex_);
    return error_;
}

std::size_t Writer::unacknowledged() const noexcept {
    const std::lock_guard lock(flusher_.mutex_);
    int in_socket = 0;
    ::ioctl(socket_, SIOCOUTQ, &in_socket);
    return position() - written_ + static_cast<std::size_t>(in_socket);
}

void Writer::write_padding() noexcept {
    const std::lock_guard lock(flusher_.mutex_);
    if (!has_room() || !held_.empty())
        return;
    make_room(0);
    take({}, Frame::word);
    if (!push())
        flusher_.add(*this);
}

// A writer takes a frame while it holds a burst, or what came before its connection.
Flusher::Flusher() : spare_(longest_divisible_payload + 4 * most_held) {}

void Flusher::add(Writer& writer) noexcept {
    if (!writer.linked())
        writers_.push_new(writer);
    pending_.store(true, std::memory_order_relaxed);
    service_.call_promptly_by(writer.last_write_ + longest_hold);
}

void Flusher::push_all(Burst::End end) noexcept {
    const std::lock_guard lock(mutex_);
    for (Writer* next = writers_.first(); next != nullptr;) {
        Writer& writer = *std::exchange(next, writers_.after(*next));
        if (!writer.held_.empty() && !writer.backed_up_.load(std::memory_order_relaxed))
            writer.burst_.note_held_until(end);
        if (writer.push())
            writer.unlink();
    }
    pending_.store(!writers_.empty(), std::memory_order_relaxed);
    if (!writers_.empty())
        service_.call_by(ucs::now() + retry_when_backed_up);
}

} // namespace weft::tcp
