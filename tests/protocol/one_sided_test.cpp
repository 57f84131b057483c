// Put, get and atomics between two processes, on each path that they can take.

#include "tests/protocol/support/output.hpp"
#include "tests/protocol/support/process.hpp"
#include "tests/protocol/support/region.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/module.hpp"

#include <atomic>
#include <cstring>
#include <thread>

using namespace weft::test;

namespace {

struct Path {
    std::string name;
    Owner owner;
    Settings settings;
};

const Path mapped_path{"mapped memory", Owner::library, {}};
const Path copy_path{"single copy", Owner::caller, {}};
const Path thread_path{"the progress thread", Owner::caller, {{"TLS", "posix"}}};
const Path message_path{"messages", Owner::caller, {{"TLS", "posix"}, {"PROGRESS_THREAD", "n"}}};
const Path tcp_thread_path{"the progress thread on TCP", Owner::caller, over_tcp()};
const Path tcp_path{"TCP", Owner::caller,
                    Variant{{}, over_tcp()}.with({{"PROGRESS_THREAD", "n"}}).settings};

Path rdma_path(const char* name, const Settings& more) {
    return {name, Owner::caller, Variant{{}, over_rdma(rdma_under_test())}.with(more).settings};
}

/// Those on which the target needn't call progress.
std::vector<Path> paths_to_busy_target() {
    if (const Settings module = module_under_test(); !module.empty())
        return {{"a module", Owner::caller, module}};
    if (rdma_under_test().empty())
        return {mapped_path, copy_path, thread_path, tcp_thread_path};
    std::vector paths{rdma_path("the progress thread", {})};
    if (rdma_under_test() != "ud")
        paths.push_back(
            rdma_path("the device", {{"ATOMIC_MODE", "device"}, {"PROGRESS_THREAD", "n"}}));
    return paths;
}

std::vector<Path> all_paths() {
    std::vector paths = paths_to_busy_target();
    if (const Settings module = module_under_test(); !module.empty())
        paths.push_back({"a module without the progress thread", Owner::caller,
                         Variant{{}, module}.with({{"PROGRESS_THREAD", "n"}}).settings});
    else if (rdma_under_test().empty())
        paths.insert(paths.end(), {message_path, tcp_path});
    else
        paths.push_back(rdma_path("messages for atomics", {{"PROGRESS_THREAD", "n"}}));
    return paths;
}

#define FOR_EACH_PATH                                                                              \
    const Path path = GENERATE(from_range(all_paths()));                                           \
    INFO("through " << path.name)

constexpr std::size_t exposed_size = 3 * MiB;

/// A process that exposes memory, and an endpoint to it. Between commands the target calls
/// progress, unless it has been told to compute.
class Exposure {
public:
    explicit Exposure(const Path& path, unsigned protection = ~0U)
        : target_([&](const SideChannel& test) { serve(test, path, protection); }),
          rank(target_, path.settings), remote(rank.endpoint, target_.hear()) {}

    std::string command(const std::string& text) const {
        target_.tell(text);
        return target_.hear();
    }

    /// What the target itself sees in its memory.
    std::uint64_t word(std::size_t offset = 0) const {
        return std::stoull(command("word " + std::to_string(offset)));
    }

    ucs_status_t finish_and_flush(const Operation& operation) const {
        const ucs_status_t status = rank.finish(operation);
        return status != UCS_OK ? status : rank.finish(flush(rank.endpoint));
    }

    void kill_target() { target_.kill(); }

private:
    static void serve(const SideChannel& test, const Path& path, unsigned protection) {
        const Rank self(test, path.settings, {.context = polling_params()});
        MappedMemory memory(self.context, path.owner, exposed_size, protection);
        test.tell(memory.pack());
        for (bool computing = false;;) {
            if (!computing)
                self.until([&] { return test.has_news(); });
            const std::string text = test.hear();
            // Takes the worker's lock, which orders what follows behind the progress thread.
            expect_ok(ucp_worker_fence(self.worker));
            std::string answer;
            if (text == "compute") {
                computing = true;
            } else if (text == "unmap") {
                memory.unmap();
            } else if (text == "zero?") {
                answer = memory.is_zero() ? "yes" : "no";
            } else if (text == "receive") {
                const Buffer buffer = Buffer::blank(5000);
                expect_ok(self.finish(receive(self.worker, buffer, 1)));
                answer = buffer.holds(1) && is_pattern(memory.data(), 2 * MiB, 2) ? "yes" : "no";
            } else if (text == "add") {
                for (int i = 0; i < 200'000; ++i, self.step())
                    ++std::atomic_ref(*reinterpret_cast<std::uint64_t*>(memory.data()));
            } else {
                const auto* at = memory.data() + std::stoul(text.substr(5));
                answer = std::to_string(*reinterpret_cast<const volatile std::uint64_t*>(at));
            }
            expect_ok(ucp_worker_fence(self.worker)); // ... and what it does next behind this.
            test.tell(answer);
        }
    }

    Child target_;

public:
    const Rank rank;
    const RemoteMemory remote;
};

} // namespace

TEST_CASE("What is put can be got back, at every size and from any datatype") {
    FOR_EACH_PATH;
    const Exposure job(path);
    std::uint64_t seed = 0;
    for (const std::size_t size : {1UL, 8UL, 41UL, 3000UL, 64 * KiB, 64 * KiB + 1, 2 * MiB + 3}) {
        for (const Layout layout : layouts) {
            CAPTURE(size, layout);
            const auto offset = static_cast<std::int64_t>(++seed * 13);
            const Buffer in = Buffer::blank(size, layout);
            REQUIRE(job.finish_and_flush(job.remote.put(Buffer::pattern(0, 0), offset)) == UCS_OK);
            const Buffer out = Buffer::pattern(size, seed, layout);
            REQUIRE(job.finish_and_flush(job.remote.put(out, offset)) == UCS_OK);
            REQUIRE(job.rank.finish(job.remote.get(in, offset)) == UCS_OK);
            REQUIRE(in.holds(seed));
        }
    }
    CHECK(job.word() == 0);
}

TEST_CASE("Every atomic gives the old value and leaves the new one, in 32 and 64 bits") {
    FOR_EACH_PATH;
    const Exposure job(path);
    std::int64_t offset = 0;
    for (const std::size_t size : {4, 8}) {
        const std::uint64_t mask = size == 8 ? ~0UL : 0xffff'ffff;
        const std::uint64_t start = 0xf0f0'1234'ff00'ff0f & mask;
        const std::uint64_t operand = 0x1111'2222'3333'4444 & mask;
        const std::pair<ucp_atomic_op_t, std::uint64_t> outcomes[] = {
            {UCP_ATOMIC_OP_ADD, (start + operand) & mask}, {UCP_ATOMIC_OP_SWAP, operand},
            {UCP_ATOMIC_OP_AND, start & operand},          {UCP_ATOMIC_OP_OR, start | operand},
            {UCP_ATOMIC_OP_XOR, start ^ operand},          {UCP_ATOMIC_OP_CSWAP, start}};
        for (const auto& [opcode, outcome] : outcomes) {
            for (const bool fetches : {true, false}) {
                if (opcode == UCP_ATOMIC_OP_CSWAP && !fetches)
                    continue;
                CAPTURE(size, opcode, fetches);
                offset += 8;
                std::uint64_t old = start;
                REQUIRE(job.finish_and_flush(job.remote.put({&old, 8}, offset)) == UCS_OK);
                old = 77;
                const Operation operation =
                    job.remote.atomic(opcode, operand, size, fetches ? &old : nullptr, offset);
                REQUIRE((fetches || operation.request() == nullptr));
                REQUIRE(job.finish_and_flush(operation) == UCS_OK);
                CHECK(old == (fetches ? start : 77));
                CHECK(job.word(offset) == outcome);
            }
        }
        std::uint64_t replacement = 99;
        REQUIRE(job.rank.finish(job.remote.atomic(UCP_ATOMIC_OP_CSWAP, start, size, &replacement,
                                                  offset)) == UCS_OK);
        CHECK(replacement == start);
        CHECK(job.word(offset) == 99);
    }
}

TEST_CASE("The older one-sided calls work") {
    FOR_EACH_PATH;
    const Exposure job(path);
    ucp_ep_h ep = job.rank.endpoint;
    const std::uint64_t at = job.remote.address;
    ucp_rkey_h key = job.remote.key;
    const auto flushed = [&](ucs_status_t status) {
        return status >= 0 && ucp_worker_flush(job.rank.worker) == UCS_OK;
    };
    std::uint64_t wide = 10;
    std::uint32_t narrow = 0;
    REQUIRE(flushed(ucp_put(ep, &wide, 8, at, key)));
    REQUIRE(flushed(ucp_atomic_add64(ep, 1, at, key)));
    REQUIRE(flushed(ucp_atomic_add32(ep, 2, at, key)));
    REQUIRE(flushed(ucp_atomic_post(ep, UCP_ATOMIC_POST_OP_XOR, 1, 8, at, key)));
    CHECK((ucp_atomic_fadd64(ep, 3, at, key, &wide) == UCS_OK && wide == 12));
    CHECK((ucp_atomic_fadd32(ep, 1, at, key, &narrow) == UCS_OK && narrow == 15));
    CHECK((ucp_atomic_swap64(ep, 20, at, key, &wide) == UCS_OK && wide == 16));
    CHECK((ucp_atomic_swap32(ep, 21, at, key, &narrow) == UCS_OK && narrow == 20));
    CHECK((ucp_atomic_cswap64(ep, 21, 30, at, key, &wide) == UCS_OK && wide == 21));
    CHECK((ucp_atomic_cswap32(ep, 30, 31, at, key, &narrow) == UCS_OK && narrow == 30));
    CHECK((ucp_get(ep, &wide, 8, at, key) == UCS_OK && wide == 31));

    const Buffer out = Buffer::pattern(MiB, 4);
    Buffer in = Buffer::blank(MiB);
    REQUIRE(flushed(ucp_put_nbi(ep, out.data(), MiB, at, key)));
    REQUIRE(flushed(ucp_get_nbi(ep, in.data(), MiB, at, key)));
    CHECK(in.holds(4));
    in.clear();
    REQUIRE(job.rank.finish(ucp_put_nb(ep, out.data(), MiB, at + MiB, key, nullptr)) == UCS_OK);
    REQUIRE(ucp_worker_fence(job.rank.worker) == UCS_OK);
    REQUIRE(job.rank.finish(ucp_get_nb(ep, in.data(), MiB, at + MiB, key, nullptr)) == UCS_OK);
    CHECK(in.holds(4));
    ucp_worker_wait_mem(job.rank.worker, &wide);
}

TEST_CASE("The older fetch works on 1 and 2 bytes and leaves their neighbours") {
    FOR_EACH_PATH;
    const Exposure job(path);
    const auto fetch = [&](ucp_atomic_fetch_op_t opcode, std::uint64_t operand, std::size_t size,
                           std::uint64_t result) {
        expect_ok(
            job.rank.finish(ucp_atomic_fetch_nb(job.rank.endpoint, opcode, operand, &result, size,
                                                job.remote.address + 2, job.remote.key, nullptr)));
        return result;
    };
    CHECK(fetch(UCP_ATOMIC_FETCH_OP_SWAP, 0x7777'ffff, 2, 0x5555'5555) == 0x5555'0000);
    CHECK(fetch(UCP_ATOMIC_FETCH_OP_FADD, 0x1202, 2, 0) == 0xffff);
    CHECK(fetch(UCP_ATOMIC_FETCH_OP_CSWAP, 0x9901, 1, 0x55ff) == 0x5501);
    CHECK(fetch(UCP_ATOMIC_FETCH_OP_FADD, 3, 1, 0) == 0xff);
    CHECK(job.word() == 0x1202'0000);
}

TEST_CASE("A fence orders operations that take different paths") {
    FOR_EACH_PATH;
    const Exposure job(path);
    const auto fence = [&] { expect_ok(ucp_worker_fence(job.rank.worker)); };
    constexpr std::int64_t last_word = 2 * MiB - 8;
    for (std::uint64_t round = 1; round <= 20; ++round) {
        const Buffer large = Buffer::pattern(2 * MiB, round);
        const Buffer before = Buffer::blank(2 * MiB);
        std::uint64_t swapped = 0;
        std::uint64_t seen = 0;
        std::uint64_t five = 5;
        Operations all;
        all.push_back(job.remote.put(large));
        fence();
        all.push_back(job.remote.get(before));
        fence();
        all.push_back(job.remote.atomic(UCP_ATOMIC_OP_SWAP, round, 8, &swapped, last_word));
        fence();
        all.push_back(job.remote.atomic(UCP_ATOMIC_OP_ADD, 100, 8, nullptr, last_word));
        fence();
        all.push_back(job.remote.get({&seen, 8}, last_word));
        REQUIRE(job.rank.finish(all) == UCS_OK);
        REQUIRE(before.holds(round));
        REQUIRE(std::memcmp(&swapped, static_cast<char*>(large.data()) + last_word, 8) == 0);
        REQUIRE(seen == round + 100);

        // With nothing else outstanding, an atomic by message must still precede a direct put.
        REQUIRE(job.rank.finish(job.remote.atomic(UCP_ATOMIC_OP_ADD, 1, 8, nullptr)) == UCS_OK);
        fence();
        REQUIRE(job.finish_and_flush(job.remote.put({&five, 8})) == UCS_OK);
        REQUIRE(job.word() == 5);
    }
}

TEST_CASE("A write doesn't overtake an earlier get of the same bytes") {
    FOR_EACH_PATH;
    const Exposure job(path);
    for (const std::size_t size : {std::size_t{8}, 5 * KiB, 2 * MiB}) {
        // So many later gets that the first is not searched for.
        for (const std::size_t others : {0, 300}) {
            CAPTURE(size, others);
            const Buffer old = Buffer::pattern(size, 1);
            const Buffer replacement = Buffer::pattern(size, 2);
            const Buffer first = Buffer::blank(size);
            const Buffer second = Buffer::blank(size);
            std::vector<std::uint64_t> elsewhere(others);
            REQUIRE(job.finish_and_flush(job.remote.put(old)) == UCS_OK);
            Operations all;
            all.push_back(job.remote.get(first));
            for (std::uint64_t& word : elsewhere)
                all.push_back(job.remote.get({&word, 8}, 2 * MiB));
            all.push_back(job.remote.put(replacement));
            REQUIRE(job.rank.finish(all) == UCS_OK);
            REQUIRE(job.rank.finish(flush(job.rank.endpoint)) == UCS_OK);
            CHECK(first.holds(1));

            all.clear();
            all.push_back(job.remote.get(second));
            all.push_back(job.remote.atomic(UCP_ATOMIC_OP_ADD, 1, 8, nullptr,
                                            static_cast<std::int64_t>(size) - 8));
            REQUIRE(job.rank.finish(all) == UCS_OK);
            REQUIRE(job.rank.finish(flush(job.rank.endpoint)) == UCS_OK);
            CHECK(second.holds(2));
        }
    }
}

TEST_CASE("A put doesn't overtake a get that waits behind a fence") {
    FOR_EACH_PATH;
    const Exposure job(path);
    const Buffer old = Buffer::pattern(MiB, 1);
    const Buffer got = Buffer::blank(MiB);
    std::uint64_t zero = 0;
    REQUIRE(job.finish_and_flush(job.remote.put(old)) == UCS_OK);
    Operations all;
    all.push_back(job.remote.atomic(UCP_ATOMIC_OP_ADD, 1, 8, nullptr, 2 * MiB));
    REQUIRE(ucp_worker_fence(job.rank.worker) == UCS_OK);
    all.push_back(job.remote.get(got));
    all.push_back(job.remote.put({&zero, 8}, MiB - 8));
    REQUIRE(job.rank.finish(all) == UCS_OK);
    CHECK(got.holds(1));
}

TEST_CASE("A put beside an earlier get doesn't wait for the target") {
    Exposure job(message_path);
    std::uint64_t got = 0;
    std::uint64_t five = 5;
    REQUIRE(job.finish_and_flush(job.remote.put({&five, 8}, 8)) == UCS_OK);
    job.command("compute");
    const Operation get = job.remote.get({&got, 8}, 8);
    CHECK(job.rank.finish(job.remote.put({&five, 8}, 0)) == UCS_OK);
    CHECK(job.rank.finish(job.remote.put({&five, 8}, 16)) == UCS_OK);
    job.kill_target();
    CHECK(job.rank.finish(get) != UCS_OK);
}

TEST_CASE("A message behind a fence finds the put complete") {
    FOR_EACH_PATH;
    const Exposure job(path);
    const Buffer large = Buffer::pattern(2 * MiB, 2);
    const Buffer note = Buffer::pattern(5000, 1);
    const Operation put = job.remote.put(large);
    REQUIRE(ucp_worker_fence(job.rank.worker) == UCS_OK);
    REQUIRE(job.rank.finish(send(job.rank.endpoint, note, 1)) == UCS_OK);
    CHECK(job.command("receive") == "yes");
}

TEST_CASE("Remote atomics are atomic with the target's own") {
    FOR_EACH_PATH;
    if (path.name == "the device")
        return; // Its atomics are atomic only with those that go through the API.
    const Exposure job(path);
    std::atomic<bool> finished = false;
    std::thread local([&] { job.command("add"), finished = true; });
    std::uint64_t added = 0;
    for (; !finished || added < 1000; ++added, job.rank.step())
        job.remote.atomic(UCP_ATOMIC_OP_ADD, 1, 8, nullptr);
    local.join();
    REQUIRE(job.rank.finish(flush(job.rank.worker)) == UCS_OK);
    CHECK(job.word() == 200'000 + added);
}

TEST_CASE("Operations complete while the target computes") {
    const Path path = GENERATE(from_range(paths_to_busy_target()));
    INFO("through " << path.name);
    if (path.name == copy_path.name && !single_copy_allowed()) {
        WARN("skipped: this machine denies single copy");
        return;
    }
    const Exposure job(path);
    job.command("compute");
    // The progress thread must set this aside, and go on to what is behind it.
    const Buffer note = Buffer::pattern(5000, 1);
    REQUIRE(job.rank.finish(send(job.rank.endpoint, note, 1)) == UCS_OK);
    for (const std::size_t size : {8UL, 2 * MiB}) {
        const Buffer out = Buffer::pattern(size, 2);
        const Buffer in = Buffer::blank(size);
        REQUIRE(job.finish_and_flush(job.remote.put(out)) == UCS_OK);
        REQUIRE(job.rank.finish(job.remote.get(in)) == UCS_OK);
        CHECK(in.holds(2));
    }
    if (path.name != "the device" || device_has_atomics()) {
        std::uint64_t old = 1;
        REQUIRE(job.rank.finish(job.remote.atomic(UCP_ATOMIC_OP_ADD, 7, 8, &old, 2 * MiB)) ==
                UCS_OK);
        CHECK((old == 0 && job.word(2 * MiB) == 7));
    }
    CHECK(job.command("receive") == "yes");
}

TEST_CASE("Only memory that the library allocated has a pointer") {
    FOR_EACH_PATH;
    const Exposure job(path);
    void* pointer = nullptr;
    const ucs_status_t status = ucp_rkey_ptr(job.remote.key, job.remote.address + 16, &pointer);
    REQUIRE((status == UCS_OK) == (path.owner == Owner::library));
    if (status == UCS_OK) {
        *static_cast<std::uint64_t*>(pointer) = 42;
        CHECK(job.word(16) == 42);
        CHECK(ucp_rkey_ptr(job.remote.key, job.remote.address + exposed_size, &pointer) < 0);
    }
}

TEST_CASE("An access outside the key, or a misaligned atomic, is refused and touches nothing") {
    FOR_EACH_PATH;
    const Exposure job(path);
    const Buffer out = Buffer::pattern(16, 1);
    const Buffer in = Buffer::blank(16);
    const auto refused = [&](const std::function<Operation()>& call, const std::string& word) {
        const std::string text = stderr_of([&] { expect(call().status() < 0, "an error"); });
        return is_one_message(text, {word});
    };
    CHECK(refused([&] { return job.remote.put(out, -1); }, "outside"));
    CHECK(refused([&] { return job.remote.put(out, exposed_size - 15); }, "outside"));
    CHECK(refused([&] { return job.remote.get(in, exposed_size); }, "outside"));
    CHECK(
        refused([&] { return job.remote.atomic(UCP_ATOMIC_OP_ADD, 1, 8, nullptr, 4); }, "aligned"));
    CHECK(refused([&] { return job.remote.atomic(UCP_ATOMIC_OP_ADD, 1, 2, nullptr); }, "4 or 8"));
    REQUIRE(job.rank.finish(flush(job.rank.endpoint)) == UCS_OK);
    CHECK(in.untouched());
    CHECK(job.command("zero?") == "yes");
}

TEST_CASE("A key allows only what the memory was mapped for") {
    FOR_EACH_PATH;
    const Exposure job(path, UCP_MEM_MAP_PROT_LOCAL_READ | UCP_MEM_MAP_PROT_REMOTE_READ);
    std::uint64_t word = 1;
    const std::string text = stderr_of([&] {
        expect(job.remote.put({&word, 8}).status() < 0, "an error");
        expect(job.remote.atomic(UCP_ATOMIC_OP_OR, 1, 8, nullptr).status() < 0, "an error");
    });
    CHECK(mentions(text, "UCP_MEM_MAP_PROT_REMOTE_WRITE"));
    CHECK((job.rank.finish(job.remote.get({&word, 8})) == UCS_OK && word == 0));
}

TEST_CASE("A graceful close leaves an earlier error to the next flush") {
    const Link link({{}, over_tcp()});
    MappedMemory memory(link.context, Owner::caller, 64);
    const RemoteMemory target(link.endpoint, memory.pack());
    memory.unmap();
    std::uint64_t word = 0;
    const std::string text = stderr_of([&] {
        expect(ucp_get_nbi(link.endpoint, &word, 8, target.address, target.key) >= 0, "a get");
        link.settle();
    });
    REQUIRE(mentions(text, "unmapped"));
    Endpoint other(link.sender, link.receiver.address());
    const Operation sending = send(other, {}, 1);
    CHECK(link.finish(close(other)) == UCS_OK);
    CHECK(link.finish(flush(link.sender)) == UCS_ERR_INVALID_ADDR);
}

TEST_CASE("An access after the owner's unmap fails by the next flush, and lands nowhere") {
    FOR_EACH_PATH;
    const Exposure job(path);
    job.command("unmap");
    const Buffer out = Buffer::pattern(MiB, 1);
    const Buffer in = Buffer::blank(MiB);
    const std::string text = stderr_of([&] {
        expect(job.finish_and_flush(job.remote.put(out)) < 0, "a put to fail");
        expect(job.finish_and_flush(job.remote.get(in)) < 0, "a get to fail");
        expect(job.finish_and_flush(job.remote.atomic(UCP_ATOMIC_OP_ADD, 1, 8, nullptr)) < 0,
               "an atomic to fail");
    });
    CHECK(mentions(text, "unmapped"));
    CHECK(in.untouched());
    CHECK((path.owner == Owner::library || job.command("zero?") == "yes"));
    CHECK(job.rank.finish(flush(job.rank.worker)) == UCS_OK);
}

TEST_CASE("A key that is used on another worker's endpoint touches nothing") {
    const Exposure job(copy_path);
    const MappedMemory own(job.rank.context, Owner::caller, 64);
    const RemoteMemory confused(job.rank.endpoint, own.pack());
    std::uint64_t word = 1;
    const std::string text = stderr_of([&] {
        expect(job.finish_and_flush(confused.put({&word, 8})) < 0, "the flush to fail");
    });
    CHECK(mentions(text, "refused"));
    CHECK(own.is_zero());
    CHECK(job.rank.finish(flush(job.rank.endpoint)) == UCS_OK);
}

TEST_CASE("Operations on a target that has died end with an error") {
    const Path path = GENERATE(copy_path, message_path);
    Exposure job(path);
    job.kill_target();
    const Buffer in = Buffer::blank(MiB);
    stderr_of([&] {
        job.remote.atomic(UCP_ATOMIC_OP_ADD, 1, 8, nullptr);
        expect(job.rank.finish(job.remote.get(in)) < 0, "the get to fail");
        expect(job.rank.finish(flush(job.rank.worker)) < 0, "the flush to fail");
    });
    CHECK(in.untouched());
}

TEST_CASE("A worker reaches its own context's memory on any transport") {
    FOR_EACH_OF(transports());
    if (!variant.shares_memory() && !variant.to_self)
        return; // Another worker of the context is then a peer like any other.
    const Link link(variant);
    const MappedMemory memory(link.context, GENERATE(Owner::caller, Owner::library), MiB);
    const RemoteMemory remote(link.endpoint, memory.pack());
    const Buffer out = Buffer::pattern(MiB, 3);
    CHECK(remote.put(out, 0, {UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL}).status() == UCS_OK);
    CHECK(is_pattern(memory.data(), MiB, 3));
    std::uint64_t old = 0;
    CHECK(remote.atomic(UCP_ATOMIC_OP_SWAP, 1, 8, &old, 0, {UCP_OP_ATTR_FLAG_NO_IMM_CMPL})
              .callbacks() == 1);
    CHECK(is_pattern(&old, 8, 3));
}
