#pragma once

#include "ucs/sysv.hpp"

#include <weft/communicator.h>

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>

namespace weft::coll {

struct EngineOptions {
    /// Throws `ucs::Error`.
    static EngineOptions read(const ucp_config_t* config, std::size_t processes_on_host);

    /// The same for processes that can share memory; zero if this one may not.
    std::uint64_t host = 0;
    unsigned max_segments = 0;
    std::optional<bool> yields; ///< WEFT_YIELD
    bool outnumbers_cpus = false;
    bool reports = false;
};

/// What the communicators of one runtime share in a process: the settings, the bound on segments,
/// and the report. Any thread may call it.
class Engine {
public:
    /// The right to have one segment attached. The engine must outlast it.
    struct GiveBack {
        void operator()(Engine* engine) const noexcept { --engine->segments_; }
    };
    using Permit = std::unique_ptr<Engine, GiveBack>;

    explicit Engine(const EngineOptions& options) noexcept : options_(options) {}

    const EngineOptions& options() const noexcept { return options_; }

    /// Null at the bound.
    Permit take_permit() noexcept;

    /// It exists as long as the engine and its process do. The first call may throw `ucs::Error`.
    ucs::SysvId life_token();

    void count(weft_collective_kind_t kind, std::size_t bytes) noexcept {
        if (options_.reports) [[unlikely]] {
            ++counters_[kind].calls;
            counters_[kind].bytes += bytes;
        }
    }

    // These two print only if the settings ask for it.
    void report_once(const std::string& plan);
    void report_totals() const noexcept;

private:
    struct Counter {
        std::atomic<std::uint64_t> calls;
        std::atomic<std::uint64_t> bytes;
    };

    EngineOptions options_;
    std::atomic<unsigned> segments_ = 0;
    std::array<Counter, WEFT_COLLECTIVE_LAST> counters_{};

    std::mutex mutex_; ///< guards the rest
    std::optional<ucs::LifeToken> token_;
    std::set<std::string> reported_;
};

} // namespace weft::coll
