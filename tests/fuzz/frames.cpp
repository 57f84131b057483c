// What transports take messages out of: a TCP stream, a ring or the shared queue, and UD's
// datagrams.

#include "tests/fuzz/input.hpp"
#include "transports/fabric/link.hpp"
#include "transports/shm/shared_queue.hpp"
#include "transports/tcp/reader.hpp"
#include "ucp/route/no_channel.hpp"
#include "ucs/fd.hpp"

#include <sys/socket.h>

namespace weft::fuzz {

namespace {

/// It refuses some messages, and has places for some payloads.
class Reception final : public uct::Receiver {
public:
    explicit Reception(std::uint64_t moods) : moods_(moods) {}

    bool on_message(uct::Channel& /*from*/, const uct::Message& message) noexcept override {
        insist(message.header.size() <= uct::max_header, "a header within the limit");
        touch(message.header);
        touch(message.payload);
        return !next_mood();
    }

    uct::Slice place(uct::Channel& /*from*/, uct::Kind /*kind*/, ucs::Bytes header,
                     std::size_t size) noexcept override {
        touch(header);
        offered_ = next_mood() ? std::min(size, room_.size()) : 0;
        return {{room_.data(), 0, room_.size()}, room_.size() - offered_, offered_};
    }

    void on_placed(uct::Channel& /*from*/, uct::Kind /*kind*/, ucs::Bytes /*header*/,
                   std::size_t size) noexcept override {
        insist(size <= offered_, "no more bytes than there was a place for");
    }

    void on_failure(uct::Channel& /*channel*/, uct::Status /*status*/) noexcept override {}

private:
    bool next_mood() noexcept { return ((moods_ = std::rotr(moods_, 1)) & 1) != 0; }

    std::uint64_t moods_;
    std::vector<std::byte> room_ = std::vector<std::byte>(5000);
    std::size_t offered_ = 0;
};

void read_stream(Input& input) {
    std::array<int, 2> ends{};
    insist(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0, "sockets");
    const ucs::Fd in(ends[0]);
    const ucs::Fd out(ends[1]);
    static std::vector<std::byte> buffer(tcp::Reader::buffer_size);
    Reception reception(input.ConsumeIntegral<std::uint64_t>());
    static tcp::SpareBuffer spare(buffer.size());
    tcp::Reader reader;
    for (int i = 0; i < 64 && !input.empty() && !reader.end(); ++i) {
        std::vector<std::byte> bytes = input.bytes(200);
        if (input.below(4) == 3)
            bytes.resize(input.below(80'000), std::byte{1});
        ::send(out.get(), bytes.data(), bytes.size(), 0);
        reader.poll({in.get(), buffer.data(), spare, ucp::no_channel(), reception});
    }
}

/// Any word of it may hold anything, but a cell is looked at only if it has its stamp.
void read_shared_memory(Input& input) {
    using Queue = shm::SharedQueueView;
    static std::vector<local::Cell> cells(Queue::cell_count);
    static std::vector<std::atomic<Queue::Claim>> claims(Queue::cell_count);
    static std::vector<std::byte> data(Queue::data_size);
    static Queue::Pins pins;
    const auto number = [&] { return input.ConsumeIntegral<std::uint32_t>(); };
    std::atomic<local::Position> consumed = local::Position(number(), number());
    std::atomic<local::Position> tail = local::Position(number(), number());
    const Queue queue{{&consumed, cells.data(), data.data(), Queue::cell_count,
                       static_cast<std::uint32_t>(data.size())},
                      &tail,
                      claims.data(),
                      &pins};
    const std::uint32_t first = consumed.load().cell();
    constexpr std::uint32_t count = 32;
    for (std::uint32_t at = first; at != first + count; ++at) {
        queue.ring.cell_at(at).label = std::uint64_t{number()} << 32 | (at + 1);
        claims[at % Queue::cell_count] =
            std::bit_cast<Queue::Claim>(input.ConsumeIntegral<std::uint64_t>());
    }
    const auto check = [](const uct::Message& message) {
        return Reception(0).on_message(ucp::no_channel(), message);
    };
    if (input.ConsumeBool())
        local::RingReader(queue.ring).drain(count, check);
    shm::SharedQueueReader reader(queue);
    for (int round = 0; round < 2; ++round) {
        reader.drain(count,
                     [&](ucs::SysvId, const uct::Message& message) { return check(message); });
        reader.overtake();
    }
    pins.any = input.ConsumeBool();
    for (std::atomic<std::uint64_t>& word : pins.bits)
        word = input.ConsumeIntegral<std::uint64_t>();

    // A writer believes the reader's position and the others' claims no more than that.
    shm::SharedQueueWriter writer(queue, ucs::SysvId{1});
    const std::size_t size = input.below(local::max_ring_payload + 1);
    if (const uct::Reservation room = writer.reserve(8, size))
        std::memset(room.payload, 0, size);
}

class Datagrams final : public fabric::Link::Wire {
public:
    bool transmit(const fabric::LinkHeader& /*header*/, ucs::Bytes body) noexcept override {
        touch(body);
        return ++transmissions_ % 7 != 0;
    }

    void receive(fabric::Buffer& message) noexcept override {
        insist(message.size <= fabric::Link::max_message, "a message within the limit");
        touch(message.bytes());
        message.release();
    }

private:
    unsigned transmissions_ = 0;
};

void read_datagrams(Input& input) {
    constexpr std::size_t max_body = 1000;
    const auto first = input.ConsumeIntegral<std::uint32_t>();
    const std::array<std::uint64_t, 1> likely{first};
    Datagrams wire;
    fabric::Link link(wire, max_body, first);
    ucs::Time now{std::chrono::seconds(1)};
    const auto buffer = [&](std::size_t most) -> fabric::Buffer& {
        return *fabric::Buffer::copy_of(std::vector<std::byte>(input.below(most + 1)));
    };
    const auto near_first = [&] {
        return static_cast<std::uint32_t>(first + input.below(128) - 8);
    };
    for (int i = 0; i < 200 && !input.empty(); ++i) {
        if (input.below(4) == 0)
            link.push(buffer(fabric::Link::max_message), input.ConsumeBool());
        else if (!link.receive({near_first(), near_first(), input.word(likely)}, buffer(max_body),
                               now))
            return;
        link.serve(now += std::chrono::milliseconds(input.below(256)));
    }
}

} // namespace

void set_up() {}

void fuzz(Input& input) {
    input.PickValueInArray({read_stream, read_shared_memory, read_datagrams})(input);
}

} // namespace weft::fuzz
