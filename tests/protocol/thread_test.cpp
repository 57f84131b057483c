// The three thread modes. These tests show the most under ThreadSanitizer.

#include "tests/protocol/support/inbox.hpp"
#include "tests/protocol/support/link.hpp"
#include "tests/support/catch.hpp"

#include <atomic>
#include <future>
#include <mutex>
#include <thread>

using namespace weft::test;

namespace {

constexpr std::size_t threads = 4;

const Link::Params shared{.worker = in_thread_mode(UCS_THREAD_MODE_MULTI)};

/// Runs `body(index)` on each of several threads, and passes on what they throw.
void in_parallel(const std::function<void(std::size_t)>& body) {
    std::vector<std::future<void>> results;
    for (std::size_t index = 0; index < threads; ++index)
        results.push_back(std::async(std::launch::async, body, index));
    for (std::future<void>& result : results)
        result.get();
}

/// Mostly short, with every protocol now and then.
std::size_t size_for(std::size_t round) {
    return round % 8 ? round : typical_sizes[round / 8 % typical_sizes.size()];
}

} // namespace

TEST_CASE("Queries confirm the thread mode that was asked for") {
    const ucs_thread_mode_t mode =
        GENERATE(UCS_THREAD_MODE_SINGLE, UCS_THREAD_MODE_SERIALIZED, UCS_THREAD_MODE_MULTI);
    const int workers_shared = GENERATE(0, 1);
    ucp_params_t params = context_params();
    params.field_mask |= UCP_PARAM_FIELD_MT_WORKERS_SHARED;
    params.mt_workers_shared = workers_shared;
    const Context context({}, params);
    const Worker worker(context, in_thread_mode(mode));

    ucp_worker_attr_t worker_attr{.field_mask = UCP_WORKER_ATTR_FIELD_THREAD_MODE};
    CHECK(ucp_worker_query(worker, &worker_attr) == UCS_OK);
    CHECK(worker_attr.thread_mode == mode);

    ucp_context_attr_t context_attr{.field_mask = UCP_ATTR_FIELD_THREAD_MODE};
    CHECK(ucp_context_query(context, &context_attr) == UCS_OK);
    if (workers_shared)
        CHECK(context_attr.thread_mode == UCS_THREAD_MODE_MULTI);
}

TEST_CASE("Threads share a pair of workers") {
    FOR_EACH_OF(variants());
    const Link link(variant, shared);
    in_parallel([&](std::size_t thread) {
        for (std::size_t round = 0; round < 120; ++round) {
            const std::size_t seed = round * threads + thread;
            const Buffer out = Buffer::pattern(size_for(round), seed, layouts[round % 3]);
            const Buffer in = Buffer::blank(out.size(), layouts[round / 3 % 3]);
            const Operation sending = round % 5 ? send(link.endpoint, out, thread)
                                                : send_sync(link.endpoint, out, thread);
            std::optional<Probed> claimed;
            if (round % 2)
                link.until([&] { return (claimed = claim(link.receiver, thread)).has_value(); });
            expect_ok(link.finish(claimed ? receive(link.receiver, in, *claimed)
                                          : receive(link.receiver, in, thread)));
            expect_ok(link.finish(sending));
            expect(in.holds(seed), "this thread's message");
        }
    });
    CHECK_FALSE(probe(link.receiver, 0, 0));
}

TEST_CASE("Threads create, use, flush and close endpoints of one worker") {
    FOR_EACH_OF(transports());
    const Link link(variant, shared);
    std::atomic<std::size_t> arrivals = 0;
    const Handler count(link.receiver, 0, [&](const Arrival&) {
        ++arrivals;
        return UCS_OK;
    });

    constexpr std::size_t rounds = 50;
    in_parallel([&](std::size_t thread) {
        for (std::size_t round = 0; round < rounds; ++round) {
            Endpoint endpoint(link.sender, link.receiver.address());
            const Buffer out = Buffer::pattern(size_for(round), 1);
            const Operation unmatched = receive(link.receiver, {}, thread);
            expect_ok(link.finish(send_am(endpoint, 0, "", out)));
            expect_ok(link.finish(flush(link.sender)));
            expect_ok(link.finish(close(endpoint)));
            unmatched.cancel();
            expect(unmatched.status() == UCS_ERR_CANCELED, "the receive to be cancelled");
        }
    });
    link.until([&] { return arrivals == threads * rounds; });
    CHECK(link.works());
}

TEST_CASE("A thread that only polls a request sees its data, and may then reuse the request") {
    FOR_EACH_OF(transports());
    const Link link(variant, shared);
    const std::jthread progress([&](const std::stop_token& stop) {
        while (!stop.stop_requested())
            if (!link.step())
                std::this_thread::yield();
    });

    OwnRequest own(link.context);
    const ucp_request_param_t param = own.param();
    for (std::size_t round = 0; round < 200; ++round) {
        const Buffer out = Buffer::pattern(size_for(round), round);
        const Buffer in = Buffer::blank(out.size());
        ucp_tag_recv_nbx(link.receiver, in.data(), in.size(), round, exact, &param);
        const Operation sending = send(link.endpoint, out, round);

        const Driver nobody{};
        ucp_tag_recv_info_t info{};
        nobody.until([&] { return ucp_request_test(own.get(), &info) != UCS_INPROGRESS; });
        own.scribble();
        REQUIRE(info.sender_tag == round);
        REQUIRE(info.length == out.size());
        REQUIRE(in.holds(round));
        REQUIRE(nobody.finish(sending) == UCS_OK);
        REQUIRE(own.scribbled());
    }
}

TEST_CASE("A serialized worker moves between threads, and calls back on the one that drives it") {
    FOR_EACH_OF(transports());
    const Link link(variant, {.worker = in_thread_mode(UCS_THREAD_MODE_SERIALIZED)});
    std::mutex lock;
    in_parallel([&](std::size_t) {
        for (std::size_t round = 0; round < 40; ++round) {
            const Buffer out = Buffer::pattern(size_for(round), 1);
            const Buffer in = Buffer::blank(out.size());
            const std::scoped_lock guard(lock);
            const Operation receiving = receive(link.receiver, in, 1);
            std::thread::id caller;
            receiving.then([&] { caller = std::this_thread::get_id(); });
            expect_ok(link.finish(send(link.endpoint, out, 1)));
            expect_ok(link.finish(receiving));
            expect(in.holds(1) && caller == std::this_thread::get_id(),
                   "a callback on this thread");
        }
    });
    CHECK(link.works());
}

TEST_CASE("Each thread has a worker of its own in one context") {
    FOR_EACH_OF(remote(variants()));
    const Context context(variant.settings);
    std::array<std::promise<Address>, threads> addresses;
    std::atomic<std::size_t> finished = 0;

    in_parallel([&](std::size_t thread) {
        const Worker worker(context);
        const Driver driver{&worker};
        addresses[thread].set_value(worker.address());
        std::future<Address> next = addresses[(thread + 1) % threads].get_future();
        expect(next.wait_for(time_limit) == std::future_status::ready, "the next thread's address");
        const Endpoint endpoint(worker, next.get());

        for (std::size_t round = 0; round < 40; ++round) {
            const Buffer out = Buffer::pattern(size_for(round), round);
            const Buffer in = Buffer::blank(out.size());
            const Operation receiving = receive(worker, in, round);
            expect_ok(driver.finish(send(endpoint, out, round)));
            expect_ok(driver.finish(receiving));
            expect(in.holds(round), "the previous thread's message");
        }
        ++finished;
        driver.until([&] { return finished == threads; });
    });
    CHECK(finished == threads);
}
