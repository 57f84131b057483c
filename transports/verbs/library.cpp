#include "transports/verbs/library.hpp"

#include "ucs/bytes.hpp"
#include "ucs/host.hpp"
#include "ucs/installation.hpp"
#include "ucs/log.hpp"

#include <fcntl.h>

#include <mutex>

namespace weft::verbs {

namespace {

const weft_verbs* loaded_table = nullptr;

} // namespace

void load_library() {
    static std::mutex mutex;
    const std::lock_guard lock(mutex);
    if (loaded_table != nullptr)
        return;
    loaded_table = static_cast<const weft_verbs*>(ucs::installation::load_module(
        "transports/libweft_verbs.so", WEFT_VERBS_TABLE, "install rdma-core 35 or later"));
    // Since Linux 5.12 a child gets copies of pinned pages. Before, the parent might get them.
    if (ibv().is_fork_initialized() == IBV_FORK_DISABLED && ibv().fork_init() != 0)
        ucs::log::warn_once("libibverbs is in use already, without protection from fork; set "
                            "RDMAV_FORK_SAFE=1 if this program forks");
}

const weft_verbs& ibv() noexcept {
    return *loaded_table;
}

ucs::Error call_error(const char* call, int error) {
    if (error == EMFILE || error == ENFILE)
        return ucs::descriptor_error(call, error);
    // With a limit of zero, the kernel says that it is not permitted.
    if ((error == ENOMEM || error == EPERM) && ucs::lockable_memory() != SIZE_MAX)
        return {UCS_ERR_NO_MEMORY,
                "{} failed ({}), and `ulimit -l` is {} KiB; raise it, best to unlimited", call,
                ucs::errno_text(error), ucs::lockable_memory() / ucs::KiB};
    return {error == ENOMEM ? UCS_ERR_NO_MEMORY : UCS_ERR_IO_ERROR, "{} failed: {}", call,
            ucs::errno_text(error)};
}

void never_block_on(int fd) {
    if (::fcntl(fd, F_SETFL, ::fcntl(fd, F_GETFL) | O_NONBLOCK) != 0)
        throw call_error("fcntl", errno);
}

} // namespace weft::verbs
