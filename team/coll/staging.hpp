#pragma once

#include "team/coll/call.hpp"
#include "team/coll/context.hpp"

namespace weft::coll {

/// Whether the CPU can reach both buffers.
bool is_in_host_memory(const Call& call) noexcept;

/// Runs the collective on copies in host memory. A rank's messages to itself make those, since the
/// messenger knows the accelerator. Other ranks can't tell.
Task run_staged(Context& context, const Call& call);

} // namespace weft::coll
