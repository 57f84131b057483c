#include "tests/support/catch.hpp"
#include "ucs/host.hpp"
#include "ucs/siphash.hpp"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <set>
#include <utility>
#include <vector>

using namespace weft;

namespace {

constexpr std::size_t ids_per_child = 256;

bool deny_call(unsigned number) {
    sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    const sock_fprog program{std::size(filter), filter};
    return ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

std::vector<std::uint64_t> ids_of_child_without(const std::vector<unsigned>& calls) {
    std::vector<std::uint64_t> ids(ids_per_child);
    constexpr ssize_t size = ids_per_child * sizeof(std::uint64_t);
    int ends[2];
    REQUIRE(::pipe(ends) == 0);
    const ucs::Fd reader(ends[0]);
    ucs::Fd writer(ends[1]);
    const pid_t child = ::fork();
    if (child == 0) {
        const bool denied = std::ranges::all_of(calls, deny_call);
        std::ranges::generate(ids, ucs::random_id);
        ::_exit(denied && ::write(writer.get(), ids.data(), size) == size ? 0 : 1);
    }
    writer = {};
    REQUIRE(::read(reader.get(), ids.data(), size) == size);
    ::waitpid(child, nullptr, 0);
    return ids;
}

} // namespace

TEST_CASE("SipHash gives its authors' test vectors", "[random]") {
    const std::array<std::uint64_t, 2> counting{0x0706050403020100, 0x0f0e0d0c0b0a0908};
    CHECK(ucs::siphash(counting, {}) == 0x726fdb47dd0e0e31);
    CHECK(ucs::siphash(counting, std::span(counting).first(1)) == 0x93f5f5799a932462);
}

TEST_CASE("ids do not follow the clock when getrandom is denied", "[random]") {
    std::vector<unsigned> denied{SYS_getrandom};
    if (GENERATE(false, true))
        denied.push_back(SYS_openat);
    // A linear function of a clock would repeat its steps, and children of one parent their ids.
    std::set<std::uint64_t> steps;
    for (int child = 0; child < 2; ++child) {
        std::uint64_t previous = 0;
        for (const std::uint64_t id : ids_of_child_without(denied))
            steps.insert(id - std::exchange(previous, id));
    }
    CHECK(steps.size() == 2 * ids_per_child);
}
