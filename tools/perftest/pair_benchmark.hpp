#pragma once

#include "tools/perftest/benchmark.hpp"
#include "tools/perftest/payload.hpp"
#include "tools/perftest/target.hpp"

#include <deque>

namespace weft::perftest {

/// A test of two processes.
class PairBenchmark final : public Benchmark {
public:
    PairBenchmark(Session& session, Test test, std::size_t size, bool library_memory);
    ~PairBenchmark() override;

    Timing run(std::uint64_t count) override;
    unsigned operations_per_step() const noexcept override {
        return job_.both_ways || is_ping_pong() ? 2 : 1;
    }
    unsigned legs_per_step() const noexcept override { return is_ping_pong() ? 2 : 1; }

private:
    /// The state of one operation in flight.
    struct Slot {
        PairBenchmark* benchmark;
        Payload* payload;
        std::uint64_t number = 0;
        std::uint64_t word = 0; ///< what an atomic has fetched, or a stream's length
        std::uint64_t operand = 0;
        bool busy = false;
    };

    /// The window of operations in one direction. Their sequence numbers continue across runs.
    struct Flow {
        Slot& next() noexcept { return slots[turn]; }
        Slot& take() noexcept;

        std::deque<Payload> payloads; ///< one per slot if data is checked, and otherwise one
        std::vector<Slot> slots;
        std::size_t turn = 0;
        std::uint64_t begun = 0;
        std::uint64_t ended = 0;
    };

    bool is_ping_pong() const noexcept {
        return test_.is_latency && !test_.is_one_sided() && !job_.both_ways;
    }
    bool originates() const noexcept { return leads_ || job_.both_ways; }

    void allocate_slots(Flow& flow, ucs_memory_type_t memory, std::size_t slots);
    void set_handler(bool wanted) noexcept;
    void run_step();
    void run_windowed(std::uint64_t count);
    void flush();
    void check_target() const;

    /// Runs work on a payload where nothing may throw. A GPU's failure is kept for `await`.
    template <class Work>
    void on_payload(Work&& work) noexcept {
        try {
            work();
        } catch (...) {
            device_failure_ = std::current_exception();
            error_ = UCS_ERR_IO_ERROR;
        }
    }

    template <class Condition>
    void await(Condition&& condition);

    // Posting and completing operations, in pair_operations.cpp.
    void start_outgoing() noexcept;
    void start_receive() noexcept;
    ucs_status_ptr_t post_atomic(Slot& slot, ucp_request_param_t& param) const noexcept;
    ucs_status_t on_active_message(void* data, std::size_t length,
                                   std::uint64_t attributes) noexcept;
    static ucp_request_param_t parameters(Slot& slot) noexcept;
    static void on_received(void* request, ucs_status_t status, std::size_t length,
                            void* slot) noexcept;
    void complete_outgoing(Slot& slot, ucs_status_t status) noexcept;
    void complete_receive(Slot& slot, ucs_status_t status) noexcept;
    void record_completion(Flow& flow, Slot& slot, ucs_status_t status, bool is_right) noexcept;

    bool leads_;
    Flow out_;
    Flow in_;
    std::uint64_t awaited_ = 0; ///< the messages that should have come by now
    std::uint64_t steps_ = 0;
    ucs_status_t error_ = UCS_OK;
    bool wrong_data_ = false;
    std::exception_ptr device_failure_;
    std::optional<Target> target_;
};

} // namespace weft::perftest
