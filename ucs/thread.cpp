#include "ucs/thread.hpp"

#include "ucs/error.hpp"
#include "ucs/seccomp.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>

namespace weft::ucs {

namespace {

/// Blocks signals for its lifetime, so that a thread started meanwhile inherits that mask.
class SignalsBlocked {
public:
    SignalsBlocked() noexcept {
        sigset_t all;
        ::sigfillset(&all);
        ::pthread_sigmask(SIG_SETMASK, &all, &before_);
    }
    ~SignalsBlocked() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

private:
    sigset_t before_{};
};

/// See sched_setattr(2). Only recent versions of libc declare it.
struct SchedulerAttributes {
    std::uint32_t size;
    std::uint32_t policy;
    std::uint64_t flags;
    std::int32_t nice;
    std::uint32_t priority;
    std::uint64_t runtime;
    std::uint64_t deadline;
    std::uint64_t period;
};

} // namespace

std::thread start_thread(const char* name, std::function<void()> body) {
    const SignalsBlocked blocked;
    try {
        return std::thread([name, run = std::move(body)] {
            ::pthread_setname_np(::pthread_self(), name);
            run();
        });
    } catch (const std::system_error& error) {
        throw Error(UCS_ERR_NO_RESOURCE, "the thread {} can't start ({}); raise `ulimit -u`", name,
                    error.what());
    }
}

void prefer_short_turns() noexcept {
    // From Linux 6.12, this is a normal thread's time slice, and a shorter one preempts a longer.
    constexpr std::uint64_t shortest_slice_ns = 100'000;
    SchedulerAttributes attributes{};
    if (is_fatal_call(SYS_sched_getattr) || is_fatal_call(SYS_sched_setattr) ||
        ::syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 ||
        attributes.policy != SCHED_OTHER)
        return;
    attributes.runtime = shortest_slice_ns;
    ::syscall(SYS_sched_setattr, 0, &attributes, 0);
}

} // namespace weft::ucs
