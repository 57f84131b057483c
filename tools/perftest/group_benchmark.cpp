// The steps of a group's benchmark, and the check of their data.

#include "tools/perftest/group_benchmark.hpp"

namespace weft::perftest {

GroupBenchmark::GroupBenchmark(Session& session, Test test, std::size_t size)
    : Benchmark(session, test, size), rank_(session.place.rank), ranks_(job_.processes),
      source_(job_.source_memory, blocks() * size), target_(job_.target_memory, blocks() * size) {
    session.connect_all();
    if (test.operation != Operation::exchange && !job_.by_messages && LibraryCollectives::exist())
        library_.emplace(session);
    if (test.operation != Operation::allreduce || library_)
        return;
    if (job_.uses_device())
        throw std::runtime_error("an allreduce by messages adds on the CPU; use -m host");
    incoming_.resize(size / sizeof(std::uint32_t));
}

std::size_t GroupBenchmark::blocks() const noexcept {
    return test_.operation == Operation::exchange   ? 2
           : test_.operation == Operation::alltoall ? ranks_
                                                    : 1;
}

unsigned GroupBenchmark::operations_per_step() const noexcept {
    switch (test_.operation) {
    case Operation::exchange: return 2 * ranks_;
    case Operation::alltoall: return ranks_ * (ranks_ - 1);
    case Operation::bcast: return ranks_ - 1;
    default: return ranks_;
    }
}

Benchmark::Timing GroupBenchmark::run(std::uint64_t count) {
    Timing timing = time_steps(count, [&] { run_step(); });
    timing.seconds = session_.longest(timing.seconds);
    return timing;
}

void GroupBenchmark::run_step() {
    if (job_.check)
        fill();
    if (library_)
        run_in_library();
    else if (test_.operation == Operation::exchange)
        exchange();
    else if (test_.operation == Operation::alltoall)
        alltoall();
    else if (test_.operation == Operation::allreduce)
        allreduce();
    else if (test_.operation == Operation::bcast)
        broadcast();
    else
        barrier();
    if (job_.check && !has_right_data())
        throw wrong_data();
    ++step_;
}

void GroupBenchmark::run_in_library() const {
    weft_collective_t call{.kind = WEFT_BARRIER,
                           .root = root(),
                           .source = source_.data(),
                           .target = target_.data(),
                           .count = size_};
    if (test_.operation == Operation::alltoall) {
        call.kind = WEFT_ALLTOALL;
    } else if (test_.operation == Operation::bcast) {
        call.kind = WEFT_BROADCAST;
    } else if (test_.operation == Operation::allreduce) {
        call.kind = WEFT_ALLREDUCE;
        call.type = WEFT_TYPE_UINT32;
        call.count = size_ / sizeof(std::uint32_t);
    }
    library_->run(call);
}

void GroupBenchmark::fill() const {
    const bool is_root = test_.operation == Operation::bcast && rank_ == root();
    const Memory& memory = is_root ? target_ : source_;
    fill_pattern(memory.image(), seed_of(rank_));
    memory.store();
}

bool GroupBenchmark::has_right_data() const {
    const std::span<const std::byte> bytes = target_.load();
    const auto holds = [&](std::size_t index, unsigned sender, std::size_t index_there) {
        return holds_pattern(bytes.subspan(index * size_, size_), seed_of(sender),
                             index_there * size_);
    };
    switch (test_.operation) {
    case Operation::exchange: return holds(0, behind(1), 0) && holds(1, ahead(1), 1);
    case Operation::allreduce: return has_right_sums(bytes);
    case Operation::bcast: return holds(0, root(), 0);
    default:
        for (unsigned sender = 0; sender < blocks(); ++sender)
            if (!holds(sender, sender, rank_))
                return false;
        return true;
    }
}

bool GroupBenchmark::has_right_sums(std::span<const std::byte> sums) const {
    std::vector<std::uint32_t> expected(size_ / sizeof(std::uint32_t));
    std::vector<std::uint32_t> terms(expected.size());
    for (unsigned rank = 0; rank < ranks_; ++rank) {
        fill_pattern(std::as_writable_bytes(std::span(terms)), seed_of(rank));
        std::ranges::transform(expected, terms, expected.begin(), std::plus());
    }
    return std::ranges::equal(sums, std::as_bytes(std::span(expected)));
}

} // namespace weft::perftest
