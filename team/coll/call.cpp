#include "team/coll/call.hpp"

#include "ucs/error.hpp"

#include <array>

namespace weft::coll {

namespace {

/// The blocks of a buffer.
enum class Shape : std::uint8_t {
    none,
    one,
    equal,  ///< one for each rank, of the same size
    vector, ///< one for each rank, by counts
};

struct Signature {
    std::string_view name;
    Shape source = Shape::none;
    Shape target = Shape::none;
    enum : std::uint8_t { unrooted, to_root, from_root } flow = unrooted;
    bool reduces = false;
};

/// In the order of `weft_collective_kind_t`.
constexpr std::array<Signature, WEFT_COLLECTIVE_LAST> signatures{{
    {"barrier"},
    {"broadcast", Shape::none, Shape::one, Signature::from_root},
    {"reduce", Shape::one, Shape::one, Signature::to_root, true},
    {"allreduce", Shape::one, Shape::one, Signature::unrooted, true},
    {"reduce_scatter", Shape::equal, Shape::one, Signature::unrooted, true},
    {"reduce_scatterv", Shape::vector, Shape::one, Signature::unrooted, true},
    {"gather", Shape::one, Shape::equal, Signature::to_root},
    {"gatherv", Shape::one, Shape::vector, Signature::to_root},
    {"scatter", Shape::equal, Shape::one, Signature::from_root},
    {"scatterv", Shape::vector, Shape::one, Signature::from_root},
    {"allgather", Shape::one, Shape::equal},
    {"allgatherv", Shape::one, Shape::vector},
    {"alltoall", Shape::equal, Shape::equal},
    {"alltoallv", Shape::vector, Shape::vector},
}};

[[noreturn, gnu::cold]] void refuse(const char* why) {
    throw ucs::Error(UCS_ERR_INVALID_PARAM, "{}", why);
}

std::size_t multiply(std::size_t a, std::size_t b) {
    std::ptrdiff_t product = 0;
    if (__builtin_mul_overflow(a, b, &product)) [[unlikely]]
        refuse("a buffer would be longer than PTRDIFF_MAX bytes; check the counts");
    return static_cast<std::size_t>(product);
}

/// One buffer's arguments.
struct Side {
    Shape shape;
    const void* base;
    std::size_t count;
    const std::size_t* counts;
    const std::ptrdiff_t* offsets;

    Rank blocks(Rank ranks) const noexcept {
        return shape == Shape::none ? 0 : shape == Shape::one ? 1 : ranks;
    }
};

/// Gives the bytes in all blocks.
[[gnu::noinline]] std::size_t lay_out_vector(Blocks& blocks, const Side& side, Rank ranks,
                                             std::size_t element,
                                             std::vector<std::ptrdiff_t>& offsets) {
    if (side.counts == nullptr)
        refuse("a vector collective lacks its array of counts");
    offsets.resize(side.offsets == nullptr ? ranks : 0);
    std::size_t total = 0;
    for (Rank rank = 0; rank < ranks; ++rank) {
        if (side.offsets == nullptr)
            offsets[rank] = static_cast<std::ptrdiff_t>(total);
        total += multiply(side.counts[rank], 1);
        multiply(total, element);
    }
    blocks = {blocks.base, element, element, side.counts,
              side.offsets != nullptr ? side.offsets : offsets.data()};
    return total * element;
}

[[gnu::always_inline]] inline std::size_t lay_out(Blocks& blocks, const Side& side, Rank ranks,
                                                  std::size_t element,
                                                  std::vector<std::ptrdiff_t>& offsets) {
    blocks = {static_cast<std::byte*>(const_cast<void*>(side.base))};
    std::size_t bytes = 0;
    if (side.shape == Shape::vector) {
        bytes = lay_out_vector(blocks, side, ranks, element, offsets);
    } else if (side.shape != Shape::none) {
        blocks.unit = multiply(side.count, element);
        blocks.stride = side.shape == Shape::equal ? blocks.unit : 0;
        bytes = multiply(blocks.unit, side.blocks(ranks));
    }
    if (bytes != 0 && side.base == WEFT_IN_PLACE) [[unlikely]]
        refuse("WEFT_IN_PLACE stands where it has no meaning; give a buffer");
    if (bytes != 0 && side.base == nullptr && (side.shape != Shape::vector || !side.offsets))
        refuse("a buffer is a null pointer, and its count is not zero");
    return bytes;
}

} // namespace

std::string_view name_of(weft_collective_kind_t kind) noexcept {
    return signatures[kind].name;
}

void Call::assign(const weft_collective_t& given, Rank rank, Rank size, Offsets& offsets) {
    if (given.kind >= WEFT_COLLECTIVE_LAST) [[unlikely]]
        refuse("the kind is none of weft_collective_kind_t");
    kind = given.kind;
    if (kind == WEFT_BARRIER) {
        source_blocks = target_blocks = 0;
        bytes = 0;
        is_empty = false;
        return;
    }
    const Signature& signature = signatures[kind];
    if (given.type >= WEFT_TYPE_LAST) [[unlikely]]
        refuse("the type is none of weft_type_t");
    combine = signature.reduces ? find_combine(given.type, given.op) : nullptr;
    if (signature.reduces && combine == nullptr) [[unlikely]]
        refuse("the operation is not defined for the type; weft/collective.h lists which are");
    root = signature.flow != Signature::unrooted ? given.root : 0;
    if (root >= size) [[unlikely]]
        refuse("the root is not among the ranks");

    Side in{signature.source, given.source, given.count, given.source_counts, given.source_offsets};
    Side out{signature.target, given.target, given.count, given.target_counts,
             given.target_offsets};
    if (rank != root && signature.flow != Signature::unrooted)
        (signature.flow == Signature::to_root ? out : in).shape = Shape::none;
    if (kind == WEFT_REDUCE_SCATTERV) {
        in.offsets = nullptr;
        out.count = in.counts != nullptr ? in.counts[rank] : 0;
    }

    // WEFT_IN_PLACE omits one buffer. It then is the other one, or this rank's block of that.
    const bool flows_from_root = signature.flow == Signature::from_root;
    Side& omitted = flows_from_root ? out : in;
    const Side& given_side = flows_from_root ? in : out;
    in_place = omitted.base == WEFT_IN_PLACE && given_side.shape != Shape::none;
    const bool is_own_block = in_place && omitted.shape == Shape::one && !signature.reduces;
    if (is_own_block)
        omitted.count = 0;
    else if (in_place && signature.reduces)
        omitted.base = given_side.base;
    else if (in_place)
        omitted = given_side;

    const std::size_t element = types()[given.type].size;
    bytes = std::max(lay_out(source, in, size, element, offsets.source),
                     lay_out(target, out, size, element, offsets.target));
    if (is_own_block)
        (flows_from_root ? target : source) =
            Blocks::single((flows_from_root ? source : target)[rank]);
    source_blocks = in.blocks(size);
    target_blocks = out.blocks(size);
    is_vector = signature.source == Shape::vector || signature.target == Shape::vector;
    is_empty =
        bytes == 0 && kind != WEFT_GATHERV && kind != WEFT_SCATTERV && kind != WEFT_ALLTOALLV;
}

} // namespace weft::coll
