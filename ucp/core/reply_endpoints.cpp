#include "ucp/core/reply_endpoints.hpp"

#include "ucp/core/worker_core.hpp"

namespace weft::ucp {

namespace {

// A thread looks a handle up before it takes the worker's lock. This is its time to get that.
constexpr ucs::Duration grace = std::chrono::seconds(60);

void free_all(ucs::List<Endpoint>& endpoints) noexcept {
    while (Endpoint* endpoint = endpoints.first())
        delete endpoint;
}

} // namespace

ReplyEndpoints::ReplyEndpoints(WorkerCore& worker) {
    const auto nobody = worker.make_peer(Peer::no_id, "an active message's sender");
    nobody->fail(UCS_ERR_CONNECTION_RESET);
    failed_ = std::make_unique<Endpoint>(nobody,
                                         Pairing{Endpoint::reply_ordinal, Endpoint::reply_ordinal},
                                         EndpointOptions{.permanent = true, .name = "reply"});
}

ReplyEndpoints::~ReplyEndpoints() {
    free_all(retired_);
    free_all(retired_earlier_);
}

void ReplyEndpoints::add(Endpoint& endpoint) {
    if (first_free_ == nullptr) {
        first_free_ = &slots_.emplace_back();
        first_free_->handle = ucs::address_of(first_free_) | ReplySlot::mark;
        first_free_->failed = failed_.get();
    }
    endpoint.slot = std::exchange(first_free_, first_free_->next_free);
    endpoint.slot->endpoint = &endpoint;
}

void ReplyEndpoints::release(Endpoint& endpoint) noexcept {
    ReplySlot* slot = std::exchange(endpoint.slot, nullptr);
    slot->endpoint = failed_.get();
    // A slot whose generations have run out is not used again.
    if (slot->handle > ~ReplySlot::one_generation)
        return;
    slot->handle += ReplySlot::one_generation;
    slot->next_free = std::exchange(first_free_, slot);
}

void ReplyEndpoints::retire(Endpoint& endpoint) noexcept {
    if (endpoint.worker().options().thread_mode != UCS_THREAD_MODE_MULTI) {
        delete &endpoint;
        return;
    }
    release(endpoint);
    retired_.push_back(endpoint);
}

void ReplyEndpoints::tick(ucs::Time now) noexcept {
    if (now < next_turn_)
        return;
    free_all(retired_earlier_);
    retired_earlier_.splice(retired_);
    next_turn_ = now + grace;
}

} // namespace weft::ucp
