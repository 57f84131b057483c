#pragma once

#include "team/coll/context.hpp"

namespace weft::coll {

/// Finds out by messages which ranks share a host, and gives those a segment and a tree. All ranks
/// run it, before their first collective. If any rank of a host can't attach the segment, all of
/// that host's become hosts of their own.
Task set_up(Context& context);

} // namespace weft::coll
