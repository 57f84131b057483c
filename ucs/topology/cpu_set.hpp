#pragma once

#include <string>
#include <vector>

namespace weft::ucs::topology {

/// Hardware threads, by the system's numbers.
class CpuSet {
public:
    CpuSet() = default;
    explicit CpuSet(std::vector<unsigned> cpus);

    /// Where the process's main thread may run. Needs no hwloc.
    static CpuSet of_process();

    /// Ascending.
    const std::vector<unsigned>& cpus() const { return cpus_; }
    bool empty() const { return cpus_.empty(); }

    bool includes(const CpuSet& other) const;
    bool intersects(const CpuSet& other) const;

    /// As `taskset -c` takes it: `0-3,8`.
    std::string to_string() const;

    bool operator==(const CpuSet&) const = default;

private:
    std::vector<unsigned> cpus_;
};

} // namespace weft::ucs::topology
