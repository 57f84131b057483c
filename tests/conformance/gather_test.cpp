// What a transport promises if it sends from where the bytes lie, or takes time to connect.

#include "tests/conformance/station.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/module.hpp"

#include <cstring>
#include <thread>

using namespace weft;
using namespace weft::test;

namespace {

/// Cuts bytes into pieces of up to `longest`, some of them empty.
std::vector<iovec> cut_up(Data& data, std::size_t longest, std::mt19937_64& random) {
    std::vector<iovec> pieces;
    for (std::size_t offset = 0; offset < data.size(); offset += pieces.back().iov_len)
        pieces.push_back({&data[offset], std::min(random() % (longest + 1), data.size() - offset)});
    return pieces;
}

std::uint64_t position_in(ucs::Bytes header) {
    return *ucs::read_as<std::uint64_t>(header.last(sizeof(std::uint64_t)));
}

} // namespace

TEST_CASE("a gathered payload arrives whole and in order, placed or not") {
    FOR_EACH_SUBJECT;
    const Link link(subject);
    if (!link.forward().attributes().gathers)
        return;
    const std::size_t longest_piece = GENERATE(50, 100'000);
    const int placing = GENERATE(0, 1, 2); // never, now and then, always
    std::mt19937_64 random(longest_piece + placing);
    Data source = pattern(3'000'001, 1);
    Data target(source.size());
    std::vector<iovec> from = cut_up(source, longest_piece, random);
    std::vector<iovec> to = cut_up(target, longest_piece, random);
    uct::RegionWalker reader;
    uct::RegionWalker writer;

    Station& b = link.b();
    std::size_t arrived = 0;
    std::size_t marks = 0;
    std::size_t misplaced = 0;
    const auto take_messages = [&] {
        for (; !b.received.empty(); b.received.pop_front()) {
            const Received& got = b.received.front();
            misplaced += position_in(got.header) != arrived ? 1 : 0;
            marks += got.kind == 2 ? 1 : 0;
            std::ranges::copy(got.payload, target.begin() + static_cast<std::ptrdiff_t>(arrived));
            arrived += got.payload.size();
        }
    };
    b.placer = [&](ucs::Bytes header, std::size_t size) {
        take_messages();
        if (placing == 0 || (placing == 1 && random() % 2 == 0))
            return uct::Slice{};
        return uct::Slice{{to.data(), to.size(), target.size()},
                          position_in(header),
                          1 + random() % size,
                          &writer};
    };
    b.after_placing = [&](ucs::Bytes header, std::size_t size) {
        misplaced += position_in(header) != std::exchange(arrived, arrived + size) ? 1 : 0;
    };

    // A short message follows each long one, and must come just there.
    std::size_t marks_sent = 0;
    for (std::array<std::uint64_t, 2> header{7, 0}; header[1] < source.size(); ++marks_sent) {
        const uct::Slice slice{{from.data(), from.size(), source.size()},
                               header[1],
                               std::min(1 + random() % 300'000, source.size() - header[1]),
                               &reader};
        std::size_t size = 0;
        REQUIRE(eventually([&] {
            return (size = link.forward().capabilities().gather->send_from(1, ucs::bytes_of(header),
                                                                           slice)) != 0 ||
                   (link.progress(), false);
        }));
        header[1] += size;
        REQUIRE(eventually(
            [&] { return link.forward().send(2, header[1], {}) || (link.progress(), false); }));
    }
    REQUIRE(eventually([&] { return link.progress(), take_messages(), marks == marks_sent; }));
    CHECK(misplaced == 0);
    CHECK((target == source));
    CHECK(uct::has_sent_all(link.forward()));
}

TEST_CASE("what a channel took while it failed to connect can go another way") {
    FOR_EACH_SUBJECT;
    const Link link(subject);
    // A module knows at once whether it reaches a port.
    if (!link.domain().attributes().needs_handshake() || !module_under_test().empty())
        return;
    Data stale;
    {
        const Station gone(link.domain());
        stale.assign(gone.port->address().begin(), gone.port->address().end());
    }
    uct::Channel& doomed = link.a().port->connect(stale);
    CHECK(uct::is_connecting(doomed));
    std::size_t taken = 0;
    while (try_send(doomed, 1, pattern(taken % 20, taken), pattern(taken * 7, taken)))
        ++taken;
    REQUIRE(taken > 0);
    CHECK_FALSE(uct::has_sent_all(doomed));

    // By way of another that is connecting, and has a message of its own.
    Data also_stale;
    {
        const Station gone(link.domain());
        also_stale.assign(gone.port->address().begin(), gone.port->address().end());
    }
    uct::Channel& next = link.a().port->connect(also_stale);
    REQUIRE(try_send(next, 2, {}, pattern(4000, 0)));
    CHECK(doomed.capabilities().connection->hand_over(next) == uct::done);
    CHECK(next.capabilities().connection->hand_over(link.forward()) == uct::done);
    REQUIRE(eventually([&] { return link.progress(), !link.b().received.empty(); }));
    link.b().received.pop_front();
    REQUIRE(eventually([&] { return link.progress(), link.b().received.size() == taken; }));
    for (std::size_t i = 0; i < taken; ++i)
        CHECK(link.b().received[i].payload == pattern(i * 7, i));
    CHECK(link.forward().capabilities().connection->hand_over(link.forward()) == uct::busy);
}

TEST_CASE("hanging up ends a channel on both sides, after what was sent") {
    FOR_EACH_SUBJECT;
    const Link link(subject);
    REQUIRE(eventually([&] { return try_send(link.forward(), 1, {}, {}); }));
    uct::ConnectionControl* connection = link.forward().capabilities().connection;
    if (connection == nullptr || !connection->hang_up())
        return;
    CHECK_FALSE(try_send(link.forward(), 1, {}, {}));
    REQUIRE(eventually(
        [&] { return link.progress(), !link.a().failures.empty() && !link.b().failures.empty(); }));
    CHECK(link.b().received_before_failure == 1);
    CHECK(link.a().failures == std::vector{UCS_ERR_CONNECTION_RESET});
}

TEST_CASE("what a sender counts as acknowledged is delivered, though its frame is cut short") {
    FOR_EACH_SUBJECT;
    const Link link(subject);
    uct::Channel& channel = link.forward();
    uct::Recovery* recovery = channel.capabilities().recovery;
    if (!channel.attributes().gathers || recovery == nullptr)
        return;
    REQUIRE(try_send(channel, 1, pattern(8, 1), {}));
    REQUIRE(eventually([&] { return link.progress(), !link.b().received.empty(); }));

    // The receiver doesn't poll, so its host takes only a part.
    Data source = pattern(32 * ucs::MiB, 1);
    std::uint64_t sent = 0;
    for (std::size_t size = 1; size != 0 && sent < source.size(); sent += size)
        size = channel.capabilities().gather->send_from(
            1, ucs::bytes_of(sent),
            {{source.data(), 0, source.size()}, sent, source.size() - sent});
    std::size_t in_doubt = SIZE_MAX;
    REQUIRE(eventually([&] {
        std::this_thread::sleep_for(std::chrono::milliseconds(50));
        const std::size_t now = recovery->unacknowledged().bytes;
        return std::exchange(in_doubt, now) == now;
    }));
    in_doubt = recovery->unacknowledged().bytes;
    recovery->sever();
    REQUIRE(eventually([&] { return link.a().port->progress(), !link.a().failures.empty(); }));
    REQUIRE(eventually([&] { return link.b().port->progress(), !link.b().failures.empty(); }));

    std::size_t delivered = 0;
    for (const Received& message : link.b().received)
        delivered += message.payload.size();
    CHECK(delivered < sent);
    CHECK(delivered + in_doubt >= sent);
}
