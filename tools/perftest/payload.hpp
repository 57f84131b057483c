#pragma once

#include "tools/perftest/memory.hpp"

namespace weft::perftest {

/// Owns one message's buffer. Any datatype but the contiguous one has blocks, each followed by a
/// gap of the same length.
class Payload {
public:
    Payload(Datatype datatype, ucs_memory_type_t memory_type, std::size_t size, std::size_t block);
    ~Payload();
    Payload(const Payload&) = delete;
    Payload& operator=(const Payload&) = delete;

    // The buffer, count and datatype to pass to a UCP call.
    void* buffer = nullptr;
    std::size_t count = 0;
    ucp_datatype_t type = ucp_dt_make_contig(1);

    // Each of these throws only if a GPU fails.
    void fill(std::uint64_t seed);
    bool holds(std::uint64_t seed) const;
    void unpack(std::size_t offset, const void* packed, std::size_t length);

private:
    /// Visits the image of the memory.
    template <class Visit>
    void for_each_run(std::size_t offset, std::size_t length, Visit&& visit) const;
    void make_generic();

    std::size_t size_;
    std::size_t block_;
    Memory memory_;
    std::vector<ucp_dt_iov_t> pieces_;
};

} // namespace weft::perftest
