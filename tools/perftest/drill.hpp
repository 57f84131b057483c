#pragma once

#include "tools/perftest/payload.hpp"
#include "tools/perftest/session.hpp"

#include <deque>

namespace weft::perftest {

/// One side's part in one test at one size. The two sides make it together, and run it together.
/// After an exception it has operations in flight, so the process must end without destroying it.
class Drill {
public:
    struct Timing {
        double seconds = 0;
        std::vector<float> latencies; ///< in seconds, of evenly spaced steps
    };

    Drill(Session& session, Test test, std::size_t size, bool leads, bool library_memory);
    ~Drill();

    Timing run(std::uint64_t count);

    /// The messages or accesses in one step, both sides' together, and how many follow each other.
    unsigned operations_per_step() const noexcept {
        return job_.both_ways || is_ping_pong() ? 2 : 1;
    }
    unsigned legs_per_step() const noexcept { return is_ping_pong() ? 2 : 1; }

private:
    /// The place of one operation in flight.
    struct Slot {
        Drill* drill;
        Payload* payload;
        std::uint64_t number = 0;
        std::uint64_t word = 0; ///< what an atomic has fetched, or a stream's length
        std::uint64_t operand = 0;
        bool busy = false;
    };

    /// Operations of one direction. Their numbers go on from run to run.
    struct Flow {
        Slot& next() noexcept { return slots[turn]; }
        Slot& take() noexcept;

        std::deque<Payload> payloads; ///< one for all, unless data is checked
        std::vector<Slot> slots;
        std::size_t turn = 0;
        std::uint64_t begun = 0;
        std::uint64_t ended = 0;
    };

    bool is_ping_pong() const noexcept {
        return test_.is_latency && !test_.is_one_sided() && !job_.both_ways;
    }
    bool originates() const noexcept { return leads_ || job_.both_ways; }

    void equip(Flow& flow, std::size_t slots);
    void set_handler(bool wanted) noexcept;
    void take_step();
    void pour(std::uint64_t count);
    void flush();
    void check_target() const;

    template <class Condition>
    void await(Condition&& condition);

    // Starting operations, and their ends.
    void start_outgoing() noexcept;
    void start_receive() noexcept;
    ucs_status_ptr_t post_atomic(Slot& slot, ucp_request_param_t& param) const noexcept;
    ucs_status_t on_active_message(void* data, std::size_t length,
                                   std::uint64_t attributes) noexcept;
    static ucp_request_param_t parameters(Slot& slot) noexcept;
    static void on_received(void* request, ucs_status_t status, std::size_t length,
                            void* slot) noexcept;
    void end_outgoing(Slot& slot, ucs_status_t status) noexcept;
    void end_receive(Slot& slot, ucs_status_t status) noexcept;
    void note_end(Flow& flow, Slot& slot, ucs_status_t status, bool is_right) noexcept;

    Session& session_;
    const Job& job_;
    Test test_;
    std::size_t size_;
    bool leads_;
    Flow out_;
    Flow in_;
    std::uint64_t awaited_ = 0; ///< the messages that should have come by now
    std::uint64_t steps_ = 0;
    ucs_status_t error_ = UCS_OK;
    bool wrong_data_ = false;
    Pages own_memory_{nullptr, std::free};
    std::optional<Target> target_;
};

} // namespace weft::perftest
