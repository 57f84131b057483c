#pragma once

#include "tools/info/report.hpp"
#include "ucs/clock.hpp"
#include "ucs/fd.hpp"

#include <sys/types.h>

#include <functional>

namespace weft::info {

/// Runs a function in a forked process, so that a crash or a hang in a driver becomes a finding.
/// The parent must have started no thread. The process can't outlive this object.
class HelperProcess {
public:
    /// Throws `ucs::Error`.
    explicit HelperProcess(const std::function<Json()>& work);
    ~HelperProcess();
    HelperProcess(const HelperProcess&) = delete;
    HelperProcess& operator=(const HelperProcess&) = delete;

    /// Waits for the process to end. Returns what it logged as `log`, and either `result` or
    /// `error`.
    Json finish(ucs::Time deadline);

private:
    ucs::Fd result_;
    ucs::Fd log_;
    pid_t pid_ = 0;
};

} // namespace weft::info
