#include "transports/shm/job.hpp"

#include "ucs/fd.hpp"
#include "ucs/format.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>

namespace weft::shm {

namespace {

/// Each is given by some launcher to its ranks, and so to their wrappers. Slurm's comes last, since
/// a batch script and any launcher in it have that too.
constexpr std::array<std::string_view, 7> rank_variables{
    "PMIX_RANK=",           "PMI_RANK=",    "PMI_ID=", "PALS_RANKID=", "FLUX_TASK_RANK=",
    "TORCHELASTIC_RUN_ID=", "SLURM_PROCID="};

/// Programs whose descendants are whole sessions. Interactive shells are told by their signals.
constexpr std::array<std::string_view, 8> session_starters{
    "init", "systemd", "sshd", "sshd-session", "login", "screen", "SCREEN", "tmux: server"};

/// What may be a container's first process, and still start only a job.
constexpr std::array<std::string_view, 7> launcher_prefixes{
    "mpirun", "mpiexec", "oshrun", "orte", "prte", "hydra_", "slurmstepd"};

/// Empty if it can't be read.
std::string read_proc(const std::string& process, const char* file) {
    const ucs::Fd fd(
        ::open(ucs::format("/proc/{}/{}", process, file).c_str(), O_RDONLY | O_CLOEXEC));
    std::string text;
    std::array<char, 4096> block{};
    for (ssize_t size = 0; fd && (size = ::read(fd.get(), block.data(), block.size())) > 0;)
        text.append(block.data(), static_cast<std::size_t>(size));
    return text;
}

struct Process {
    /// `name` is a folder in /proc.
    static std::optional<Process> read(const std::string& name) {
        const std::string line = read_proc(name, "stat");
        const std::size_t open = line.find('(');
        const std::size_t close = line.rfind(')');
        if (open == std::string::npos || close == std::string::npos)
            return std::nullopt;
        // Numbered as in proc(5).
        const auto field = [&](int number) -> std::uint64_t {
            std::size_t at = close;
            for (int i = 2; i < number && at != std::string::npos; ++i)
                at = line.find(' ', at + 1);
            return at == std::string::npos ? 0 : std::strtoull(&line[at], nullptr, 10);
        };
        return Process{.id = static_cast<pid_t>(std::strtol(line.c_str(), nullptr, 10)),
                       .parent_id = static_cast<pid_t>(field(4)),
                       .group = static_cast<pid_t>(field(5)),
                       .session = static_cast<pid_t>(field(6)),
                       .ignored_signals = field(33),
                       .command = line.substr(open + 1, close - open - 1)};
    }

    /// None if the parent is beyond any job.
    std::optional<Process> parent_in_job() const {
        std::optional<Process> parent = read(std::to_string(parent_id));
        return parent && !parent->starts_sessions() ? parent : std::nullopt;
    }

    bool starts_sessions() const {
        if (std::ranges::any_of(launcher_prefixes,
                                [&](std::string_view name) { return command.starts_with(name); }))
            return false;
        const bool controls_jobs = group == id && (ignored_signals >> (SIGTSTP - 1) & 1) != 0;
        return id == 1 || controls_jobs ||
               std::ranges::find(session_starters, command) != session_starters.end();
    }

    /// As the process got it, with a NUL on both sides of each entry.
    std::string environment() const { return '\0' + read_proc(std::to_string(id), "environ"); }

    bool runs_same_program(const Process& other) const {
        struct stat one {};
        struct stat two {};
        if (::stat(ucs::format("/proc/{}/exe", id).c_str(), &one) != 0 ||
            ::stat(ucs::format("/proc/{}/exe", other.id).c_str(), &two) != 0)
            return command == other.command;
        return one.st_dev == two.st_dev && one.st_ino == two.st_ino;
    }

    pid_t id;
    pid_t parent_id;
    pid_t group;
    pid_t session;
    std::uint64_t ignored_signals;
    std::string command;
};

/// The entry that names the process's rank, with its NULs; empty if no launcher started it.
std::string rank_entry(const Process& process) {
    const std::string environment = process.environment();
    for (const std::string_view variable : rank_variables)
        if (const std::size_t at = environment.find('\0' + std::string(variable));
            at != std::string::npos)
            return environment.substr(at, environment.find('\0', at + 1) - at + 1);
    return {};
}

/// The nearest ancestor that is not part of this rank.
std::optional<Process> find_launcher(const Process& self) {
    const std::string rank = rank_entry(self);
    if (rank.empty())
        return std::nullopt;
    std::optional<Process> ancestor = self.parent_in_job();
    while (ancestor && ancestor->environment().find(rank) != std::string::npos)
        ancestor = ancestor->parent_in_job();
    return ancestor;
}

Process first_of_program(Process process) {
    for (;;) {
        std::optional<Process> parent = process.parent_in_job();
        if (!parent || parent->session != process.session || !parent->runs_same_program(process))
            return process;
        process = std::move(*parent);
    }
}

} // namespace

pid_t job_root() {
    const std::optional<Process> self = Process::read("self");
    // A /proc of another PID namespace has other numbers.
    if (!self || self->id != ::getpid())
        return ::getpid();
    const std::optional<Process> launcher = find_launcher(*self);
    return launcher ? launcher->id : first_of_program(*self).id;
}

} // namespace weft::shm
