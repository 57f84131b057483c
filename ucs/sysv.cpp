#include "ucs/sysv.hpp"

#include "ucs/error.hpp"
#include "ucs/host.hpp"

#include <sys/mman.h>
#include <sys/shm.h>

#include <cerrno>
#include <cstring>

namespace weft::ucs {

namespace {

const void* const attach_failed = reinterpret_cast<void*>(-1);

Error creation_error(std::size_t size, int error) {
    if (error == ENOSPC)
        return {UCS_ERR_SHMEM_SEGMENT,
                "this host is out of System V shared memory; raise the sysctl kernel.shmmni (now "
                "{}; a worker takes two segments) or kernel.shmall (now {} pages)",
                read_line("/proc/sys/kernel/shmmni"), read_line("/proc/sys/kernel/shmall")};
    if (error == EINVAL)
        return {UCS_ERR_SHMEM_SEGMENT,
                "a System V segment of {} bytes is too large; raise the sysctl kernel.shmmax (now "
                "{}). A worker's is smaller with a lower WEFT_SHM_MAX_RINGS",
                size, read_line("/proc/sys/kernel/shmmax")};
    return {error == ENOMEM ? UCS_ERR_NO_MEMORY : UCS_ERR_SHMEM_SEGMENT,
            "creating a System V segment of {} bytes failed: {}", size, errno_text(error)};
}

} // namespace

SysvMapping SysvMapping::create(std::size_t size, void* fixed) {
    const int id = ::shmget(IPC_PRIVATE, size, IPC_CREAT | SHM_NORESERVE | 0600);
    if (id < 0)
        throw creation_error(size, errno);
    // Replacing pages by `shmat` tells no userfaultfd, which a registration cache may rely on.
    if (fixed != nullptr)
        ::madvise(fixed, size, MADV_DONTNEED);
    void* base = ::shmat(id, fixed, fixed != nullptr ? SHM_REMAP : 0);
    const int error = errno;
    ::shmctl(id, IPC_RMID, nullptr);
    if (base == attach_failed)
        throw Error(error == ENOMEM ? UCS_ERR_NO_MEMORY : UCS_ERR_SHMEM_SEGMENT,
                    "attaching a System V segment of {} bytes failed: {}", size, errno_text(error));
    return {SysvId{id}, base, size};
}

SysvMapping SysvMapping::attach(SysvId id) {
    const int number = static_cast<int>(id);
    shmid_ds status{};
    if (::shmctl(number, IPC_STAT, &status) == 0) {
        // Root could attach it, but the peer could then not answer.
        if (status.shm_perm.cuid != ::geteuid())
            errno = EACCES;
        else if (void* base = ::shmat(number, nullptr, 0); base != attach_failed)
            return {id, base, status.shm_segsz};
    }
    if (errno == EINVAL || errno == EIDRM)
        throw Error(UCS_ERR_UNREACHABLE, "its shared memory is gone: the peer has exited or "
                                         "destroyed its worker");
    if (errno == EACCES)
        throw Error(UCS_ERR_UNREACHABLE, "the peer runs as another user");
    throw Error(UCS_ERR_UNREACHABLE, "attaching its shared memory failed: {}", errno_text(errno));
}

bool SysvMapping::exists(SysvId id) noexcept {
    shmid_ds status{};
    return ::shmctl(static_cast<int>(id), IPC_STAT, &status) == 0 ||
           (errno != EINVAL && errno != EIDRM);
}

// Unmapping detaches it too. Open MPI hooks `shmdt`, and reads all of /proc/self/maps each time.
SysvMapping::~SysvMapping() {
    if (base_ != nullptr)
        ::munmap(base_, size_);
}

LifeToken::LifeToken(std::uint64_t cookie) : page_(SysvMapping::create(sizeof cookie)) {
    // A forked child must neither keep the token alive nor pass for its parent.
    ::madvise(page_.base(), page_.size(), MADV_DONTFORK);
    std::memcpy(page_.base(), &cookie, sizeof cookie);
}

} // namespace weft::ucs
