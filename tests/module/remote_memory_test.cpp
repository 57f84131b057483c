// Which path the bytes take between two processes, on the module that WEFT_TEST_MODULE names.

#include "tests/protocol/support/output.hpp"
#include "tests/protocol/support/process.hpp"
#include "tests/protocol/support/region.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/module.hpp"

#include <weft/runtime.h>

#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

using namespace weft::test;

namespace {

constexpr std::size_t size = MiB + 3;

/// Receives a large message, puts, and gets. Gives the bytes that remote memory has carried.
/// The target is in this process, and the origin is a child whose work `confine` runs.
std::size_t
bytes_by_remote_memory(const std::function<void(const std::function<void()>&)>& confine) {
    const Variant module = Variant{{}, module_under_test()}.with({{"PROGRESS_THREAD", "n"}});
    Child origin([&](const SideChannel& target) {
        confine([&] {
            const std::string text = stderr_of([&] {
                const Rank rank(target, module.with({{"PROTO_INFO", "y"}}).settings);
                const RemoteMemory remote(rank.endpoint, target.hear());
                const Buffer message = Buffer::blank(size);
                expect_ok(rank.finish(receive(rank.worker, message, 1)));
                const Buffer out = Buffer::pattern(size, 2);
                const Buffer in = Buffer::blank(size);
                const Operation put = remote.put(out);
                expect_ok(ucp_worker_fence(rank.worker));
                expect_ok(rank.finish(remote.get(in)));
                expect(message.holds(1) && in.holds(2), "the bytes to arrive");
                rank.barrier();
            });
            target.tell(std::to_string(traffic_of(text, module.transport() + "_rma/module").bytes));
        });
    });
    const Rank rank(origin, module.settings);
    const MappedMemory memory(rank.context, Owner::caller, size);
    origin.tell(memory.pack());
    const Buffer message = Buffer::pattern(size, 1);
    REQUIRE(rank.finish(send(rank.endpoint, message, 1)) == UCS_OK);
    rank.barrier();
    CHECK(is_pattern(memory.data(), size, 2));
    return std::stoul(origin.hear());
}

void as_it_is(const std::function<void()>& body) {
    body();
}

bool enter_pid_namespace() {
    return ::unshare(CLONE_NEWPID) == 0;
}

} // namespace

TEST_CASE("Remote memory carries large messages, puts and gets", "[remote]") {
    if (!single_copy_allowed()) {
        WARN("skipped: this machine denies single copy");
        return;
    }
    // Yama lets a child read its parent only if the parent agrees.
    ::prctl(PR_SET_PTRACER, ::getpid());
    CHECK(bytes_by_remote_memory(as_it_is) == 3 * size);
}

TEST_CASE("Messages carry them where the kernel denies the copy", "[remote]") {
    CHECK(bytes_by_remote_memory([](const auto& body) { deny_single_copy(), body(); }) == 0);
}

TEST_CASE("Messages carry them to a peer outside the PID namespace", "[remote]") {
    if (!Child([](const SideChannel&) { ::_exit(enter_pid_namespace() ? 0 : 1); }).succeeded()) {
        WARN("skipped: this user can't make a PID namespace");
        return;
    }
    CHECK(bytes_by_remote_memory([](const auto& body) {
              expect(enter_pid_namespace(), "a PID namespace");
              const pid_t inside = ::fork();
              if (inside == 0) {
                  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
                  body();
                  ::_exit(0);
              }
              ::waitpid(inside, nullptr, 0);
          }) == 0);
}

TEST_CASE("An endpoint says that a revocation can't stop remote memory", "[remote]") {
    const Link link(Variant{"a module", module_under_test()});
    CHECK((weft_ep_query_flags(link.endpoint) & (WEFT_EP_RDMA | WEFT_EP_IRREVOCABLE)) ==
          WEFT_EP_IRREVOCABLE);
}

TEST_CASE("Messages carry everything for a module of version 1", "[version1]") {
    CHECK(bytes_by_remote_memory(as_it_is) == 0);
}
