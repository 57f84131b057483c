// Who owns a request, and for how long.

#include "tests/protocol/support/inbox.hpp"
#include "tests/protocol/support/link.hpp"
#include "tests/protocol/support/region.hpp"
#include "tests/support/catch.hpp"

#include <algorithm>
#include <map>

using namespace weft::test;

namespace {

/// What a client keeps in each request.
struct Area {
    std::size_t uses;
    std::array<char, 200> text;
};

/// The calls of request_init and request_cleanup for each slot.
std::map<void*, int> inits;
std::map<void*, int> cleanups;

Link::Params with_area() {
    inits.clear();
    cleanups.clear();
    Link::Params params;
    params.context.field_mask |= UCP_PARAM_FIELD_REQUEST_SIZE | UCP_PARAM_FIELD_REQUEST_INIT |
                                 UCP_PARAM_FIELD_REQUEST_CLEANUP;
    params.context.request_size = sizeof(Area);
    params.context.request_init = [](void* request) {
        ++inits[request];
        *static_cast<Area*>(request) = {};
    };
    params.context.request_cleanup = [](void* request) { ++cleanups[request]; };
    return params;
}

/// Counts callbacks, and frees the request in them if asked to.
struct Counter {
    int calls = 0;
    bool frees = false;

    static void count(void* request, ucs_status_t, void* counter) {
        Counter& self = *static_cast<Counter*>(counter);
        ++self.calls;
        if (self.frees)
            ucp_request_free(request);
    }

    ucp_request_param_t for_send() {
        return {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
                                UCP_OP_ATTR_FLAG_NO_IMM_CMPL,
                .cb = {.send = count},
                .user_data = this};
    }

    ucp_request_param_t for_receive() {
        ucp_request_param_t param = for_send();
        param.cb.recv = [](void* request, ucs_status_t status, const ucp_tag_recv_info_t*,
                           void* counter) { count(request, status, counter); };
        return param;
    }
};

} // namespace

TEST_CASE("Answering a get sets up no request of the client's") {
    const Link link({{}, over_tcp()}, with_area());
    const MappedMemory memory(link.context, Owner::caller, 256 * KiB);
    const RemoteMemory target(link.endpoint, memory.pack());
    const Buffer in = Buffer::blank(256 * KiB);
    const Operation getting = target.get(in);
    const std::size_t before = inits.size();
    CHECK(link.finish(getting) == UCS_OK);
    CHECK(inits.size() == before);
}

TEST_CASE("The client's area is prepared once, survives reuse, and is cleaned up at the end") {
    FOR_EACH_OF(transports());
    Link link(variant, with_area());
    std::map<void*, std::size_t> uses;
    const auto use = [&](const Operation& operation) {
        Area& area = *static_cast<Area*>(operation.request());
        REQUIRE(reinterpret_cast<std::uintptr_t>(&area) % alignof(void*) == 0);
        REQUIRE(inits[&area] == 1);
        REQUIRE(area.uses++ == uses[&area]++);
        area.text.fill('x'); // All of it is the client's.
    };

    for (const std::size_t size : typical_sizes) {
        const Buffer out = Buffer::pattern(size, 1);
        const Buffer in = Buffer::blank(size);
        Operations operations;
        for (int i = 0; i < (size < 2 * KiB ? 700 : 1); ++i) { // Enough for the pool to grow.
            use(operations.emplace_back(receive(link.receiver, in, 1)));
            use(operations.emplace_back(send_sync(link.endpoint, out, 1)));
        }
        REQUIRE(link.finish(operations) == UCS_OK);
        CHECK(in.holds(1));
    }
    CHECK(std::ranges::any_of(uses, [](const auto& slot) { return slot.second > 1; }));
    CHECK(cleanups.empty());

    link.sender.destroy();
    link.receiver.destroy();
    CHECK((cleanups == inits));
}

TEST_CASE("request_cleanup may be null") {
    Link::Params params = with_area();
    params.context.request_cleanup = nullptr;
    CHECK(Link({}, params).works());
}

TEST_CASE("Freeing a pending request suppresses its callback, and releasing it does not") {
    FOR_EACH_OF(variants());
    const bool release = GENERATE(false, true);
    const auto let_go = release ? ucp_request_release : ucp_request_free;
    const Link link(variant);

    for (const std::size_t size : typical_sizes) {
        CAPTURE(release, size);
        const Buffer out = Buffer::pattern(size, 1);
        const Buffer in = Buffer::blank(size);
        Counter sends;
        Counter receives;
        const ucp_request_param_t send_param = sends.for_send();
        const ucp_request_param_t receive_param = receives.for_receive();

        let_go(ucp_tag_recv_nbx(link.receiver, in.data(), size, 1, exact, &receive_param));
        let_go(ucp_tag_send_sync_nbx(link.endpoint, out.data(), size, 1, &send_param));
        link.until([&] { return in.holds(1); });
        link.settle();

        CHECK(sends.calls == int{release});
        CHECK(receives.calls == int{release});
    }
}

TEST_CASE("Released active message sends get their callbacks") {
    FOR_EACH_OF(variants());
    const Link link(variant);
    Inbox inbox(link.receiver);
    inbox.listen(0, Generation::older);
    const Buffer out = Buffer::pattern(100 * KiB, 1);
    static int unfinished;
    unfinished = 0;

    for (int i = 0; i < 20; ++i) {
        void* request = ucp_am_send_nb(
            link.endpoint, 0, out.data(), out.size(), byte_type,
            [](void*, ucs_status_t status) { unfinished -= status == UCS_OK; }, 0);
        REQUIRE_FALSE(UCS_PTR_IS_ERR(request));
        if (request) {
            ++unfinished;
            ucp_request_release(request);
        }
    }
    link.until([&] { return inbox.has(20) && unfinished == 0; });
    CHECK(inbox[19].payload.holds(1));
}

TEST_CASE("A request may be freed in its own callback, even before the call returns") {
    FOR_EACH_OF(variants());
    const Link link(variant);

    for (const std::size_t size : typical_sizes) {
        CAPTURE(size);
        const Buffer out = Buffer::pattern(size, 1);
        const Buffer in = Buffer::blank(size);
        Counter counter{.frees = true};
        const ucp_request_param_t send_param = counter.for_send();
        const ucp_request_param_t receive_param = counter.for_receive();

        CHECK(UCS_PTR_IS_PTR(ucp_tag_send_nbx(link.endpoint, out.data(), size, 1, &send_param)));
        link.await_arrival(1);
        CHECK(UCS_PTR_IS_PTR(
            ucp_tag_recv_nbx(link.receiver, in.data(), size, 1, exact, &receive_param)));
        link.until([&] { return counter.calls == 2; });
        CHECK(in.holds(1));
    }

    // A slot that had gone back to the pool twice would now be handed out twice.
    const Operation first = receive(link.receiver, {}, 2);
    const Operation second = receive(link.receiver, {}, 2);
    CHECK(first.request() != second.request());
}

TEST_CASE("Requests that are let go return to the pool") {
    FOR_EACH_OF(transports());
    const Link link(variant, with_area());
    const auto exchange = [&] {
        Counter counter;
        const ucp_request_param_t send_param = counter.for_send();
        const ucp_request_param_t receive_param = counter.for_receive();
        ucp_request_free(ucp_tag_recv_nbx(link.receiver, nullptr, 0, 1, exact, &receive_param));
        ucp_request_release(ucp_tag_send_sync_nbx(link.endpoint, nullptr, 0, 1, &send_param));
        link.until([&] { return counter.calls == 1; });
    };

    for (int i = 0; i < 100; ++i)
        exchange();
    const std::size_t slots = inits.size();
    for (int i = 0; i < 5000; ++i)
        exchange();
    CHECK(inits.size() == slots);
}

TEST_CASE("A caller-owned receive holds its outcome, whatever the call returned") {
    FOR_EACH_OF(variants());
    const bool expected = GENERATE(true, false);
    const bool too_short = GENERATE(false, true);
    const bool older_call = GENERATE(false, true);
    const Link link(variant, with_area());
    OwnRequest own(link.context);

    for (const std::size_t size : typical_sizes) {
        CAPTURE(expected, too_short, older_call, size);
        const Buffer out = Buffer::pattern(size + 1, 1);
        const Buffer in = Buffer::blank(too_short ? size : size + 9);
        const Operation sending = send(link.endpoint, out, 0x77);
        if (!expected)
            link.await_arrival(0x77);

        const ucp_request_param_t param = own.param();
        if (older_call)
            ucp_tag_recv_nbr(link.receiver, in.data(), in.size(), byte_type, 0x70, 0xf0, own.get());
        else
            ucp_tag_recv_nbx(link.receiver, in.data(), in.size(), 0x70, 0xf0, &param);
        link.until([&] { return own.done(); });

        for (const auto test : {ucp_request_test, ucp_tag_recv_request_test}) {
            ucp_tag_recv_info_t info{};
            CHECK(test(own.get(), &info) == (too_short ? UCS_ERR_MESSAGE_TRUNCATED : UCS_OK));
            CHECK(info.sender_tag == 0x77);
            CHECK(info.length == out.size());
        }
        CHECK(in.holds(1, too_short ? 0 : out.size()));

        own.scribble();
        CHECK(link.finish(sending) == UCS_OK);
        link.settle();
        CHECK(own.scribbled());
    }
    CHECK_FALSE(inits.contains(own.get()));
}

TEST_CASE("A caller-owned send is left alone once it is seen to be complete") {
    FOR_EACH_OF(variants());
    const std::string call = GENERATE("nbr", "nbx", "sync_nbx");
    const Link link(variant, with_area());
    OwnRequest own(link.context);
    const ucp_request_param_t param = own.param();
    const auto start = [&](const Buffer& out) {
        if (call == "nbr")
            return ucp_tag_send_nbr(link.endpoint, out.data(), out.size(), byte_type, 1, own.get());
        const auto function = call == "nbx" ? ucp_tag_send_nbx : ucp_tag_send_sync_nbx;
        void* result = function(link.endpoint, out.data(), out.size(), 1, &param);
        CHECK((result == nullptr || result == own.get()));
        return UCS_PTR_STATUS(result);
    };

    for (const std::size_t size : typical_sizes) {
        CAPTURE(call, size);
        Buffer out = Buffer::pattern(size, 1);
        const Buffer in = Buffer::blank(size);
        const Operation receiving = receive(link.receiver, in, 1);

        ucs_status_t status = start(out);
        if (status == UCS_INPROGRESS) {
            link.until([&] { return own.done(); });
            status = ucp_request_check_status(own.get());
        }
        CHECK(status == UCS_OK);

        own.scribble();
        out.clear();
        CHECK(link.finish(receiving) == UCS_OK);
        link.settle();
        CHECK(in.holds(1));
        CHECK(own.scribbled());
    }
}

TEST_CASE("A caller-owned request can be cancelled, and can flush and close") {
    Link link;
    OwnRequest own(link.context);
    const ucp_request_param_t param = own.param();
    const auto outcome = [&](ucs_status_ptr_t result) {
        if (result != own.get())
            return UCS_PTR_STATUS(result);
        link.until([&] { return own.done(); });
        return ucp_request_check_status(own.get());
    };

    REQUIRE(ucp_tag_recv_nbx(link.receiver, nullptr, 0, 1, exact, &param) == own.get());
    CHECK_FALSE(ucp_request_is_completed(own.get()));
    ucp_request_cancel(link.receiver, own.get());
    CHECK(ucp_request_is_completed(own.get()));
    CHECK(ucp_request_check_status(own.get()) == UCS_ERR_CANCELED);

    const Buffer out = Buffer::pattern(KiB, 1);
    const Operations before_flush = congest(link.endpoint, out);
    own.scribble();
    CHECK(outcome(ucp_ep_flush_nbx(link.endpoint, &param)) == UCS_OK);

    const Operations before_close = congest(link.endpoint, out);
    own.scribble();
    CHECK(outcome(ucp_ep_close_nbx(link.endpoint.release(), &param)) == UCS_OK);
}

TEST_CASE("A request from ucp_request_alloc serves one operation after another") {
    const Link link({}, with_area());
    void* request = ucp_request_alloc(link.receiver);
    REQUIRE(request);
    CHECK(inits[request] == 1);
    static_cast<Area*>(request)->uses = 42;
    const ucp_request_param_t param{.op_attr_mask = UCP_OP_ATTR_FIELD_REQUEST, .request = request};

    for (const std::size_t size : typical_sizes) {
        const Buffer out = Buffer::pattern(size, 1);
        const Buffer in = Buffer::blank(size);
        REQUIRE(ucp_tag_recv_nbx(link.receiver, in.data(), size, 1, exact, &param) == request);
        CHECK(link.finish(send(link.endpoint, out, 1)) == UCS_OK);
        link.until([&] { return ucp_request_is_completed(request) != 0; });
        CHECK(ucp_request_check_status(request) == UCS_OK);
        CHECK(in.holds(1));
        CHECK(receive(link.receiver, {}, 2, exact).request() != request);
    }
    CHECK(static_cast<Area*>(request)->uses == 42);
    ucp_request_free(request);
}

TEST_CASE("Requests from ucp_request_alloc go back to the pool, used or not") {
    const bool used = GENERATE(false, true);
    CAPTURE(used);
    const Link link({}, with_area());
    const auto cycle = [&] {
        void* request = ucp_request_alloc(link.receiver);
        if (used) {
            ucp_tag_recv_nbr(link.receiver, nullptr, 0, byte_type, 1, exact, request);
            ucp_request_cancel(link.receiver, request);
        }
        ucp_request_free(request);
    };

    cycle();
    const std::size_t slots = inits.size();
    for (int i = 0; i < 5000; ++i)
        cycle();
    CHECK(inits.size() == slots);
}

TEST_CASE("Cancelling something that is no request does nothing") {
    const Link link;
    const Operation receiving = receive(link.receiver, {}, 1);
    OwnRequest junk(link.context);
    junk.scribble();
    ucp_request_cancel(link.receiver, junk.get());
    CHECK(junk.scribbled());
    CHECK_FALSE(receiving.done());
}
