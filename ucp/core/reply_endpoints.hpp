#pragma once

#include "ucp/core/endpoint.hpp"

#include <deque>

namespace weft::ucp {

/// The endpoints that a worker makes by itself, for handlers to answer on.
///
/// A client may keep such a handle for good, or forget it, and doesn't say which. So the endpoint
/// is freed when its peer is gone. Its handle then leads to `failed_`, a shared endpoint on which
/// every operation fails.
class ReplyEndpoints {
public:
    /// Throws `std::bad_alloc`.
    explicit ReplyEndpoints(WorkerCore& worker);
    ~ReplyEndpoints();

    /// Gives an endpoint its handle. Throws `std::bad_alloc`.
    void add(Endpoint& endpoint);

    /// Its handle leads to it no more.
    void release(Endpoint& endpoint) noexcept;

    /// Takes over the endpoint of a peer that is gone, and frees it at once or in a later `tick`.
    void retire(Endpoint& endpoint) noexcept;
    void tick(ucs::Time now) noexcept;

private:
    std::unique_ptr<Endpoint> failed_;
    std::deque<ReplySlot> slots_;
    ReplySlot* first_free_ = nullptr;

    ucs::List<Endpoint> retired_;
    ucs::List<Endpoint> retired_earlier_;
    ucs::Time next_turn_{};
};

} // namespace weft::ucp
