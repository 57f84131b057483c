#pragma once

#include "team/coll/context.hpp"

/// Collectives whose blocks go as messages from rank to rank, where leaders would only add copies.
namespace weft::coll::between_ranks {

// These three leave out the pairs of ranks that share a host, and empty blocks.
Task gather(Context& context, Span source, Blocks target, Rank root);
Task scatter(Context& context, Blocks source, Span target, Rank root);
Task alltoall(Context& context, Blocks source, Blocks target, bool in_place);

/// Bruck's algorithm among all ranks, for short blocks of one size. It takes ⌈log₂ n⌉ messages.
Task alltoall_in_rounds(Context& context, Blocks source, Blocks target);

} // namespace weft::coll::between_ranks
