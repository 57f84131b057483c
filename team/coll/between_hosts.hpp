#pragma once

#include "team/coll/context.hpp"
#include "team/coll/reduction.hpp"

/// Collectives among the hosts' leaders, by messages. Only leaders call them, and all work in
/// place. Who leads depends on the root, which is rank zero for those that have none.
namespace weft::coll::between_hosts {

Task barrier(Context& context);
Task broadcast(Context& context, Span data, Rank root);

/// It spoils the data of every leader but the root.
Task reduce(Context& context, Span data, Combine combine, Rank root);
Task allreduce(Context& context, Span data, Combine combine);

/// It spoils all shares but the leader's own.
Task reduce_scatter(Context& context, Shares shares, Combine combine, Rank root = 0);

Task allgather(Context& context, Shares shares);
Task gather(Context& context, Shares shares, Rank root);
Task scatter(Context& context, Shares shares, Rank root);

} // namespace weft::coll::between_hosts
