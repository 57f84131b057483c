// What Weft does when libibverbs is slow, or has no more queue pairs. Like teardown_test.cpp, it
// stands between the two.

#include "tests/protocol/support/link.hpp"
#include "tests/protocol/support/output.hpp"
#include "tests/protocol/support/region.hpp"
#include "tests/support/catch.hpp"

#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <poll.h>

#include <atomic>

using namespace weft::test;

namespace {

std::atomic<bool> neighbours_are_silent = false;
std::atomic<int> waiting_for_neighbours = 0;
std::atomic<bool> queue_pairs_have_run_out = false;

template <class Function>
Function* in_libibverbs(const char* name) {
    return reinterpret_cast<Function*>(::dlsym(::dlopen("libibverbs.so.1", RTLD_NOW), name));
}

} // namespace

extern "C" [[gnu::visibility("default")]] ibv_ah* ibv_create_ah(ibv_pd* pd, ibv_ah_attr* attr) {
    ++waiting_for_neighbours;
    for (int waits = 0; neighbours_are_silent && waits < 2000; ++waits)
        ::poll(nullptr, 0, 10);
    --waiting_for_neighbours;
    return in_libibverbs<decltype(ibv_create_ah)>("ibv_create_ah")(pd, attr);
}

extern "C" [[gnu::visibility("default")]] ibv_qp* ibv_create_qp(ibv_pd* pd,
                                                                ibv_qp_init_attr* qp_init_attr) {
    errno = ENOMEM;
    return queue_pairs_have_run_out
               ? nullptr
               : in_libibverbs<decltype(ibv_create_qp)>("ibv_create_qp")(pd, qp_init_attr);
}

TEST_CASE("A neighbour that is slow to answer holds up neither the caller nor other peers") {
    const Variant variant{{}, over_rdma(GENERATE("rc", "ud"))};
    const Link connected(variant);
    const Context context(variant.settings);
    const Worker caller(context);
    const Endpoint endpoint(caller, connected.receiver.address());
    const Driver driver{&caller, &connected.receiver};

    neighbours_are_silent = true;
    const Operation sending = send(endpoint, {}, 7);
    driver.until([] { return waiting_for_neighbours != 0; });
    CHECK(connected.carries(100));
    CHECK(waiting_for_neighbours != 0);
    neighbours_are_silent = false;
    CHECK(driver.finish(receive(connected.receiver, {}, 7)) == UCS_OK);
    CHECK(driver.finish(sending) == UCS_OK);
}

TEST_CASE("When queue pairs run out, a connected peer is reached by messages") {
    const Link link({"rc", over_rdma("rc")});
    const MappedMemory memory(link.context, Owner::caller, 100 * KiB);
    const RemoteMemory remote(link.endpoint, memory.pack());
    const Buffer out = Buffer::pattern(100 * KiB, 1);
    const Buffer in = Buffer::blank(out.size());
    std::uint64_t before = 1;

    queue_pairs_have_run_out = true;
    CHECK(link.carries(MiB));
    CHECK(link.finish(remote.atomic(UCP_ATOMIC_OP_ADD, 5, 8, &before)) == UCS_OK);
    CHECK(link.finish(remote.put(out)) == UCS_OK);
    CHECK(link.finish(flush(link.endpoint)) == UCS_OK);
    CHECK(link.finish(remote.get(in)) == UCS_OK);
    queue_pairs_have_run_out = false;
    CHECK(before == 0);
    CHECK(in.holds(1));
    CHECK(link.carries(MiB));
}
