// The additions of weft/runtime.h. The tests of teams use them between processes too.

#include "tests/protocol/support/link.hpp"
#include "tests/protocol/support/output.hpp"
#include "tests/protocol/support/region.hpp"
#include "tests/support/catch.hpp"

#include <algorithm>
#include <span>

#include <weft/runtime.h>

using namespace weft::test;

TEST_CASE("A fenced atomic follows the put before it, and any atomic may go without a result") {
    FOR_EACH_OF(transports());
    const Link link(variant);
    const MappedMemory memory(link.context, GENERATE(Owner::library, Owner::caller), 1 * MiB);
    const RemoteMemory remote(link.endpoint, memory.pack());
    const auto post_atomic = [&](const weft_atomic_t& atomic) {
        return weft_atomic_nbx(link.endpoint, &atomic, remote.address, remote.key, nullptr);
    };
    const std::vector<unsigned char> ones(1 * MiB - 8, 1);
    ucs_status_ptr_t put = ucp_put_nbx(link.endpoint, ones.data(), ones.size(), remote.address + 8,
                                       remote.key, nullptr);
    ucs_status_ptr_t signal =
        post_atomic({.op = UCP_ATOMIC_OP_SWAP, .size = 8, .value = 5, .flags = WEFT_ATOMIC_FENCED});
    link.until([&] { return memory.first_word() == 5; });
    CHECK(std::ranges::equal(ones, std::span(memory.data() + 8, ones.size())));
    CHECK((link.finish(put) == UCS_OK && link.finish(signal) == UCS_OK));

    std::uint64_t old = 0;
    CHECK(link.finish(post_atomic({UCP_ATOMIC_OP_CSWAP, 8, 6, 5})) == UCS_OK);
    CHECK(link.finish(flush(link.endpoint)) == UCS_OK);
    CHECK(link.finish(post_atomic({UCP_ATOMIC_OP_ADD, 8, 1, 0, &old})) == UCS_OK);
    CHECK((old == 6 && memory.first_word() == 7));
    CHECK(quietly([&] {
              return UCS_PTR_STATUS(post_atomic({UCP_ATOMIC_OP_ADD, 2}));
          }) == UCS_ERR_INVALID_PARAM);
}

TEST_CASE("An indirect key maps nothing, and its puts need a flush") {
    const Link link;
    const MappedMemory memory(link.context, Owner::library, 8);
    CHECK(weft_mem_is_shared(memory.handle()));
    CHECK(!weft_mem_is_shared(MappedMemory(link.context, Owner::caller, 8).handle()));
    CHECK(weft_is_host_memory(memory.data()));

    const std::string packed = memory.pack().substr(sizeof memory.address());
    ucp_rkey_h key = nullptr;
    void* mapped = nullptr;
    REQUIRE(weft_ep_rkey_unpack_indirect(link.endpoint, packed.data(), &key) == UCS_OK);
    CHECK(ucp_rkey_ptr(key, memory.address(), &mapped) == UCS_ERR_UNREACHABLE);
    const std::uint64_t word = 3;
    CHECK(link.finish(ucp_put_nbx(link.endpoint, &word, 8, memory.address(), key, nullptr)) ==
          UCS_OK);
    CHECK((weft_ep_query_flags(link.endpoint) & WEFT_EP_UNFLUSHED) != 0);
    CHECK(link.finish(flush(link.endpoint)) == UCS_OK);
    CHECK(weft_ep_query_flags(link.endpoint) == (WEFT_EP_SHARED_MEMORY | WEFT_EP_CONNECTED));
    CHECK(memory.first_word() == word);
    ucp_rkey_destroy(key);
}

TEST_CASE("Cancelling leaves an endpoint usable, and revoking does not") {
    const Link link({}, {.errors = UCP_ERR_HANDLING_MODE_PEER});
    const Operation unmatched = send_sync(link.endpoint, {}, 77);
    link.await_arrival(77);
    weft_tag_discard(link.receiver, 77);
    CHECK(!probe(link.receiver, 77));
    link.settle();
    CHECK(!unmatched.done());

    weft_ep_cancel(link.endpoint, GENERATE(WEFT_CANCEL_ENDPOINT, WEFT_CANCEL_PEER),
                   UCS_ERR_REJECTED);
    CHECK(unmatched.status() == UCS_ERR_REJECTED);
    CHECK(link.works());

    REQUIRE(weft_ep_revoke(link.endpoint) == UCS_OK);
    CHECK(link.endpoint.errors() == std::vector{UCS_ERR_CANCELED});
    CHECK(link.finish(send(link.endpoint, {}, 1)) == UCS_ERR_CANCELED);
}

TEST_CASE("A peer that is revoked hears of it") {
    const Link link({}, {.errors = UCP_ERR_HANDLING_MODE_PEER});
    const Endpoint back(link.receiver, link.sender.address(), UCP_ERR_HANDLING_MODE_PEER);
    REQUIRE(link.works());
    const Operation unmatched = send_sync(link.endpoint, {}, 77);
    REQUIRE(weft_ep_revoke(back) == UCS_OK);
    CHECK(quietly([&] { return link.finish(unmatched); }) == UCS_ERR_CONNECTION_RESET);
}
