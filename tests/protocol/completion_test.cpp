// What a call returns when it can finish at once, and what a callback may do.

#include "tests/protocol/support/inbox.hpp"
#include "tests/protocol/support/link.hpp"
#include "tests/support/catch.hpp"

#include <deque>

using namespace weft::test;

namespace {

constexpr Options never_null{.attributes = UCP_OP_ATTR_FLAG_NO_IMM_CMPL};
constexpr Options now_or_never{.attributes = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL};

/// The older callbacks take no argument of the caller's.
struct {
    int calls;
    void* request;
    ucs_status_t status;
    ucp_tag_recv_info_t info;
} latest;

void on_send(void* request, ucs_status_t status) {
    latest = {latest.calls + 1, request, status};
}

void on_receive(void* request, ucs_status_t status, ucp_tag_recv_info_t* info) {
    latest = {latest.calls + 1, request, status, *info};
}

/// A connected link on which a short message has arrived, with tag 1.
struct Arrived : Link {
    explicit Arrived(const Variant& variant) : Link(variant) {
        expect_ok(finish(send(endpoint, out, 1)));
        await_arrival(1);
        latest = {};
    }

    Buffer out = Buffer::pattern(8, 1);
    Buffer in = Buffer::blank(16);
};

} // namespace

TEST_CASE("A short send on a connected endpoint returns null and has no callback") {
    FOR_EACH_OF(transports());
    const Arrived link(variant);
    const Buffer& out = link.out;
    Inbox inbox(link.receiver);
    inbox.listen(0);
    // On a network, the later sends of a burst wait to leave together.
    const auto ends_at_once = [&](const void* result) {
        if (variant.is_network())
            link.settle();
        return result == nullptr;
    };

    CHECK(ends_at_once(send(link.endpoint, out, 2).request()));
    CHECK(ends_at_once(send_am(link.endpoint, 0, "header", out).request()));
    CHECK(ends_at_once(
        ucp_tag_send_nb(link.endpoint, out.data(), out.size(), byte_type, 2, on_send)));
    CHECK(ends_at_once(
        ucp_am_send_nb(link.endpoint, 0, out.data(), out.size(), byte_type, on_send, 0)));
    link.until([&] { return inbox.has(2); });
    CHECK(latest.calls == 0);
}

TEST_CASE("A receive of a message that has arrived returns null and fills in recv_info") {
    FOR_EACH_OF(transports());
    const bool claimed = GENERATE(false, true);
    const Options options = GENERATE(Options(), now_or_never);
    const Arrived link(variant);

    const Operation receiving =
        claimed ? receive(link.receiver, link.in, claim(link.receiver, 0, 0).value(), options)
                : receive(link.receiver, link.in, 0, 0, options);
    CHECK(receiving.request() == nullptr);
    CHECK(receiving.status() == UCS_OK);
    CHECK(receiving.tag() == 1);
    CHECK(receiving.length() == 8);
    CHECK(link.in.holds(1, 8));
}

TEST_CASE("With NO_IMM_CMPL the callback runs before the request is returned") {
    FOR_EACH_OF(transports());
    Arrived link(variant);
    Inbox inbox(link.receiver);
    inbox.listen(0);
    const auto check = [](const Operation& operation) {
        CHECK(operation.request());
        CHECK(operation.callbacks() == 1);
        CHECK(operation.status() == UCS_OK);
    };

    SECTION("send") {
        check(send(link.endpoint, link.out, 2, never_null));
    }
    SECTION("active message") {
        check(send_am(link.endpoint, 0, "", link.out, never_null));
    }
    SECTION("receive") {
        const Operation receiving = receive(link.receiver, link.in, 0, 0, never_null);
        check(receiving);
        CHECK(receiving.tag() == 1);
        CHECK(receiving.length() == 8);
    }
    SECTION("receive after a probe") {
        check(receive(link.receiver, link.in, claim(link.receiver, 1).value(), never_null));
    }
    SECTION("flush and close") {
        CHECK(link.finish(flush(link.endpoint, never_null)) == UCS_OK);
        CHECK(link.finish(flush(link.sender, never_null)) == UCS_OK);
        CHECK(link.finish(close(link.endpoint, never_null)) == UCS_OK);
    }
}

TEST_CASE("With NO_IMM_CMPL a truncation goes to the callback") {
    const Arrived link({});
    const Operation receiving = receive(link.receiver, {}, 1, exact, never_null);
    CHECK(receiving.callbacks() == 1);
    CHECK(receiving.status() == UCS_ERR_MESSAGE_TRUNCATED);
    CHECK(receiving.length() == 8);
}

TEST_CASE("The older receives always return a request, and may call back first") {
    FOR_EACH_OF(transports());
    const bool claimed = GENERATE(false, true);
    const std::size_t room = GENERATE(16, 4);
    CAPTURE(claimed, room);
    const Arrived link(variant);

    void* request =
        claimed
            ? ucp_tag_msg_recv_nb(link.receiver, link.in.data(), room, byte_type,
                                  claim(link.receiver, 1).value().message, on_receive)
            : ucp_tag_recv_nb(link.receiver, link.in.data(), room, byte_type, 1, exact, on_receive);
    REQUIRE(UCS_PTR_IS_PTR(request));
    CHECK(latest.calls == 1);
    CHECK(latest.request == request);
    CHECK(latest.status == (room < 8 ? UCS_ERR_MESSAGE_TRUNCATED : UCS_OK));
    CHECK(latest.info.sender_tag == 1);
    CHECK(latest.info.length == 8);
    CHECK(link.finish(request) == latest.status);
}

TEST_CASE("The older calls carry every protocol, and a send calls back only after returning") {
    FOR_EACH_OF(variants());
    const bool synchronous = GENERATE(false, true);
    const auto start = synchronous ? ucp_tag_send_sync_nb : ucp_tag_send_nb;
    const Link link(variant);

    for (const std::size_t size : typical_sizes) {
        CAPTURE(synchronous, size);
        const Buffer out = Buffer::pattern(size, 1);
        const Buffer in = Buffer::blank(size);
        latest = {};
        void* receiving = ucp_tag_recv_nb(link.receiver, in.data(), size / 4, ucp_dt_make_contig(4),
                                          1, exact, on_receive);
        void* sending =
            start(link.endpoint, out.data(), size / 2, ucp_dt_make_contig(2), 1, on_send);
        CHECK(latest.calls == 0);

        CHECK(link.finish(sending) == UCS_OK);
        CHECK(link.finish(receiving) == UCS_OK);
        CHECK(latest.calls == (sending ? 2 : 1));
        CHECK(in.holds(1));
    }
}

TEST_CASE("With FORCE_IMM_CMPL a send is either complete or has not happened") {
    FOR_EACH_OF(variants());
    const Link link(variant);
    REQUIRE(link.carries(8));
    Inbox inbox(link.receiver);
    inbox.listen(0);

    for (const std::size_t size : boundary_sizes()) {
        CAPTURE(size);
        Buffer out = Buffer::pattern(size, 1);
        const Buffer in = Buffer::blank(size);
        const std::size_t before = inbox.size();
        const ucs_status_t tagged = send(link.endpoint, out, 1, now_or_never).status();
        const ucs_status_t active = send_am(link.endpoint, 0, "", out, now_or_never).status();
        REQUIRE((tagged == UCS_OK || tagged == UCS_ERR_NO_RESOURCE));
        REQUIRE((active == UCS_OK || active == UCS_ERR_NO_RESOURCE));
        out.clear();
        REQUIRE(link.carries(8)); // Whatever was sent has now arrived.

        CHECK(inbox.size() - before == (active == UCS_OK ? 1 : 0));
        REQUIRE(probe(link.receiver, 1).has_value() == (tagged == UCS_OK));
        if (tagged == UCS_OK) {
            CHECK(link.finish(receive(link.receiver, in, 1)) == UCS_OK);
            CHECK(in.holds(1));
        }
    }
}

TEST_CASE("With FORCE_IMM_CMPL a short send goes when there is room, and never jumps the queue") {
    FOR_EACH_OF(remote(transports()));
    const Arrived link(variant);
    CHECK(send(link.endpoint, link.out, 2, now_or_never).status() == UCS_OK);
    CHECK(send_sync(link.endpoint, link.out, 3, now_or_never).status() == UCS_ERR_NO_RESOURCE);

    const Buffer filler = Buffer::pattern(KiB, 1);
    const Operations queued = congest(link.endpoint, filler);
    Driver{&link.receiver}.settle();
    CHECK(send(link.endpoint, link.out, 3, now_or_never).status() == UCS_ERR_NO_RESOURCE);

    CHECK(link.finish(queued) == UCS_OK);
    link.settle();
    CHECK_FALSE(probe(link.receiver, 3));
}

TEST_CASE("With FORCE_IMM_CMPL a receive that would have to wait has no effect") {
    FOR_EACH_OF(transports());
    const Link link(variant);
    const Buffer out = Buffer::pattern(MiB, 1);
    const Buffer in = Buffer::blank(MiB);

    CHECK(receive(link.receiver, in, 1, exact, now_or_never).status() == UCS_ERR_NO_RESOURCE);
    const Operation sending = send(link.endpoint, out, 1);
    link.await_arrival(1);
    CHECK(in.untouched());

    const ucs_status_t status = receive(link.receiver, in, 1, exact, now_or_never).status();
    if (status != UCS_OK) {
        CHECK(status == UCS_ERR_NO_RESOURCE);
        CHECK(link.finish(receive(link.receiver, in, 1)) == UCS_OK);
    }
    CHECK(in.holds(1));
    CHECK(link.finish(sending) == UCS_OK);
}

TEST_CASE("Hints change nothing that can be seen") {
    const std::uint32_t hint = GENERATE(UCP_OP_ATTR_FLAG_FAST_CMPL, UCP_OP_ATTR_FLAG_MULTI_SEND);
    const Link link;
    for (const std::size_t size : boundary_sizes()) {
        const Buffer out = Buffer::pattern(size, 1);
        const Buffer in = Buffer::blank(size);
        const Operation receiving = receive(link.receiver, in, 1, exact, {.attributes = hint});
        CHECK(link.finish(send(link.endpoint, out, 1, {.attributes = hint})) == UCS_OK);
        CHECK(link.finish(receiving) == UCS_OK);
        CHECK(in.holds(1));
    }
}

TEST_CASE("Callbacks may send, receive, probe and cancel") {
    FOR_EACH_OF(variants());
    const ucs_thread_mode_t mode = GENERATE(UCS_THREAD_MODE_SINGLE, UCS_THREAD_MODE_MULTI);
    const Link link(variant, {.worker = in_thread_mode(mode)});
    const Endpoint back(link.receiver, link.sender.address());
    const Endpoint* const ways[] = {&link.endpoint, &back};

    // The callback of each hop's receive sends the next hop, and posts for the one after that.
    constexpr std::size_t hops = 30;
    std::deque<Buffer> outs;
    std::deque<Buffer> ins;
    for (std::size_t hop = 0; hop < hops; ++hop) {
        outs.push_back(Buffer::pattern(typical_sizes[hop % typical_sizes.size()], hop));
        ins.push_back(Buffer::blank(outs.back().size()));
    }
    Operations operations;
    std::function<void(std::size_t)> post = [&](std::size_t hop) {
        const Endpoint* onward = ways[(hop + 1) % 2];
        operations.emplace_back(receive(onward->worker(), ins[hop], hop)).then([&, onward, hop] {
            receive(onward->worker(), {}, hops).cancel();
            if (hop + 2 < hops)
                post(hop + 2);
            if (hop + 1 < hops && !probe(onward->worker(), 0, 0))
                operations.push_back(send(*onward, outs[hop + 1], hop + 1));
        });
    };

    post(0);
    post(1);
    operations.push_back(send(link.endpoint, outs[0], 0));
    link.until([&] { return count_with(operations, UCS_OK) == 2 * hops; });
    for (std::size_t hop = 0; hop < hops; ++hop)
        CHECK(ins[hop].holds(hop));
}

TEST_CASE("A send made in a callback goes behind those that are queued") {
    FOR_EACH_OF(remote(transports()));
    const Link link(variant);
    REQUIRE(link.carries(8));
    const Buffer filler = Buffer::pattern(KiB, 1);
    const Operations queued = congest(link.endpoint, filler);
    Operations late;
    queued[queued.size() - 8].then([&] { late.push_back(send(link.endpoint, {}, 1)); });

    const Buffer in = Buffer::blank(KiB);
    for (std::size_t i = 0; i <= queued.size(); ++i) {
        const Operation receiving = receive(link.receiver, in, 0, 0);
        REQUIRE(link.finish(receiving) == UCS_OK);
        REQUIRE(receiving.tag() == (i < queued.size() ? 0 : 1));
    }
}

TEST_CASE("Progress inside one of the worker's own callbacks does nothing") {
    FOR_EACH_OF(transports());
    const Link link(variant);
    const Operation first = receive(link.receiver, {}, 1);
    const Operation second = receive(link.receiver, {}, 2);
    unsigned events = 1;
    bool overtaken = true;
    first.then([&] {
        events = ucp_worker_progress(link.receiver);
        overtaken = second.done();
    });

    const Operation sends[] = {send(link.endpoint, {}, 1), send(link.endpoint, {}, 2)};
    CHECK(link.finish(second) == UCS_OK);
    CHECK(events == 0);
    CHECK_FALSE(overtaken);
}

TEST_CASE("A message to self arrives at the next progress") {
    const Arrived link(Variant{.to_self = true});
    const Operation receiving = receive(link.receiver, link.in, 2);
    const Operation sending = send(link.endpoint, link.out, 2);
    CHECK_FALSE(receiving.done());
    CHECK(ucp_worker_progress(link.receiver) > 0);
    CHECK(receiving.status() == UCS_OK);
}

TEST_CASE("A message to self takes that transport although WEFT_TLS names only a network") {
    const Link link({"TCP", over_tcp(), true});
    const Buffer message = Buffer::pattern(8, 1);
    CHECK(send(link.endpoint, message, 1).status() == UCS_OK);
    ucp_worker_progress(link.sender);
    CHECK(probe(link.sender, 1));
    CHECK(printed_by([&](FILE* stream) {
              ucp_ep_print_info(link.endpoint, stream);
          }).find("self") != std::string::npos);
}

TEST_CASE("A receive with MPICH 5's mask for any source never calls back inside the call") {
    const ucp_tag_t mask = GENERATE(0xffff'0000'ffff'ffffUL, 0xffff'0000'e000'0000UL);
    const Link link;
    for (const std::size_t size : typical_sizes) {
        CAPTURE(mask, size);
        const Buffer first = Buffer::pattern(size, 1);
        const Buffer second = Buffer::pattern(size, 2);
        const Buffer first_in = Buffer::blank(size);
        const Buffer second_in = Buffer::blank(size);
        Operations all;
        all.push_back(send(link.endpoint, first, 1));
        all.push_back(send(link.endpoint, second, 1));
        link.settle();

        all.push_back(receive(link.receiver, first_in, 1, mask, {UCP_OP_ATTR_FLAG_NO_IMM_CMPL}));
        CHECK(all.back().callbacks() == 0);
        CHECK(ucp_worker_arm(link.receiver) == UCS_ERR_BUSY);
        all.push_back(receive(link.receiver, second_in, 1));
        CHECK(link.finish(all) == UCS_OK);
        CHECK((first_in.holds(1) && second_in.holds(2)));
    }
}
