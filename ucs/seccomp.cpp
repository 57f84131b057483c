#include "ucs/seccomp.hpp"

#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <span>

namespace weft::ucs {

namespace {

constexpr std::array<long, 6> optional_calls{SYS_process_vm_readv, SYS_process_vm_writev,
                                             SYS_membarrier,       SYS_userfaultfd,
                                             SYS_sched_getattr,    SYS_sched_setattr};

bool kills_child(std::span<const long> calls) noexcept {
    // Unlike `fork`, this runs no handler of the program's, and sends it no SIGCHLD.
    const long child = ::syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);
    if (child == 0) {
        ::prctl(PR_SET_DUMPABLE, 0L);
        std::signal(SIGSYS, SIG_DFL);
        for (const long call : calls)
            ::syscall(call, 0L, 0L, 0L, 0L, 0L, 0L);
        ::syscall(SYS_exit, 0L);
    }
    int status = 0;
    return child > 0 &&
           TEMP_FAILURE_RETRY(::waitpid(static_cast<pid_t>(child), &status, __WALL)) == child &&
           WIFSIGNALED(status) && WTERMSIG(status) == SIGSYS;
}

/// The optional system calls that the filter kills for. Unused entries are zero.
std::array<long, optional_calls.size()> find_fatal_calls() noexcept {
    std::array<long, optional_calls.size()> fatal{};
    if (kills_child(optional_calls))
        std::ranges::copy_if(optional_calls, fatal.begin(), [](long call) {
            return kills_child({&call, 1});
        });
    return fatal;
}

} // namespace

bool is_fatal_call(long number) noexcept {
    if (::prctl(PR_GET_SECCOMP) != SECCOMP_MODE_FILTER)
        return false;
    static const auto fatal = find_fatal_calls();
    return std::ranges::find(fatal, number) != fatal.end();
}

} // namespace weft::ucs
