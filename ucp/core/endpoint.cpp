#include "ucp/core/endpoint.hpp"

#include "ucp/core/worker_core.hpp"

namespace weft::ucp {

Endpoint::Endpoint(std::shared_ptr<Peer> peer, Pairing pairing, EndpointOptions options)
    : peer_(std::move(peer)), worker_(peer_->worker()), pairing_(pairing),
      options_(std::move(options)) {
    set_plan(worker_.context().plan_for(peer_->lane.plan().attributes, options_.guarded));
    peer_->add_endpoint(*this);
    note_error_handling();
}

void Endpoint::note_error_handling() const noexcept {
    if (options_.guarded || options_.on_failure.cb != nullptr)
        worker_.status_checks = StatusChecks::error_handling;
}

Endpoint::~Endpoint() {
    unlink();
    if (slot != nullptr)
        worker_.peers.reply_endpoints()->release(*this);
    while (Attachment* attachment = attached_.first()) {
        attachment->ucs::ListHook<OfEndpoint>::unlink();
        if (Stake& stake = attachment->request().stake; stake == Stake::send)
            stake = Stake::detached_send;
    }
    peer_->remove_endpoint(ordinal());
}

RequestPool& Endpoint::requests() const noexcept {
    return worker_.requests;
}

void Endpoint::set_plan(const Plan& plan) noexcept {
    plan_ = &plan;
    whole_below_ =
        hung_up_ ? 0
                 : static_cast<std::uint32_t>(std::min<std::size_t>(plan.whole_below, UINT32_MAX));
    at_once_below_ = peer_->lane.awaits_transmission() ? 0 : whole_below_;
    in_cell_below_ = plan.attributes.needs_handshake() ? 0 : at_once_below_;
}

void Endpoint::move_to(std::shared_ptr<Peer> peer, const Plan& plan,
                       std::uint32_t partner) noexcept {
    peer_ = std::move(peer);
    pairing_.partner = partner;
    set_plan(plan);
}

bool Endpoint::attach(Request& request) noexcept {
    if (hung_up_) [[unlikely]] {
        request.complete(status());
        return false;
    }
    if (!peer_->attach(request))
        return false;
    request.attachment.plan = plan_;
    request.attachment.endpoint = ordinal();
    request.attachment.partner = partner();
    attached_.push_new(request.attachment);
    return true;
}

ucs_status_ptr_t Endpoint::await_transmission(const Reporting& reporting) noexcept {
    // A caller that can't take a request gets the best that can be done at once.
    if (reporting.immediate_only) {
        uct::Completion unused{};
        peer_->lane.channel().flush(unused);
        return requests().succeed(reporting);
    }
    return post_send({}, reporting,
                     [&](Request& request) { peer_->finish_when_transmitted(request); });
}

void Endpoint::end_requests(Status status) noexcept {
    ucs::List<Attachment, OfEndpoint> doomed;
    take_requests(doomed);
    peer_->end_requests(doomed, status);
}

void Endpoint::note_hangup() noexcept {
    hung_up_ = true;
    set_plan(*plan_);
}

void Endpoint::report_failure(Status status) noexcept {
    if (options_.on_failure.cb != nullptr && !std::exchange(failure_reported_, true))
        options_.on_failure.cb(options_.on_failure.arg, handle(), status);
}

std::vector<std::string> Endpoint::describe() const {
    std::vector<std::string> lines = plan_->describe();
    lines.insert(lines.begin(),
                 ucs::format("endpoint {} to {}", ucs::quoted(options_.name), peer_->describe()));
    for (const Paths::Path& path : peer_->lane.paths.all())
        if (path.is_ready() && path.channel != &peer_->lane.channel())
            lines.push_back("  rail: " + path.channel->attributes().label());
    return lines;
}

} // namespace weft::ucp
