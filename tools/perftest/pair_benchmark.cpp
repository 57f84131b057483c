// The loops of a pair's benchmark.

#include "tools/perftest/pair_benchmark.hpp"

#include <cstring>

namespace weft::perftest {

namespace {

// To check data, each operation in flight needs a buffer. The window shrinks to fit them in this.
constexpr std::size_t most_checked_bytes = 256 << 20;

} // namespace

PairBenchmark::PairBenchmark(Session& session, Test test, std::size_t size, bool library_memory)
    : Benchmark(session, test, size), leads_(session.leads()) {
    if (job_.processes != 2)
        throw std::runtime_error(test.name() + " needs two processes");
    std::size_t window = test.is_latency ? 1 : job_.window;
    if (job_.check)
        window = std::clamp<std::size_t>(most_checked_bytes / (size + 4096), 1, window);
    allocate_slots(out_, job_.source_memory, window);
    if (!test.is_one_sided()) {
        // An active message takes a slot when it arrives, which can be before an earlier rendezvous
        // in that slot has completed. Twice the slots prevent that.
        allocate_slots(in_, job_.target_memory,
                       test.operation == Operation::am ? 2 * window : window);
        set_handler(true);
        return;
    }
    const Memory& memory =
        target_.emplace(session, std::max(size, sizeof(std::uint64_t)), library_memory).memory();
    std::ranges::fill(memory.image(), std::byte{});
    if (test.operation == Operation::get)
        fill_pattern(memory.image().first(size), 0);
    memory.store();
}

PairBenchmark::~PairBenchmark() {
    set_handler(false);
}

void PairBenchmark::allocate_slots(Flow& flow, ucs_memory_type_t memory, std::size_t slots) {
    while (flow.slots.size() < slots) {
        if (flow.payloads.empty() || job_.check)
            flow.payloads.emplace_back(test_.is_atomic() ? Datatype::contig : job_.datatype, memory,
                                       size_, job_.block);
        flow.slots.push_back({this, &flow.payloads.back()});
    }
}

template <class Condition>
void PairBenchmark::await(Condition&& condition) {
    session_.poll_until([&] { return condition() || error_ != UCS_OK || wrong_data_; });
    if (error_ != UCS_OK) [[unlikely]] {
        if (device_failure_)
            std::rethrow_exception(device_failure_);
        require_ok(error_, test_.name().c_str());
    }
    if (wrong_data_) [[unlikely]]
        throw wrong_data();
}

void PairBenchmark::flush() {
    const ucp_request_param_t plain{};
    session_.finish(ucp_ep_flush_nbx(session_.endpoint(), &plain), "a flush");
}

void PairBenchmark::run_step() {
    const auto all_sent = [&] { return out_.ended == out_.begun; };
    if (test_.is_one_sided()) {
        start_outgoing();
        await(all_sent);
        if (test_.operation == Operation::put || test_.operation == Operation::add)
            flush();
        return;
    }
    const auto has_come = [&] { return in_.ended >= awaited_; };
    ++awaited_;
    if (test_.operation != Operation::am)
        start_receive();
    if (!originates())
        await(has_come);
    start_outgoing();
    await([&] { return has_come() && all_sent(); });
}

void PairBenchmark::run_windowed(std::uint64_t count) {
    const bool receives = !test_.is_one_sided() && (!leads_ || job_.both_ways);
    const bool posts_receives = receives && test_.operation != Operation::am;
    const std::uint64_t last = out_.begun + (originates() ? count : 0);
    awaited_ += receives ? count : 0;
    await([&] {
        // Post at most one window per poll, so that the other direction and progress get their
        // turns.
        for (std::size_t i = 0;
             posts_receives && i < in_.slots.size() && in_.begun < awaited_ && !in_.next().busy;
             ++i)
            start_receive();
        for (std::size_t i = 0; i < out_.slots.size() && out_.begun < last && !out_.next().busy;
             ++i)
            start_outgoing();
        return out_.ended == last && in_.ended >= awaited_;
    });
    if (test_.is_one_sided())
        return flush();
    // A send may complete long before it is received, so the clock runs until the receiver
    // confirms.
    const ucp_request_param_t plain{};
    constexpr ucp_tag_t receipt = 1;
    session_.finish(leads_ ? ucp_tag_recv_nbx(session_.worker(), nullptr, 0, receipt, ~0UL, &plain)
                           : ucp_tag_send_nbx(session_.endpoint(), nullptr, 0, receipt, &plain),
                    "the receipt");
}

Benchmark::Timing PairBenchmark::run(std::uint64_t count) {
    const bool takes_steps = originates() || !test_.is_one_sided();
    Timing timing = test_.is_latency ? time_steps(takes_steps ? count : 0, [&] { run_step(); })
                                     : Timing{time_all([&] { run_windowed(count); }), {}};
    // When both sides make one-sided operations, the run lasts until the slower one is done.
    const double longest = session_.longest(timing.seconds);
    if (job_.both_ways && test_.is_one_sided())
        timing.seconds = longest;
    steps_ += count;
    if (job_.check && target_ && steps_ != 0 && (!leads_ || job_.both_ways))
        check_target();
    return timing;
}

void PairBenchmark::check_target() const {
    std::uint64_t word = 0;
    const std::span<const std::byte> bytes = target_->memory().load();
    std::memcpy(&word, bytes.data(), sizeof word);
    // Swaps that are in flight together may take effect in any order.
    const bool counts = test_.is_latency || test_.operation <= Operation::fadd;
    const bool is_right = test_.is_atomic()
                              ? !counts || word == (size_ == 4 ? steps_ % (1UL << 32) : steps_)
                              : holds_pattern(bytes.first(size_), 0);
    if (!is_right)
        throw wrong_data();
}

} // namespace weft::perftest
