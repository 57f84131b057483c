// The channel and the port that verbs and libfabric share, on a scripted wire with a fake clock.

#include "tests/support/capture.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/scripted_fabric.hpp"

#include <poll.h>

namespace weft::test::scripted_fabric {

namespace {

#define FOR_EACH_WIRE                                                                              \
    const Wire wire = GENERATE(Wire::lossy, Wire::lossless);                                       \
    INFO("wire: " << (wire == Wire::lossy ? "lossy" : "lossless"))

using Cause = uct::Recovery::Cause;

Faults faults_of(Wire wire) {
    if (wire == Wire::lossy)
        return {.loss = 0.1, .duplication = 0.05, .reordering = 0.2, .no_room = 0.1};
    return {.reordering = 0.3, .no_room = 0.1};
}

/// A host and its owner, which numbers the messages that it sends and checks those that it gets.
class Node final : public uct::Receiver {
public:
    explicit Node(Network& network, const uct::PortOptions& options = {})
        : host(std::make_unique<Host>(network, *this, options)), id(host->id) {}

    fabric::Channel& to(const Node& peer) const { return host->channel_to(peer.id); }

    bool send(uct::Channel& channel, std::size_t size = 8) {
        const bool taken = channel.send(1, sent, Data(size, static_cast<std::byte>(sent)));
        sent += taken ? 1 : 0;
        return taken;
    }

    /// Sends until the channel is busy, and gives the number of messages.
    std::size_t fill(uct::Channel& channel) {
        const std::uint64_t before = sent;
        while (send(channel)) {
        }
        return sent - before;
    }

    bool on_message(uct::Channel& /*from*/, const uct::Message& message) noexcept override {
        if (refuses)
            return false;
        const auto is_right = [&](std::byte byte) {
            return byte == static_cast<std::byte>(received);
        };
        if (ucs::read_as<std::uint64_t>(message.header) != received ||
            !std::ranges::all_of(message.payload, is_right))
            ++wrong;
        ++received;
        if (after_message)
            after_message();
        return true;
    }

    void on_failure(uct::Channel& channel, uct::Status status) noexcept override {
        failures.push_back(status);
        reason = channel.capabilities().connection->failure_reason();
        received_at_failure = received;
        if (const uct::Recovery* recovery = channel.capabilities().recovery)
            causes.push_back(recovery->cause());
    }

    std::uint64_t sent = 0;
    std::uint64_t received = 0;
    std::uint64_t received_at_failure = 0;
    std::size_t wrong = 0;
    bool refuses = false;
    std::function<void()> after_message;
    std::vector<uct::Status> failures;
    std::vector<Cause> causes;
    std::string reason;
    std::unique_ptr<Host> host;
    const std::uint64_t id;
};

/// Two nodes that have connected and exchanged one message.
struct Pair {
    explicit Pair(Wire wire, unsigned seed = 1, const uct::PortOptions& options = {})
        : network(wire, seed), b(network, options) {
        REQUIRE(a.send(forward));
        REQUIRE(network.run_until([&] { return b.received == 1 && uct::has_sent_all(forward); }));
    }

    bool await_failure(const Node& node, ucs::Duration limit = 60s) {
        return network.run_until([&] { return !node.failures.empty(); }, limit);
    }

    Network network;
    Node a{network};
    Node b;
    fabric::Channel& forward = a.to(b);
};

/// Puts a frame on the wire from `a` to `b`, cut or padded to `size`, past the sender's checks.
void forge(Pair& pair, std::uint16_t number, fabric::Frame frame, std::size_t size) {
    frame.note = std::bit_cast<std::uint32_t>(fabric::Sequence{number, 0});
    Data bytes(ucs::bytes_of(frame).begin(), ucs::bytes_of(frame).end());
    bytes.resize(size);
    decltype(Datagram::head) head;
    if (pair.network.wire == Wire::lossy)
        head = fabric::LinkHeader{number, 0, fabric::LinkHeader::data};
    pair.a.host->send(pair.b.id, pair.b.to(pair.a).id(), head, bytes);
}

} // namespace

TEST_CASE("Fabric: messages arrive once and in order, whoever connects and polls") {
    FOR_EACH_WIRE;
    const unsigned seed = GENERATE(range(1U, 7U));
    CAPTURE(seed);
    Network network(wire, seed);
    network.faults = faults_of(wire);
    Node a(network);
    Node b(network);
    // The first seed goes far enough for the 16-bit counts to wrap around.
    const std::uint64_t count = seed == 1 ? 70'000 : 1000;
    const std::size_t longest = seed == 1 ? 0 : longest_payload;
    std::size_t controls = 0;
    const auto act = [&](Node& node, const Node& peer, std::uint64_t most) {
        if (network.happens(0.01))
            node.host->mode = network.happens(0.2) ? Host::Mode::computes : Host::Mode::polls;
        if (node.host->mode != Host::Mode::polls)
            return;
        node.refuses = network.happens(0.1);
        for (int burst = 0; burst < 40 && node.sent < most; ++burst)
            node.send(node.to(peer), network.random() % (longest + 1));
    };
    const auto is_done = [&] {
        act(a, b, count);
        if (seed % 2 == 0 || b.received != 0)
            act(b, a, 1000);
        if (a.sent < count && a.to(b).is_open() && network.happens(0.1)) {
            a.to(b).send_control(test_control, {});
            ++controls;
        }
        return b.received == count && a.received == 1000 && b.host->controls_received == controls &&
               uct::has_sent_all(a.to(b)) && uct::has_sent_all(b.to(a));
    };
    REQUIRE(network.run_until(is_done, 1000s));
    CHECK(a.wrong + b.wrong == 0);
    CHECK(a.failures.empty());
    CHECK(b.failures.empty());
}

TEST_CASE("Fabric: an owner that computes acknowledges its credit's worth, and stays alive") {
    FOR_EACH_WIRE;
    Pair pair(wire);
    pair.forward.guard();
    pair.b.host->mode = Host::Mode::computes;
    pair.network.run_until([&] { return pair.a.fill(pair.forward), false; }, 30s);
    // The credit for the first message comes back only if the peer has had a frame to send.
    CHECK(pair.a.sent >= fabric::Frame::window);
    CHECK(pair.a.sent <= fabric::Frame::window + 1);
    CHECK(pair.b.received == 1);
    CHECK(uct::has_sent_all(pair.forward));
    CHECK(pair.b.host->needs_polling(true));

    pair.b.host->mode = Host::Mode::polls;
    REQUIRE(pair.network.run_until([&] { return pair.a.send(pair.forward); }));
    REQUIRE(pair.network.run_until([&] { return pair.b.received == pair.a.sent; }));
    CHECK(pair.a.failures.empty());
}

TEST_CASE("Fabric: a message leaves though its sender never polls") {
    FOR_EACH_WIRE;
    Network network(wire, GENERATE(range(1U, 6U)));
    network.faults = faults_of(wire);
    Node a(network);
    Node b(network);
    a.host->mode = Host::Mode::computes;
    REQUIRE(a.fill(a.to(b)) == 32);
    CHECK(network.run_until([&] { return b.received == 32; }));
}

TEST_CASE("Fabric: a message has not been sent until the peer has it") {
    FOR_EACH_WIRE;
    Pair pair(wire);
    const std::uint64_t old_position = pair.forward.position();
    // The acknowledgement of this control frame must not pass for that of the message.
    pair.forward.send_control(test_control, {});
    pair.network.step();
    REQUIRE(pair.b.send(pair.b.to(pair.a)));
    pair.b.host->mode = Host::Mode::stopped;
    REQUIRE(pair.a.send(pair.forward));
    pair.network.run_for(1s);
    uct::Completion unused{};
    CHECK(pair.a.received == 1);
    CHECK(pair.forward.has_sent(old_position));
    CHECK(pair.forward.flush(unused) == uct::busy);

    pair.b.host->mode = Host::Mode::computes;
    CHECK(pair.network.run_until([&] { return pair.forward.flush(unused) == uct::done; }));
}

TEST_CASE("Fabric: a sleeping owner is woken by a message, and not by probes") {
    FOR_EACH_WIRE;
    Pair pair(wire, 1, {.wakeup = true});
    const auto is_woken = [&] {
        pollfd entry{pair.b.host->event_fd(), POLLIN, 0};
        return ::poll(&entry, 1, 0) == 1;
    };
    pair.forward.guard();
    pair.network.step();
    pair.b.host->mode = Host::Mode::computes;
    REQUIRE(pair.b.host->arm() == uct::done);
    pair.network.run_for(20s);
    CHECK_FALSE(is_woken());
    REQUIRE(pair.a.send(pair.forward));
    pair.network.step();
    CHECK(is_woken());
    CHECK(pair.b.host->arm() == uct::busy);
}

TEST_CASE("Fabric: early messages go another way, past the successor's limit") {
    FOR_EACH_WIRE;
    Network network(wire);
    Node a(network);
    Node b(network);
    fabric::Channel& first = a.host->channel_to(98);
    fabric::Channel& second = a.host->channel_to(99);
    REQUIRE(a.fill(second) == 32);
    REQUIRE(a.fill(first) == 32);
    second.end(UCS_ERR_UNREACHABLE);
    CHECK(first.hand_over(first) == uct::busy);
    CHECK(first.hand_over(second) == uct::done);
    CHECK(second.hand_over(a.to(b)) == uct::done);
    CHECK(uct::has_sent_all(first));
    REQUIRE(network.run_until([&] { return b.received == 64; }));
    CHECK(b.wrong == 0);
    CHECK(a.to(b).hand_over(first) == uct::busy);
}

TEST_CASE("Fabric: a guarded channel gives up a silent peer in time, and not before") {
    FOR_EACH_WIRE;
    const bool is_idle = GENERATE(true, false);
    Pair pair(wire);
    pair.forward.guard();
    pair.network.run_for(30s);
    pair.b.host->mode = Host::Mode::stopped;
    if (!is_idle)
        REQUIRE(pair.a.send(pair.forward));
    CHECK_FALSE(pair.await_failure(pair.a, timeouts.answer - 10ms));
    REQUIRE(pair.await_failure(pair.a, timeouts.keepalive + 1s));
    CHECK(pair.a.failures == std::vector{UCS_ERR_ENDPOINT_TIMEOUT});
    CHECK_THAT(pair.a.reason, Catch::EndsWith("raise THE_SETTING"));

    // The peer was only stopped. It learns that it has been given up, and can connect again.
    pair.b.host->mode = Host::Mode::polls;
    REQUIRE(pair.await_failure(pair.b));
    CHECK(pair.b.failures == std::vector{UCS_ERR_CONNECTION_RESET});
    REQUIRE(pair.b.send(pair.b.to(pair.a)));
    CHECK(pair.network.run_until([&] { return pair.a.received == 1; }));
}

TEST_CASE("Fabric: a guarded channel gives up a port that never answers") {
    FOR_EACH_WIRE;
    Network network(wire);
    Node a(network);
    a.host->channel_to(99).guard();
    REQUIRE(a.send(a.host->channel_to(99)));
    network.run_for(timeouts.answer);
    CHECK(a.failures.empty());
    network.run_for(1s);
    CHECK(a.failures == std::vector{UCS_ERR_UNREACHABLE});
}

TEST_CASE("Fabric: without a guard, a channel waits for a stopped peer for as long as it takes") {
    FOR_EACH_WIRE;
    const bool has_connected = GENERATE(true, false);
    Network network(wire);
    Node a(network);
    Node b(network);
    if (has_connected) {
        REQUIRE(a.send(a.to(b)));
        network.run_for(1s);
    }
    b.host->mode = Host::Mode::stopped;
    REQUIRE(a.send(a.to(b)));
    const Capture warning;
    network.run_for(300s);
    CHECK(a.host->datagrams_sent < 700);
    b.host->mode = Host::Mode::polls;
    CHECK(network.run_until([&] { return b.received == a.sent; }));
    CHECK(a.failures.empty());
}

TEST_CASE("Fabric: time in which a process is stopped is not held against its peer") {
    FOR_EACH_WIRE;
    Pair pair(wire);
    pair.forward.guard();
    pair.b.host->mode = Host::Mode::stopped;
    pair.network.run_for(4s);
    pair.network.step(1h);
    pair.network.run_for(1s);
    pair.b.host->mode = Host::Mode::polls;
    CHECK_FALSE(pair.await_failure(pair.a, 20s));
}

TEST_CASE("Fabric: a peer that runs but has missed a frame fails a channel that repeats nothing") {
    Pair pair(Wire::lossless);
    pair.network.faults.loss = 1;
    REQUIRE(pair.a.send(pair.forward));
    pair.network.faults.loss = 0;
    const Capture warning;
    REQUIRE(pair.await_failure(pair.a, 300s));
    CHECK(pair.a.failures == std::vector{UCS_ERR_ENDPOINT_TIMEOUT});
    CHECK_THAT(pair.a.reason, Catch::Contains("has lost a message"));
}

TEST_CASE("Fabric: a peer's new channel ends the one that it has given up") {
    FOR_EACH_WIRE;
    Pair pair(wire);
    pair.network.faults.loss = 1;
    pair.forward.end(UCS_ERR_CANCELED);
    pair.network.faults.loss = 0;
    REQUIRE(pair.a.send(pair.a.to(pair.b)));
    REQUIRE(pair.network.run_until([&] { return pair.b.received == 2; }, 1s));
    REQUIRE(pair.await_failure(pair.b, 10ms));
    CHECK(pair.b.failures == std::vector{UCS_ERR_CONNECTION_RESET});
}

TEST_CASE("Fabric: a hang-up or a closing port is reported once, after all that was sent") {
    FOR_EACH_WIRE;
    const bool destroys = GENERATE(true, false);
    Pair pair(wire, GENERATE(range(1U, 11U)));
    pair.network.faults = faults_of(wire);
    pair.b.refuses = true;
    REQUIRE(pair.a.fill(pair.forward) > 0);
    if (destroys) {
        pair.a.host.reset();
    } else {
        REQUIRE(pair.forward.hang_up());
        CHECK_FALSE(pair.a.send(pair.forward));
        REQUIRE(pair.await_failure(pair.a, 200s));
        CHECK(pair.a.failures == std::vector{UCS_ERR_CONNECTION_RESET});
    }
    CHECK_FALSE(pair.await_failure(pair.b, 1s));
    pair.b.refuses = false;
    REQUIRE(pair.await_failure(pair.b, 1s));
    pair.network.run_for(1s);
    CHECK(pair.b.failures == std::vector{UCS_ERR_CONNECTION_RESET});
    CHECK(pair.b.received_at_failure == pair.a.sent);
    CHECK_FALSE(pair.b.host->needs_polling(false));
}

TEST_CASE("Fabric: a closing port lingers only while a message is unacknowledged") {
    FOR_EACH_WIRE;
    Pair pair(wire);
    ucs::Duration expected = 0s;
    SECTION("The peer answers") {}
    SECTION("The peer is stopped, and has everything") {
        pair.b.host->mode = Host::Mode::stopped;
        expected = fabric::goodbye_timeout;
    }
    SECTION("The peer is stopped, and lacks a message") {
        pair.b.host->mode = Host::Mode::stopped;
        REQUIRE(pair.a.send(pair.forward));
        expected = timeouts.linger;
    }
    const ucs::Time start = pair.network.now;
    pair.a.host.reset();
    CHECK(pair.network.now - start >= expected);
    CHECK(pair.network.now - start <= expected + 20ms);
}

TEST_CASE("Fabric: a peer that breaks the protocol is failed") {
    FOR_EACH_WIRE;
    Pair pair(wire);
    SECTION("A frame is too short") {
        forge(pair, 1, {}, 4);
    }
    SECTION("A header is longer than its frame") {
        forge(pair, 1, {.header_size = 16}, 16);
    }
    SECTION("A header is over the limit") {
        forge(pair, 1, {.header_size = uct::max_header + 1}, 200);
    }
    SECTION("It returns credit that it never had") {
        forge(pair, 1, {.delivered = 1}, 8);
    }
    SECTION("A control frame is unknown") {
        forge(pair, 1, {.kind = UINT8_MAX}, 8);
    }
    SECTION("A goodbye counts fewer messages than have come") {
        forge(pair, 1, {.kind = fabric::Frame::goodbye, .header_size = 4}, 16);
    }
    SECTION("It sends past its credit") {
        pair.b.refuses = true;
        for (std::uint16_t number = 1; number <= fabric::Frame::window + 1; ++number)
            forge(pair, number, {}, 8);
        pair.network.run_for(1s);
        pair.b.refuses = false;
    }
    REQUIRE(pair.await_failure(pair.b, 1s));
    CHECK(pair.b.failures == std::vector{UCS_ERR_IO_ERROR});
}

TEST_CASE("Fabric: recovery knows what is unacknowledged, and when the peer's host is silent") {
    Network network(Wire::lossy);
    network.recovers = true;
    Node a(network);
    Node b(network);
    uct::Recovery& recovery = *a.to(b).capabilities().recovery;
    const auto count_silences = [&] {
        int count = 0;
        for (int look = 0; look < 10; ++look, network.run_for(100ms))
            count += recovery.is_unanswered() ? 1 : 0;
        return count;
    };
    CHECK(count_silences() == 0);
    // First while it connects, and then when it is open.
    for (int round = 0; round < 2; ++round) {
        network.faults.loss = 1;
        REQUIRE((a.send(a.to(b)) && a.send(a.to(b))));
        CHECK(count_silences() >= 9);
        CHECK(recovery.unacknowledged().messages == 2);
        network.faults.loss = 0;
        network.run_for(1s);
        CHECK(recovery.unacknowledged().messages == 0);
        CHECK(count_silences() == 0);
    }
    CHECK(b.received == 4);
}

TEST_CASE("Fabric: a broken path is told from a peer that has left") {
    Network network(Wire::lossy);
    network.recovers = true;
    Node a(network);
    Node b(network);
    REQUIRE(a.send(a.to(b)));
    network.run_for(1s);
    const auto leave_unpolled = [&](std::uint64_t number, std::size_t header_size = 8) {
        fabric::Buffer* frame = fabric::make_frame({1, ucs::bytes_of(number), {}});
        frame->size -= static_cast<std::uint32_t>(8 - header_size);
        static_cast<Lossy&>(b.to(a)).unpolled.push_new(*frame);
    };
    Cause expected = Cause::broken;
    std::uint64_t messages = 1;

    SECTION("It is severed, and the two connect again") {
        const std::size_t datagrams = a.host->datagrams_sent;
        a.to(b).sever();
        REQUIRE(network.run_until([&] { return !a.causes.empty(); }, 1ms));
        CHECK(a.causes == std::vector{Cause::broken});
        CHECK(a.host->datagrams_sent == datagrams);
        REQUIRE(a.send(a.to(b)));
        REQUIRE(network.run_until([&] { return b.received == 2; }, 1s));
        ++messages;
    }
    SECTION("It goes silent, with messages still in the device") {
        b.to(a).guard();
        network.faults.loss = 1;
        leave_unpolled(messages++);
        leave_unpolled(messages++);
    }
    SECTION("One of those is malformed") {
        leave_unpolled(messages++);
        leave_unpolled(messages, 4);
        leave_unpolled(messages);
        b.to(a).break_off(UCS_ERR_IO_ERROR);
        expected = Cause::final;
    }
    SECTION("It is severed during a delivery") {
        leave_unpolled(messages++);
        leave_unpolled(messages);
        fabric::Channel& channel = b.to(a);
        b.after_message = [&] { channel.sever(); };
        channel.break_off(UCS_ERR_IO_ERROR);
        network.run_for(1s);
    }
    SECTION("The peer hangs up") {
        a.to(b).hang_up();
        expected = Cause::final;
    }
    REQUIRE(network.run_until([&] { return !b.causes.empty(); }));
    CHECK(b.causes == std::vector{expected});
    CHECK(b.received == messages);
    CHECK(b.wrong == 0);
}

} // namespace weft::test::scripted_fabric
