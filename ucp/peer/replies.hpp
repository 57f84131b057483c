#pragma once

#include "ucp/endpoint.hpp"

#include <deque>

namespace weft::ucp {

/// The endpoints that a worker makes by itself, for handlers to answer on.
///
/// A client may keep such a handle for good, or forget it, and doesn't say which. So the endpoint
/// goes with its peer, and its handle then leads to one that all share, which has failed.
class Replies {
public:
    /// Throws `std::bad_alloc`.
    explicit Replies(Worker& worker);
    ~Replies();

    /// Gives an endpoint its handle. Throws `std::bad_alloc`.
    void enrol(Endpoint& endpoint);

    /// Its handle leads to it no more.
    void release(Endpoint& endpoint) noexcept;

    /// Takes over the endpoint of a peer that is gone, and frees it at once or in a later `tick`.
    void bury(Endpoint& endpoint) noexcept;
    void tick(ucs::Time now) noexcept;

private:
    std::unique_ptr<Endpoint> departed_;
    std::deque<ReplySlot> slots_;
    ReplySlot* first_free_ = nullptr;

    ucs::List<Endpoint> buried_;
    ucs::List<Endpoint> buried_earlier_;
    ucs::Time next_turn_{};
};

} // namespace weft::ucp
