#pragma once

#include "tests/protocol/support/generic_type.hpp"

#include <ucp/api/ucp.h>

#include <array>
#include <memory>
#include <ostream>
#include <vector>

namespace weft::test {

enum class Layout { contiguous, iov, generic };
inline constexpr std::array layouts{Layout::contiguous, Layout::iov, Layout::generic};
std::ostream& operator<<(std::ostream& out, Layout layout);

inline constexpr ucp_datatype_t byte_type = ucp_dt_make_contig(1);

/// Memory as a UCP call takes it.
struct View {
    void* data = nullptr;
    std::size_t count = 0;
    ucp_datatype_t datatype = byte_type;
};

/// Whether `data` is the start of the pattern that `seed` names.
bool is_pattern(const void* data, std::size_t length, std::uint64_t seed);

/// A message's memory, with guard bytes around each of its pieces. A pattern depends on its seed
/// and on the offset in the message, so bytes that are lost, misplaced or another message's show.
class Buffer {
public:
    /// The length of each entry of an IOV.
    using Pieces = std::vector<std::size_t>;

    /// For sending. An IOV is cut unevenly, has empty entries, and is never cut as a blank one is.
    static Buffer pattern(std::size_t size, std::uint64_t seed, Layout layout = Layout::contiguous);
    static Buffer pattern(const Pieces& pieces, std::uint64_t seed);
    /// For receiving.
    static Buffer blank(std::size_t size, Layout layout = Layout::contiguous);
    static Buffer blank(const Pieces& pieces);

    operator View() const;
    /// Only for a contiguous buffer.
    void* data() const { return pieces_.front().buffer; }
    std::size_t size() const { return size_; }
    /// Only for a generic buffer.
    GenericType& generic() const { return *generic_; }

    void fill(std::uint64_t seed);
    void clear();

    /// Whether the first `length` bytes are the pattern, and nothing else has been written.
    bool holds(std::uint64_t seed, std::size_t length) const;
    bool holds(std::uint64_t seed) const { return holds(seed, size_); }
    bool untouched() const { return holds(0, 0); }

private:
    Buffer(const Pieces& pieces, Layout layout);

    Layout layout_;
    std::size_t size_;
    std::size_t storage_size_;
    std::unique_ptr<unsigned char[]> storage_;
    std::vector<ucp_dt_iov_t> pieces_;
    std::unique_ptr<GenericType> generic_;
};

/// Sizes on both sides of every boundary between protocols, from empty to several MiB.
std::vector<std::size_t> boundary_sizes();

/// By default these go inline, as one fragment, as several, and by rendezvous.
inline constexpr std::array<std::size_t, 5> typical_sizes{0, 8, 1500, 40'000, 700'000};

} // namespace weft::test
