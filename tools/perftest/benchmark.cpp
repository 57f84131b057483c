// A benchmark's loops and timing.

#include "tools/perftest/benchmark.hpp"

#include <cstring>

namespace weft::perftest {

namespace {

using Clock = std::chrono::steady_clock;

constexpr std::uint64_t most_latencies = 1 << 22;

// To check data, each operation in flight needs a buffer. The window shrinks to fit them in this.
constexpr std::size_t most_checked_bytes = 256 << 20;

} // namespace

Benchmark::Benchmark(Session& session, Test test, std::size_t size, bool leads, bool library_memory)
    : session_(session), job_(session.job), test_(test), size_(size), leads_(leads) {
    if (size > largest_size || !test.takes(size))
        throw std::runtime_error(test.name() + " can't take " + std::to_string(size) + " bytes");
    std::size_t window = test.is_latency ? 1 : job_.window;
    if (job_.check)
        window = std::clamp<std::size_t>(most_checked_bytes / (size + 4096), 1, window);
    allocate_slots(out_, window);
    if (!test.is_one_sided()) {
        // An active message takes a slot when it arrives, which can be before an earlier rendezvous
        // in that slot has completed. Twice the slots prevent that.
        allocate_slots(in_, test.operation == Operation::am ? 2 * window : window);
        set_handler(true);
        return;
    }
    const std::size_t length = std::max(size, sizeof(std::uint64_t));
    if (!library_memory)
        own_memory_ = allocate_pages(length);
    target_.emplace(session, own_memory_.get(), length);
    std::memset(target_->data, 0, length);
    if (test.operation == Operation::get)
        Payload::fill({target_->data, size}, 0);
}

Benchmark::~Benchmark() {
    set_handler(false);
}

void Benchmark::allocate_slots(Flow& flow, std::size_t slots) {
    while (flow.slots.size() < slots) {
        if (flow.payloads.empty() || job_.check)
            flow.payloads.emplace_back(test_.is_atomic() ? Datatype::contig : job_.datatype, size_,
                                       job_.block);
        flow.slots.push_back({this, &flow.payloads.back()});
    }
}

template <class Condition>
void Benchmark::await(Condition&& condition) {
    session_.poll_until([&] { return condition() || error_ != UCS_OK || wrong_data_; });
    if (error_ != UCS_OK) [[unlikely]]
        require_ok(error_, test_.name().c_str());
    if (wrong_data_) [[unlikely]]
        throw std::runtime_error(test_.name() + " gave wrong data, at " + std::to_string(size_) +
                                 " bytes");
}

void Benchmark::flush() {
    const ucp_request_param_t plain{};
    session_.finish(ucp_ep_flush_nbx(session_.endpoint(), &plain), "a flush");
}

void Benchmark::run_step() {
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

void Benchmark::run_windowed(std::uint64_t count) {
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

Benchmark::Timing Benchmark::run(std::uint64_t count) {
    Timing timing;
    const std::uint64_t spacing = count / most_latencies + 1;
    const bool samples = test_.is_latency && leads_;
    timing.latencies.resize(samples ? (count + spacing - 1) / spacing : 0);
    session_.barrier();

    const Clock::time_point start = Clock::now();
    if (samples) {
        Clock::time_point before = start;
        for (std::uint64_t step = 0; step < count; ++step) {
            run_step();
            const Clock::time_point after = Clock::now();
            timing.latencies[spacing == 1 ? step : step / spacing] =
                std::chrono::duration<float>(after - std::exchange(before, after)).count() /
                static_cast<float>(legs_per_step());
        }
    } else if (test_.is_latency && (originates() || !test_.is_one_sided())) {
        for (std::uint64_t step = 0; step < count; ++step)
            run_step();
    } else if (!test_.is_latency) {
        run_windowed(count);
    }
    const double own_seconds = std::chrono::duration<double>(Clock::now() - start).count();

    // When both sides make one-sided operations, the run lasts until the slower one is done.
    const double other_seconds = session_.exchange({{"seconds", own_seconds}}).at("seconds");
    timing.seconds =
        job_.both_ways && test_.is_one_sided() ? std::max(own_seconds, other_seconds) : own_seconds;
    steps_ += count;
    if (job_.check && target_ && steps_ != 0 && (!leads_ || job_.both_ways))
        check_target();
    return timing;
}

void Benchmark::check_target() const {
    std::uint64_t word = 0;
    std::memcpy(&word, target_->data, sizeof word);
    // Swaps that are in flight together may take effect in any order.
    const bool counts = test_.is_latency || test_.operation <= Operation::fadd;
    const bool is_right = test_.is_atomic()
                              ? !counts || word == (size_ == 4 ? steps_ % (1UL << 32) : steps_)
                              : Payload::holds({target_->data, size_}, 0);
    if (!is_right)
        throw std::runtime_error(test_.name() + " left wrong data, at " + std::to_string(size_) +
                                 " bytes");
}

} // namespace weft::perftest
