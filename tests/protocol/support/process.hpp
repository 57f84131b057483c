#pragma once

#include "tests/protocol/support/link.hpp"

#include <sys/types.h>

#include <functional>
#include <string>
#include <string_view>

namespace weft::test {

/// One end of a socket between two processes, which stands in for an MPI launcher.
class SideChannel {
public:
    SideChannel(const SideChannel&) = delete;
    SideChannel& operator=(const SideChannel&) = delete;

    void tell(std::string_view text = {}) const;
    /// Throws if the other process has gone or the time limit passes.
    std::string hear() const;
    /// Whether hear() would end at once.
    bool has_news() const;

protected:
    explicit SideChannel(int fd = -1) : fd_(fd) {}
    ~SideChannel();

private:
    friend class Child;

    int fd_;
};

/// A forked process. It can outlive neither this object, nor its parent, nor a time limit.
/// Start it before making any context, as a launcher would.
class Child : public SideChannel {
public:
    /// The child fails if `body` throws, and says why on stderr.
    explicit Child(const std::function<void(const SideChannel&)>& body);
    ~Child() { kill(); }

    /// Waits for the child to end.
    bool succeeded() { return wait() == 0; }
    /// The same, for one that is to die of SIGKILL.
    bool was_killed();
    void kill();
    /// Returns once SIGSTOP has taken effect.
    void stop() const;
    void await_stop() const;
    void resume() const;

private:
    int wait();

    pid_t pid_;
};

/// One process's part in a job of two: a worker with an endpoint to the other's.
class Rank : public Driver {
public:
    Rank(const SideChannel& side_channel, const Settings& settings,
         ucp_err_handling_mode_t errors = UCP_ERR_HANDLING_MODE_NONE)
        : Rank(side_channel, settings, Link::Params{.errors = errors}) {}
    Rank(const SideChannel& side_channel, const Settings& settings, const Link::Params& params);

    /// Makes progress until the other rank has got here too.
    void barrier() const;

    const SideChannel& channel;
    Context context;
    Worker worker;
    Endpoint endpoint;
};

/// Whether this machine lets one process read another's memory.
bool single_copy_allowed();

/// Makes a system call fail with EPERM, as a container's filter does, or else kill the process.
void deny_system_call(unsigned number, bool fatal = false);

/// The same for process_vm_readv and process_vm_writev.
void deny_single_copy();

/// Leaves root for an unprivileged user, with memory as accessible as any of that user's.
/// Returns false if that is not possible. Anyone else stays who they are.
bool drop_privileges();

} // namespace weft::test
