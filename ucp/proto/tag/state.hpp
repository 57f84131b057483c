#pragma once

#include "ucp/core/protocol_state.hpp"
#include "ucp/proto/tag/matcher.hpp"

namespace weft::ucp::tag {

struct WorkerState {
    static constexpr ProtocolId id = ProtocolId::tag;

    PostedReceives posted;
    UnexpectedMessages unexpected;
    bool has_matched_long = false; ///< The last long message found its receive; see `is_early`.
};

} // namespace weft::ucp::tag
