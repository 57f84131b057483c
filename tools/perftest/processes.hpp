#pragma once

#include <sys/types.h>

#include <functional>
#include <span>
#include <vector>

namespace weft::perftest {

/// A job's processes on this host: the caller, which is number zero, and its children. They end
/// with it.
class Processes {
public:
    /// Several processes get a CPU each: those given, and then the first others that the caller may
    /// use. Where those run out, they start over. A single process gets all that are given.
    Processes(unsigned count, std::vector<int> cpus);

    /// Forks the next process, whose exit status is what `work` returns. No library may have
    /// started.
    void start(const std::function<int()>& work);

    /// Throws unless all the children succeed.
    void join() const;

private:
    void bind(std::size_t number) const;

    std::vector<int> cpus_;
    std::vector<pid_t> children_;
};

} // namespace weft::perftest
