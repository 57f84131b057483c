// In what state a worker leaves its completion queues to Soft-RoCE. A program of its own, since it
// stands between Weft and libibverbs.

#include "tests/protocol/support/link.hpp"
#include "tests/support/catch.hpp"

#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <poll.h>

using namespace weft::test;

namespace {

int destroyed = 0;
int with_event = 0;

} // namespace

extern "C" [[gnu::visibility("default")]] int ibv_destroy_cq(ibv_cq* cq) {
    static const auto real = reinterpret_cast<decltype(&ibv_destroy_cq)>(
        ::dlsym(::dlopen("libibverbs.so.1", RTLD_NOW), "ibv_destroy_cq"));
    if (cq->channel != nullptr) {
        pollfd event{cq->channel->fd, POLLIN, 0};
        ++destroyed;
        with_event += ::poll(&event, 1, 0);
    }
    return real(cq);
}

// An idle worker's queues have asked for an event, and nothing else will read it.
TEST_CASE("No completion queue is destroyed while it may still make an event") {
    const Context context(over_rdma(GENERATE("rc", "ud")));
    destroyed = with_event = 0;
    { const Worker idle(context); }
    CHECK(destroyed > 0);
    CHECK(with_event == destroyed);
}
