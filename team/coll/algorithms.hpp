#pragma once

#include "team/coll/call.hpp"
#include "team/coll/context.hpp"

namespace weft::coll {

/// Chooses a collective's algorithm, from those within a host and those between hosts. The choice
/// depends only on what all ranks know. The communicator is set up, and the buffers are host
/// memory.
Task run_algorithm(Context& context, const Call& call);

} // namespace weft::coll
