// What only the RDMA transports do. These cases need the Soft-RoCE machine and its root, so they
// are hidden: tests/rdma/run_job runs them.

#include "tests/protocol/support/output.hpp"
#include "tests/protocol/support/process.hpp"
#include "tests/protocol/support/region.hpp"
#include "tests/support/catch.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <regex>
#include <thread>

using namespace weft::test;
using namespace std::chrono_literals;

namespace {

Variant counted(const std::string& transport, const Settings& more = {}) {
    return Variant{transport, over_rdma(transport)}.with({{"PROTO_INFO", "y"}}).with(more);
}

/// The number that `pattern` captures in the text, or zero.
std::size_t number_in(const std::string& text, const std::string& pattern) {
    std::smatch match;
    return std::regex_search(text, match, std::regex(pattern)) ? std::stoul(match[1]) : 0;
}

/// Runs `body` in a process of an ordinary user, and returns what that printed.
std::string as_ordinary_user(rlim_t lockable, const std::function<void()>& body) {
    Child child([&](const SideChannel& parent) {
        const rlimit limit{lockable, lockable};
        { const Context loads_the_module(over_rdma("rc")); }
        expect(::setrlimit(RLIMIT_MEMLOCK, &limit) == 0 && drop_privileges(), "to give up root");
        parent.tell(stderr_of(body));
    });
    return child.hear();
}

/// In a worker of its own process, receives until it is told to stop.
void receive_for_ever(const SideChannel& parent, const Settings& settings) {
    const Context context(settings);
    const Worker worker(context);
    parent.tell(worker.address());
    for (const Driver driver{&worker};;)
        driver.finish(receive(worker, {}, 1));
}

void run_for(const Driver& driver, std::chrono::milliseconds time) {
    const auto end = std::chrono::steady_clock::now() + time;
    driver.until([&] { return std::chrono::steady_clock::now() >= end; });
}

void configure(const std::string& command) {
    // NOLINTNEXTLINE(cert-env33-c): the text is the test's own
    REQUIRE(std::system(command.c_str()) == 0);
}

} // namespace

TEST_CASE("Two rails both carry a large message, the first one too", "[.][rdma]") {
    const std::size_t rails = GENERATE(1, 2);
    constexpr std::size_t size = 16 * MiB;
    const std::string text = stderr_of([&] {
        const Link link(
            counted("rc", {{"NET_DEVICES", "rxe*"}, {"MAX_RNDV_RAILS", std::to_string(rails)}}));
        expect(link.carries(size), "the message to arrive");
    });
    CAPTURE(text);
    const std::size_t second = traffic_of(text, "rdma/rxe1:1").bytes;
    CHECK(traffic_of(text, "rdma/rxe0:1").bytes + second == size);
    CHECK((rails == 1 ? second == 0 : second >= size / 16 && second <= size / 2));
}

TEST_CASE("A medium message is read only if its buffer can stay registered", "[.][rdma]") {
    const std::string cache = GENERATE("y", "n");
    const std::string text = stderr_of([&] {
        const Link link(counted("rc", {{"RCACHE_ENABLE", cache}}));
        expect(link.carries(64 * KiB) && link.carries(256 * KiB), "the messages to arrive");
    });
    CAPTURE(text);
    CHECK(traffic_of(text, "rdma/rxe0:1").bytes == (cache == "y" ? 320 : 256) * KiB);
}

TEST_CASE("A context lists RC and UD by the names that Open MPI looks for", "[.][rdma]") {
    const Context context(over_rdma("ib"));
    const std::string text = printed_by([&](FILE* out) { ucp_context_print_info(context, out); });
    CAPTURE(text);
    CHECK(mentions(text, "flags -- rc_verbs/rxe0:1\n"));
    CHECK(mentions(text, "flags -- ud_verbs/rxe0:1\n"));
}

TEST_CASE("A large message is read while its sender computes", "[.][rdma]") {
    const Link link(counted("rc", {{"NET_DEVICES", "rxe*"}, {"PROTO_INFO", "n"}}));
    REQUIRE(link.carries(MiB));
    const Buffer out = Buffer::pattern(2 * MiB, 1);
    const Buffer in = Buffer::blank(out.size());
    const Operation sending = send(link.endpoint, out, 1);
    CHECK(Driver{&link.receiver}.finish(receive(link.receiver, in, 1)) == UCS_OK);
    CHECK(in.holds(1));
}

TEST_CASE("A flush waits for the device, on a lane that the peer has made", "[.][rdma]") {
    const Link link(Variant{"rc", over_rdma("rc")}.with({{"RNDV_SCHEME", GENERATE("auto", "am")}}));
    const MappedMemory memory(link.context, Owner::caller, 4 * MiB);
    const Endpoint back(link.receiver, link.sender.address());
    const RemoteMemory remote(back, memory.pack());
    const Buffer out = Buffer::pattern(4 * MiB, 1);
    const Operation put = remote.put(out);
    REQUIRE(Driver{&link.receiver}.finish(flush(back)) == UCS_OK);
    CHECK(put.done());
    CHECK(is_pattern(memory.data(), out.size(), 1));
}

TEST_CASE("A buffer that is mapped at an earlier one's address sends its own bytes", "[.][rdma]") {
    const std::string cache = GENERATE("y", "n");
    const int sharing = GENERATE(MAP_PRIVATE, MAP_SHARED);
    const std::string text = as_ordinary_user(RLIM_INFINITY, [&] {
        const Link link(counted("rc", {{"RCACHE_ENABLE", cache}}));
        constexpr std::size_t size = 256 * KiB;
        std::array<void*, 2> buffers{};
        for (std::uint64_t seed = 1; seed <= 6; ++seed) {
            for (void*& buffer : buffers) {
                if (buffer != nullptr && seed % 2 == 0)
                    ::munmap(buffer, size);
                buffer =
                    ::mmap(buffer, size, PROT_READ | PROT_WRITE,
                           sharing | MAP_ANONYMOUS | (buffer != nullptr ? MAP_FIXED : 0), -1, 0);
            }
            std::memcpy(buffers[0], Buffer::pattern(size, seed).data(), size);
            for (int repeat = 0; repeat < 3; ++repeat) {
                std::memset(buffers[1], 0, size);
                const Operation sending = send(link.endpoint, {buffers[0], size}, 1);
                expect_ok(link.finish(receive(link.receiver, {buffers[1], size}, 1)));
                expect_ok(link.finish(sending));
                expect(is_pattern(buffers[1], size, seed), "the new bytes");
            }
        }
    });
    CAPTURE(cache, sharing, text);
    CHECK(number_in(text, "traffic rdma/rxe0:1 (\\d+) messages") == 18);
    CHECK(number_in(text, "registration cache rxe0:1 (\\d+) hits") ==
          (cache == "y" && sharing == MAP_PRIVATE ? 24 : 0));
}

TEST_CASE("Under a low `ulimit -l` it works, and says once that it is slower", "[.][rdma]") {
    const std::string transport = GENERATE("rc", "ud");
    const rlim_t limit = GENERATE(64 * KiB, MiB, 8 * MiB);
    constexpr std::size_t size = 5 * MiB;
    const auto settings = Variant{{}, over_rdma(transport)}.with({{"UD_TIMEOUT", "10s"}}).settings;
    Child peer([&](const SideChannel& parent) {
        const Rank rank(parent, settings);
        const MappedMemory memory(rank.context, Owner::caller, size);
        parent.tell(memory.pack());
        for (std::uint64_t tag = 0; tag < 2; ++tag) {
            const Buffer in = Buffer::blank(size);
            expect_ok(rank.finish(receive(rank.worker, in, tag)));
            expect(in.holds(1), "the message to be whole");
        }
        rank.barrier();
        expect(is_pattern(memory.data(), size, 1), "the put to be whole");
    });
    const std::string text = as_ordinary_user(limit, [&] {
        const Rank rank(peer, settings);
        const RemoteMemory remote(rank.endpoint, peer.hear());
        const Buffer out = Buffer::pattern(size, 1);
        for (std::uint64_t tag = 0; tag < 2; ++tag)
            expect_ok(rank.finish(send(rank.endpoint, out, tag)));
        expect_ok(rank.finish(remote.put(out)));
        expect_ok(rank.finish(flush(rank.endpoint)));
        rank.barrier();
    });
    CAPTURE(transport, limit, text);
    CHECK(peer.succeeded());
    CHECK((transport == "ud" ? text.empty()
                             : is_one_message(text, {"bounce buffers", "ulimit -l",
                                                     std::to_string(limit / KiB) + " KiB"})));
}

TEST_CASE("A limit that leaves no room at all is named, with its value", "[.][rdma]") {
    const std::string transport = GENERATE("rc", "ud");
    const auto fails = [&] {
        try {
            const Context context(over_rdma(transport));
            const Worker worker(context);
        } catch (const std::exception&) {
            return true;
        }
        return false;
    };
    const std::string locking = as_ordinary_user(0, [&] { expect(fails(), "a failure"); });
    CAPTURE(locking);
    CHECK(is_one_message(locking, {"`ulimit -l` is 0 KiB"}));

#ifdef __SANITIZE_ADDRESS__
    WARN("skipped `ulimit -n`: the sanitizers need descriptors of their own");
    return;
#endif
    // Each call that makes a descriptor is the one to fail in turn.
    for (rlim_t spare = 0;; ++spare) {
        const std::string text = as_ordinary_user(RLIM_INFINITY, [&] {
            const int first_free = ::open("/", O_PATH);
            ::close(first_free);
            const rlimit few{first_free + spare, first_free + spare};
            ::setrlimit(RLIMIT_NOFILE, &few);
            std::fputs(fails() ? "" : "works", stderr);
        });
        if (text.ends_with("works"))
            break;
        CAPTURE(spare, text);
        REQUIRE(is_one_message(text, {"ulimit -n"}));
    }
}

TEST_CASE("By default an idle peer's death is told within seconds, and others go on", "[.][rdma]") {
    const auto defaults = [](const char* name) {
        return Settings{{"TLS", name}, {"NET_DEVICES", "rxe0"}};
    };
    Child on_rc([&](const SideChannel& parent) { receive_for_ever(parent, defaults("rc")); });
    Child on_ud([&](const SideChannel& parent) { receive_for_ever(parent, defaults("ud")); });
    const Child survivor(
        [&](const SideChannel& parent) { receive_for_ever(parent, defaults("rc")); });
    const Context context(defaults("ib"));
    const Worker worker(context);
    const Driver driver{&worker};
    const std::array<Endpoint, 3> endpoints{
        {{worker, on_rc.hear(), UCP_ERR_HANDLING_MODE_PEER},
         {worker, on_ud.hear(), UCP_ERR_HANDLING_MODE_PEER},
         {worker, survivor.hear(), UCP_ERR_HANDLING_MODE_PEER}}};
    for (const Endpoint& endpoint : endpoints)
        REQUIRE(driver.finish(send_sync(endpoint, {}, 1)) == UCS_OK);
    on_rc.kill();
    on_ud.kill();
    stderr_of([&] {
        driver.until(
            [&] { return !endpoints[0].errors().empty() && !endpoints[1].errors().empty(); });
    });
    CHECK(driver.finish(send_sync(endpoints[2], {}, 1)) == UCS_OK);
    CHECK(endpoints[0].errors() == std::vector{UCS_ERR_ENDPOINT_TIMEOUT});
    CHECK(endpoints[1].errors() == std::vector{UCS_ERR_ENDPOINT_TIMEOUT});
    CHECK(endpoints[2].errors().empty());
}

TEST_CASE("A peer that computes is not dead, and on RC neither is one that is stopped",
          "[.][rdma]") {
    const auto [transport, stopped] = GENERATE(std::pair("ud", false), std::pair("rc", true));
    CAPTURE(transport);
    const Settings settings = over_rdma(transport);
    constexpr std::size_t count = 300; // More than it has room for.
    const Buffer out = Buffer::pattern(1000, 1);
    Child peer([&](const SideChannel& parent) {
        const Rank rank(parent, settings);
        expect_ok(rank.finish(receive(rank.worker, {}, 1)));
        rank.barrier();
        parent.hear();
        const Buffer in = Buffer::blank(out.size());
        for (std::size_t i = 0; i < count; ++i)
            expect_ok(rank.finish(receive(rank.worker, in, 0)));
        rank.barrier();
    });
    const Rank rank(peer, settings, UCP_ERR_HANDLING_MODE_PEER);
    REQUIRE(rank.finish(send_sync(rank.endpoint, {}, 1)) == UCS_OK);
    rank.barrier();
    if (stopped)
        peer.stop();
    Operations sends;
    while (sends.size() < count)
        sends.push_back(send(rank.endpoint, out, 0));
    run_for(rank, 5s); // Over twice the time-out.
    CHECK(rank.endpoint.errors().empty());
    peer.resume();
    peer.tell();
    CHECK(rank.finish(sends) == UCS_OK);
    rank.barrier();
    CHECK(peer.succeeded());
}

TEST_CASE("Peers on shared memory and on RC that add to one word reach the exact sum",
          "[.][rdma]") {
    const auto [mode, transports, by_device] =
        GENERATE(std::tuple("guess", "sm,rc,self", false), std::tuple("device", "sm,rc,self", true),
                 std::tuple("device", "rc,self", true));
    const Owner owner = GENERATE(Owner::caller, Owner::library);
    CAPTURE(mode, transports, owner == Owner::caller);
    constexpr std::uint64_t rounds = 300;
    // Bit 31 of the first word is flipped evenly. The short word behind it is left to CPUs.
    const auto add = [](const Worker& worker, const Address& address, const std::string& key) {
        const Endpoint endpoint(worker, address);
        const RemoteMemory word(endpoint, key);
        const Driver driver{&worker};
        for (std::uint64_t i = 0, old = 0; i < rounds; ++i) {
            expect_ok(
                driver.finish(word.atomic(UCP_ATOMIC_OP_ADD, 1, 8, i % 2 == 0 ? &old : nullptr)));
            expect_ok(driver.finish(word.atomic(UCP_ATOMIC_OP_ADD, 2, 4, nullptr, 8)));
            expect_ok(driver.finish(word.atomic(UCP_ATOMIC_OP_XOR, 1U << 31, 8, nullptr)));
        }
        expect_ok(driver.finish(flush(endpoint)));
    };
    const auto adder = [&](const std::string& own_transports) {
        return [&add, own_transports](const SideChannel& parent) {
            const std::string address = parent.hear();
            const std::string key = parent.hear();
            parent.tell(stderr_of([&] {
                const Context context(counted(own_transports).settings);
                add(Worker(context), address, key);
            }));
        };
    };
    const Child far(adder("rc"));
    const Child near(adder(transports));
    const Context context(
        Variant{{}, over_rdma(transports)}.with({{"ATOMIC_MODE", mode}}).settings);
    const Worker worker(context);
    const MappedMemory memory(context, owner, 4 * KiB);
    for (const Child* child : {&far, &near}) {
        child->tell(worker.address());
        child->tell(memory.pack());
    }
    add(worker, worker.address(), memory.pack());
    Driver{&worker}.until([&] { return far.has_news() && near.has_news(); });

    std::array<std::uint64_t, 2> sums{};
    std::memcpy(sums.data(), memory.data(), sizeof sums);
    CHECK(sums == std::array{3 * rounds, 6 * rounds});
    const std::string from_far = far.hear();
    const std::string from_near = near.hear();
    CAPTURE(from_far, from_near);
    CHECK(number_in(from_far, "traffic atomics/rxe0:1 (\\d+) messages") ==
          (by_device ? 2 * rounds : 0));
    CHECK(mentions(from_near, "traffic shm") == mentions(transports, "sm"));
}

TEST_CASE("Past a number of peers, further ones get UD, whichever side calls", "[.][rdma]") {
    const Context hub_context(Variant{{}, over_rdma("ib")}.with({{"RC_MAX_PEERS", "2"}}).settings);
    const Context context(over_rdma("ib"));
    const Worker hub(hub_context);
    const bool hub_calls = GENERATE(true, false);
    std::deque<Worker> workers;
    std::deque<Endpoint> endpoints;
    for (std::size_t i = 0; i < 4; ++i) {
        const Worker& worker = workers.emplace_back(context);
        const Worker& from = hub_calls ? hub : worker;
        const Worker& to = hub_calls ? worker : hub;
        const Endpoint& endpoint = endpoints.emplace_back(from, to.address());
        const Buffer out = Buffer::pattern(20'000, i);
        const Buffer in = Buffer::blank(out.size());
        const Operation sending = send(endpoint, out, 1);
        REQUIRE(Driver{&from, &to}.finish(receive(to, in, 1)) == UCS_OK);
        REQUIRE(Driver{&from, &to}.finish(sending) == UCS_OK);
        CHECK(in.holds(i));
        const std::string plan =
            printed_by([&](FILE* stream) { ucp_ep_print_info(endpoint, stream); });
        CHECK(mentions(plan, i < 2 ? "plan for rc/" : "plan for ud/"));
    }
}

TEST_CASE("Peers whose queues would not fit under `ulimit -l` get UD", "[.][rdma]") {
    const Settings settings = Variant{{}, over_rdma("ib")}.with({{"IB_LINGER", "0"}}).settings;
    std::deque<Child> peers;
    while (peers.size() < 3)
        peers.emplace_back([&](const SideChannel& parent) { receive_for_ever(parent, settings); });
    const std::string text = as_ordinary_user(2560 * KiB, [&] {
        const Context context(settings);
        const Worker hub(context);
        std::deque<Endpoint> endpoints;
        for (const Child& peer : peers) {
            const Endpoint& endpoint = endpoints.emplace_back(hub, peer.hear());
            expect_ok(Driver{&hub}.finish(send_sync(endpoint, {}, 1)));
            const std::string plan =
                printed_by([&](FILE* stream) { ucp_ep_print_info(endpoint, stream); });
            std::fputs(mentions(plan, "plan for rc/") ? "rc " : "ud ", stderr);
        }
    });
    CHECK(text == "rc rc ud ");
}

TEST_CASE("The port's settings are used, or refused with their names", "[.][rdma]") {
    const std::string transport = GENERATE("rc", "ud");
    const Variant plain{transport, over_rdma(transport)};
    CHECK(Link(plain.with({{"IB_GID_INDEX", "0"},
                           {"IB_SL", "3"},
                           {"IB_TRAFFIC_CLASS", "106"},
                           {"IB_PKEY", "0xffff"}}))
              .works());
    for (const auto& bad : Settings{{"IB_GID_INDEX", "99"}, {"IB_PKEY", "0x8005"}}) {
        const std::string text =
            stderr_of([&] { CHECK_THROWS(Context(plain.with({bad}).settings)); });
        CAPTURE(text);
        CHECK(is_one_message(text, {"rxe0:1", bad.first}));
    }
}

TEST_CASE("A fork leaves pinned buffers and transfers to the parent", "[.][rdma]") {
    const std::string transport = GENERATE("rc", "ud");
    const Link link({transport, over_rdma(transport)});
    Buffer out = Buffer::blank(MiB);
    Buffer in = Buffer::blank(MiB);
    for (std::uint64_t seed = 1; seed <= 3; ++seed) {
        const Child child([&](const SideChannel& parent) {
            in.clear();
            parent.tell();
            parent.hear();
        });
        child.hear();
        out.fill(seed);
        const Operation sending = send(link.endpoint, out, 1);
        REQUIRE(link.finish(receive(link.receiver, in, 1)) == UCS_OK);
        REQUIRE(link.finish(sending) == UCS_OK);
        CHECK(in.holds(seed));
    }
}

TEST_CASE("Under Yama, single copy works between an ordinary user's siblings", "[.][rdma]") {
    std::ofstream("/proc/sys/kernel/yama/ptrace_scope") << 1;
    REQUIRE(std::ifstream("/proc/sys/kernel/yama/ptrace_scope").get() == '1');
    const std::string allowed = GENERATE("y", "n");
    const Settings settings{{"TLS", "sm"},
                            {"PROTO_INFO", "y"},
                            {"RNDV_SCHEME", "get_zcopy"},
                            {"CMA_SET_PTRACER", allowed}};
    const Child sender([&](const SideChannel& other) {
        expect(drop_privileges(), "to give up root");
        stderr_of([&] {
            const Rank rank(other, settings);
            expect_ok(rank.finish(send(rank.endpoint, Buffer::pattern(MiB, 1), 1)));
            rank.barrier();
        });
    });
    const std::string text = as_ordinary_user(RLIM_INFINITY, [&] {
        const Rank rank(sender, settings);
        const Buffer in = Buffer::blank(MiB);
        expect_ok(rank.finish(receive(rank.worker, in, 1)));
        expect(in.holds(1), "the message to be whole");
        rank.barrier();
    });
    CHECK(number_in(text, "traffic cma \\d+ messages (\\d+) bytes") == (allowed == "y" ? MiB : 0));
}

TEST_CASE("RDMA is preferred to TCP, which takes the first messages over if that is silent",
          "[.][rdma]") {
    const bool silent = GENERATE(false, true);
    const Context context(
        Settings{{"TLS", "ib,tcp"}, {"NET_DEVICES", "rxe0,lo"}, {"IB_LINGER", "0"}});
    const Worker sender(context);
    const Worker receiver(context);
    const Endpoint endpoint(sender, receiver.address());
    if (silent)
        configure("tc qdisc add dev roce0 root netem loss 100%");
    const Buffer out = Buffer::pattern(700'000, 1);
    Operations sends;
    for (const std::size_t size : typical_sizes)
        sends.push_back(send(endpoint, {out.data(), size}, 1));
    for (const std::size_t size : typical_sizes) {
        const Buffer in = Buffer::blank(size);
        CHECK(Driver{&sender, &receiver}.finish(receive(receiver, in, 1)) == UCS_OK);
        CHECK(in.holds(1));
    }
    CHECK(Driver{&sender, &receiver}.finish(sends) == UCS_OK);
    CHECK(mentions(printed_by([&](FILE* stream) { ucp_ep_print_info(endpoint, stream); }),
                   silent ? "plan for tcp/" : "plan for rc/"));
    if (silent)
        configure("tc qdisc del dev roce0 root");
}

// On a path that is slower than the time-out, Soft-RoCE repeats reads that were not lost. Now and
// then their packets make it report one as done that it has not begun.
TEST_CASE("Reads that the device repeats needlessly deliver every byte", "[.][rdma]") {
    const Link link(
        Variant{"rc", over_rdma("rc")}.with({{"RC_TIMEOUT", "1ms"}, {"UD_TIMEOUT", "60s"}}));
    const Buffer out = Buffer::pattern(40 * KiB, 1);
    REQUIRE(link.carries(out.size()));
    configure("tc qdisc add dev roce0 root netem limit 100000 delay 6ms rate 100mbit");
    std::size_t wrong = 0;
    const std::string text = stderr_of([&] {
        for (int round = 0; round < 40; ++round) {
            std::vector<Buffer> ins;
            Operations operations;
            while (ins.size() < 4) {
                operations.push_back(
                    receive(link.receiver, ins.emplace_back(Buffer::blank(out.size())), 1));
                operations.push_back(send(link.endpoint, out, 1));
            }
            expect_ok(link.finish(operations));
            wrong += std::ranges::count_if(ins, [](const Buffer& in) { return !in.holds(1); });
        }
    });
    configure("tc qdisc del dev roce0 root");
    CAPTURE(text);
    CHECK(wrong == 0);
}

TEST_CASE("An atomic or a get has its value, though a put before it is repeated", "[.][rdma]") {
    const Link link(Variant{"rc", over_rdma("rc")}.with({{"UD_TIMEOUT", "60s"}}));
    const MappedMemory memory(link.context, Owner::caller, 41 * KiB);
    const RemoteMemory remote(link.endpoint, memory.pack());
    const Buffer out = Buffer::pattern(40 * KiB, 1);
    REQUIRE(link.finish(remote.put(out, KiB)) == UCS_OK);
    configure("tc qdisc add dev roce0 root netem limit 100000 loss 10%");
    std::size_t wrong = 0;
    for (std::uint64_t round = 0; round < 300; ++round) {
        std::uint64_t fetched = UINT64_MAX;
        const Buffer got = Buffer::blank(100);
        Operations operations;
        operations.push_back(remote.put({out.data(), 100}, KiB));
        operations.push_back(round % 2 == 0 ? remote.atomic(UCP_ATOMIC_OP_ADD, 2, 8, &fetched)
                                            : remote.get(got, KiB));
        const bool is_right =
            link.finish(operations) == UCS_OK && (round % 2 == 0 ? fetched == round : got.holds(1));
        wrong += is_right ? 0 : 1;
    }
    configure("tc qdisc del dev roce0 root");
    CHECK(wrong == 0);
}

// These two change the network for good, so they come last.

TEST_CASE("Ports with different MTUs agree on the smaller", "[.][rdma]") {
    configure("ip link set roce1 mtu 1500");
    const std::string transport = GENERATE("rc", "ud");
    const Variant variant{transport, over_rdma(transport)};
    const Context wide(variant.settings);
    const Context narrow(variant.with({{"NET_DEVICES", "rxe1"}}).settings);
    const Worker first(wide);
    const Worker second(narrow);
    for (const auto& [from, to] : {std::pair(&first, &second), std::pair(&second, &first)}) {
        const Endpoint endpoint(*from, to->address());
        for (const std::size_t size : {3000, 700'000}) {
            const Buffer out = Buffer::pattern(size, 1);
            const Buffer in = Buffer::blank(size);
            const Operation sending = send(endpoint, out, 1);
            REQUIRE(Driver{from, to}.finish(receive(*to, in, 1)) == UCS_OK);
            REQUIRE(Driver{from, to}.finish(sending) == UCS_OK);
            CHECK(in.holds(1));
        }
    }
}

TEST_CASE("A port that goes down is reported, and its peers fail", "[.][rdma]") {
    const Link::Params guarded{.errors = UCP_ERR_HANDLING_MODE_PEER};
    const std::string text = stderr_of([&] {
        const Link rc({"rc", over_rdma("rc")}, guarded);
        const Link ud({"ud", over_rdma("ud")}, guarded);
        configure("ip link set roce0 down");
        for (const Link* link : {&rc, &ud}) {
            CHECK(UCS_STATUS_IS_ERR(link->finish(send_sync(link->endpoint, {}, 1))));
            CHECK(link->endpoint.errors().size() == 1);
        }
        CHECK_THROWS(Context(over_rdma("rc")));
    });
    CAPTURE(text);
    CHECK(mentions(text, "rxe0:1 has gone down"));
    CHECK(mentions(text, "rc/rxe0:1: it is down"));
}
