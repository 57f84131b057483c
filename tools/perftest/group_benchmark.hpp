#pragma once

#include "tools/perftest/benchmark.hpp"
#include "tools/perftest/library_collectives.hpp"
#include "tools/perftest/memory.hpp"

namespace weft::perftest {

/// An exchange or a collective among all of a job's processes. Where the library has no
/// collectives, the textbook algorithms run on its tagged messages.
class GroupBenchmark final : public Benchmark {
public:
    GroupBenchmark(Session& session, Test test, std::size_t size);

    Timing run(std::uint64_t count) override;
    unsigned operations_per_step() const noexcept override;
    Json algorithm() const override { return library_ ? "library" : "messages"; }

private:
    /// The blocks of `size_` bytes in each of the two buffers.
    std::size_t blocks() const noexcept;
    std::byte* block(const Memory& memory, std::size_t index) const noexcept {
        return memory.data() + index * size_;
    }

    /// The rank that is this far ahead, in a ring.
    unsigned ahead(unsigned distance) const noexcept { return (rank_ + distance) % ranks_; }
    unsigned behind(unsigned distance) const noexcept { return ahead(ranks_ - distance); }

    /// The root moves on at each step, or broadcasts would overlap.
    unsigned root() const noexcept { return static_cast<unsigned>(step_ % ranks_); }

    void run_step();
    void run_in_library() const;
    void fill() const;
    bool has_right_data() const;
    bool has_right_sums(std::span<const std::byte> sums) const;
    std::uint64_t seed_of(unsigned rank) const noexcept { return step_ * ranks_ + rank; }

    // The algorithms, in group_algorithms.cpp.
    void exchange();
    void alltoall();
    void allreduce();
    void broadcast();
    void barrier();
    void add_incoming() noexcept;
    void post_send(unsigned rank, const void* data);
    void post_receive(unsigned rank, void* data);
    void wait_all();

    unsigned rank_;
    unsigned ranks_;
    Memory source_;
    Memory target_;
    std::vector<std::uint32_t> incoming_; ///< another rank's part of a sum
    std::vector<ucs_status_ptr_t> posted_;
    std::optional<LibraryCollectives> library_;
    std::uint64_t step_ = 0;
};

} // namespace weft::perftest
