#include "ucp/peer/peer.hpp"

#include "ucp/datatype/strided.hpp"
#include "ucp/endpoint.hpp"
#include "ucp/memory/key.hpp"
#include "ucp/proto/eager.hpp"
#include "ucp/proto/joint.hpp"
#include "ucp/proto/stream.hpp"
#include "ucp/proto/striped_read.hpp"
#include "ucp/route/no_channel.hpp"
#include "ucp/worker.hpp"
#include "ucs/log.hpp"

#include <cstdlib>

namespace weft::ucp {

using Step = ucs::Arbiter::Step;

namespace {

bool advance_first(ucs::List<Request, InQueue>& queue) noexcept {
    return !queue.empty() && queue.front().transfer.advance(queue.front());
}

bool runs_no_client_code(const Request& request) noexcept {
    return request.transfer.one_sided && request.released && !request.data.calls_client() &&
           request.callback.shape == Callback::Shape::none;
}

} // namespace

Peer::Peer(Worker& worker, std::uint64_t id, std::string description)
    : channel_(&no_channel()), worker_(worker),
      plan_(&worker.context().plan_for(channel_->attributes(), false)), id_(id),
      name_(std::move(description)) {}

void Peer::schedule() noexcept {
    if (!is_stand_in())
        worker_.schedule(*this);
}

void Peer::send_control(wire::Kind kind, ucs::Bytes header) noexcept {
    if (status_ != UCS_OK || (control_.empty() && try_send_control(kind, header)))
        return;
    ControlMessage* message = worker_.control_messages.make();
    if (message == nullptr) {
        condemn(UCS_ERR_NO_MEMORY, "out of memory for an acknowledgement");
        return;
    }
    message->kind = kind;
    message->size = static_cast<std::uint8_t>(header.size());
    std::memcpy(message->header, header.data(), header.size());
    control_.push_back(*message);
    schedule();
    note_unflushed();
}

void Peer::note_unflushed() noexcept {
    if (!ucs::ListHook<Unflushed>::linked())
        worker_.unflushed.push_back(*this);
}

bool Peer::try_send_control(wire::Kind kind, ucs::Bytes header) noexcept {
    const uct::Reservation room =
        greeted_ || greet() ? channel_->reserve(header.size(), 0) : uct::Reservation{};
    if (!room)
        return false;
    const ucs::profile::Span profiled(steps::of(kind).sending, 0);
    ucs::copy(room.header, header.data(), header.size());
    channel_->commit(static_cast<uct::Kind>(kind), header.size(), 0);
    if (wire::is_for_target(kind))
        wake();
    return true;
}

bool Peer::send_queued_control() noexcept {
    ControlMessage& message = control_.front();
    if (!try_send_control(message.kind, {message.header, message.size}))
        return false;
    message.unlink();
    worker_.control_messages.destroy(message);
    return true;
}

bool Peer::attach(Request& request) noexcept {
    if (status_ != UCS_OK) [[unlikely]] {
        report_loss();
        request.complete(status_);
        return false;
    }
    request.peer = this;
    static_cast<TransferState&>(request.transfer) = {.plan = plan_,
                                                     .endpoint = Transfer::no_endpoint};
    std::construct_at(&request.transfer.link);
    requests_.push_back(request);
    note_unflushed();
    worker_.wake_sleeper();
    return true;
}

void Peer::queue_message(Request& request) noexcept {
    messages_.push_back(request);
    // Only a request that is still being posted runs here: no callback can come of it.
    while (control_.empty() && messages_.first() == &request && !is_stand_in() &&
           request.transfer.advance(request)) {
    }
    if (!messages_.empty())
        schedule();
}

void Peer::resume_messages(ucs::List<Request, InQueue>& requests) noexcept {
    if (requests.empty())
        return;
    requests.splice(messages_);
    messages_.splice(requests);
    schedule();
}

void Peer::queue_data(Request& request) noexcept {
    data_.push_back(request);
    schedule();
}

void Peer::queue_reply(Request& request) noexcept {
    replies_.push_back(request);
    schedule();
}

bool Peer::send_in_background(unsigned& count) noexcept {
    constexpr unsigned limit = 64;
    for (const unsigned end = count + limit; status_ == UCS_OK && !is_stand_in(); ++count) {
        const bool has_own = !messages_.empty() && runs_no_client_code(messages_.front());
        if (control_.empty() && replies_.empty() && !has_own)
            break;
        if (count == end)
            return false;
        const bool sent = !control_.empty()
                              ? send_queued_control()
                              : advance_first(replies_) || (has_own && advance_first(messages_));
        if (!sent)
            return false;
    }
    return true;
}

Step Peer::serve() noexcept {
    if (status_ != UCS_OK) {
        fail(status_);
        return Step::idle;
    }
    if (connecting_) [[unlikely]]
        go_on_connecting();
    if (!departures.empty() && departures.settle(*this))
        return Step::worked;
    if (!control_.empty())
        return send_queued_control() ? Step::worked : Step::blocked;
    const std::array queues{&messages_, &data_, &replies_};
    Step step = connecting_ || !departures.empty() ? Step::blocked : Step::idle;
    for (std::size_t i = 0; i < queues.size(); ++i) {
        turn_ = (turn_ + 1) % queues.size();
        if (advance_first(*queues[turn_]))
            return Step::worked;
        step = queues[turn_]->empty() ? step : Step::blocked;
    }
    return step;
}

void Peer::finish(Request& request, Status status) noexcept {
    Transfer& transfer = request.transfer;
    request.leave_queue();
    request.ucs::ListHook<OfPeer>::unlink();
    transfer.link.unlink();
    if (transfer.posted)
        channel_->remote_access()->cancel(request);
    if (transfer.exposed)
        rendezvous::close_window(*channel_, transfer.window, status);
    if (transfer.striped)
        rendezvous::end_stripes(request, status);
    if (status != UCS_OK && transfer.abandon != nullptr)
        transfer.abandon(request);
    unname(request);
    if (transfer.offered) {
        --rendezvous.open_offers;
        --worker_.open_offers;
    }
    if (assembly.request == &request)
        assembly.request = nullptr;
    if (transfer.copied_header)
        std::free(transfer.am.header_copy);
    if (transfer.packed_ahead)
        drop_packed(request);
    end_one_sided(request, status);

    WEFT_LOG(req, "request {} with {} ends: {}", request.client_handle(), name_,
             ucs_status_string(status));
    request.peer = nullptr;
    request.complete(transfer.forgiving && status != UCS_ERR_CANCELED ? UCS_OK : status);
}

void Peer::finish_when_departed(Request& request) noexcept {
    request.transfer.advance = [](Request& sent) noexcept {
        sent.peer->finish(sent, UCS_OK);
        return true;
    };
    queue_departure(request);
}

void Peer::queue_departure(Request& request) noexcept {
    departures.add(request);
    schedule();
}

void Peer::end_one_sided(const Request& request, Status status) noexcept {
    const Transfer& transfer = request.transfer;
    one_sided.hindrances -= transfer.hinders ? 1 : 0;
    if (!transfer.one_sided)
        return;
    --one_sided.requests;
    one_sided.gets -= transfer.rma.is_get() ? 1 : 0;
    one_sided.under_way -= transfer.under_way ? 1 : 0;
    if (transfer.holds_key)
        transfer.rma.key->release();
    if (transfer.rma.remote_type != nullptr)
        transfer.rma.remote_type->release();
    if (status != UCS_OK && status != UCS_ERR_CANCELED && joint::is_unheard(request))
        one_sided.unreported = status;
}

bool Peer::name(Request& request) noexcept {
    unname(request);
    try {
        request.transfer.id = worker_.transfers.insert(request);
        return true;
    } catch (const std::bad_alloc&) {
        ucs::log::warn_once("out of memory for transfers; they wait until some is freed");
        return false;
    }
}

void Peer::unname(Request& request) noexcept {
    if (request.transfer.id != ucs::SlotId::none)
        worker_.transfers.erase(std::exchange(request.transfer.id, ucs::SlotId::none));
}

Request* Peer::find(ucs::SlotId id, bool sending) const noexcept {
    Request* request = worker_.transfers.find(id);
    return request != nullptr && request->peer == this && request->transfer.sending == sending
               ? request
               : nullptr;
}

void Peer::end_requests(ucs::List<EndpointLink>& doomed, Status status) noexcept {
    // They must not hold up a message that one of their callbacks sends, nor be sent after it.
    for (EndpointLink& link : doomed) {
        Request& request = link.request();
        request.leave_queue();
        if (const auto abandon = std::exchange(request.transfer.abandon, nullptr))
            abandon(request);
    }
    // Flushes may have waited behind them. Stream sends that still have to wait will go back.
    resume_messages(streams.stalled);
    while (EndpointLink* link = doomed.first())
        finish(link->request(), status);
}

void Peer::end_all_requests(Status status) noexcept {
    ucs::List<EndpointLink> doomed;
    for (Request& request : requests_)
        doomed.push_back(request.transfer.link);
    end_requests(doomed, status);
}

void Peer::stop_sending(Status status) noexcept {
    if (status_ == UCS_OK)
        status_ = status;
    credit.close();
    ++one_sided.hindrances;
    while (ControlMessage* message = control_.first()) {
        message->unlink();
        worker_.control_messages.destroy(*message);
    }
}

void Peer::condemn(Status status, std::string_view reason) noexcept {
    if (status_ != UCS_OK)
        return;
    WEFT_LOG(error, "giving up on {}: {}", name_, reason);
    loss_reported_ = true;
    try_send_control(wire::Kind::quit, ucs::bytes_of(wire::Quit{status}));
    stop_sending(status);
    schedule();
}

void Peer::fail(Status status) noexcept {
    if (std::exchange(failed_, true))
        return;
    stop_sending(status);
    WEFT_LOG(debug, "{} is gone: {}", name_, ucs_status_string(status_));

    am::deliver_out_of_turn(*this);
    if (assembly.request != nullptr)
        loss::check_request(*assembly.request, status_);
    eager::abort_assembly(*this, status_);
    while (Request* request = requests_.first()) {
        if (!request->transfer.forgiving) {
            loss::check_request(*request, status_);
            report_loss();
        }
        finish(*request, status_);
    }
    loss::check_peer(*this);
    if (!one_sided.settled())
        worker_.unreported_loss = status_;
    paths.hang_up();
    // By ordinal, as a handler may close any endpoint.
    for (auto next = endpoints.begin(); next != endpoints.end();) {
        const auto [ordinal, endpoint] = *next;
        endpoint->report_failure(status_);
        next = endpoints.upper_bound(ordinal);
    }
}

void Peer::report_loss() noexcept {
    // A client that handles failures gets them from its callbacks, and may expect them.
    if (!guarded && !std::exchange(loss_reported_, true))
        WEFT_LOG(error,
                 "{} exited or destroyed its worker while operations with it were under way; "
                 "they fail with \"{}\"",
                 name_, ucs_status_string(status_));
}

bool Peer::flush_acknowledgements() noexcept {
    // Without progress, no connection will come about or end.
    if (ending() || uct::is_connecting(*channel_))
        return true;
    while (!control_.empty() && send_queued_control()) {
    }
    return control_.empty();
}

void Peer::shut_down() noexcept {
    failed_ = loss_reported_ = true;
    stop_sending(UCS_ERR_CANCELED);
    assembly = {};
    am::deliver_out_of_turn(*this);
    while (Request* request = requests_.first()) {
        if (request->transfer.sending && request->stake == Stake::none)
            request->disown();
        finish(*request, UCS_ERR_CANCELED);
    }
    retire();
}

void Peer::retire() noexcept {
    ucs::Arbiter::Group::unlink();
    ucs::ListHook<Unflushed>::unlink();
    ucs::ListHook<AwaitsTurn>::unlink();
    if (paths.all().end() == std::ranges::find(paths.all(), channel_, &Paths::Path::channel))
        channel_ = &no_channel();
    // An open endpoint can still read what has come.
    for (auto next = streams.by_ordinal.begin(); next != streams.by_ordinal.end();)
        if (const auto& [ordinal, incoming_bytes] = *next++; incoming_bytes.endpoint == nullptr)
            stream::discard(*this, std::uint32_t{ordinal});
}

} // namespace weft::ucp
