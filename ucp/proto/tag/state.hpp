#pragma once

#include "ucp/core/protocol_state.hpp"
#include "ucp/proto/tag/matcher.hpp"

namespace weft::ucp::tag {

struct WorkerState {
    static constexpr ProtocolId id = ProtocolId::tag;

    PostedReceives posted;
    UnexpectedMessages unexpected;
};

} // namespace weft::ucp::tag
