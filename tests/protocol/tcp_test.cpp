// What is particular to TCP: making connections, and keeping strangers out.

#include "tests/protocol/support/output.hpp"
#include "tests/protocol/support/process.hpp"
#include "tests/protocol/support/socket.hpp"
#include "tests/support/catch.hpp"

#include <sys/resource.h>
#include <unistd.h>

using namespace weft::test;

namespace {

const Variant tcp{"TCP", over_tcp()};
constexpr std::size_t greeting_size = 16;

/// Where this process's one worker listens on IPv4.
Loopback own_door() {
    const std::vector<Loopback> doors = open_sockets().listening;
    return *std::ranges::find(doors, AF_INET, &Loopback::family);
}

/// A port that was free a moment ago.
std::string free_port() {
    return std::to_string(Socket::listening().address().port());
}

/// The address of a worker that listened on that port, and is gone.
Address former_worker(const std::string& port) {
    const Context context(tcp.with({{"TCP_PORT_RANGE", port}}).settings);
    return Worker(context).address();
}

/// The message with which a send to that address fails, while `meanwhile` plays the other side.
std::string failure_to_reach(
    const Address& address, const std::function<void()>& meanwhile = [] {},
    const Settings& more = {}, ucp_err_handling_mode_t errors = UCP_ERR_HANDLING_MODE_NONE) {
    const Context context(tcp.with(more).settings);
    const Worker worker(context);
    return stderr_of([&] {
        const Endpoint endpoint(worker, address, errors);
        const Operation sending = send(endpoint, {}, 1);
        meanwhile();
        expect(Driver{&worker}.finish(sending) == UCS_ERR_UNREACHABLE, "an unreachable peer");
    });
}

} // namespace

TEST_CASE("Without TCP among the transports, nothing listens") {
    const Link link({"", {{"TLS", "sm,self"}}});
    CHECK(link.works());
    CHECK(open_sockets().listening.empty());
    CHECK(open_sockets().connected == 0);
}

TEST_CASE("A connection is made at the first send, and serves both directions") {
    const Context context(tcp.settings);
    const Worker a(context);
    const Worker b(context);
    Endpoint unused(a, b.address());
    const Driver both{&a, &b};
    CHECK(both.finish(close(unused)) == UCS_OK);
    const Endpoint forward(a, b.address());
    const Endpoint back(b, a.address());
    both.settle();
    CHECK(open_sockets().connected == 0);

    CHECK(both.finish(send(forward, {}, 1)) == UCS_OK);
    CHECK(both.finish(send(back, {}, 1)) == UCS_OK);
    CHECK(open_sockets().connected == 2);
}

TEST_CASE("When both sides connect at once, one connection is left and the order is kept") {
    const Context context(tcp.settings);
    for (int round = 0; round < 200; ++round) {
        const Worker a(context);
        const Worker b(context);
        const Endpoint forward(a, b.address());
        const Endpoint back(b, a.address());
        const Driver both{&a, &b};
        const Buffer out = Buffer::pattern(3000, 1);
        const Buffer in = Buffer::blank(3000);
        Operations sends;
        for (ucp_tag_t number = 0; number < 20; ++number) {
            sends.push_back(send(forward, out, number));
            if (number == 0)
                ::usleep(round % 20 * 10); // To meet each stage of the other's handshake.
            sends.push_back(send(back, out, number));
        }
        for (ucp_tag_t number = 0; number < 20; ++number) {
            for (const Worker* worker : {&a, &b}) {
                const Operation receiving = receive(*worker, in, 0, 0);
                REQUIRE(both.finish(receiving) == UCS_OK);
                REQUIRE(receiving.tag() == number);
            }
        }
        REQUIRE(both.finish(sends) == UCS_OK);
        both.until([] { return open_sockets().connected == 2; });
    }
}

TEST_CASE("First messages, and the last of a burst, arrive while their sender is away") {
    const Context context(tcp.settings);
    const Worker sender(context);
    const Worker receiver(context);
    const Endpoint endpoint(sender, receiver.address());
    const Buffer out = Buffer::pattern(100, 1);
    const Buffer in = Buffer::blank(100);
    for (int burst = 0; burst < 3; ++burst) {
        Operations sends;
        for (ucp_tag_t number = 0; number < 50; ++number)
            sends.push_back(send(endpoint, out, number));
        for (ucp_tag_t number = 0; number < 50; ++number)
            REQUIRE(Driver{&receiver}.finish(receive(receiver, in, number)) == UCS_OK);
        REQUIRE(Driver{&sender}.finish(sends) == UCS_OK);
    }
}

TEST_CASE("A send succeeds though its receiver leaves before the sender looks again") {
    Link link(tcp);
    Operations sends;
    for (int i = 0; i < 10; ++i)
        sends.push_back(send(link.endpoint, {}, 1));
    for (int i = 0; i < 10; ++i)
        REQUIRE(Driver{&link.receiver}.finish(receive(link.receiver, {}, 1)) == UCS_OK);
    link.receiver.destroy();
    CHECK(link.finish(sends) == UCS_OK);
}

TEST_CASE("A quiet connection is heard while shared memory is busy") {
    const Link link;
    const Context far_context(tcp.settings);
    const Worker far(far_context);
    const Endpoint from_afar(far, link.receiver.address());
    for (ucp_tag_t round = 1; round < 4; ++round) {
        for (int i = 0; i < 3000; ++i)
            REQUIRE(link.carries(8));
        const Operation receiving = receive(link.receiver, {}, round);
        REQUIRE(Driver{&far}.finish(send(from_afar, {}, round)) == UCS_OK);
        Driver{}.until([&] { return !link.carries(8) || receiving.done(); });
        CHECK(receiving.status() == UCS_OK);
    }
}

TEST_CASE("Workers listen within the port range, and say so when it is used up") {
    const std::string port = free_port();
    const Context context(tcp.with({{"TCP_PORT_RANGE", port + "-" + port}}).settings);
    const Worker first(context);
    for (const Loopback& door : open_sockets().listening)
        CHECK(std::to_string(door.port()) == port);

    ucs_status_t status = UCS_OK;
    const std::string text = stderr_of([&] {
        const ucp_worker_params_t params{};
        ucp_worker_h second = nullptr;
        status = ucp_worker_create(context, &params, &second);
    });
    CAPTURE(text);
    CHECK(status == UCS_ERR_BUSY);
    CHECK(is_one_message(text, {"WEFT_TCP_PORT_RANGE", port}));
}

TEST_CASE("Strangers are dropped and told nothing, and real peers go on") {
    const Context context(tcp.with({{"TCP_CONNECT_TIMEOUT", "500ms"}}).settings);
    const Worker host(context);
    const Loopback door = own_door();
    const Worker guest(context);

    // The host never calls progress for any of this.
    const Socket web = Socket::connected_to(door);
    web.write("GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n");
    CHECK(web.read_to_end().empty());
    const Socket guesser = Socket::connected_to(door);
    guesser.write({"WTCP\1\0\0\0guessed!", greeting_size});
    CHECK(guesser.read_to_end() == std::string("WTCP\1\0\0\0\0\0\0\0\0\0\0\0", greeting_size));
    std::vector<Socket> silent;
    silent.reserve(300);
    for (int i = 0; i < 300; ++i)
        silent.push_back(Socket::connected_to(door));
    silent.back().write("WTC");

    const Endpoint endpoint(guest, host.address());
    CHECK(Driver{&guest}.finish(send(endpoint, {}, 1)) == UCS_OK);
    CHECK(open_sockets().connected < silent.size() + 150);
    for (const Socket& socket : silent)
        CHECK(socket.read_to_end().empty());
    CHECK(Driver{&host}.finish(receive(host, {}, 1)) == UCS_OK);
}

TEST_CASE("Knowing a worker's id is not enough to get in") {
    const Context context(tcp.settings);
    const Worker host(context);
    const Address address = host.address();
    // The id is the first word of the TCP part of an address, which is the only one here.
    const std::string greeting =
        std::string("WTCP\1\0\0\0", 8) + address.substr(address.size() - 96, 8);

    const Socket intruder = Socket::connected_to(own_door());
    intruder.write(greeting);
    REQUIRE(intruder.read(greeting_size).substr(8) != std::string(8, '\0'));
    intruder.write(std::string(32, 'x'));
    CHECK(intruder.read_to_end().empty());
}

TEST_CASE("The secret goes only to the intended worker, and the error says who answered") {
    const std::string port = free_port();
    const Address stale = former_worker(port);
    std::string text;
    std::vector<std::string> words{"no transport reaches", "tcp/lo: 127.0.0.1:" + port, "shm, cma",
                                   "left out by"};

    SECTION("nobody") {
        text = failure_to_reach(stale);
        words.emplace_back("nothing listens there");
    }
    SECTION("another worker") {
        const Context context(tcp.with({{"TCP_PORT_RANGE", port}}).settings);
        const Worker successor(context);
        text = failure_to_reach(stale);
        words.emplace_back("another worker answered");
        Driver{&successor}.settle();
        CHECK_FALSE(probe(successor, 0, 0));
    }
    SECTION("something else") {
        const auto [answer, word] = GENERATE(table<std::string, std::string>({
            {"SSH-2.0-OpenSSH_9.2\r\n", "not Weft"},
            {std::string("WTCP\x63\0\0\0anything", greeting_size), "TCP version 99"},
            {std::string("WTCP\1\0\0\0anything", greeting_size), "another worker answered"},
            {"", "never answered"},
        }));
        const Socket impostor = Socket::listening(Loopback(std::stoi(port)));
        const std::string& reply = answer;
        text = failure_to_reach(
            stale,
            [&] {
                const Socket caller = impostor.accept();
                caller.write(reply);
                expect(caller.read_to_end().size() == greeting_size, "a greeting, and no more");
            },
            {{"TCP_CONNECT_TIMEOUT", reply.empty() ? "50ms" : "20s"}},
            reply.empty() ? UCP_ERR_HANDLING_MODE_PEER : UCP_ERR_HANDLING_MODE_NONE);
        words.push_back(word);
    }
    CAPTURE(text);
    CHECK(is_one_message(text, words));
}

TEST_CASE("If IPv4 is refused, IPv6 is tried") {
    const Context context(tcp.settings);
    const Worker host(context);
    if (open_sockets().listening.size() < 2) {
        WARN("skipped: loopback has no IPv6 address");
        return;
    }
    // Shutting a listening socket down makes it refuse connections.
    for (int fd = 0; fd < 256; ++fd) {
        sockaddr_storage own{};
        socklen_t size = sizeof own;
        if (::getsockname(fd, reinterpret_cast<sockaddr*>(&own), &size) == 0 &&
            own.ss_family == AF_INET)
            ::shutdown(fd, SHUT_RDWR);
    }
    const Worker guest(context);
    const Endpoint endpoint(guest, host.address());
    const Operation sending = send(endpoint, {}, 1);
    CHECK(Driver{&host, &guest}.finish(receive(host, {}, 1)) == UCS_OK);
}

TEST_CASE("Without error handling, a peer that is stopped in the handshake is waited for") {
    // Every limit of the handshake is then at most 300 ms, on each of loopback's two addresses.
    const Settings hasty = tcp.with({{"TCP_CONNECT_TIMEOUT", "20ms"}}).settings;
    Child peer([&](const SideChannel& parent) {
        const Rank rank(parent, hasty);
        expect_ok(rank.finish(receive(rank.worker, {}, 1)));
    });
    const Rank rank(peer, hasty);
    peer.stop();
    const std::string text = stderr_of([&] {
        const Operation sending = send(rank.endpoint, {}, 1);
        ::usleep(1'500'000);
        rank.settle();
        CHECK_FALSE(sending.done());
        peer.resume();
        CHECK(rank.finish(sending) == UCS_OK);
    });
    CAPTURE(text);
    CHECK(is_one_message(text, {"doesn't answer", "stopped"}));
    CHECK(peer.succeeded());
}

TEST_CASE("With error handling, the time for which both sides are suspended doesn't count") {
    const Settings hasty = tcp.with({{"TCP_CONNECT_TIMEOUT", "50ms"}}).settings;
    Child callee([&](const SideChannel& test) {
        const Context context(hasty);
        const Worker worker(context);
        test.tell(worker.address());
        expect_ok(Driver{&worker}.finish(receive(worker, {}, 1)));
    });
    const Address address = callee.hear();
    callee.stop();
    Child caller([&](const SideChannel& test) {
        const Context context(hasty);
        const Worker worker(context);
        const Endpoint endpoint(worker, address, UCP_ERR_HANDLING_MODE_PEER);
        const Operation sending = send(endpoint, {}, 1);
        ::usleep(50'000);
        test.tell();
        expect_ok(Driver{&worker}.finish(sending));
    });
    caller.hear();
    caller.stop();
    ::usleep(2'000'000);
    caller.resume();
    ::usleep(100'000);
    callee.resume();
    CHECK(caller.succeeded());
    CHECK(callee.succeeded());
}

TEST_CASE("A connection waits for descriptors, and fails if they never come") {
    const bool sender_is_full = GENERATE(true, false);
    const bool passes = GENERATE(true, false);
    CAPTURE(sender_is_full, passes);
    const Settings settings = tcp.with({{"TCP_CONNECT_TIMEOUT", passes ? "20s" : "30ms"}}).settings;
    const auto play = [&](const SideChannel& other, bool sends) {
        const Rank rank(other, settings);
        const bool full = sends == sender_is_full;
        rlimit usual{};
        ::getrlimit(RLIMIT_NOFILE, &usual);
        const std::string text = stderr_of([&] {
            const rlimit none{3, usual.rlim_max};
            ::setrlimit(RLIMIT_NOFILE, full ? &none : &usual);
            other.tell();
            other.hear();
            const Operation first =
                sends ? send(rank.endpoint, {}, 1) : receive(rank.worker, {}, 1);
            if (passes) {
                // Between two retries, since a warning reads the limit just after its call failed.
                ::usleep(425'000);
                ::setrlimit(RLIMIT_NOFILE, &usual);
                expect_ok(rank.finish(first));
                return;
            }
            if (sends)
                expect(rank.finish(first) == UCS_ERR_UNREACHABLE, "a failure");
            other.tell();
            other.hear();
            ::setrlimit(RLIMIT_NOFILE, &usual);
            other.tell(rank.worker.address());
            // The workers go on, at the same addresses.
            const Endpoint again(rank.worker, other.hear());
            expect_ok(sends ? rank.finish(send(again, {}, 1)) : rank.finish(first));
        });
        expect(mentions(text, "limit of 3 open files") == full, "the limit to be named");
        expect(!passes || lines_of(text).size() == (full ? 1 : 0), "one warning at most: " + text);
    };
    // A process gives each warning once, so both sides are new ones.
    CHECK(Child([&](const SideChannel& /*test*/) {
              Child receiver([&](const SideChannel& sender) { play(sender, false); });
              play(receiver, true);
              expect(receiver.succeeded(), "the receiver to succeed");
          }).succeeded());
}

TEST_CASE("A forked child that cleans up, or lives on, doesn't disturb its parent's connections") {
    Link link(tcp, {.errors = UCP_ERR_HANDLING_MODE_PEER});
    Operations sends;
    for (ucp_tag_t number = 0; number < 20; ++number)
        sends.push_back(send(link.endpoint, {}, number));
    Child child([&](const SideChannel& parent) {
        link.sender.destroy();
        ucp_cleanup(link.context);
#ifndef __SANITIZE_THREAD__ // It lets no child of a threaded process start a thread.
        expect(Link(tcp).works(), "workers of its own");
#endif
        parent.tell();
        parent.hear();
    });
    child.hear();
    CHECK(link.finish(sends) == UCS_OK);
    for (ucp_tag_t number = 0; number < 20; ++number)
        CHECK(link.finish(receive(link.receiver, {}, number)) == UCS_OK);
    link.settle();
    CHECK_FALSE(probe(link.receiver, 0, 0));

    const Address address = link.receiver.address();
    link.receiver.destroy();
    link.until([&] { return !link.endpoint.errors().empty(); });
    CHECK(mentions(failure_to_reach(address), "nothing listens there"));
}
