// Ranks in namespaces of their own, and what a killed job leaves behind.

#include "tests/field/census.hpp"
#include "tests/field/exchange.hpp"
#include "tests/protocol/support/output.hpp"
#include "tests/protocol/support/region.hpp"
#include "tests/support/catch.hpp"

#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

using namespace weft::test;

namespace {

/// Gives the transports that carried something.
std::string play_in_container(const SideChannel& channel, int namespaces, bool side) {
    if (namespaces != 0)
        enter_namespaces(namespaces);
    // Only a child enters a PID namespace. Both ranks are then process 1, with the same layout.
    const Child inside([&](const SideChannel& outside) {
        const std::string text = stderr_of([&] {
            exchange_everything(Rank(channel, {{"PROTO_INFO", "y"}}), side);
        });
        std::string used;
        for (const char* transport : {"shm", "tcp/lo", "cma"})
            used += traffic_of(text, transport).bytes != 0 ? transport : "";
        outside.tell(used);
    });
    return inside.hear();
}

void mount_scratch(const char* place, const char* options) {
    expect(::mount("none", place, "tmpfs", 0, options) == 0, "a tmpfs");
}

} // namespace

TEST_CASE("Ranks in different namespaces take the best path that works") {
    const auto [kind, namespaces] =
        GENERATE(table<std::string, int>({{"PID", CLONE_NEWPID},
                                          {"user", CLONE_NEWUSER},
                                          {"user and PID", CLONE_NEWUSER | CLONE_NEWPID},
                                          {"IPC", CLONE_NEWIPC},
                                          {"all", CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWIPC}}));
    const int first = namespaces;
    const int second = GENERATE(true, false) ? first : 0;
    CAPTURE(kind, second);
    if (!can_unshare(first))
        return;
    Child job([&](const SideChannel& test) {
        Child other([&](const SideChannel& peer) { play_in_container(peer, second, true); });
        test.tell(play_in_container(other, first, false));
        expect(other.succeeded(), "the other rank to end well");
    });
    const std::string used = job.hear();
    CHECK(job.succeeded());
    // Between user namespaces, it is for the kernel to say whether one may read the other.
    if (first == CLONE_NEWUSER)
        CHECK(used.starts_with("shm"));
    else
        CHECK(used == ((first & CLONE_NEWIPC) != 0 ? "tcp/lo" : "shm"));
}

TEST_CASE("A full /dev/shm changes nothing") {
    FOR_EACH_OF(remote(transports()));
    if (!can_unshare(CLONE_NEWNS))
        return;
    Child job([&](const SideChannel&) {
        enter_namespaces(CLONE_NEWNS);
        mount_scratch("/dev/shm", "size=4k");
        write_file("/dev/shm/filler", std::string(4 * KiB, 'x'));
        Child other([&](const SideChannel& peer) {
            exchange_everything(Rank(peer, variant.settings), true);
        });
        exchange_everything(Rank(other, variant.settings), false);
        expect(other.succeeded(), "the other rank to end well");
    });
    CHECK(job.succeeded());
}

TEST_CASE("A job that is killed leaves no segment or file") {
    FOR_EACH_OF(remote(transports()));
    if (!can_unshare(CLONE_NEWNS | CLONE_NEWIPC))
        return;
    Child host([&](const SideChannel&) {
        enter_namespaces(CLONE_NEWNS | CLONE_NEWIPC);
        mount_scratch("/dev/shm", "");
        expect(::chdir("/dev/shm") == 0, "a folder of its own");
        for (const char* variable : {"HOME", "TMPDIR", "XDG_RUNTIME_DIR"})
            ::setenv(variable, "/dev/shm", 1);
        const auto work_then_wait = [&](const SideChannel& peer, bool side) {
            const Rank rank(peer, variant.settings);
            exchange_everything(rank, side);
            const MappedMemory memory(rank.context, Owner::library, MiB);
            rank.barrier();
            if (!side)
                ::raise(SIGKILL); // Its child gets the same.
            ::pause();
        };
        Child job([&](const SideChannel& parent) {
            const Child other([&](const SideChannel& peer) { work_then_wait(peer, true); });
            parent.tell();
            work_then_wait(other, false);
        });
        job.hear();
        expect(job.was_killed(), "the job to get to its end");
        Driver{}.until([] { return count_segments() == 0; });
        expect(std::filesystem::is_empty("/dev/shm"), "no file");
    });
    CHECK(host.succeeded());
}

TEST_CASE("weft_info --check says what is in the way of single copy") {
    const char* tool = std::getenv("WEFT_TEST_INFO");
    if (tool == nullptr) {
        WARN("skipped: WEFT_TEST_INFO does not name weft_info");
        return;
    }
    Child child([&](const SideChannel& test) {
        deny_single_copy();
        test.tell(stderr_of([] {
            expect(std::system(R"("$WEFT_TEST_INFO" --check >&2)") == 0, "the check to pass");
        }));
    });
    const std::string text = child.hear();
    CAPTURE(text);
    CHECK(mentions(text, "allow it in the seccomp profile"));
    CHECK_FALSE(mentions(text, "by cma"));
    CHECK(child.succeeded());
}
