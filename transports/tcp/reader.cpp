#include "transports/tcp/reader.hpp"

#include "ucs/net/socket.hpp"

#include <sys/socket.h>

#include <cerrno>

namespace weft::tcp {

namespace {

constexpr unsigned reads_per_poll = 8;
constexpr std::size_t pieces_per_read = 256;

// From this size, one more system call costs less than one more copy. The look-ahead then holds
// little more than the headers that come before the next payload.
constexpr std::size_t bulky_payload = 32 * ucs::KiB;
constexpr std::size_t look_ahead = 512;

} // namespace

void Reader::Long::advance(std::size_t size) noexcept {
    uct::advance_position({bytes.data(), header_size}, size);
    remaining -= size;
}

unsigned Reader::poll(const PollContext& context) noexcept {
    if (kept_.capacity() < buffer_size && !context.spare.is_ready()) [[unlikely]]
        return 0;
    unsigned events = 0;
    std::size_t held = kept_.size();
    std::ranges::copy(kept_, context.buffer);
    if (std::exchange(refused_, false))
        deliver_held(context, held, events);
    for (unsigned reads = 0; reads < reads_per_poll && !refused_ && !end_; ++reads) {
        const std::size_t before = held;
        const bool more = fill(context, held, events);
        if (held != before)
            deliver_held(context, held, events);
        if (!more)
            break;
    }
    context.spare.make_room(kept_, held);
    if (held != 0)
        kept_.assign(context.buffer, context.buffer + held);
    else if (!kept_.empty())
        kept_ = std::vector<std::byte>();
    return events;
}

/// One system call. True if the socket may have more.
bool Reader::fill(const PollContext& context, std::size_t& held, unsigned& events) noexcept {
    std::array<iovec, pieces_per_read + 1> parts;
    std::size_t count = 0;
    std::size_t direct = 0;
    if (long_.remaining != 0 && held == 0) {
        direct = long_.remaining;
        count = context.receiver.place(context.channel, long_.kind, long_.header(), long_.remaining)
                    .list(std::span(parts).first(pieces_per_read), direct);
    }
    const bool between_frames = held == 0 && direct == long_.remaining;
    std::size_t buffered = bulky_ && between_frames ? look_ahead : buffer_size - held;
    if (direct != 0 && !between_frames)
        buffered = 0;
    parts[count++] = {context.buffer + held, buffered};

    msghdr message{.msg_iov = parts.data(), .msg_iovlen = count};
    const ssize_t result =
        count == 1 ? ucs::net::receive_some(context.socket, {context.buffer + held, buffered})
                   : ::recvmsg(context.socket, &message, 0);
    if (result <= 0) {
        if (result == 0 ||
            (errno != EAGAIN && errno != EINTR && errno != ENOBUFS && errno != ENOMEM))
            end_ = result == 0 ? 0 : errno;
        return false;
    }
    ++events;
    const auto size = static_cast<std::size_t>(result);
    if (const std::size_t placed = std::min(size, direct); placed != 0) {
        context.receiver.on_placed(context.channel, long_.kind, long_.header(), placed);
        long_.advance(placed);
    }
    held += size - std::min(size, direct);
    return size == direct + buffered;
}

/// Leaves what it can't deliver at the start of the buffer.
void Reader::deliver_held(const PollContext& context, std::size_t& held,
                          unsigned& events) noexcept {
    std::size_t start = 0;
    for (std::size_t used = 1; used != 0 && held != 0; events += used != 0 ? 1 : 0) {
        for (; long_.remaining == 0 && held != 0 && context.buffer[start] == std::byte{0}; --held)
            ++start;
        // Receivers get aligned bytes. Only a divisible frame can lead off a word's boundary.
        if (long_.remaining == 0 && start % Frame::word != 0) {
            std::memmove(context.buffer, context.buffer + start, held);
            start = 0;
        }
        const ucs::Bytes bytes(context.buffer + start, held);
        used = long_.remaining != 0 ? deliver_part(context, bytes) : deliver_frame(context, bytes);
        start += used;
        held -= used;
    }
    std::memmove(context.buffer, context.buffer + start, held);
}

std::size_t Reader::deliver_frame(const PollContext& context, ucs::Bytes bytes) noexcept {
    if (bytes.size() < sizeof(Frame))
        return 0;
    const Frame frame = *ucs::read_as<Frame>(bytes.first(sizeof(Frame)));
    if (!frame.valid()) {
        end_ = EPROTO;
        return 0;
    }
    const bool divisible = frame.form == Frame::Form::divisible;
    const std::size_t size = frame.payload_offset() + (divisible ? 0 : frame.payload_size);
    if (bytes.size() < size)
        return 0;
    const ucs::Bytes header = bytes.subspan(sizeof frame, frame.header_size);
    bulky_ = divisible ? frame.payload_size >= bulky_payload : bulky_ && frame.payload_size == 0;
    if (divisible) {
        long_ = {frame.payload_size, frame.kind, frame.header_size};
        std::ranges::copy(header, long_.bytes.begin());
        return size;
    }
    const ucs::Bytes payload = bytes.subspan(frame.payload_offset(), frame.payload_size);
    refused_ = !context.receiver.on_message(context.channel, {frame.kind, header, payload});
    return refused_ ? 0 : size;
}

std::size_t Reader::deliver_part(const PollContext& context, ucs::Bytes bytes) noexcept {
    std::size_t size = std::min(bytes.size(), long_.remaining);
    // With a place for the rest, the buffer must be emptied before reading can go there.
    if (size < long_.remaining &&
        context.receiver.place(context.channel, long_.kind, long_.header(), long_.remaining)
                .length == 0)
        size -= size % Frame::grain;
    if (size == 0)
        return 0;
    refused_ = !context.receiver.on_message(context.channel,
                                            {long_.kind, long_.header(), bytes.first(size)});
    if (refused_)
        return 0;
    long_.advance(size);
    return size;
}

} // namespace weft::tcp
