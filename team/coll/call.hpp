#pragma once

#include "team/coll/blocks.hpp"
#include "team/coll/reduction.hpp"

#include <string_view>
#include <vector>

namespace weft::coll {

std::string_view name_of(weft_collective_kind_t kind) noexcept;

/// One rank's arguments of a collective, checked and in bytes. It refers to the caller's buffers
/// and arrays.
struct Call {
    /// Offsets for a vector that the caller gave none for.
    struct Offsets {
        std::vector<std::ptrdiff_t> source;
        std::vector<std::ptrdiff_t> target;
    };

    /// Throws `ucs::Error` or `std::bad_alloc`. It refers to `offsets` afterwards.
    void assign(const weft_collective_t& given, Rank rank, Rank size, Offsets& offsets);

    weft_collective_kind_t kind = WEFT_BARRIER;
    Rank root = 0;
    Combine combine = nullptr; ///< of a reduction

    // With WEFT_IN_PLACE, one of the two is derived from the other.
    Blocks source;
    Blocks target;
    Rank source_blocks = 0; ///< none if this rank has no use for it, one, or one for each rank
    Rank target_blocks = 0;
    bool in_place = false;

    bool is_vector = false;
    bool is_empty = false; ///< Every rank knows that no data moves.
    std::size_t bytes = 0; ///< in the larger of the two buffers
};

} // namespace weft::coll
