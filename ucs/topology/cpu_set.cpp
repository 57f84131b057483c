#include "ucs/topology/cpu_set.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>

namespace weft::ucs::topology {

CpuSet::CpuSet(std::vector<unsigned> cpus) : cpus_(std::move(cpus)) {
    std::ranges::sort(cpus_);
    cpus_.erase(std::unique(cpus_.begin(), cpus_.end()), cpus_.end());
}

CpuSet CpuSet::of_process() {
    // Linux can be built for 8,192 CPUs, and refuses a mask that is shorter than its own.
    constexpr unsigned most_cpus = 8192;
    cpu_set_t mask[most_cpus / CPU_SETSIZE];
    CpuSet set;
    if (::sched_getaffinity(::getpid(), sizeof mask, mask) != 0)
        return set;
    const auto count = static_cast<std::size_t>(CPU_COUNT_S(sizeof mask, mask));
    for (unsigned cpu = 0; set.cpus_.size() < count; ++cpu)
        if (CPU_ISSET(cpu % CPU_SETSIZE, &mask[cpu / CPU_SETSIZE]))
            set.cpus_.push_back(cpu);
    return set;
}

bool CpuSet::includes(const CpuSet& other) const {
    return std::ranges::includes(cpus_, other.cpus_);
}

bool CpuSet::intersects(const CpuSet& other) const {
    return std::ranges::any_of(
        other.cpus_, [this](unsigned cpu) { return std::ranges::binary_search(cpus_, cpu); });
}

std::string CpuSet::to_string() const {
    std::string text;
    for (std::size_t first = 0, last = 0; first < cpus_.size(); first = ++last) {
        while (last + 1 < cpus_.size() && cpus_[last + 1] == cpus_[last] + 1)
            ++last;
        text.append(first == 0 ? "" : ",").append(std::to_string(cpus_[first]));
        if (last > first)
            text.append("-").append(std::to_string(cpus_[last]));
    }
    return text;
}

} // namespace weft::ucs::topology
