#pragma once

#include "ucp/proto/credit.hpp"
#include "ucp/proto/held_message.hpp"
#include "ucp/request.hpp"

#include <map>

namespace weft::ucp {

class Endpoint;

/// The bytes that come to one endpoint. It may be there before the endpoint is. While it has
/// bytes and an endpoint, and has not been polled, it is on its worker's list.
struct Stream : ucs::ListHook<> {
    ucs::List<HeldMessage> pieces;
    std::size_t consumed = 0; ///< of the first piece
    std::size_t available = 0;
    ucs::List<Request, InQueue> receives;
    Endpoint* endpoint = nullptr;
};

/// The streams to and from one peer. They share one window of credit, apart from that of tagged
/// messages, so that neither can hold the other up.
struct Streams {
    std::map<std::uint32_t, Stream> by_ordinal;
    std::size_t available = 0;
    std::size_t waiting_receives = 0;
    std::int64_t owed = 0;

    std::int64_t credit = credit::window;
    ucs::List<Request, InQueue> stalled; ///< sends without credit, and the flushes behind them
};

} // namespace weft::ucp
