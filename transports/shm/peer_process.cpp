#include "transports/shm/peer_process.hpp"

#include "transports/shm/job.hpp"
#include "ucs/host.hpp"
#include "ucs/log.hpp"
#include "ucs/seccomp.hpp"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

namespace weft::shm {

namespace {

// Far shorter than the kernel needs to hand out every PID and come back to this one.
constexpr ucs::Duration proof_lifetime = std::chrono::milliseconds(20);

std::string yama_scope() {
    return ucs::read_line("/proc/sys/kernel/yama/ptrace_scope");
}

/// Zero if `pid` has `expected` at `address`; otherwise an `errno` value.
int check_word(pid_t pid, std::uint64_t address, std::uint64_t expected) noexcept {
    std::uint64_t found = 0;
    const iovec here{&found, sizeof found};
    const iovec there{reinterpret_cast<void*>(address), sizeof found};
    if (::process_vm_readv(pid, &here, 1, &there, 1, 0) < 0)
        return errno;
    return found == expected ? 0 : ESRCH;
}

} // namespace

uct::Status PeerProcess::move(local::Direction direction, std::span<const iovec> local,
                              std::span<const iovec> remote) noexcept {
    if (refused_ || !prove())
        return UCS_ERR_UNSUPPORTED;
    std::size_t size = 0;
    for (const iovec& piece : local)
        size += piece.iov_len;
    const auto call =
        direction == local::Direction::read ? ::process_vm_readv : ::process_vm_writev;
    const ssize_t moved = call(pid_, local.data(), local.size(), remote.data(), remote.size(), 0);
    if (moved >= 0 && static_cast<std::size_t>(moved) == size)
        return UCS_OK;
    // The kernel can't pin some kinds of mapping. That concerns these buffers, not the peer.
    if (moved >= 0 || errno == EFAULT || errno == ENOMEM)
        return UCS_ERR_IO_ERROR;
    refuse(errno);
    return UCS_ERR_UNSUPPORTED;
}

bool PeerProcess::prove() noexcept {
    const ucs::Time now = ucs::coarse_now();
    if (now < proof_expires_)
        return true;
    if (const int error = check_word(pid_, cookie_address_, cookie_); error != 0) {
        refuse(error);
        return false;
    }
    proof_expires_ = now + proof_lifetime;
    return true;
}

void PeerProcess::refuse(int error) noexcept {
    refused_ = true;
    if (!alive())
        return;
    WEFT_LOG(diag, "no single copy with process {}, so large messages take two copies: {}", pid_,
             error == ESRCH || error == EFAULT
                 ? "it is in another PID namespace; share one to get single copy"
                 : "the system denies process_vm_readv or process_vm_writev; check "
                   "kernel.yama.ptrace_scope, seccomp, and that both processes are dumpable and of "
                   "one job");
}

void allow_single_copy_by_siblings() {
    if (yama_scope() == "1")
        ::prctl(PR_SET_PTRACER, static_cast<unsigned long>(job_root()), 0, 0, 0);
}

std::string single_copy_obstacle(bool siblings_allowed) {
    if (ucs::is_fatal_call(SYS_process_vm_readv) || ucs::is_fatal_call(SYS_process_vm_writev))
        return "the seccomp profile forbids process_vm_readv or process_vm_writev; allow both";
    const std::uint64_t word = 1;
    if (const int error = check_word(::getpid(), ucs::address_of(&word), word); error != 0)
        return ucs::format("process_vm_readv fails ({}); allow it in the seccomp profile",
                           ucs::errno_text(error));
    const std::string scope = yama_scope();
    if (scope == "3" || (scope == "2" && ::geteuid() != 0))
        return ucs::format("kernel.yama.ptrace_scope is {}; set it to 0 or 1", scope);
    if (scope == "1" && !siblings_allowed && ::geteuid() != 0)
        return "kernel.yama.ptrace_scope is 1 and WEFT_CMA_SET_PTRACER is off";
    return {};
}

} // namespace weft::shm
