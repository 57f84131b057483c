// How verbs and libfabric tell a stopped peer from a dead one, and what outlives a process. Like
// those of rdma_test.cpp and ofi_test.cpp, the cases are hidden.

#include "tests/protocol/support/output.hpp"
#include "tests/protocol/support/process.hpp"
#include "tests/support/catch.hpp"

#include <poll.h>
#include <unistd.h>

#include <csignal>

using namespace weft::test;
using namespace std::chrono_literals;

namespace {

/// With the shortest time-outs. Fifteen times those are 7.7 s on libfabric and 1.7 s on verbs.
Settings hasty(const std::string& transport) {
    const Variant base{transport, over_rdma(transport)};
    return transport == "ofi"
               ? base.with({{"OFI_PROVIDER", "tcp;ofi_rxm"},
                            {"OFI_KEEPALIVE", "10ms"},
                            {"OFI_TIMEOUT", "500ms"}})
                     .settings
               : base.with({{"IB_KEEPALIVE", "10ms"}, {"UD_TIMEOUT", "100ms"}}).settings;
}

void idle_for(const Driver& driver, std::chrono::milliseconds time) {
    for (const auto end = std::chrono::steady_clock::now() + time;
         std::chrono::steady_clock::now() < end;)
        ::poll(nullptr, 0, driver.step() ? 0 : 5);
}

ucs_status_t send_and_flush(const Rank& rank) {
    const Operation sending = send(rank.endpoint, {}, 1);
    return quietly([&] { return rank.finish(flush(rank.endpoint)); });
}

/// One peer is stopped before its first contact, and one after it.
void check_that_stopped_peers_live(const Settings& settings, std::chrono::seconds pause) {
    constexpr std::size_t count = 300; // More than a peer has room for.
    const auto serve = [&](const SideChannel& parent) {
        const Context context(settings);
        const Worker worker(context);
        const Driver driver{&worker};
        parent.tell(worker.address());
        expect_ok(driver.finish(receive(worker, {}, 1)));
        for (std::size_t i = 0; i < count; ++i) {
            const Buffer in = Buffer::blank(1000);
            expect_ok(driver.finish(receive(worker, in, 2)));
            expect(in.holds(1), "each message to be whole");
        }
        parent.tell();
        driver.until([&] { return parent.has_news(); });
    };
    std::array<Child, 2> peers{Child(serve), Child(serve)};
    const Context context(settings);
    const Worker worker(context);
    const Driver driver{&worker};
    const Endpoint known(worker, peers[0].hear());
    const Endpoint unknown(worker, peers[1].hear());
    REQUIRE(driver.finish(send_sync(known, {}, 1)) == UCS_OK);
    for (const Child& peer : peers)
        peer.stop();

    const Buffer out = Buffer::pattern(1000, 1);
    Operations sends;
    sends.push_back(send(unknown, {}, 1));
    for (std::size_t i = 0; i < 2 * count; ++i)
        sends.push_back(send(i % 2 == 0 ? known : unknown, out, 2));
    const std::string text = stderr_of([&] { idle_for(driver, pause); });
    CAPTURE(text);
    CHECK_FALSE(mentions(text, "error:"));

    for (const Child& peer : peers)
        peer.resume();
    REQUIRE(driver.finish(sends) == UCS_OK);
    for (Child& peer : peers) {
        driver.until([&] { return peer.has_news(); });
        peer.tell();
        CHECK(peer.succeeded());
    }
}

/// The peer forks a child that outlives it, and is killed. Gives the status of a later flush.
ucs_status_t status_after_death(const Settings& settings, ucp_err_handling_mode_t errors) {
    Child peer([&](const SideChannel& parent) {
        const Rank rank(parent, settings);
        expect_ok(rank.finish(receive(rank.worker, {}, 1)));
        rank.barrier();
        const bool is_heir = ::fork() == 0;
        if (is_heir)
            parent.tell();
        ::alarm(2 * time_limit.count());
        // The heir ends when the test closes its side channel.
        while (!is_heir || !parent.has_news())
            ::poll(nullptr, 0, 50);
    });
    const Rank rank(peer, settings, errors);
    expect_ok(rank.finish(send_sync(rank.endpoint, {}, 1)));
    rank.barrier();
    peer.hear();
    peer.kill();
    return send_and_flush(rank);
}

/// The sender exits as soon as its sends are complete, and destroys nothing. The receiver is
/// stopped meanwhile, so that some of them are still with the sender.
void check_that_exit_loses_nothing(const Settings& settings, std::size_t size) {
    constexpr std::size_t count = 24;
    Child sender([&](const SideChannel& other) {
        const Rank rank(other, settings);
        expect_ok(rank.finish(send_sync(rank.endpoint, {}, 1)));
        rank.barrier();
        other.hear();
        const Buffer out = Buffer::pattern(size, 1);
        for (std::size_t i = 0; i < count; ++i)
            expect_ok(rank.finish(send(rank.endpoint, out, 2)));
        std::exit(0);
    });
    Child receiver([&](const SideChannel& /*parent*/) {
        const Rank rank(sender, settings);
        expect_ok(rank.finish(receive(rank.worker, {}, 1)));
        rank.barrier();
        idle_for(rank, 100ms);
        ::raise(SIGSTOP);
        for (std::size_t i = 0; i < count; ++i) {
            const Buffer in = Buffer::blank(size);
            expect_ok(rank.finish(receive(rank.worker, in, 2)));
            expect(in.holds(1), "each message to be whole");
        }
    });
    receiver.await_stop();
    sender.tell();
    ::poll(nullptr, 0, 500);
    receiver.resume();
    CHECK(receiver.succeeded());
    CHECK(sender.succeeded());
}

} // namespace

TEST_CASE("On libfabric, a stopped peer lives unless errors are handled", "[.][ofi]") {
    check_that_stopped_peers_live(hasty("ofi"), 9s);
}

TEST_CASE("On verbs, a stopped peer lives unless errors are handled", "[.][rdma]") {
    check_that_stopped_peers_live(hasty(GENERATE("rc", "ud")), 4s);
}

TEST_CASE("On libfabric over TCP, a peer's forked child doesn't hide its death", "[.][ofi]") {
    CHECK(UCS_STATUS_IS_ERR(status_after_death(hasty("ofi"), UCP_ERR_HANDLING_MODE_NONE)));
}

TEST_CASE("On RC, a peer's forked child doesn't hide its death", "[.][rdma]") {
    CHECK(status_after_death(over_rdma("rc"), UCP_ERR_HANDLING_MODE_PEER) ==
          UCS_ERR_ENDPOINT_TIMEOUT);
}

TEST_CASE("A peer that was given up while it was stopped is told so when it wakes", "[.][rdma]") {
    const Settings settings = Variant{{}, over_rdma("ud")}.with({{"UD_TIMEOUT", "1s"}}).settings;
    Child peer([&](const SideChannel& parent) {
        const Rank rank(parent, settings);
        expect_ok(rank.finish(receive(rank.worker, {}, 1)));
        rank.barrier();
        parent.hear();
        expect(send_and_flush(rank) == UCS_ERR_CONNECTION_RESET, "the flush to fail");
    });
    const Rank rank(peer, settings, UCP_ERR_HANDLING_MODE_PEER);
    REQUIRE(rank.finish(send_sync(rank.endpoint, {}, 1)) == UCS_OK);
    rank.barrier();
    peer.stop();
    stderr_of([&] { rank.until([&] { return !rank.endpoint.errors().empty(); }); });
    peer.resume();
    peer.tell();
    CHECK(peer.succeeded());
}

TEST_CASE("On libfabric, complete sends arrive though their sender exits", "[.][ofi]") {
    check_that_exit_loses_nothing(
        Variant{{}, over_rdma("ofi")}.with({{"OFI_PROVIDER", GENERATE("tcp", "udp")}}).settings,
        16000);
}

TEST_CASE("On verbs, complete sends arrive though packets are lost and their sender exits",
          "[.][rdma]") {
    const auto shape = [](const char* command) {
        // NOLINTNEXTLINE(cert-env33-c): the text is the test's own
        CHECK(std::system(command) == 0);
    };
    const Settings settings = over_rdma(GENERATE("rc", "ud"));
    shape("tc qdisc add dev roce0 root netem limit 100000 loss 10%");
    CHECK_NOTHROW(check_that_exit_loses_nothing(settings, 1000));
    shape("tc qdisc del dev roce0 root");
}
