// With no setting, peers' one-sided operations are served while their target computes or spins.

#include "tests/protocol/support/process.hpp"
#include "tests/protocol/support/region.hpp"
#include "tests/support/catch.hpp"

#include <poll.h>
#include <sys/syscall.h>

#include <filesystem>
#include <fstream>
#include <thread>

using namespace weft::test;

namespace {

/// Those on which an atomic on the program's own memory is a message.
Variants by_messages() {
    if (!rdma_under_test().empty() || !module_under_test().empty())
        return {transports().front()};
    return {{"shared memory", {{"TLS", "posix"}}}, {"TCP", over_tcp()}};
}

std::size_t progress_threads() {
    std::size_t count = 0;
    for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
        std::string name;
        std::ifstream(task.path() / "comm") >> name;
        count += name == "weft-progress" ? 1 : 0;
    }
    return count;
}

/// Never calls progress.
void spin_until(const std::function<bool()>& condition) {
    const auto deadline = std::chrono::steady_clock::now() + time_limit;
    while (!condition())
        expect(std::chrono::steady_clock::now() < deadline, "a spin to end");
}

} // namespace

TEST_CASE("A worker gets its thread when memory is mapped, if its context asks for RMA") {
    const std::uint64_t features = GENERATE(UCP_FEATURE_TAG, UCP_FEATURE_RMA, UCP_FEATURE_AMO64);
    const std::size_t each = features == UCP_FEATURE_TAG ? 0 : 1;
    const Context context({}, {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = features});
    Worker first(context);
    CHECK(progress_threads() == 0);
    const MappedMemory memory(context, Owner::caller, 8);
    const Worker second(context);
    spin_until([&] { return progress_threads() == 2 * each; });
    first.destroy();
    spin_until([&] { return progress_threads() == each; });
}

TEST_CASE("A target that spins on its own word sees its peer's atomics") {
    FOR_EACH_OF(by_messages());
    const std::string how = GENERATE("loads", "atomics", "shared worker", "no membarrier", "armed");
    INFO("with " << how);
    constexpr std::uint64_t count = 200;
    Child target([&](const SideChannel& origin) {
        Link::Params params{.context = how == "armed" ? context_params() : polling_params()};
        if (how == "shared worker")
            params.worker = in_thread_mode(UCS_THREAD_MODE_MULTI);
        if (how == "no membarrier")
            deny_system_call(SYS_membarrier);
        const Rank rank(origin, variant.settings, params);
        const MappedMemory memory(rank.context, Owner::caller, 8);
        const Endpoint self(rank.worker, rank.worker.address());
        const RemoteMemory own(self, memory.pack());
        if (how == "armed")
            rank.until([&] { return ucp_worker_arm(rank.worker) == UCS_OK; });
        origin.tell(memory.pack());
        spin_until([&] {
            std::uint64_t seen = 0;
            if (how == "loads" || how == "armed")
                seen = std::atomic_ref(*reinterpret_cast<std::uint64_t*>(memory.data()));
            else
                expect_ok(own.atomic(UCP_ATOMIC_OP_ADD, 0, 8, &seen).status());
            return seen == count;
        });
        origin.hear();
    });
    const Rank rank(target, variant.settings, {.context = polling_params()});
    const RemoteMemory word(rank.endpoint, target.hear());
    for (std::uint64_t i = 0, old = 0; i < count; ++i) {
        REQUIRE(rank.finish(word.atomic(UCP_ATOMIC_OP_ADD, 1, 8, &old)) == UCS_OK);
        REQUIRE(old == i);
    }
    target.tell();
    CHECK(target.succeeded());
}

TEST_CASE("A flag behind a fence arrives while its origin spins") {
    const bool after_put = GENERATE(true, false);
    CAPTURE(after_put);
    constexpr std::uint64_t rounds = 50;
    constexpr std::size_t size = 64 * KiB;
    // The data goes as messages, and the flag as a CPU atomic, which has to wait for those.
    const auto run = [&](const SideChannel& other, bool leads) {
        const Rank rank(other, {{"TLS", "sm"}}, {.context = polling_params()});
        const MappedMemory own_data(rank.context, Owner::caller, size);
        const MappedMemory own_flag(rank.context, Owner::library, 8);
        other.tell(own_data.pack());
        other.tell(own_flag.pack());
        const RemoteMemory data(rank.endpoint, other.hear());
        const RemoteMemory flag(rank.endpoint, other.hear());
        const std::atomic_ref seen(*reinterpret_cast<std::uint64_t*>(own_flag.data()));
        const auto add_one = [&](const RemoteMemory& word) {
            expect_ok(ucp_atomic_post(rank.endpoint, UCP_ATOMIC_POST_OP_ADD, 1, 8, word.address,
                                      word.key));
        };
        std::vector<std::uint64_t> out(size / 8);
        for (std::uint64_t round = 1; round <= rounds; ++round) {
            if (!leads) {
                rank.until([&] { return seen == round; });
                expect(own_data.first_word() == round, "the data to come before its flag");
                add_one(flag);
                continue;
            }
            out.front() = round;
            after_put ? expect_ok(rank.finish(data.put({out.data(), size}))) : add_one(data);
            expect_ok(ucp_worker_fence(rank.worker));
            add_one(flag);
            spin_until([&] { return seen == round; });
        }
        rank.barrier();
    };
    Child target([&](const SideChannel& origin) { run(origin, false); });
    run(target, true);
    CHECK(target.succeeded());
}

TEST_CASE("A flush ends behind a push whose receiver spins, and has its own push still to start") {
    constexpr std::size_t size = 4 * MiB;
    const Settings no_single_copy{{"TLS", "posix"}};
    Child other([&](const SideChannel& first) {
        const Rank rank(first, no_single_copy, {.context = polling_params()});
        const MappedMemory starts_the_thread(rank.context, Owner::caller, 8);
        const Buffer out = Buffer::pattern(size, 2);
        const Buffer in = Buffer::blank(size);
        Operations all;
        all.push_back(send(rank.endpoint, out, 2));
        rank.until([&] { return probe(rank.worker, 1).has_value(); });
        all.push_back(receive(rank.worker, in, 1));
        first.tell();
        first.hear();
        expect_ok(rank.finish(all));
        expect(in.holds(1), "the message to be whole");
        rank.barrier();
    });
    const Rank rank(other, no_single_copy, {.context = polling_params()});
    for (int i = 0; i < 100; ++i) // enough to get a ring
        REQUIRE(rank.finish(send(rank.endpoint, {}, 9)) == UCS_OK);
    const Buffer out = Buffer::pattern(size, 1);
    const Buffer in = Buffer::blank(size);
    Operations all;
    all.push_back(send(rank.endpoint, out, 1));
    other.hear();
    all.push_back(receive(rank.worker, in, 2));
    rank.settle();
    CHECK(rank.finish(flush(rank.endpoint)) == UCS_OK);
    other.tell();
    CHECK(rank.finish(all) == UCS_OK);
    CHECK(in.holds(2));
    rank.barrier();
    CHECK(other.succeeded());
}

TEST_CASE("Two processes that post atomics and then spin both get all of the other's") {
    FOR_EACH_OF(by_messages());
    // More than a ring holds, and than a channel takes while it connects.
    const std::uint64_t count = rdma_under_test().empty() ? 20'000 : 500;
    const auto run = [&](const SideChannel& other) {
        const Rank rank(other, variant.settings, {.context = polling_params()});
        const MappedMemory memory(rank.context, Owner::caller, 8);
        other.tell(memory.pack());
        const RemoteMemory word(rank.endpoint, other.hear());
        for (std::uint64_t i = 0; i < count; ++i)
            expect_ok(ucp_atomic_post(rank.endpoint, UCP_ATOMIC_POST_OP_ADD, 1, 8, word.address,
                                      word.key));
        spin_until([&] {
            return std::atomic_ref(*reinterpret_cast<std::uint64_t*>(memory.data())) == count;
        });
        other.tell();
        other.hear();
    };
    Child second(run);
    run(second);
    CHECK(second.succeeded());
}

TEST_CASE("Messages keep their order while the thread and the owner take turns") {
    FOR_EACH_OF(by_messages());
    const std::uint64_t rounds = rdma_under_test().empty() ? 600 : 60;
    const auto size_of = [](std::uint64_t round) {
        return typical_sizes[round % typical_sizes.size()] / 4;
    };
    Child target([&](const SideChannel& origin) {
        const Rank rank(origin, variant.settings, {.context = polling_params()});
        const MappedMemory memory(rank.context, Owner::caller, 8);
        origin.tell(memory.pack());
        for (std::uint64_t round = 0; round < rounds; ++round) {
            if (round % 7 == 0)
                std::this_thread::sleep_for(std::chrono::microseconds(round * 37 % 9000));
            const Buffer in = Buffer::blank(size_of(round));
            expect_ok(rank.finish(receive(rank.worker, in, 1)));
            expect(in.holds(round + 1), "the messages in order");
        }
        rank.barrier();
    });
    const Rank rank(target, variant.settings, {.context = polling_params()});
    const RemoteMemory word(rank.endpoint, target.hear());
    std::vector<Buffer> out;
    Operations sends;
    for (std::uint64_t round = 0, old = 0; round < rounds; ++round) {
        sends.push_back(
            send(rank.endpoint, out.emplace_back(Buffer::pattern(size_of(round), round + 1)), 1));
        REQUIRE(rank.finish(word.atomic(UCP_ATOMIC_OP_ADD, 1, 8, &old)) == UCS_OK);
        REQUIRE(old == round);
    }
    REQUIRE(rank.finish(sends) == UCS_OK);
    rank.barrier();
    CHECK(target.succeeded());
}

TEST_CASE("A worker that polls once more after arming is woken for what the thread has taken") {
    const Link link;
    const MappedMemory memory(link.context, Owner::caller, 8);
    REQUIRE(link.carries(8));
    link.until([&] { return ucp_worker_arm(link.receiver) == UCS_OK; });
    ucp_worker_progress(link.receiver);
    pollfd sleeper{.events = POLLIN};
    expect_ok(ucp_worker_get_efd(link.receiver, &sleeper.fd));
    REQUIRE(send(link.endpoint, {}, 1).status() == UCS_OK);
    // Time for the thread to take the message, and to clear the doorbell.
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    CHECK(::poll(&sleeper, 1, 0) == 1);
}

TEST_CASE("Cleaning up a context stops the threads of the workers that were left") {
    Child program([](const SideChannel& /*test*/) {
        static ucp_worker_h leaked = nullptr;
        {
            const Context context;
            const ucp_worker_params_t params{};
            expect_ok(ucp_worker_create(context, &params, &leaked));
            const MappedMemory memory(context, Owner::caller, 8);
            spin_until([] { return progress_threads() == 1; });
        }
        spin_until([] { return progress_threads() == 0; });
    });
    CHECK(program.succeeded());
}

TEST_CASE("Memory can be unmapped and freed while the thread serves a get of it") {
    const Settings settings{{"TLS", "posix"}, {"LOG_LEVEL", "fatal"}};
    constexpr int rounds = 10;
    // So large that freeing it gives the pages back, and a late access faults.
    constexpr std::size_t size = 40 * MiB;
    Child target([&](const SideChannel& origin) {
        const Rank rank(origin, settings, {.context = polling_params()});
        for (int round = 0; round < rounds; ++round) {
            MappedMemory memory(rank.context, Owner::caller, size);
            origin.tell(memory.pack());
            origin.hear();
        }
        origin.hear();
    });
    Child origin([&](const SideChannel& /*test*/) {
        const Rank rank(target, settings);
        std::vector<char> bytes(size);
        for (int round = 0; round < rounds; ++round) {
            const RemoteMemory memory(rank.endpoint, target.hear());
            bytes[size / 16] = 1;
            const Operation reading = memory.get({bytes.data(), size});
            rank.until([&] { return bytes[size / 16] == 0; });
            target.tell();
            const ucs_status_t status = rank.finish(reading);
            expect(status == UCS_OK || status == UCS_ERR_INVALID_ADDR, "the data or a refusal");
        }
        target.tell();
    });
    CHECK(origin.succeeded());
    CHECK(target.succeeded());
}
