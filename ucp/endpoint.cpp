#include "ucp/endpoint.hpp"

#include "ucp/proto/flush.hpp"
#include "ucp/worker.hpp"

namespace weft::ucp {

Endpoint::Endpoint(std::shared_ptr<Peer> peer, std::uint32_t ordinal, EndpointOptions options)
    : peer_(std::move(peer)), worker_(peer_->worker()),
      plan_(worker_.context().plan_for(peer_->plan().lane, options.guarded)),
      whole_below_(plan_.whole_below), ordinal_(ordinal), options_(std::move(options)) {
    peer_->endpoints.emplace(ordinal_, this);
    peer_->guarded = peer_->guarded || options_.guarded;
}

Endpoint::~Endpoint() {
    peer_->endpoints.erase(ordinal_);
    unlink();
}

RequestPool& Endpoint::requests() const noexcept {
    return worker_.requests;
}

bool Endpoint::attach(Request& request) const noexcept {
    if (!peer_->attach(request))
        return false;
    request.transfer.plan = &plan_;
    request.transfer.endpoint = ordinal_;
    return true;
}

ucs_status_ptr_t Endpoint::close(const Reporting& reporting) noexcept {
    const std::shared_ptr<Peer> peer = peer_;
    delete this;
    return flush::before_close(*peer, reporting);
}

ucs_status_ptr_t Endpoint::force_close(const Reporting& reporting) noexcept {
    const std::shared_ptr<Peer> peer = peer_;
    const std::uint32_t ordinal = ordinal_;
    delete this;
    peer->cancel_requests_of(ordinal);
    return peer->worker().requests.succeed(reporting);
}

void Endpoint::report_failure(Status status) noexcept {
    if (options_.on_failure.cb != nullptr)
        options_.on_failure.cb(options_.on_failure.arg, handle(), status);
}

std::vector<std::string> Endpoint::describe() const {
    std::vector<std::string> lines = plan_.describe();
    lines.insert(lines.begin(),
                 ucs::format("endpoint {} to {}", ucs::quoted(options_.name), peer_->describe()));
    return lines;
}

} // namespace weft::ucp
