#pragma once

#include "tools/perftest/job.hpp"

#include <ucp/api/ucp.h>

#include <span>

namespace weft::perftest {

/// Memory that starts on a page, and has been touched.
using Pages = std::unique_ptr<std::byte, decltype(&std::free)>;
Pages allocate_pages(std::size_t size);

/// Owns one message's buffer. Any datatype but the contiguous one has blocks, each followed by a
/// gap of the same length.
class Payload {
public:
    Payload(Datatype datatype, std::size_t size, std::size_t block);
    ~Payload();
    Payload(const Payload&) = delete;
    Payload& operator=(const Payload&) = delete;

    // The buffer, count and datatype to pass to a UCP call.
    void* buffer = nullptr;
    std::size_t count = 0;
    ucp_datatype_t type = ucp_dt_make_contig(1);

    /// A pattern depends on its seed, and on each byte's place in the message.
    static void fill(std::span<std::byte> bytes, std::uint64_t seed,
                     std::size_t offset = 0) noexcept;
    static bool holds(std::span<const std::byte> bytes, std::uint64_t seed,
                      std::size_t offset = 0) noexcept;
    void fill(std::uint64_t seed) noexcept;
    bool holds(std::uint64_t seed) const noexcept;

    void unpack(std::size_t offset, const void* packed, std::size_t length) noexcept;

private:
    template <class Visit>
    void for_each_run(std::size_t offset, std::size_t length, Visit&& visit) const noexcept;
    void make_generic();

    std::size_t size_;
    std::size_t block_;
    Pages memory_;
    std::vector<ucp_dt_iov_t> pieces_;
};

} // namespace weft::perftest
