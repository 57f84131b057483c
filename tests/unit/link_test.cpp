// The reliability of UD, with a fake clock and a network that misbehaves by a seed.

#include "tests/support/catch.hpp"
#include "transports/fabric/link.hpp"

#include <map>
#include <random>

using namespace weft;
using namespace std::chrono_literals;
using fabric::Buffer;
using fabric::Link;
using fabric::LinkHeader;

namespace {

constexpr std::size_t datagram_body = 200;
constexpr ucs::Duration one_way = 5us;

struct Faults {
    double loss = 0;
    double duplication = 0;
    double reordering = 0;
    double no_room = 0;
};

/// Two ends, each of which checks that the other's messages come once, whole and in order.
class Network {
public:
    class End final : public Link::Wire {
    public:
        End(Network& network, std::uint32_t first)
            : link(*this, datagram_body, first), network_(network) {}

        void send(std::size_t size) {
            std::vector<std::byte> bytes(size, static_cast<std::byte>(sent));
            std::memcpy(bytes.data(), &sent, sizeof sent);
            ++sent;
            sizes_.push_back(size);
            REQUIRE(link.push(*Buffer::copy_of(bytes), true));
        }

        bool transmit(const LinkHeader& header, ucs::Bytes body) noexcept override {
            if (network_.happens(network_.faults.no_room))
                return false;
            ++(body.empty() ? acknowledgements : datagrams);
            oversized += body.size() > datagram_body ? 1 : 0;
            if (!body.empty() && std::exchange(drop_next, false))
                return true;
            network_.launch({other, header, {body.begin(), body.end()}});
            return true;
        }

        void receive(Buffer& message) noexcept override {
            const bool right = message.size == other->sizes_[received] &&
                               ucs::read_as<std::uint32_t>(message.bytes().first(4)) == received &&
                               message.bytes().back() == static_cast<std::byte>(received);
            wrong += right ? 0 : 1;
            ++received;
            message.release();
        }

        Link link;
        End* other = nullptr;
        std::uint32_t sent = 0;
        std::uint32_t received = 0;
        std::size_t wrong = 0;
        std::size_t oversized = 0;
        std::size_t datagrams = 0;
        std::size_t acknowledgements = 0;
        bool drop_next = false;

    private:
        Network& network_;
        std::vector<std::size_t> sizes_;
    };

    explicit Network(Faults chosen = {}, std::uint32_t first = 0, unsigned seed = 1)
        : faults(chosen), random(seed), a(*this, first), b(*this, first) {
        a.other = &b;
        b.other = &a;
    }

    /// Goes on to the next thing that happens. False if nothing ever will.
    bool step() {
        const ucs::Time timer = std::min(a.link.serve(now), b.link.serve(now));
        const ucs::Time next = flying_.empty() ? timer : std::min(timer, flying_.begin()->first);
        if (next == ucs::never)
            return false;
        now = std::max(now, next);
        while (!flying_.empty() && flying_.begin()->first <= now) {
            const Datagram datagram = flying_.extract(flying_.begin()).mapped();
            broken |=
                !datagram.to->link.receive(datagram.header, *Buffer::copy_of(datagram.body), now);
        }
        return true;
    }

    void run_out() {
        for (int steps = 0; step();)
            if (++steps > 1'000'000)
                FAIL("the link never comes to rest");
    }

    Faults faults;
    std::mt19937_64 random;
    ucs::Time now{1s};
    bool broken = false;
    End a;
    End b;

private:
    struct Datagram {
        End* to;
        LinkHeader header;
        std::vector<std::byte> body;
    };

    bool happens(double chance) { return std::uniform_real_distribution<>()(random) < chance; }

    void launch(const Datagram& datagram) {
        for (int copies = happens(faults.duplication) ? 2 : 1; copies > 0; --copies)
            if (!happens(faults.loss))
                flying_.emplace(now + one_way +
                                    (happens(faults.reordering)
                                         ? static_cast<long>(random() % 5000) * 1us
                                         : 0us),
                                datagram);
    }

    std::multimap<ucs::Time, Datagram> flying_;
};

void stream(Network& network, std::uint32_t count) {
    for (const std::uint32_t end = network.a.sent + count; network.a.sent < end; network.step())
        while (network.a.link.has_room() && network.a.sent < end)
            network.a.send(100);
    network.run_out();
}

} // namespace

TEST_CASE("A link delivers each message once and in order, whatever happens to its datagrams") {
    const Faults faults =
        GENERATE(Faults{}, Faults{.loss = 0.05}, Faults{.loss = 0.4}, Faults{.duplication = 0.3},
                 Faults{.reordering = 0.3}, Faults{0.1, 0.1, 0.1, 0.2});
    const std::uint32_t first = GENERATE(0U, UINT32_MAX - 300, INT32_MAX - 300U);
    const unsigned seed = GENERATE(1, 2);
    CAPTURE(faults.loss, faults.duplication, faults.reordering, first, seed);
    Network network(faults, first, seed);
    constexpr std::uint32_t count = 600;
    while (network.a.sent < count || network.b.sent < count) {
        for (Network::End* end : {&network.a, &network.b})
            for (int burst = static_cast<int>(network.random() % 8);
                 burst > 0 && end->link.has_room(); --burst)
                end->send(5 + network.random() %
                                  (network.random() % 16 == 0 ? Link::max_message - 5 : 150));
        network.step();
    }
    network.run_out();
    CHECK_FALSE(network.broken);
    for (const Network::End* end : {&network.a, &network.b}) {
        CHECK(end->received == end->other->sent);
        CHECK(end->link.acknowledged() == end->sent);
        CHECK(end->wrong + end->oversized == 0);
        CHECK(end->link.is_quiet());
    }
}

TEST_CASE("An acknowledgement rides on an answer, and otherwise follows after a delay") {
    Network network;
    for (int round = 0; round < 100; ++round) {
        for (Network::End* end : {&network.a, &network.b}) {
            end->send(8);
            network.step();
        }
    }
    CHECK(network.a.acknowledgements + network.b.acknowledgements == 0);
    const ucs::Time last_arrival = network.now;
    network.run_out();
    CHECK(network.a.acknowledgements == 1);
    CHECK(network.now == last_arrival + Link::acknowledgement_delay + one_way);
}

TEST_CASE("A hastened acknowledgement takes one round trip") {
    Network network;
    const ucs::Time start = network.now;
    network.a.send(8);
    if (GENERATE(false, true))
        network.a.link.serve(network.now);
    network.a.link.request_ack();
    network.run_out();
    CHECK(network.now == start + 2 * one_way);
}

TEST_CASE("A stream needs few acknowledgements, and never waits for a delayed one") {
    Network network;
    const ucs::Time start = network.now;
    stream(network, 5000);
    CHECK(network.a.datagrams == 5000);
    CHECK(network.b.acknowledgements < 5000 / 10);
    CHECK(network.a.link.window() == Link::max_window);
    CHECK(network.now - start < 5000 / 20 * 2 * one_way + Link::acknowledgement_delay);
}

TEST_CASE("A gap is filled without a time-out, by one datagram, and halves the window") {
    Network network;
    stream(network, 200);
    const ucs::Time start = network.now;
    network.a.drop_next = true;
    for (int i = 0; i < 10; ++i)
        network.a.send(8);
    network.run_out();
    CHECK(network.b.received == 210);
    CHECK(network.a.link.take_repeats() == 1);
    CHECK(network.now - start == 4 * one_way);
    CHECK(network.a.link.window() == Link::max_window / 2);
    stream(network, 3000);
    CHECK(network.a.link.window() == Link::max_window);
}

TEST_CASE("Time-outs back off while an answer is awaited, and any answer ends that") {
    Network network;
    stream(network, 10);
    network.faults.loss = 1;
    const bool idle = GENERATE(false, true);
    if (idle)
        network.a.link.probe();
    else
        network.a.send(8);
    const ucs::Time start = network.now;
    const std::size_t before = network.a.datagrams + network.a.acknowledgements;
    while (network.now - start < 10s)
        REQUIRE(network.step());
    CHECK(network.a.link.awaits_answer());
    CHECK(network.a.datagrams + network.a.acknowledgements - before < 35);

    network.faults.loss = 0;
    network.run_out();
    CHECK_FALSE(network.a.link.awaits_answer());
    CHECK(network.b.received == network.a.sent);
}

TEST_CASE("A side that is short of time repeats often, however far it had backed off") {
    Network network;
    network.faults.loss = 1;
    network.a.send(8);
    for (const ucs::Time until = network.now + 2s; network.now < until;)
        REQUIRE(network.step());
    network.a.link.serve(network.now);

    const ucs::Time start = network.now;
    const std::size_t before = network.a.datagrams;
    network.a.link.limit_timeouts(25ms, start);
    while (network.a.datagrams - before < 10)
        REQUIRE(network.step());
    CHECK(network.now - start <= 11 * 25ms);

    network.faults.loss = 0;
    network.run_out();
    CHECK(network.b.received == 1);
}

TEST_CASE("A link refuses a message that never ends, and ignores numbers from nowhere") {
    Network network;
    const std::vector<std::byte> body(datagram_body);
    Link& link = network.b.link;
    CHECK(link.receive({1000, 77, ~std::uint64_t{0}}, *Buffer::copy_of(body), network.now));
    CHECK(network.b.received == 0);
    std::uint32_t taken = 0;
    while (link.receive({taken, 0, LinkHeader::data | LinkHeader::more}, *Buffer::copy_of(body),
                        network.now))
        REQUIRE(++taken * datagram_body <= Link::max_message);
}
