#include "tools/perftest/processes.hpp"

#include <CLI/CLI.hpp>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

namespace weft::perftest {

namespace {

void pin_to(std::span<const int> cpus) {
    cpu_set_t set{};
    for (const int cpu : cpus)
        CPU_SET(cpu, &set);
    if (!cpus.empty() && ::sched_setaffinity(0, sizeof set, &set) != 0)
        throw std::runtime_error("this process may not use CPU " + CLI::detail::join(cpus) +
                                 "; check -c");
}

} // namespace

Processes::Processes(unsigned count, std::vector<int> cpus) : cpus_(std::move(cpus)) {
    if (count == 1) {
        pin_to(cpus_);
        return;
    }
    if (cpus_.size() > count)
        throw std::runtime_error("this host runs " + std::to_string(count) +
                                 " processes; give -c at most that many CPUs");
    cpu_set_t allowed{};
    ::sched_getaffinity(0, sizeof allowed, &allowed);
    for (int cpu = 0; cpu < CPU_SETSIZE && cpus_.size() < count; ++cpu)
        if (CPU_ISSET(cpu, &allowed) && std::ranges::count(cpus_, cpu) == 0)
            cpus_.push_back(cpu);
    if (cpus_.empty())
        throw std::runtime_error("this host's CPUs can't be listed; name them with -c");
    std::signal(SIGCHLD, SIG_DFL);
    bind(0);
}

void Processes::bind(std::size_t number) const {
    pin_to(std::span(cpus_).subspan(number % cpus_.size(), 1));
}

// The child inherits its CPU, so that the caller is the one to report a wrong choice.
void Processes::start(const std::function<int()>& work) {
    bind(children_.size() + 1);
    const pid_t child = ::fork();
    if (child < 0)
        throw std::runtime_error(std::string("can't start another process: ") +
                                 std::strerror(errno) + "; raise `ulimit -u`, or lower -P");
    if (child == 0) {
        ::prctl(PR_SET_PDEATHSIG, SIGKILL);
        std::exit(work());
    }
    children_.push_back(child);
    bind(0);
}

void Processes::join() const {
    for (const pid_t child : children_)
        if (int status = 0; ::waitpid(child, &status, 0) == child && status != 0)
            throw std::runtime_error("another process has failed at its end");
}

} // namespace weft::perftest
