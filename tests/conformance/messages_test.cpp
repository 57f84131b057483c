// What every transport promises about messages.

#include "tests/conformance/station.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/module.hpp"

#include <poll.h>

#include <algorithm>

using namespace weft;
using namespace weft::test;

namespace {

bool same(const Received& got, uct::Kind kind, const Data& header, const Data& payload) {
    return got.kind == kind && got.header == header && got.payload == payload;
}

void send_numbered(const Link& link, std::size_t number, std::size_t size) {
    REQUIRE(eventually([&] { return try_send(link.forward(), 1, {}, pattern(size, number)); }));
}

bool readable(int fd) {
    pollfd entry{fd, POLLIN, 0};
    return ::poll(&entry, 1, 0) == 1;
}

} // namespace

TEST_CASE("messages of every size arrive whole and in order") {
    FOR_EACH_SUBJECT;
    const Link link(subject);
    const std::size_t max_payload = link.forward().attributes().max_payload;
    REQUIRE(max_payload >= uct::least_max_payload);
    std::mt19937_64 random(7);
    std::deque<Received> expected;
    std::size_t wrong = 0;
    const auto take_arrivals = [&] {
        link.progress();
        for (auto& arrived = link.b().received; !arrived.empty(); arrived.pop_front()) {
            const Received& sent = expected.at(0);
            wrong += same(arrived.front(), sent.kind, sent.header, sent.payload) ? 0 : 1;
            expected.pop_front();
        }
        return expected.empty();
    };

    for (std::size_t i = 0; i < 4000; ++i) {
        const std::size_t limits[] = {0, 64, 64, 300, max_payload};
        const std::size_t size = i % 97 == 0 ? max_payload : random() % (limits[i % 5] + 1);
        const Received message{nullptr, static_cast<uct::Kind>(i % uct::first_transport_kind),
                               pattern(random() % (uct::max_header + 1), i),
                               pattern(std::min(size, max_payload), ~i)};
        while (!try_send(link.forward(), message.kind, message.header, message.payload))
            take_arrivals();
        expected.push_back(message);
    }
    CHECK(eventually(take_arrivals));
    CHECK(wrong == 0);
}

TEST_CASE("a payload may be shorter than its reservation") {
    FOR_EACH_SUBJECT;
    const Link link(subject);
    const std::size_t reserved = link.forward().attributes().max_payload - 64;
    for (std::size_t i = 0; i < 100; ++i) {
        const Data payload = pattern(i * 37 % 190, i);
        uct::Reservation room;
        REQUIRE(eventually([&] { return bool(room = link.forward().reserve(0, reserved)); }));
        std::copy(payload.begin(), payload.end(), room.payload);
        link.forward().commit(2, 0, payload.size());
        REQUIRE(eventually([&] { return link.progress(), link.b().received.size() > i; }));
        REQUIRE(same(link.b().received.back(), 2, {}, payload));
    }
}

TEST_CASE("a channel that nobody drains turns busy, and recovers") {
    FOR_EACH_SUBJECT;
    const Link link(subject);
    const std::size_t size = GENERATE(0, 200);
    std::size_t sent = 0;
    for (int refusals = 0; refusals < 100 && sent < 4'000'000;)
        try_send(link.forward(), 1, {}, pattern(size, sent)) ? ++sent : ++refusals;
    REQUIRE(sent < 4'000'000);
    REQUIRE(eventually([&] { return link.progress(), link.b().received.size() == sent; }));
    send_numbered(link, sent, size);
    REQUIRE(eventually([&] { return link.progress(), link.b().received.size() > sent; }));
    std::size_t wrong = 0;
    for (std::size_t i = 0; i <= sent; ++i)
        wrong += same(link.b().received[i], 1, {}, pattern(size, i)) ? 0 : 1;
    CHECK(wrong == 0);
}

TEST_CASE("a refused message is delivered again, and nothing overtakes it") {
    FOR_EACH_SUBJECT;
    const Link link(subject);
    for (std::size_t i = 0; i < 40; i += 2) {
        link.b().refusing = true;
        send_numbered(link, i, 100);
        send_numbered(link, i + 1, 100);
        for (int poll = 0; poll < 10; ++poll)
            link.progress();
        link.b().refusing = false;
        REQUIRE(eventually([&] { return link.progress(), link.b().received.size() == i + 2; }));
        REQUIRE(link.b().received[i].payload == pattern(100, i));
        REQUIRE(link.b().received[i + 1].payload == pattern(100, i + 1));
    }
}

TEST_CASE("a pair of ports has one channel, which the side that didn't connect can answer on") {
    FOR_EACH_SUBJECT;
    const Link link(subject);
    CHECK(&link.a().port->connect(link.b().port->address()) == &link.forward());
    send_numbered(link, 0, 8);
    // Only the receiver polls: a committed message needs nothing more from its sender.
    REQUIRE(eventually([&] { return link.b().port->progress(), !link.b().received.empty(); }));
    uct::Channel& back = *link.b().received.front().from;
    link.b().received.clear();
    REQUIRE(eventually([&] { return try_send(back, 3, pattern(8, 1), {}); }));
    REQUIRE(eventually([&] { return link.a().port->progress(), !link.a().received.empty(); }));
    CHECK(link.a().received.front().from == &link.forward());
    CHECK(&link.backward() == &back);
    Waiter flushed;
    CHECK(eventually([&] { return back.flush(flushed) == uct::done; }));
}

TEST_CASE("an address that is malformed, or whose port is gone, is refused") {
    FOR_EACH_SUBJECT;
    const Link link(subject);
    Data stale;
    {
        const Station gone(link.domain());
        stale.assign(gone.port->address().begin(), gone.port->address().end());
    }
    if (link.domain().attributes().needs_handshake() && module_under_test().empty()) {
        uct::Channel& channel = link.a().port->connect(stale);
        channel.capabilities().connection->guard();
        CHECK(try_send(channel, 1, {}, {}));
        CHECK(eventually([&] { return link.a().poll_and_tick(), !link.a().failures.empty(); }));
        CHECK(link.a().failures == std::vector{UCS_ERR_UNREACHABLE});
    } else {
        CHECK_THROWS_AS(link.a().port->connect(stale), ucs::Error);
    }
    CHECK_THROWS_AS(link.a().port->connect(pattern(3, 0)), ucs::Error);
    CHECK_THROWS_AS(link.a().port->connect(pattern(stale.size(), 0)), ucs::Error);
}

TEST_CASE("messages outlive their sender, whose end is reported once, after them") {
    FOR_EACH_SUBJECT;
    if (subject.loopback)
        return;
    Link link(subject);
    std::size_t sent = 0;
    for (int attempt = 0; attempt < 100; ++attempt)
        sent += try_send(link.forward(), 1, {}, pattern(100, sent)) ? 1 : 0;
    link.destroy_a();
    Station& b = link.b();
    REQUIRE(eventually([&] { return b.poll_and_tick(), !b.failures.empty(); }));
    for (int i = 0; i < 20; ++i)
        b.poll_and_tick();
    CHECK(b.failures == std::vector{UCS_ERR_CONNECTION_RESET});
    REQUIRE(b.received_before_failure == sent);
    CHECK(b.received.back().payload == pattern(100, sent - 1));
}

TEST_CASE("an armed port is quiet until a message comes, and can't be armed over one") {
    FOR_EACH_SUBJECT;
    if (!subject.can_sleep)
        return;
    const Link link(subject, {}, {.wakeup = true});
    uct::Port& port = *link.b().port;
    for (std::size_t i = 0; i < 40; ++i) {
        REQUIRE(eventually([&] { return port.progress() == 0 && port.arm() == uct::done; }));
        REQUIRE(!readable(port.event_fd()));
        send_numbered(link, i, 8);
        REQUIRE(eventually([&] { return readable(port.event_fd()); }));
        REQUIRE(port.arm() == uct::busy);
        REQUIRE(eventually([&] { return port.progress(), link.b().received.size() > i; }));
    }
}
