#include "tests/protocol/support/process.hpp"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <iterator>

namespace weft::test {

namespace {

bool readable(int fd, std::chrono::milliseconds timeout) {
    pollfd entry{fd, POLLIN, 0};
    return TEMP_FAILURE_RETRY(::poll(&entry, 1, static_cast<int>(timeout.count()))) == 1;
}

void die_with(pid_t parent) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (::getppid() != parent && ::getppid() != 0) // It is zero in a new PID namespace.
        ::_exit(1);
}

Address swap_addresses(const SideChannel& channel, const Worker& worker) {
    channel.tell(worker.address());
    return channel.hear();
}

} // namespace

SideChannel::~SideChannel() {
    ::close(fd_);
}

void SideChannel::tell(std::string_view text) const {
    // The extra byte sets an empty text apart from the end of the stream.
    const std::string packet = '>' + std::string(text);
    expect(::send(fd_, packet.data(), packet.size(), MSG_NOSIGNAL) > 0, "the peer to listen");
}

std::string SideChannel::hear() const {
    expect(readable(fd_, time_limit), "word from the peer");
    std::string packet(64 * KiB, '\0');
    const ssize_t length = ::recv(fd_, packet.data(), packet.size(), 0);
    expect(length > 0, "word from the peer before it ended");
    return packet.substr(1, length - 1);
}

bool SideChannel::has_news() const {
    return readable(fd_, {});
}

Child::Child(const std::function<void(const SideChannel&)>& body) {
    int ends[2];
    expect(::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0, "a socket pair");
    const pid_t parent = ::getpid();
    std::fflush(nullptr);
    pid_ = ::fork();
    fd_ = ends[pid_ == 0];
    ::close(ends[pid_ != 0]);
    expect(pid_ >= 0, "fork to succeed");
    if (pid_ > 0)
        return;

    die_with(parent);
    ::alarm(2 * time_limit.count());
    for (const int number : {SIGABRT, SIGFPE, SIGILL, SIGINT, SIGSEGV, SIGTERM})
        std::signal(number, SIG_DFL); // Catch would report a crash here as the parent's.
    try {
        body(*this);
    } catch (const std::exception& error) {
        std::fprintf(stderr, "child process: %s\n", error.what());
        ::_exit(1);
    }
    ::_exit(0);
}

int Child::wait() {
    expect(pid_ > 0, "a child to wait for");
    int status = -1;
    TEMP_FAILURE_RETRY(::waitpid(pid_, &status, 0));
    pid_ = 0;
    return status;
}

bool Child::was_killed() {
    const int status = wait();
    return WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
}

void Child::kill() {
    if (pid_ <= 0)
        return;
    ::kill(pid_, SIGKILL);
    TEMP_FAILURE_RETRY(::waitpid(pid_, nullptr, 0));
    pid_ = 0;
}

void Child::stop() const {
    expect(pid_ > 0 && ::kill(pid_, SIGSTOP) == 0, "a child to stop");
    await_stop();
}

void Child::await_stop() const {
    siginfo_t info{};
    TEMP_FAILURE_RETRY(::waitid(P_PID, pid_, &info, WSTOPPED | WEXITED | WNOWAIT));
}

void Child::resume() const {
    expect(pid_ > 0 && ::kill(pid_, SIGCONT) == 0, "a child to resume");
}

Rank::Rank(const SideChannel& side_channel, const Settings& settings, const Link::Params& params)
    : Driver{&worker}, channel(side_channel), context(settings, params.context, params.prefix),
      worker(context, params.worker),
      endpoint(worker, swap_addresses(channel, worker), params.errors) {
    // Neither may end before the other has its endpoint.
    channel.tell();
    channel.hear();
}

void Rank::barrier() const {
    channel.tell();
    until([&] { return channel.has_news(); });
    channel.hear();
}

bool single_copy_allowed() {
    int word = 0;
    const Child reader([&](const SideChannel& parent) {
        const iovec place{&word, sizeof word};
        parent.hear();
        parent.tell(::process_vm_readv(::getppid(), &place, 1, &place, 1, 0) > 0 ? "y" : "n");
    });
    ::prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); // For Yama, as the library does.
    reader.tell();
    return reader.hear() == "y";
}

void deny_system_call(unsigned number, bool fatal) {
    sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, fatal ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_ERRNO | EPERM),
    };
    const sock_fprog program{std::size(filter), filter};
    expect(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
               ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0,
           "a seccomp filter");
}

void deny_single_copy() {
    deny_system_call(SYS_process_vm_readv);
    deny_system_call(SYS_process_vm_writev);
}

bool drop_privileges() {
    constexpr uid_t nobody = 65534;
    const pid_t parent = ::getppid();
    if (::geteuid() == 0 && (::setgid(nobody) != 0 || ::setuid(nobody) != 0))
        return false;
    // A change of user resets both of these.
    die_with(parent);
    return ::prctl(PR_SET_DUMPABLE, 1) == 0;
}

} // namespace weft::test
