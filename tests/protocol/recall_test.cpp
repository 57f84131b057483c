// Short puts and gets to a process's own memory go as messages while it polls, and by single copy
// when it doesn't.

#include "tests/protocol/support/output.hpp"
#include "tests/protocol/support/process.hpp"
#include "tests/protocol/support/region.hpp"
#include "tests/support/catch.hpp"

#include <csignal>
#include <random>
#include <thread>

using namespace weft::test;

namespace {

constexpr std::size_t word_count = 2048;
constexpr std::size_t word_size = sizeof(std::uint64_t);

const Settings on_shared_memory{{"TLS", "sm"}};

/// Polls until it is told something, and then does that: "compute" or "end". It answers
/// each with the bytes of its memory.
void be_target(const SideChannel& origin) {
    const Rank rank(origin, on_shared_memory, {.context = polling_params()});
    const MappedMemory memory(rank.context, Owner::caller, word_count * word_size);
    origin.tell(memory.pack());
    std::minstd_rand random(1);
    for (std::string order; order != "end";) {
        while (!origin.has_news()) {
            for (unsigned polls = random() % 4000; polls != 0; --polls)
                ucp_worker_progress(rank.worker);
            if (order == "compute")
                std::this_thread::sleep_for(std::chrono::microseconds(random() % 200));
        }
        order = origin.hear();
        if (order == "end")
            rank.settle();
        origin.tell({reinterpret_cast<const char*>(memory.data()), word_count * word_size});
    }
}

struct Origin {
    explicit Origin(const Child& child, const Settings& settings = on_shared_memory,
                    ucp_err_handling_mode_t errors = UCP_ERR_HANDLING_MODE_NONE)
        : target(child), rank(child, settings, {.context = polling_params(), .errors = errors}),
          memory(rank.endpoint, child.hear()) {}

    void put(std::size_t index, std::uint64_t value) const {
        expect_ok(rank.finish(
            memory.put({&value, word_size}, static_cast<std::int64_t>(index * word_size))));
    }

    std::uint64_t get(std::size_t index) const {
        std::uint64_t value = 0;
        expect_ok(rank.finish(
            memory.get({&value, word_size}, static_cast<std::int64_t>(index * word_size))));
        return value;
    }

    ucs_status_t flush() const { return rank.finish(weft::test::flush(rank.endpoint)); }

    /// Goes on until a put has gone as a message, and the target has confirmed it. So the next one
    /// very likely goes as a message too.
    void reach_messages() const {
        rank.until([&] {
            put(0, 0);
            const bool is_message = !flush_at_once();
            expect_ok(flush());
            return is_message;
        });
    }

    /// Gives the target's memory.
    std::vector<std::uint64_t> order(std::string_view what) const {
        target.tell(what);
        std::vector<std::uint64_t> contents(word_count);
        target.hear().copy(reinterpret_cast<char*>(contents.data()), word_count * word_size);
        return contents;
    }

    const Child& target;
    Rank rank;
    RemoteMemory memory;

private:
    bool flush_at_once() const {
        const ucp_request_param_t now{.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL};
        return ucp_ep_flush_nbx(rank.endpoint, &now) == nullptr;
    }
};

} // namespace

#define NEED_SINGLE_COPY()                                                                         \
    if (!single_copy_allowed() || !rdma_under_test().empty() || !module_under_test().empty()) {    \
        WARN("skipped: this needs shared memory with single copy");                                \
        return;                                                                                    \
    }

TEST_CASE("Short puts and gets end while their target is stopped, and are not repeated after") {
    NEED_SINGLE_COPY()
    // The last is more than a ring holds.
    const std::size_t count = GENERATE(1, 50, word_count - 1);
    CAPTURE(count);
    Child target(be_target);
    const Origin origin(target);
    origin.reach_messages();
    target.stop();
    for (std::size_t index = 1; index <= count; ++index)
        origin.put(index, index);
    if (GENERATE(true, false))
        REQUIRE(origin.flush() == UCS_OK);
    CHECK(origin.get(count) == count);
    std::vector<std::uint64_t> expected(word_count);
    for (std::size_t index = 1; index <= count; ++index)
        origin.put(index, expected[index] = 7 * index);
    REQUIRE(origin.flush() == UCS_OK);
    target.resume();
    CHECK(origin.order("end") == expected);
    CHECK(target.succeeded());
}

TEST_CASE("A graceful close delivers short puts to a target that is stopped") {
    NEED_SINGLE_COPY()
    Child target(be_target);
    Origin origin(target);
    origin.reach_messages();
    target.stop();
    origin.put(1, 5);
    CHECK(origin.rank.finish(close(origin.rank.endpoint)) == UCS_OK);
    target.resume();
    CHECK(origin.order("end")[1] == 5);
    CHECK(target.succeeded());
}

TEST_CASE("A close that may not wait succeeds after a put by single copy") {
    NEED_SINGLE_COPY()
    Child target(be_target);
    Origin origin(target);
    origin.put(1, 5);
    ucp_ep_h endpoint = origin.rank.endpoint.release();
    const ucp_request_param_t param{.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL};
    origin.rank.until([&] { return ucp_ep_close_nbx(endpoint, &param) == nullptr; });
    CHECK(origin.order("end")[1] == 5);
    CHECK(target.succeeded());
}

TEST_CASE("Puts that a target has read before it exits are not reported as lost") {
    NEED_SINGLE_COPY()
    Child target(be_target);
    const Origin origin(target, on_shared_memory, UCP_ERR_HANDLING_MODE_PEER);
    origin.reach_messages();
    origin.put(1, 5);
    CHECK(origin.order("end")[1] == 5);
    CHECK(target.succeeded());
    origin.rank.until([&] { return !origin.rank.endpoint.errors().empty(); });
    CHECK(origin.rank.finish(flush(origin.rank.worker)) == UCS_OK);
}

TEST_CASE("A get from a stopped target ends behind a long message that is stuck") {
    NEED_SINGLE_COPY()
    constexpr std::size_t size = 16 * MiB;
    const Settings pushing{{"TLS", "sm"}, {"RNDV_SCHEME", "am"}};
    Child target([&](const SideChannel& origin) {
        const Rank rank(origin, pushing, {.context = polling_params()});
        const MappedMemory memory(rank.context, Owner::caller, word_count * word_size);
        origin.tell(memory.pack());
        rank.until([&] { return origin.has_news(); });
        origin.hear();
        rank.until([&] { return probe(rank.worker, 1).has_value(); });
        const Buffer in = Buffer::blank(size);
        const Operation receiving = receive(rank.worker, in, 1);
        ::raise(SIGSTOP);
        expect_ok(rank.finish(receiving));
        rank.until([&] { return origin.has_news(); });
    });
    const Origin origin(target);
    origin.reach_messages();
    const Buffer out = Buffer::pattern(size, 1);
    const Operation sending = send(origin.rank.endpoint, out, 1);
    target.tell();
    target.await_stop();
    CHECK(origin.get(1) == 0);
    target.resume();
    CHECK(origin.rank.finish(sending) == UCS_OK);
    target.tell();
    CHECK(target.succeeded());
}

TEST_CASE("Puts reach memory that another context of the target's process has mapped") {
    NEED_SINGLE_COPY()
    constexpr std::uint64_t count = 1000;
    Child target([](const SideChannel& origin) {
        const Rank rank(origin, on_shared_memory, {.context = polling_params()});
        const MappedMemory starts_the_thread(rank.context, Owner::caller, word_size);
        const Context other(on_shared_memory, polling_params());
        const MappedMemory memory(other, Owner::caller, word_size);
        origin.tell(memory.pack());
        rank.until([&] { return origin.has_news(); });
    });
    const Origin origin(target);
    for (std::uint64_t value = 1; value <= count; ++value) {
        origin.put(0, value);
        REQUIRE(origin.flush() == UCS_OK);
        REQUIRE(origin.get(0) == value);
    }
    target.tell();
    CHECK(target.succeeded());
}

TEST_CASE("A put that is taken back doesn't land in memory that has been unmapped since") {
    NEED_SINGLE_COPY()
    Child target([](const SideChannel& origin) {
        const Rank rank(origin, on_shared_memory, {.context = polling_params()});
        MappedMemory memory(rank.context, Owner::caller, word_count * word_size);
        origin.tell(memory.pack());
        rank.until([&] { return origin.has_news(); });
        origin.hear();
        origin.tell();
        origin.hear();
        memory.unmap();
        std::fill_n(memory.data(), word_count * word_size, 0);
        origin.tell();
        rank.until([&] { return origin.has_news(); });
        expect(memory.is_zero(), "the memory to be untouched");
    });
    const Origin origin(target);
    origin.reach_messages();
    target.tell();
    target.hear();
    origin.put(1, 5);
    target.tell();
    target.hear();
    // The target's thread may have applied the put before the unmap.
    const ucs_status_t status = quietly([&] { return origin.flush(); });
    CHECK((status == UCS_OK || status == UCS_ERR_INVALID_ADDR));
    target.tell();
    CHECK(target.succeeded());
}

TEST_CASE("Fenced accesses keep their order while the target comes and goes") {
    NEED_SINGLE_COPY()
    const unsigned seed = GENERATE(1U, 2U, 3U);
    CAPTURE(seed);
    Child target(be_target);
    const Origin origin(target);
    origin.reach_messages();
    origin.order("compute");
    std::minstd_rand random(seed);
    std::vector<std::uint64_t> model(word_count);
    for (std::uint64_t step = 1; step <= 30'000; ++step) {
        const std::size_t index = random() % 8;
        const auto offset = static_cast<std::int64_t>(index * word_size);
        if (const unsigned choice = random() % 256; choice < 160) {
            origin.put(index, model[index] = step);
        } else if (choice < 220) {
            expect(origin.get(index) == model[index], "a get to see the last write");
        } else if (choice < 240) {
            expect_ok(origin.flush());
        } else if (choice < 255) {
            const std::span run = std::span(model).subspan(index, 1 + random() % 1024);
            std::ranges::fill(run, step);
            expect_ok(
                origin.rank.finish(origin.memory.put({run.data(), run.size_bytes()}, offset)));
        } else {
            model[index] += 3;
            expect_ok(
                origin.memory.atomic(UCP_ATOMIC_OP_ADD, 3, word_size, nullptr, offset).status());
        }
        expect_ok(ucp_worker_fence(origin.rank.worker));
    }
    REQUIRE(origin.flush() == UCS_OK);
    CHECK(origin.order("end") == model);
    CHECK(target.succeeded());
}

TEST_CASE("Short puts stay with single copy if the target has no progress thread") {
    NEED_SINGLE_COPY()
    Child target([](const SideChannel& origin) {
        const Rank rank(origin, {{"TLS", "sm"}, {"PROGRESS_THREAD", "n"}},
                        {.context = polling_params()});
        const MappedMemory memory(rank.context, Owner::caller, word_size);
        origin.tell(memory.pack());
        rank.until([&] { return origin.has_news(); });
    });
    constexpr std::size_t count = 1000;
    const std::string text = stderr_of([&] {
        const Origin origin(target, {{"TLS", "sm"}, {"PROTO_INFO", "y"}});
        for (std::size_t i = 0; i < count; ++i)
            origin.put(0, i);
        expect_ok(origin.flush());
    });
    CHECK(traffic_of(text, "cma").bytes == count * word_size);
    target.tell();
    CHECK(target.succeeded());
}
