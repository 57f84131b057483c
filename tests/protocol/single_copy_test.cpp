// Large messages between processes on one host.

#include "tests/protocol/support/output.hpp"
#include "tests/protocol/support/process.hpp"
#include "tests/protocol/support/region.hpp"
#include "tests/support/catch.hpp"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <sstream>

using namespace weft::test;

namespace {

constexpr std::size_t message_size = 4 * MiB;
constexpr std::size_t messages = 6;

/// This much of a peer's first long messages goes by single copy in any case.
constexpr std::size_t cold_bytes = 16 * MiB;

/// Something that happens to the sender, the receiver or both.
struct Obstacle {
    void (*raise)();
    bool at_sender;
    bool at_receiver;
    /// How many messages pass before it. With none, it is there before the library starts.
    std::size_t after;
    bool unprivileged = false;
};

/// The bytes that the traffic lines give.
struct Carried {
    std::size_t as_messages = 0;
    std::size_t read_by_receiver = 0;
};

/// Plays one side of a transfer of several messages, and returns what it printed.
std::string play(const SideChannel& channel, const Settings& settings, const Obstacle& obstacle,
                 bool sends) {
    expect(!obstacle.unprivileged || drop_privileges(), "to give up root");
    const auto raise_before = [&](std::size_t index) {
        if ((sends ? obstacle.at_sender : obstacle.at_receiver) && index == obstacle.after)
            obstacle.raise();
    };
    return stderr_of([&] {
        raise_before(0);
        const Rank rank(channel, Variant{"", settings}.with({{"PROTO_INFO", "y"}}).settings);
        for (std::size_t index = 0; index < messages; ++index) {
            if (index > 0)
                raise_before(index);
            Buffer buffer =
                Buffer::blank(message_size, index % 2 ? Layout::iov : Layout::contiguous);
            if (sends)
                buffer.fill(index);
            rank.barrier();
            expect_ok(rank.finish(sends ? send(rank.endpoint, buffer, index)
                                        : receive(rank.worker, buffer, index)));
            expect(buffer.holds(index), "the message to be whole");
        }
        rank.barrier();
    });
}

/// Both sides are children, because neither obstacle can be taken away again.
Carried transfer_past(const Obstacle& obstacle, const std::string& scheme) {
    const Settings settings{{"RNDV_SCHEME", scheme}};
    Child receiver([&](const SideChannel& test) {
        Child sender([&](const SideChannel& peer) {
            const std::string text = play(peer, settings, obstacle, true);
            peer.tell(std::to_string(traffic_of(text, "shm").bytes));
            peer.hear();
        });
        const std::string text = play(sender, settings, obstacle, false);
        test.tell(sender.hear() + ' ' + std::to_string(traffic_of(text, "cma").bytes));
        sender.tell();
        expect(sender.succeeded(), "the sender to end well");
    });
    Carried carried;
    std::istringstream(receiver.hear()) >> carried.as_messages >> carried.read_by_receiver;
    REQUIRE(receiver.succeeded());
    return carried;
}

/// Checks that everything after the obstacle, and nothing before it, took two copies.
void check_fell_back(const Obstacle& obstacle, const std::string& scheme) {
    const Carried carried = transfer_past(obstacle, scheme);
    CHECK(carried.as_messages >= (messages - obstacle.after) * message_size);
    CHECK(carried.read_by_receiver <= obstacle.after * message_size);
    if (scheme == "get_zcopy" && single_copy_allowed())
        CHECK(carried.read_by_receiver == obstacle.after * message_size);
}

void make_undumpable() {
    expect(::prctl(PR_SET_DUMPABLE, 0) == 0, "prctl to succeed");
}

} // namespace

TEST_CASE("Large messages take two copies when a filter denies the receiver single copy") {
    const std::string scheme = GENERATE("auto", "get_zcopy", "put_zcopy");
    const std::size_t after = GENERATE(0, 2);
    CAPTURE(scheme, after);
    check_fell_back({deny_single_copy, true, true, after}, scheme);

    // A sender that is still allowed may write a part itself.
    const Obstacle reader_only{deny_single_copy, false, true, after};
    if (scheme == "get_zcopy")
        check_fell_back(reader_only, scheme);
    else
        CHECK(transfer_past(reader_only, scheme).read_by_receiver <= after * message_size);
}

TEST_CASE("Large messages arrive when a filter denies only the sender its share of the copying") {
    const std::string scheme = GENERATE("auto", "put_zcopy");
    const std::size_t after = GENERATE(0, 2);
    CAPTURE(scheme, after);
    const Carried carried = transfer_past({deny_single_copy, true, false, after}, scheme);
    CHECK(carried.as_messages + carried.read_by_receiver >= (messages - after) * message_size);
}

TEST_CASE("A filter that kills for the system calls which are only faster does no harm") {
    if (::prctl(PR_GET_SECCOMP) != 0) {
        WARN("skipped: this process has a filter already, and children inherit what it has found");
        return;
    }
    const unsigned call = GENERATE(SYS_process_vm_readv, SYS_process_vm_writev, SYS_membarrier,
                                   SYS_sched_getattr, SYS_sched_setattr);
    CAPTURE(call);
    Child filtered([&](const SideChannel& /*test*/) {
        deny_system_call(call, true);
        const Link link(Variant{}.with({{"RNDV_SCHEME", "put_zcopy"}}));
        const MappedMemory memory(link.context, Owner::caller, 8);
        expect(link.carries(4 * MiB), "a large message");
        std::uint64_t old = 1;
        const Operation adding =
            RemoteMemory(link.endpoint, memory.pack()).atomic(UCP_ATOMIC_OP_ADD, 1, 8, &old);
        expect_ok(link.finish(adding));
    });
    CHECK(filtered.succeeded());
}

TEST_CASE("Large messages arrive when a peer is not dumpable") {
    if (!Child([](const SideChannel&) { ::_exit(!drop_privileges()); }).succeeded()) {
        WARN("skipped: root may read any process, and there is no other user to become");
        return;
    }
    const std::string scheme = GENERATE("auto", "get_zcopy", "put_zcopy");
    const std::size_t after = GENERATE(0, 2);
    CAPTURE(scheme, after);

    SECTION("the sender, which can't be read") {
        check_fell_back({make_undumpable, true, scheme != "get_zcopy", after, true}, scheme);
    }
    SECTION("the receiver, which can't be written") {
        const Carried carried = transfer_past({make_undumpable, false, true, after, true}, scheme);
        CHECK(carried.as_messages + carried.read_by_receiver >= (messages - after) * message_size);
    }
}

TEST_CASE("A long message in short pieces is asked for as fragments") {
    const bool at_sender = GENERATE(true, false);
    CAPTURE(at_sender);
    const Buffer::Pieces pieces(256, 4 * KiB);
    const Buffer::Pieces whole{MiB};
    Child sender([&](const SideChannel& parent) {
        const Rank rank(parent, {});
        const Buffer out = Buffer::pattern(at_sender ? pieces : whole, 1);
        expect_ok(rank.finish(send(rank.endpoint, out, 1)));
        parent.tell();
    });
    const Buffer in = Buffer::blank(at_sender ? whole : pieces);
    const std::string log = stderr_of([&] {
        const Rank rank(sender, {{"LOG_LEVEL", "data"}});
        expect_ok(rank.finish(receive(rank.worker, in, 1)));
        rank.until([&] { return sender.has_news(); });
    });
    CHECK(in.holds(1));
    CHECK(log.find("as shm fragments") != std::string::npos);
    CHECK(sender.succeeded());
}

TEST_CASE("The receiver completes alone while the sender of large messages computes") {
    if (!single_copy_allowed()) {
        WARN("skipped: this machine denies process_vm_readv");
        return;
    }
    const std::string scheme = GENERATE("auto", "get_zcopy", "put_zcopy");
    const Layout layout = GENERATE(Layout::contiguous, Layout::iov);
    const bool first_contact = GENERATE(true, false);
    const bool expected = GENERATE(true, false);
    CAPTURE(scheme, layout, first_contact, expected);
    const Settings settings{{"RNDV_SCHEME", scheme}};
    const std::array sizes{64 * KiB,      64 * KiB + 1, 100 * KiB, 300 * KiB, 512 * KiB - 1,
                           512 * KiB + 1, MiB,          12 * MiB,  64 * KiB,  200 * KiB};

    // Going first makes the two look busy to each other, which invites the pipelined copy.
    const auto warm_up = [&](const Rank& rank) {
        for (int round = 0; round < (first_contact ? 0 : 20); ++round) {
            const Buffer out = Buffer::pattern(round == 0 ? cold_bytes : 64 * KiB, 1);
            const Buffer in = Buffer::blank(out.size());
            const Operation receiving = receive(rank.worker, in, exact);
            expect_ok(rank.finish(send(rank.endpoint, out, exact)));
            expect_ok(rank.finish(receiving));
        }
    };
    Child sender([&](const SideChannel& parent) {
        const Rank rank(parent, settings);
        std::vector<Buffer> outs;
        outs.reserve(sizes.size());
        for (const std::size_t size : sizes)
            outs.push_back(Buffer::pattern(size, size, layout));
        warm_up(rank);
        Operations sends;
        for (const Buffer& out : outs)
            sends.push_back(send(rank.endpoint, out, sends.size()));
        parent.tell();
        parent.hear(); // No call to the library until all of it has been received.
        expect_ok(rank.finish(sends));
    });

    const Rank rank(sender, settings);
    std::vector<Buffer> ins;
    ins.reserve(sizes.size());
    for (const std::size_t size : sizes)
        ins.push_back(Buffer::blank(size, ins.size() % 3 ? Layout::contiguous : Layout::iov));
    warm_up(rank);
    if (!expected) {
        rank.until([&] { return sender.has_news(); });
        rank.settle();
    }
    Operations receives;
    for (const Buffer& in : ins)
        receives.push_back(receive(rank.worker, in, receives.size()));
    CHECK(rank.finish(receives) == UCS_OK);
    for (const Buffer& in : ins)
        CHECK(in.holds(in.size()));

    sender.hear();
    sender.tell();
    CHECK(sender.succeeded());
}

TEST_CASE("Large messages arrive whatever the segment size, IOV limit, quota and pool") {
    const Settings settings =
        GENERATE(Settings{{"CMA_SEG_SIZE", "4K"}}, Settings{{"CMA_SEG_SIZE", "100001"}},
                 Settings{{"CMA_SEG_SIZE", "1G"}}, Settings{{"CMA_MAX_IOV", "1"}},
                 Settings{{"CMA_TX_QUOTA", "1000"}}, Settings{{"CMA_TX_BUFS_GROW", "1"}},
                 Settings{{"CMA_TX_MAX_BUFS", "2"}});
    const std::string scheme = GENERATE("get_zcopy", "put_zcopy");
    CAPTURE(settings[0].first, settings[0].second, scheme);
    const Link link(Variant{"", settings}.with({{"RNDV_SCHEME", scheme}}));

    std::vector<Buffer> outs;
    std::vector<Buffer> ins;
    Operations operations;
    for (std::size_t i = 0; i < 12; ++i) {
        outs.push_back(Buffer::pattern(600'000 + i, i, layouts[i % 2]));
        ins.push_back(Buffer::blank(outs[i].size(), layouts[i / 2 % 3]));
        operations.push_back(receive(link.receiver, ins[i], i));
        operations.push_back(send(link.endpoint, outs[i], i));
    }
    CHECK(link.finish(operations) == UCS_OK);
    for (std::size_t i = 0; i < ins.size(); ++i)
        CHECK(ins[i].holds(i));
}

TEST_CASE("A large transfer does not starve a small one to or from another peer") {
    FOR_EACH_OF(remote(variants()));
    const bool shares_sender = GENERATE(true, false);
    CAPTURE(shares_sender);
    const Link link(variant);
    const Worker third(link.context);
    const Worker& from = shares_sender ? link.sender : third;
    const Worker& to = shares_sender ? third : link.receiver;
    const Endpoint other(from, to.address());
    const Driver all{&link.sender, &link.receiver, &third};
    const auto steps_for = [&](std::size_t size) {
        const Buffer out = Buffer::pattern(size, 2);
        const Buffer in = Buffer::blank(size);
        const Operation receiving = receive(to, in, 2);
        const Operation sending = send(other, out, 2);
        int steps = 0;
        all.until([&] {
            ++steps;
            return receiving.done() && sending.done();
        });
        CHECK(in.holds(2));
        return steps;
    };
    steps_for(8);

    const Buffer out = Buffer::pattern(48 * MiB, 1);
    const Buffer in = Buffer::blank(out.size());
    const Operation receiving = receive(link.receiver, in, 1);
    const Operation sending = send(link.endpoint, out, 1);
    all.until([&] { return is_pattern(in.data(), 8, 1); });

    // A device works on its own, so there steps measure nothing.
    CHECK((steps_for(8) <= 8 || variant.is_rdma()));
    CHECK((steps_for(100 * KiB) <= 16 || variant.is_rdma()));
    // A provider in software may copy it all in one call, or while this thread waits for its turn.
    CHECK((!receiving.done() || variant.transport() == "ofi"));
    CHECK(all.finish(receiving) == UCS_OK);
    CHECK(all.finish(sending) == UCS_OK);
}

TEST_CASE("Long messages that cross are asked for as fragments, but for the first") {
    constexpr std::size_t size = cold_bytes;
    const std::string text = stderr_of([&] {
        const Link link(Variant{"", {{"LOG_LEVEL", "data"}, {"SHM_BYPASS_CACHE", "n"}}});
        const Endpoint back(link.receiver, link.sender.address());
        const Buffer out = Buffer::pattern(size, 1);
        const std::array in{Buffer::blank(size), Buffer::blank(size)};
        for (int round = 0; round < 2; ++round) {
            Operations all;
            all.push_back(receive(link.receiver, in[0], 1));
            all.push_back(receive(link.sender, in[1], 1));
            all.push_back(send(link.endpoint, out, 1));
            all.push_back(send(back, out, 1));
            expect_ok(link.finish(all));
        }
        expect(in[0].holds(1) && in[1].holds(1), "the messages to be whole");
    });
    const Context restores_the_log_level(Settings{{"LOG_LEVEL", "warn"}});
    CHECK(std::ranges::count_if(lines_of(text), [](const std::string& line) {
              return mentions(line, "receiving " + std::to_string(size) + " bytes") &&
                     mentions(line, "fragments");
          }) == (single_copy_allowed() ? 2 : 4));
}

TEST_CASE("While data flows both ways, a message of medium size leaves inside its call") {
    constexpr std::size_t size = 100 * KiB;
    const Link link(Variant{"", {{"TLS", "sm"}}});
    const Endpoint back(link.receiver, link.sender.address());
    const Buffer out = Buffer::pattern(size, 1);
    const auto pass = [&](const Endpoint& from, const Worker& to) {
        const Buffer in = Buffer::blank(size);
        const Operation sending = send(from, out, 1);
        const bool left_at_once = sending.done();
        REQUIRE(link.finish(receive(to, in, 1)) == UCS_OK);
        REQUIRE(link.finish(sending) == UCS_OK);
        REQUIRE(in.holds(1));
        return left_at_once;
    };
    bool left_at_once = false;
    for (int round = 0; round < 30; ++round) {
        pass(back, link.sender);
        left_at_once = pass(link.endpoint, link.receiver);
    }
    CHECK(left_at_once);
    // A one-way stream goes back to rendezvous.
    for (int round = 0; round < 30; ++round)
        left_at_once = pass(link.endpoint, link.receiver);
    CHECK(!left_at_once);
}

TEST_CASE("A lone long message goes through the ring if that bypasses the caches") {
    if (!single_copy_allowed()) {
        WARN("skipped: this machine denies single copy");
        return;
    }
    const std::string bypass = GENERATE("y", "n");
    CAPTURE(bypass);
    constexpr std::size_t size = 8 * MiB + 5;
    const std::string text = stderr_of([&] {
        const Link link(Variant{"", {{"SHM_BYPASS_CACHE", bypass}, {"PROTO_INFO", "y"}}});
        for (int i = 0; i < 100; ++i) // enough to get a ring
            expect(link.carries(8), "a short message to be whole");
        expect(link.carries(cold_bytes) && link.carries(size), "the long messages to be whole");
    });
    CHECK(traffic_of(text, "cma").bytes == cold_bytes + (bypass == "y" ? 0 : size));
}
