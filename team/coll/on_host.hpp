#pragma once

#include "team/coll/context.hpp"
#include "team/coll/reduction.hpp"

/// Collectives among the ranks of one host, through their segment. Without one, each is a copy. A
/// root is one of those ranks, and blocks go by rank in the communicator.
namespace weft::coll::on_host {

// on_host_reductions.cpp. A source and a target may be the same place.

Task barrier(Context& context);

/// It returns at the root only once all have called it.
Task arrive(Context& context, Rank root);

/// Only the root has a target.
Task reduce(Context& context, Span source, std::byte* target, Combine combine, Rank root);
Task allreduce(Context& context, Span source, std::byte* target, Combine combine);

/// The source's blocks follow one another. The target may be the start of the first.
Task reduce_scatter(Context& context, Blocks source, std::byte* target, Combine combine);

// on_host_copies.cpp. Each sender says how long its block is, and a receiver takes what fits.

/// Without a root, every rank in the top of the tree has the data already.
Task broadcast(Context& context, Span data, std::optional<Rank> root);

Task allgather(Context& context, Span source, Blocks target);
Task gather(Context& context, Span source, Blocks target, Rank root);
Task scatter(Context& context, Blocks source, Span target, Rank root);

/// The source and the target may be the same.
Task alltoall(Context& context, Blocks source, Blocks target);

} // namespace weft::coll::on_host
