#pragma once

#include "tools/perftest/session.hpp"

#include <chrono>

namespace weft::perftest {

/// One process's part of one test at one message size. It owns the buffers and the operations in
/// flight, and borrows the session. All processes construct it, and call `run`, at the same time.
/// After an exception operations are still in flight, so the process must end without destroying
/// it.
class Benchmark {
public:
    struct Timing {
        double seconds = 0;
        std::vector<float> latencies; ///< in seconds, of evenly spaced steps
    };

    Benchmark(const Benchmark&) = delete;
    Benchmark& operator=(const Benchmark&) = delete;
    virtual ~Benchmark() = default;

    virtual Timing run(std::uint64_t count) = 0;

    /// The messages, accesses or blocks that all processes together get in one step.
    virtual unsigned operations_per_step() const noexcept = 0;

    /// The one-way trips in one step, by which its time is divided to give a latency.
    virtual unsigned legs_per_step() const noexcept { return 1; }

    /// Whose algorithm a collective is, or null.
    virtual Json algorithm() const { return {}; }

protected:
    using Clock = std::chrono::steady_clock;

    Benchmark(Session& session, Test test, std::size_t size)
        : session_(session), job_(session.job), test_(test), size_(size) {
        if (size > largest_size || !test.takes(size))
            throw std::runtime_error(test.name() + " can't take " + std::to_string(size) +
                                     " bytes");
    }

    /// Starts with the other processes. The leader also times single steps.
    template <class Step>
    Timing time_steps(std::uint64_t count, Step&& step) {
        constexpr std::uint64_t most_latencies = 1 << 22;
        const std::uint64_t spacing = count / most_latencies + 1;
        const auto legs = static_cast<float>(legs_per_step());
        Timing timing;
        timing.latencies.resize(session_.leads() ? (count + spacing - 1) / spacing : 0);
        timing.seconds = time_all([&] {
            Clock::time_point before = Clock::now();
            for (std::uint64_t done = 0; done < count; ++done) {
                step();
                if (!session_.leads())
                    continue;
                const Clock::time_point after = Clock::now();
                timing.latencies[spacing == 1 ? done : done / spacing] =
                    std::chrono::duration<float>(after - std::exchange(before, after)).count() /
                    legs;
            }
        });
        return timing;
    }

    /// Starts with the other processes, and returns the seconds.
    template <class Work>
    double time_all(Work&& work) {
        session_.barrier();
        const Clock::time_point start = Clock::now();
        work();
        return std::chrono::duration<double>(Clock::now() - start).count();
    }

    std::runtime_error wrong_data() const {
        return std::runtime_error(test_.name() + " gave wrong data, at " + std::to_string(size_) +
                                  " bytes");
    }

    Session& session_;
    const Job& job_;
    Test test_;
    std::size_t size_;
};

} // namespace weft::perftest
