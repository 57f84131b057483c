// How the loss of a peer is noticed and told.

#include "tests/field/census.hpp"
#include "tests/field/exchange.hpp"
#include "tests/protocol/support/output.hpp"
#include "tests/support/catch.hpp"

#include <linux/filter.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <thread>

using namespace weft::test;
using namespace std::chrono_literals;

namespace {

using Clock = std::chrono::steady_clock;

Settings quick_keepalive() {
    return Variant{"", over_tcp()}.with({{"KEEPALIVE_INTERVAL", "1s"}}).settings;
}

/// The kernel then answers nothing on this process's connections, as if its host were cut off.
void drop_all_packets() {
    sock_filter drop[] = {BPF_STMT(BPF_RET | BPF_K, 0)};
    const sock_fprog program{std::size(drop), drop};
    for (const int fd : open_descriptors()) {
        int protocol = 0;
        socklen_t size = sizeof protocol;
        if (::getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &size) != 0 ||
            protocol != IPPROTO_TCP)
            continue;
        // The filter drops only what comes in. Unacknowledged bytes would be sent again and again,
        // and the host would not be silent.
        for (int unacknowledged = 0;
             ::ioctl(fd, SIOCOUTQ, &unacknowledged) == 0 && unacknowledged != 0;)
            std::this_thread::sleep_for(1ms);
        expect(::setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program) == 0,
               "a filter");
    }
}

/// As an event loop does, so nothing is noticed unless the descriptor tells.
void sleep_until_failure(const Rank& rank) {
    pollfd entry{-1, POLLIN, 0};
    expect_ok(ucp_worker_get_efd(rank.worker, &entry.fd));
    const Clock::time_point deadline = Clock::now() + time_limit;
    while (rank.step() || rank.endpoint.errors().empty()) {
        expect(Clock::now() < deadline, "the failure to be told");
        if (rank.endpoint.errors().empty() && ucp_worker_arm(rank.worker) == UCS_OK)
            ::poll(&entry, 1, static_cast<int>(time_limit / 1ms));
    }
    expect(Clock::now() < deadline, "to be woken");
}

} // namespace

TEST_CASE("A host that goes silent fails its endpoint, whatever is on the way to it") {
    const std::string state = GENERATE("nothing", "unacknowledged", "behind a shut window");
    CAPTURE(state);
    const Child peer([&](const SideChannel& parent) {
        const Rank rank(parent, over_tcp());
        exchange_everything(rank, true);
        parent.hear();
        drop_all_packets();
        parent.tell();
        parent.hear();
    });
    const Rank rank(peer, quick_keepalive(), UCP_ERR_HANDLING_MODE_PEER);
    exchange_everything(rank, false);
    const Buffer out = Buffer::pattern(100 * KiB, 1);
    Operations sends;
    while (state == "behind a shut window" && sends.size() < 200)
        sends.push_back(send_am(rank.endpoint, 0, "", out));
    rank.settle();
    peer.tell();
    peer.hear();
    if (state != "nothing")
        sends.push_back(send_sync(rank.endpoint, {}, 1));

    const std::string text = stderr_of([&] { sleep_until_failure(rank); });
    CHECK(rank.endpoint.errors() == std::vector{UCS_ERR_ENDPOINT_TIMEOUT});
    CHECK(is_one_message(text, {"no longer answers"}));
    CHECK(count_with(sends, UCS_INPROGRESS) == 0);
}

TEST_CASE("A peer that is stopped for many keepalive intervals, with its window shut, lives") {
    constexpr int count = 200;
    const std::chrono::seconds pause(std::getenv("WEFT_TEST_LONG") != nullptr ? 61 : 5);
    Child peer([&](const SideChannel& parent) {
        ::alarm(0);
        const Rank rank(parent, quick_keepalive());
        exchange_everything(rank, true);
        ::raise(SIGSTOP);
        const Buffer in = Buffer::blank(100 * KiB);
        for (int i = 0; i < count; ++i)
            expect_ok(rank.finish(receive(rank.worker, in, 2)));
        rank.barrier();
    });
    const Rank rank(peer, quick_keepalive(), UCP_ERR_HANDLING_MODE_PEER);
    exchange_everything(rank, false);
    peer.await_stop();
    const Buffer out = Buffer::pattern(100 * KiB, 1);
    Operations sends;
    while (sends.size() < count)
        sends.push_back(send(rank.endpoint, out, 2));
    for (const Clock::time_point end = Clock::now() + pause; Clock::now() < end;)
        ::poll(nullptr, 0, rank.step() ? 0 : 10);
    REQUIRE_FALSE(sends.back().done());

    peer.resume();
    CHECK(rank.finish(sends) == UCS_OK);
    CHECK(rank.endpoint.errors().empty());
    rank.barrier();
    CHECK(peer.succeeded());
}

TEST_CASE("A death on this host is noticed within a second, by a sleeper too") {
    const Settings settings = GENERATE(Settings(), over_tcp());
    const bool sleeps = GENERATE(false, true);
    CAPTURE(settings.empty(), sleeps);
    // A busy machine may hold this process up once or twice.
    Clock::duration delay = Clock::duration::max();
    for (int attempt = 0; attempt < 3 && delay >= 1s; ++attempt) {
        Child peer([&](const SideChannel& parent) {
            const Rank rank(parent, settings);
            exchange_everything(rank, true);
            parent.hear();
        });
        const Rank rank(peer, settings, UCP_ERR_HANDLING_MODE_PEER);
        exchange_everything(rank, false);
        const Clock::time_point death = Clock::now();
        peer.kill();
        if (sleeps)
            sleep_until_failure(rank);
        rank.until([&] { return !rank.endpoint.errors().empty(); });
        delay = Clock::now() - death;
    }
    CHECK(delay / 1ms < 1000);
}

TEST_CASE("Without error handling, a death ends every send, and is told in one line") {
    FOR_EACH_OF(remote(transports()));
    if (rdma_under_test() == "ud" || rdma_under_test() == "rc") {
        WARN("skipped: neither UD nor Soft-RoCE reports a death");
        return;
    }
    Child peer([&](const SideChannel& parent) {
        const Rank rank(parent, variant.settings);
        exchange_everything(rank, true);
        parent.tell();
        parent.hear();
    });
    const Rank rank(peer, variant.settings);
    exchange_everything(rank, false);
    peer.hear();
    const Buffer out = Buffer::pattern(MiB, 1);
    Operations sends;
    sends.push_back(send(rank.endpoint, out, 1));
    sends.push_back(send_sync(rank.endpoint, {}, 1));
    peer.kill();

    const std::string text = stderr_of([&] {
        rank.finish(sends);
        sends.push_back(send(rank.endpoint, {}, 1));
        rank.finish(sends);
    });
    for (const Operation& sending : sends)
        CHECK(UCS_STATUS_IS_ERR(sending.status()));
    CAPTURE(text);
    CHECK(is_one_message(text, {"error"}));
}
