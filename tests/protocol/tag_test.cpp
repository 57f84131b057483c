// Tagged messages, one at a time.

#include "tests/protocol/support/link.hpp"
#include "tests/support/catch.hpp"

using namespace weft::test;

namespace {

constexpr ucp_tag_t tag = 0xfedc'ba98'7654'3210;

} // namespace

TEST_CASE("A message of any size arrives whole, whether or not it is expected") {
    FOR_EACH_OF(variants());
    const bool expected = GENERATE(true, false);
    const auto errors = GENERATE(UCP_ERR_HANDLING_MODE_NONE, UCP_ERR_HANDLING_MODE_PEER);
    const Link link(variant, {.errors = errors});

    for (const std::size_t size : boundary_sizes()) {
        CAPTURE(expected, errors, size);
        const Buffer out = Buffer::pattern(size, size);
        const Buffer in = Buffer::blank(size + size % 2 * 100); // Odd sizes have room to spare.
        const Operation sending = send(link.endpoint, out, tag);
        if (!expected)
            link.settle();
        const Operation receiving = receive(link.receiver, in, tag);

        CHECK(link.finish(receiving) == UCS_OK);
        CHECK(receiving.tag() == tag);
        CHECK(receiving.length() == size);
        CHECK(in.holds(size, size));
        CHECK(link.finish(sending) == UCS_OK);
        CHECK(out.holds(size));
    }
    CHECK_FALSE(probe(link.receiver, 0, 0));
}

TEST_CASE("Every short length arrives whole") {
    FOR_EACH_OF(transports());
    const Link link(variant);
    for (std::size_t size = 0; size <= 2200; ++size) {
        CAPTURE(size);
        REQUIRE(link.carries(size));
    }
}

TEST_CASE("A buffer may be overwritten as soon as its send is complete") {
    FOR_EACH_OF(variants());
    const Link link(variant);

    for (const std::size_t size : boundary_sizes()) {
        CAPTURE(size);
        Buffer out = Buffer::pattern(size, 1);
        const Buffer in = Buffer::blank(size);
        const Operation receiving = receive(link.receiver, in, tag);
        const Operation sending = send(link.endpoint, out, tag);
        sending.then([&] { out.clear(); });
        if (sending.done())
            out.clear();

        CHECK(link.finish(receiving) == UCS_OK);
        CHECK(link.finish(sending) == UCS_OK);
        CHECK(in.holds(1));
    }
}

TEST_CASE("An empty message needs no buffer") {
    FOR_EACH_OF(variants());
    const Link link(variant);
    const Operation sending = send(link.endpoint, {}, tag);
    const Operation receiving = receive(link.receiver, {}, tag);
    CHECK(link.finish(receiving) == UCS_OK);
    CHECK(receiving.length() == 0);
    CHECK(link.finish(sending) == UCS_OK);
}

TEST_CASE("A receive may be posted while a fragmented message is half arrived") {
    FOR_EACH_OF(remote(transports()));
    const Layout layout = GENERATE(from_range(layouts));
    const std::string how = GENERATE("by tag", "after a probe", "too short");
    CAPTURE(layout, how);
    const Link link(variant.with({{"RNDV_THRESH", "inf"}}));
    REQUIRE(link.works());

    // More than fits on the way. A ring's size follows the processor's cache, up to 4 MiB.
    const Buffer out = Buffer::pattern((variant.is_network() ? 16 : 5) * MiB, 1, Layout::generic);
    const Buffer in = Buffer::blank(how == "too short" ? out.size() - 1 : out.size(), layout);
    const Operation sending = send(link.endpoint, out, tag);
    link.until([&] { return !out.generic().fragments().empty() && probe(link.receiver, tag); });
    Driver{&link.receiver}.settle();
    REQUIRE_FALSE(out.generic().covered(out.size()));

    const Operation receiving = how == "after a probe"
                                    ? receive(link.receiver, in, claim(link.receiver, tag).value())
                                    : receive(link.receiver, in, tag);
    CHECK(link.finish(receiving) == (how == "too short" ? UCS_ERR_MESSAGE_TRUNCATED : UCS_OK));
    CHECK(receiving.length() == out.size());
    CHECK(in.holds(1, how == "too short" ? 0 : out.size()));
    CHECK(link.finish(sending) == UCS_OK);
    CHECK(link.works());
}

TEST_CASE("A synchronous send completes only after a receive has matched it") {
    FOR_EACH_OF(variants());
    const Link link(variant);

    for (const std::size_t size : boundary_sizes()) {
        CAPTURE(size);
        const Buffer out = Buffer::pattern(size, 1);
        const Buffer in = Buffer::blank(size);
        const Operation sending = send_sync(link.endpoint, out, tag);
        link.await_arrival(tag);
        link.settle();
        CHECK_FALSE(sending.done());

        const Operation receiving = receive(link.receiver, in, tag);
        CHECK(link.finish(sending) == UCS_OK);
        CHECK(link.finish(receiving) == UCS_OK);
        CHECK(in.holds(1));
    }
}

TEST_CASE("Synchronous sends complete in the order that they are matched") {
    FOR_EACH_OF(variants());
    const Link link(variant);
    const Operation first = send_sync(link.endpoint, {}, 1);
    const Operation second = send_sync(link.endpoint, {}, 2);

    CHECK(link.finish(receive(link.receiver, {}, 2)) == UCS_OK);
    CHECK(link.finish(second) == UCS_OK);
    CHECK_FALSE(first.done());
    CHECK(link.finish(receive(link.receiver, {}, 1)) == UCS_OK);
    CHECK(link.finish(first) == UCS_OK);
}

TEST_CASE("A probe gives the tag and the full length, and leaves the message") {
    FOR_EACH_OF(variants());
    const Link link(variant);

    for (const std::size_t size : boundary_sizes()) {
        CAPTURE(size);
        const Buffer out = Buffer::pattern(size, 1);
        const Buffer in = Buffer::blank(size);
        const Operation sending = send(link.endpoint, out, tag);
        CHECK_FALSE(probe(link.receiver, tag)); // It makes no progress.
        link.await_arrival(tag);

        CHECK_FALSE(probe(link.receiver, tag ^ 1));
        const Probed found = probe(link.receiver, tag ^ 1, ~ucp_tag_t{1}).value();
        CHECK(found.tag == tag);
        CHECK(found.length == size);

        CHECK(link.finish(receive(link.receiver, in, tag)) == UCS_OK);
        CHECK(in.holds(1));
        CHECK(link.finish(sending) == UCS_OK);
    }
}

TEST_CASE("A message that a probe removed is hidden, and stays valid until it is received") {
    FOR_EACH_OF(variants());
    const bool synchronous = GENERATE(false, true);
    const Link link(variant);
    std::vector<Buffer> outs;
    std::vector<Probed> claimed;
    Operations sends;

    for (const std::size_t size : boundary_sizes()) {
        const Buffer& out = outs.emplace_back(Buffer::pattern(size, size));
        sends.push_back((synchronous ? send_sync : weft::test::send)(link.endpoint, out, tag, {}));
        link.await_arrival(tag);
        claimed.push_back(claim(link.receiver, tag).value());
        CHECK(claimed.back().length == size);
        CHECK_FALSE(probe(link.receiver, 0, 0));
    }
    const Operation bystander = receive(link.receiver, {}, tag);
    CHECK(link.works());

    for (; !claimed.empty(); claimed.pop_back()) {
        const std::size_t size = claimed.back().length;
        CAPTURE(synchronous, size);
        const Buffer in = Buffer::blank(size);
        const Operation receiving = receive(link.receiver, in, claimed.back());
        CHECK(link.finish(receiving) == UCS_OK);
        CHECK(receiving.tag() == tag);
        CHECK(in.holds(size));
    }
    CHECK(link.finish(sends) == UCS_OK);
    CHECK_FALSE(bystander.done());
}

TEST_CASE("A receive that is too short gets the full length and no bytes, and the send succeeds") {
    FOR_EACH_OF(variants());
    const std::string when = GENERATE("expected", "unexpected", "after a probe");
    const bool synchronous = GENERATE(false, true);
    const Link link(variant);

    for (const std::size_t size : typical_sizes) {
        CAPTURE(when, synchronous, size);
        const Buffer out = Buffer::pattern(size + 1, 1);
        const Buffer in = Buffer::blank(size);
        const Operation sending =
            synchronous ? send_sync(link.endpoint, out, tag) : send(link.endpoint, out, tag);
        if (when != "expected")
            link.await_arrival(tag);
        const Operation receiving =
            when == "after a probe" ? receive(link.receiver, in, claim(link.receiver, tag).value())
                                    : receive(link.receiver, in, tag);

        CHECK(link.finish(receiving) == UCS_ERR_MESSAGE_TRUNCATED);
        CHECK(receiving.tag() == tag);
        CHECK(receiving.length() == size + 1);
        CHECK(link.finish(sending) == UCS_OK);
        CHECK(link.carries(size + 1));
        CHECK(in.untouched());
    }
    CHECK_FALSE(probe(link.receiver, 0, 0));
}

TEST_CASE("Cancelling an unmatched receive ends it inside the call") {
    FOR_EACH_OF(transports());
    const ucp_tag_t mask = GENERATE(exact, ucp_tag_t{0xff}, ucp_tag_t{0});
    const Link link(variant);
    const Buffer out = Buffer::pattern(8, 1);
    const Buffer unused = Buffer::blank(8);
    const Buffer in = Buffer::blank(8);
    const Operation cancelled = receive(link.receiver, unused, tag, mask);
    const Operation kept = receive(link.receiver, in, tag, mask);

    cancelled.cancel();
    CHECK(cancelled.status() == UCS_ERR_CANCELED);
    cancelled.cancel();
    CHECK(cancelled.callbacks() == 1);

    CHECK(link.finish(send(link.endpoint, out, tag)) == UCS_OK);
    CHECK(link.finish(kept) == UCS_OK);
    CHECK(in.holds(1));
    CHECK(unused.untouched());
}

TEST_CASE("Cancelling a send, or a receive that is matched or complete, does nothing") {
    FOR_EACH_OF(variants());
    const Link link(variant);

    for (const std::size_t size : typical_sizes) {
        CAPTURE(size);
        const Buffer out = Buffer::pattern(size, 1);
        const Buffer in = Buffer::blank(size);
        const Operation sending = send_sync(link.endpoint, out, tag);
        sending.cancel();
        link.await_arrival(tag);
        const Operation receiving =
            receive(link.receiver, in, tag, exact, {.attributes = UCP_OP_ATTR_FLAG_NO_IMM_CMPL});

        link.until([&] {
            sending.cancel();
            receiving.cancel();
            return sending.done() && receiving.done();
        });
        CHECK(sending.status() == UCS_OK);
        CHECK(receiving.status() == UCS_OK);
        CHECK(in.holds(1));
    }
}
