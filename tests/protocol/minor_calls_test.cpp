// The older wrappers, hints, and the calls that only free something.

#include "tests/protocol/support/link.hpp"
#include "tests/protocol/support/output.hpp"
#include "tests/protocol/support/region.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/sandbox.hpp"

#include <malloc.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <thread>

using namespace weft::test;

// Named, because all the topics are one translation unit.
namespace minor_calls {
namespace {

/// Whether 10,000 rounds leave the heap within a few bytes a round of what it was. Under a
/// sanitizer the figure stands still, and its leak check does this job.
bool keeps_nothing(const std::function<void()>& round) {
    const auto heap_after = [&](int rounds) {
        while (rounds-- > 0)
            round();
        const struct mallinfo2 heap = ::mallinfo2();
        return heap.uordblks + heap.hblkhd;
    };
    const std::size_t before = heap_after(1000);
    return heap_after(10'000) < before + 64 * KiB;
}

/// The older callbacks take no argument of the caller's.
std::vector<ucs_status_t> older_outcomes;

void note_outcome(void*, ucs_status_t status) {
    older_outcomes.push_back(status);
}

} // namespace

TEST_CASE("ucp_atomic_fetch_nb gives the old value and applies each operation") {
    FOR_EACH_OF(transports());
    const std::size_t size = GENERATE(4, 8);
    const Link link(variant);
    const MappedMemory memory(link.context, GENERATE(Owner::caller, Owner::library), 64);
    const RemoteMemory target(link.endpoint, memory.pack());
    constexpr std::uint64_t initial = 12;
    const struct {
        ucp_atomic_fetch_op_t opcode;
        std::uint64_t operand;
        std::uint64_t outcome;
    } cases[] = {{UCP_ATOMIC_FETCH_OP_FADD, 10, 22},  {UCP_ATOMIC_FETCH_OP_SWAP, 10, 10},
                 {UCP_ATOMIC_FETCH_OP_CSWAP, 12, 99}, {UCP_ATOMIC_FETCH_OP_CSWAP, 10, 12},
                 {UCP_ATOMIC_FETCH_OP_FAND, 10, 8},   {UCP_ATOMIC_FETCH_OP_FOR, 10, 14},
                 {UCP_ATOMIC_FETCH_OP_FXOR, 10, 6}};

    for (const auto& each : cases) {
        CAPTURE(size, each.opcode, each.operand);
        std::memcpy(memory.data(), &initial, sizeof initial);
        older_outcomes.clear();
        std::uint64_t result = 99;
        void* request = ucp_atomic_fetch_nb(link.endpoint, each.opcode, each.operand, &result, size,
                                            target.address, target.key, note_outcome);
        CHECK(older_outcomes.empty());
        REQUIRE(link.finish(request) == UCS_OK);
        CHECK(older_outcomes.size() == (request != nullptr ? 1U : 0U));
        CHECK(result == initial);
        CHECK(memory.first_word() == each.outcome);
    }
}

TEST_CASE("ucp_atomic_post applies each operation") {
    FOR_EACH_OF(transports());
    const std::size_t size = GENERATE(4, 8);
    const Link link(variant);
    const MappedMemory memory(link.context, Owner::caller, 64);
    const RemoteMemory target(link.endpoint, memory.pack());
    const auto after = [&](ucp_atomic_post_op_t opcode, std::uint64_t operand) {
        expect_ok(
            ucp_atomic_post(link.endpoint, opcode, operand, size, target.address, target.key));
        expect_ok(link.finish(flush(link.endpoint)));
        return memory.first_word();
    };
    CHECK(after(UCP_ATOMIC_POST_OP_ADD, 12) == 12);
    CHECK(after(UCP_ATOMIC_POST_OP_OR, 10) == 14);
    CHECK(after(UCP_ATOMIC_POST_OP_AND, 7) == 6);
    CHECK(after(UCP_ATOMIC_POST_OP_XOR, 3) == 5);
    CHECK(after(UCP_ATOMIC_POST_OP_ADD, 1) == 6);
}

TEST_CASE("The older put, get and flushes call back once if they give a request") {
    const Link link(Variant{"TCP", over_tcp()});
    const MappedMemory memory(link.context, Owner::caller, MiB);
    const RemoteMemory target(link.endpoint, memory.pack());
    const auto calls_back = [&](void* request) {
        const bool early = !older_outcomes.empty();
        expect_ok(link.finish(request));
        const std::vector<ucs_status_t> due(request != nullptr ? 1 : 0, UCS_OK);
        return !early && std::exchange(older_outcomes, {}) == due;
    };
    const bool whole_worker = GENERATE(false, true);
    const Buffer out = Buffer::pattern(MiB, 1);
    const Buffer in = Buffer::blank(MiB);
    older_outcomes.clear();

    CHECK(calls_back(
        ucp_put_nb(link.endpoint, out.data(), MiB, target.address, target.key, note_outcome)));
    void* flushing = whole_worker ? ucp_worker_flush_nb(link.sender, 0, note_outcome)
                                  : ucp_ep_flush_nb(link.endpoint, 0, note_outcome);
    REQUIRE(UCS_PTR_IS_PTR(flushing));
    CHECK(calls_back(flushing));
    CHECK(is_pattern(memory.data(), MiB, 1));

    void* getting =
        ucp_get_nb(link.endpoint, in.data(), MiB, target.address, target.key, note_outcome);
    REQUIRE(UCS_PTR_IS_PTR(getting));
    CHECK(calls_back(getting));
    CHECK(in.holds(1));
}

TEST_CASE("ucp_worker_wait_mem returns without a write, makes no progress, and lets one be seen") {
    const Link link({.to_self = true});
    const Operation receiving = receive(link.receiver, {}, 1);
    const Operation sending = send(link.endpoint, {}, 1);
    std::atomic<std::uint64_t> word = 0;
    for (int i = 0; i < 100; ++i)
        ucp_worker_wait_mem(link.receiver, &word);
    CHECK_FALSE(receiving.done());

    std::thread writer([&] { word = 7; });
    const auto deadline = std::chrono::steady_clock::now() + time_limit;
    while (word == 0 && std::chrono::steady_clock::now() < deadline)
        ucp_worker_wait_mem(link.receiver, &word);
    const std::uint64_t seen = word;
    writer.join();
    CHECK(seen == 7);
    CHECK(link.finish(receiving) == UCS_OK);
}

TEST_CASE("Advice keeps the memory's contents, and needs a range inside it") {
    const Context context;
    const MappedMemory memory(context, GENERATE(Owner::caller, Owner::library), MiB);
    const Buffer contents = Buffer::pattern(MiB, 5);
    std::memcpy(memory.data(), contents.data(), MiB);
    ucp_mem_advise_params_t params{UCP_MEM_ADVISE_PARAM_FIELD_ADDRESS |
                                       UCP_MEM_ADVISE_PARAM_FIELD_LENGTH |
                                       UCP_MEM_ADVISE_PARAM_FIELD_ADVICE,
                                   memory.data() + 5, MiB - 5, UCP_MADV_NORMAL};
    const auto advise = [&] { return ucp_mem_advise(context, memory.handle(), &params); };
    CHECK(advise() == UCS_OK);
    params.advice = UCP_MADV_WILLNEED;
    CHECK(advise() == UCS_OK);
    CHECK(is_pattern(memory.data(), MiB, 5));

    ++params.length;
    CHECK(quietly(advise) == UCS_ERR_INVALID_PARAM);
    --params.length;
    params.field_mask &= ~std::uint64_t{UCP_MEM_ADVISE_PARAM_FIELD_ADVICE};
    CHECK(quietly(advise) == UCS_ERR_INVALID_PARAM);
}

TEST_CASE("Each call that releases something gives its memory back") {
    const Link link({.to_self = true});
    const MappedMemory memory(link.context, Owner::library, 64);
    const std::string packed = memory.pack();

    SECTION("ucp_config_release") {
        const Sandbox sandbox;
        sandbox.set("WEFT_SHM_MAX_RINGS", "7");
        CHECK(keeps_nothing([] {
            ucp_config_t* config = nullptr;
            expect_ok(ucp_config_read(nullptr, nullptr, &config));
            ucp_config_release(config);
        }));
    }
    SECTION("ucp_worker_release_address") {
        CHECK(keeps_nothing([&] { link.sender.address(); }));
    }
    SECTION("ucp_rkey_buffer_release") {
        CHECK(keeps_nothing([&] { memory.pack(); }));
    }
    SECTION("ucp_memh_buffer_release") {
        CHECK(keeps_nothing([&] {
            const ucp_memh_pack_params_t packing{};
            const ucp_memh_buffer_release_params_t releasing{};
            void* key = nullptr;
            std::size_t size = 0;
            expect_ok(ucp_memh_pack(memory.handle(), &packing, &key, &size));
            ucp_memh_buffer_release(key, &releasing);
        }));
    }
    SECTION("ucp_rkey_destroy") {
        CHECK(keeps_nothing([&] { const RemoteMemory target(link.endpoint, packed); }));
    }
    SECTION("ucp_dt_destroy") {
        unsigned char bytes[8] = {};
        CHECK(keeps_nothing([&] { const GenericType type(bytes); }));
    }
    SECTION("ucp_stream_data_release") {
        const Buffer out = Buffer::pattern(KiB, 1);
        CHECK(keeps_nothing([&] {
            expect_ok(link.finish(send_bytes(link.endpoint, out)));
            void* lent = nullptr;
            std::size_t size = 0;
            link.until(
                [&] { return (lent = ucp_stream_recv_data_nb(link.endpoint, &size)) != nullptr; });
            expect(UCS_PTR_IS_PTR(lent) && size == KiB, "the bytes that were sent");
            ucp_stream_data_release(link.endpoint, lent);
        }));
    }
}

TEST_CASE("Polling for streams gives the endpoint's user data") {
    const Link link({.to_self = true});
    int data = 0;
    const ucp_ep_params_t params{.field_mask = UCP_EP_PARAM_FIELD_USER_DATA, .user_data = &data};
    REQUIRE(link.finish(ucp_ep_modify_nb(link.endpoint, &params)) == UCS_OK);
    const Buffer out = Buffer::pattern(8, 1);
    REQUIRE(link.finish(send_bytes(link.endpoint, out)) == UCS_OK);
    ucp_stream_poll_ep_t ready{};
    link.until([&] { return ucp_stream_worker_poll(link.receiver, &ready, 1, 0) == 1; });
    CHECK(ready.ep == static_cast<ucp_ep_h>(link.endpoint));
    CHECK(ready.user_data == &data);
}

TEST_CASE("ucp_config_read takes a file if it exists, and no setting is hidden") {
    const Sandbox sandbox;
    sandbox.write("given", "WEFT_SHM_MAX_RINGS=7\n");
    const auto listing = [&](const char* file, int flags) {
        ucp_config_t* config = nullptr;
        expect_ok(ucp_config_read(nullptr, sandbox.path(file).c_str(), &config));
        std::string text = printed_by([&](FILE* out) {
            ucp_config_print(config, out, nullptr, static_cast<ucs_config_print_flags_t>(flags));
        });
        ucp_config_release(config);
        return text;
    };
    const std::string given = listing("given", UCS_CONFIG_PRINT_CONFIG);
    CHECK(mentions(given, "SHM_MAX_RINGS=7"));
    CHECK(mentions(listing("missing", UCS_CONFIG_PRINT_CONFIG), "SHM_MAX_RINGS=16"));
    CHECK(listing("given", UCS_CONFIG_PRINT_CONFIG | UCS_CONFIG_PRINT_HIDDEN) == given);
}

} // namespace minor_calls
