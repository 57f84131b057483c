// Sleeping until a worker has something to do.

#include "tests/protocol/support/listener.hpp"
#include "tests/protocol/support/output.hpp"
#include "tests/protocol/support/process.hpp"
#include "tests/protocol/support/region.hpp"
#include "tests/support/catch.hpp"

#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <future>
#include <thread>

using namespace weft::test;

namespace {

int descriptor_of(const Worker& worker) {
    int fd = -1;
    expect_ok(ucp_worker_get_efd(worker, &fd));
    return fd;
}

bool readable(int fd, std::chrono::milliseconds timeout = {}) {
    pollfd entry{fd, POLLIN, 0};
    return TEMP_FAILURE_RETRY(::poll(&entry, 1, static_cast<int>(timeout.count()))) == 1;
}

/// A packet may be lost and repeated.
std::chrono::seconds time_to_arrive(const Variant& variant) {
    return variant.is_network() ? time_limit : std::chrono::seconds(0);
}

/// Does what an event loop does before it sleeps.
void arm(const Worker& worker) {
    Driver{&worker}.until(
        [&] { return ucp_worker_progress(worker) == 0 && ucp_worker_arm(worker) == UCS_OK; });
}

/// Sleeps whenever there is nothing to do. Throws if a wake-up is lost.
void sleep_until(const Worker& worker, const std::function<bool()>& condition) {
    const int fd = descriptor_of(worker);
    const auto deadline = std::chrono::steady_clock::now() + time_limit;
    while (!condition()) {
        expect(std::chrono::steady_clock::now() < deadline, "the event loop to end");
        if (ucp_worker_progress(worker) == 0 && !condition() && ucp_worker_arm(worker) == UCS_OK)
            expect(readable(fd, time_limit), "a wake-up");
    }
}

ucs_status_t sleep_on(const Worker& worker, const Operation& operation) {
    sleep_until(worker, [&] { return operation.done(); });
    return operation.status();
}

} // namespace

TEST_CASE("An armed descriptor is quiet until a message comes") {
    FOR_EACH_OF(remote(variants()));
    const Link link(variant);
    const int fd = descriptor_of(link.receiver);

    for (const std::size_t size : typical_sizes) {
        CAPTURE(size);
        const Buffer out = Buffer::pattern(size, 1);
        const Buffer in = Buffer::blank(size);
        link.settle();
        arm(link.receiver);
        CHECK_FALSE(readable(fd));

        const Operation sending = send(link.endpoint, out, 1);
        Driver{&link.sender}.settle();
        CHECK(readable(fd, time_limit));
        CHECK(link.finish(receive(link.receiver, in, 1)) == UCS_OK);
        CHECK(link.finish(sending) == UCS_OK);
    }
}

TEST_CASE("A message that came before arming is not slept through") {
    FOR_EACH_OF(transports());
    const Link link(variant);
    const int fd = descriptor_of(link.receiver);
    REQUIRE(link.carries(8));
    link.settle();

    REQUIRE(send(link.endpoint, {}, 1).status() == UCS_OK);
    const ucs_status_t status = ucp_worker_arm(link.receiver);
    CAPTURE(status);
    CHECK((status == UCS_ERR_BUSY || (status == UCS_OK && readable(fd, time_to_arrive(variant)))));
    CHECK(ucp_worker_wait(link.receiver) == UCS_OK);
}

TEST_CASE("Two event loops lose no wake-up") {
    FOR_EACH_OF(remote(variants()));
    const auto play = [&](const SideChannel& channel, bool serves) {
        const Rank rank(channel, variant.settings);
        for (std::size_t turn = 0; turn < 600; ++turn) {
            const std::size_t size = turn < 40 ? typical_sizes[turn % 5] * 3 : turn % 100;
            Buffer buffer = Buffer::blank(size);
            if ((turn % 2 == 0) == serves) {
                buffer.fill(turn);
                expect_ok(sleep_on(rank.worker, turn % 3 ? send(rank.endpoint, buffer, turn)
                                                         : send_sync(rank.endpoint, buffer, turn)));
            } else {
                expect_ok(sleep_on(rank.worker, receive(rank.worker, buffer, turn)));
                expect(buffer.holds(turn), "the message");
            }
        }
        rank.barrier();
    };
    Child peer([&](const SideChannel& parent) { play(parent, false); });
    play(peer, true);
    CHECK(peer.succeeded());
}

TEST_CASE("A sender that sleeps on a full transport wakes when there is room") {
    FOR_EACH_OF(remote(transports()));
    Child receiver([&](const SideChannel& parent) {
        const Rank rank(parent, variant.settings);
        parent.hear();
        expect_ok(sleep_on(rank.worker, receive(rank.worker, {}, 1)));
        parent.hear();
    });
    const Rank rank(receiver, variant.settings);
    const Buffer out = Buffer::pattern(KiB, 1);
    const Operations queued = congest(rank.endpoint, out, 3000);
    const Operation last = send(rank.endpoint, {}, 1);
    receiver.tell();
    CHECK(sleep_on(rank.worker, last) == UCS_OK);
    receiver.tell();
    CHECK(receiver.succeeded());
}

TEST_CASE("An armed, idle worker stays quiet and uses under 1% of a core, until its peer dies") {
    FOR_EACH_OF(remote(transports()));
    Child peer([&](const SideChannel& parent) {
        const Rank rank(parent, variant.settings);
        expect_ok(rank.finish(receive(rank.worker, {}, 1)));
        parent.hear();
    });
    const Rank rank(peer, variant.settings, UCP_ERR_HANDLING_MODE_PEER);
    const Listener listener(rank.worker);
    const int fd = descriptor_of(rank.worker);
    REQUIRE(sleep_on(rank.worker, send_sync(rank.endpoint, {}, 1)) == UCS_OK);
    arm(rank.worker);

    // This clock counts the library's threads too.
    const std::clock_t before = std::clock();
    CHECK_FALSE(readable(fd, std::chrono::seconds(1)));
    // The emulated machine takes tens of times as long over each probe.
    CHECK(std::clock() - before < CLOCKS_PER_SEC / (variant.is_rdma() ? 20 : 100));
    peer.kill();
    CHECK(readable(fd, time_limit));
    sleep_until(rank.worker, [&] { return !rank.endpoint.errors().empty(); });
}

TEST_CASE("A signal wakes an armed worker, or ends its next sleep") {
    const Context context;
    const Worker worker(context);
    const int fd = descriptor_of(worker);

    arm(worker);
    CHECK_FALSE(readable(fd));
    CHECK(ucp_worker_signal(worker) == UCS_OK);
    CHECK(readable(fd));

    arm(worker);
    CHECK_FALSE(readable(fd));
    Driver{&worker}.settle();
    CHECK(ucp_worker_signal(worker) == UCS_OK);
    Driver{&worker}.settle();
    CHECK(ucp_worker_wait(worker) == UCS_OK);
}

TEST_CASE("Another thread can end a wait") {
    const ucs_thread_mode_t mode = GENERATE(UCS_THREAD_MODE_SINGLE, UCS_THREAD_MODE_MULTI);
    const Context context;
    const Worker worker(context, in_thread_mode(mode));
    for (int round = 0; round < 200; ++round) {
        auto signalled = std::async(std::launch::async, [&] { return ucp_worker_signal(worker); });
        REQUIRE(ucp_worker_wait(worker) == UCS_OK);
        REQUIRE(signalled.get() == UCS_OK);
    }
}

TEST_CASE("A thread that waits on a shared worker does not keep the others out") {
    const Link link({}, {.worker = in_thread_mode(UCS_THREAD_MODE_MULTI)});
    const Operation receiving = receive(link.receiver, {}, 1);
    auto sleeper = std::async(std::launch::async, [&] {
        while (!receiving.done())
            if (ucp_worker_progress(link.receiver) == 0)
                expect_ok(ucp_worker_wait(link.receiver));
    });

    for (int i = 0; i < 1000; ++i) {
        probe(link.receiver, 2);
        std::this_thread::yield();
    }
    CHECK(Driver{&link.sender}.finish(send(link.endpoint, {}, 1)) == UCS_OK);
    sleeper.get();
    CHECK(receiving.status() == UCS_OK);
}

TEST_CASE("A worker that one thread has armed is woken by another thread's send") {
    FOR_EACH_OF(transports());
    const Link link(variant, {.worker = in_thread_mode(UCS_THREAD_MODE_MULTI)});
    REQUIRE(link.carries(8));
    const int fd = descriptor_of(link.receiver);
    const Operation receiving = receive(link.receiver, {}, 1);

    arm(link.receiver);
    auto sent = std::async(std::launch::async, [&] { return send(link.endpoint, {}, 1).status(); });
    REQUIRE(sent.get() == UCS_OK);
    CHECK(readable(fd, time_to_arrive(variant)));
}

TEST_CASE("A send that another thread can't finish wakes the sleeper to see to it") {
    FOR_EACH_OF(remote(transports()));
    const Link link(variant, {.worker = in_thread_mode(UCS_THREAD_MODE_MULTI)});
    REQUIRE(link.carries(8));
    link.settle();
    arm(link.sender);
    const Buffer out = Buffer::pattern(KiB, 1);
    const Operations queued = congest(link.endpoint, out, 2000);
    CHECK(readable(descriptor_of(link.sender)));
}

TEST_CASE("Whatever another thread posts, and leaves unfinished, the sleeper finishes") {
    FOR_EACH_OF(remote(transports()));
    const std::string what = GENERATE("receive", "get", "put");
    const bool polls_first = GENERATE(false, true);
    INFO("a " << what << (polls_first ? ", after some polls" : ""));
    constexpr std::size_t size = 2 * MiB;
    Child peer([&](const SideChannel& parent) {
        const Rank rank(parent, variant.settings);
        const MappedMemory memory(rank.context, Owner::caller, size);
        const Operation offer = send(rank.endpoint, {memory.data(), size}, 1);
        parent.tell(memory.pack());
        rank.until([&] { return parent.has_news(); });
    });
    const Rank rank(peer, variant.with({{"RNDV_SCHEME", "get_zcopy"}}).settings,
                    {.worker = in_thread_mode(UCS_THREAD_MODE_MULTI)});
    const RemoteMemory memory(rank.endpoint, peer.hear());
    rank.until([&] { return probe(rank.worker, 1).has_value(); });
    rank.settle();
    arm(rank.worker);

    const Buffer buffer = Buffer::blank(size);
    const Operation posted = std::async(std::launch::async, [&] {
                                 for (int i = 0; polls_first && i < 100; ++i)
                                     ucp_worker_progress(rank.worker);
                                 return what == "receive" ? receive(rank.worker, buffer, 1)
                                        : what == "get"   ? memory.get(buffer)
                                                          : memory.put(buffer);
                             }).get();
    REQUIRE((posted.done() || readable(descriptor_of(rank.worker), time_limit)));
    CHECK(sleep_on(rank.worker, posted) == UCS_OK);
}

TEST_CASE("An edge-triggered client and server in the caller's epoll sets lose no wake-up") {
    FOR_EACH_OF(remote(transports()));
    const auto play = [&](const SideChannel& channel, bool serves) {
        const int set = ::epoll_create1(EPOLL_CLOEXEC);
        const Context context(variant.settings);
        const Worker worker(
            context, {.field_mask = UCP_WORKER_PARAM_FIELD_EVENT_FD | UCP_WORKER_PARAM_FIELD_EVENTS,
                      .events = UCP_WAKEUP_RX | UCP_WAKEUP_TX | UCP_WAKEUP_EDGE,
                      .event_fd = set});
        const auto await = [&](const std::function<bool()>& condition) {
            for (epoll_event event{}; !condition();)
                if (ucp_worker_progress(worker) == 0 && !condition() &&
                    ucp_worker_arm(worker) == UCS_OK)
                    expect(TEMP_FAILURE_RETRY(
                               ::epoll_wait(set, &event, 1, 1000 * time_limit.count())) == 1,
                           "a wake-up");
        };
        Listener listener(worker);
        if (serves) {
            channel.tell(std::to_string(listener.address().port()));
            await([&] { return !listener.requests.empty(); });
        }
        const Loopback server(serves ? 0 : std::stoi(channel.hear()));
        const Endpoint endpoint(worker,
                                serves ? accepting(listener.requests.front()) : calling(server));
        for (std::size_t turn = 0; turn < 400; ++turn) {
            Buffer buffer = Buffer::blank(turn < 20 ? typical_sizes[turn % 5] * 9 : 1 + turn);
            const bool sends = (turn % 2 == 0) == serves;
            if (sends)
                buffer.fill(turn);
            const Operation moving =
                sends ? send_bytes(endpoint, buffer) : receive_bytes(endpoint, buffer, wait_all);
            await([&] { return moving.done(); });
            expect(moving.status() == UCS_OK && buffer.holds(turn), "the bytes");
        }
        ::close(set);
    };
    Child peer([&](const SideChannel& parent) { play(parent, false); });
    play(peer, true);
    CHECK(peer.succeeded());
}

TEST_CASE("Wake-ups can go to the caller's epoll set") {
    const int set = ::epoll_create1(EPOLL_CLOEXEC);
    int cookie = 0;
    {
        const Link link;
        const Worker worker(link.context, {.field_mask = UCP_WORKER_PARAM_FIELD_EVENT_FD |
                                                         UCP_WORKER_PARAM_FIELD_USER_DATA,
                                           .user_data = &cookie,
                                           .event_fd = set});
        const Endpoint endpoint(link.sender, worker.address());
        arm(worker);
        CHECK_FALSE(readable(set));

        CHECK(link.finish(send(endpoint, {}, 1)) == UCS_OK);
        epoll_event event{};
        REQUIRE(::epoll_wait(set, &event, 1, 0) == 1);
        const void* reported = event.data.ptr;
        CHECK(reported == &cookie);
    }
    CHECK_FALSE(readable(set));
    CHECK(::close(set) == 0);
}

TEST_CASE("A worker that reports to the caller's epoll set has no descriptor of its own") {
    const int set = ::epoll_create1(EPOLL_CLOEXEC);
    ucs_status_t status = UCS_OK;
    stderr_of([&] {
        const Context context;
        int fd = -1;
        status = ucp_worker_get_efd(
            Worker(context, {.field_mask = UCP_WORKER_PARAM_FIELD_EVENT_FD, .event_fd = set}), &fd);
    });
    ::close(set);
    CHECK(UCS_STATUS_IS_ERR(status));
}

TEST_CASE(
    "A client that starts as UCXX does gets a request from a get, and never sleeps for ever") {
    ucp_params_t params = context_params();
    params.features &= ~std::uint64_t{UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64};
    const Link link({}, {.context = params});
    const MappedMemory memory(link.context, Owner::library, 8);
    const RemoteMemory remote(link.endpoint, memory.pack());
    memory.data()[0] = 7;

    unsigned char byte = 0;
    const ucp_request_param_t flagged{.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS};
    ucs_status_ptr_t request =
        ucp_get_nbx(link.endpoint, &byte, 1, remote.address, remote.key, &flagged);
    CHECK(UCS_PTR_IS_PTR(request));
    CHECK(link.finish(request) == UCS_OK);
    CHECK(byte == 7);

    for (int sleeps = 0; sleeps < 2; ++sleeps) {
        arm(link.sender);
        CHECK_FALSE(readable(descriptor_of(link.sender)));
        CHECK(readable(descriptor_of(link.sender), time_limit));
    }
}
