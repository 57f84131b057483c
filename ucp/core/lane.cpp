#include "ucp/core/lane.hpp"

#include "ucp/core/worker_core.hpp"
#include "ucp/route/no_channel.hpp"
#include "ucs/log.hpp"

namespace weft::ucp {

namespace {

/// A message that can't be cut has to fit any channel that may have to send it again.
uct::Attributes as_lane(const uct::Channel& channel, const LocalEnd& local) noexcept {
    uct::Attributes lane = channel.attributes();
    if (!local.fails_over || !lane.recovers)
        return lane;
    for (std::size_t i = 0; i < local.ports.all().size(); ++i)
        if (const uct::Attributes& port = local.ports.attributes(i); port.recovers)
            lane.max_payload = std::min(lane.max_payload, port.max_payload);
    lane.least_fragment = std::min(lane.least_fragment, lane.max_payload);
    return lane;
}

} // namespace

Lane::Lane(Peer& peer)
    : peer_(peer), plan_(&peer.worker().context().plan_for(no_channel().attributes(), false)),
      paths(peer.worker().local_end(), &peer, *this) {}

Failover& Lane::failover() {
    if (!failover_)
        failover_ = std::make_unique<Failover>(peer_);
    return *failover_;
}

Failover* Lane::failover_for(const uct::Channel& lost) noexcept {
    if (!failover_ && lost.capabilities().recovery != nullptr && !uct::is_connecting(lost))
        failover_.reset(new (std::nothrow) Failover(peer_));
    return failover_.get();
}

void Lane::use(uct::Channel& channel) {
    Context& context = peer_.worker().context();
    const uct::Attributes attributes = as_lane(channel, paths.local());
    const Plan& plan = context.plan_for(attributes, false);
    const Plan& guarded_plan = paths.is_guarded() ? context.plan_for(attributes, true) : plan;
    std::string name = channel.describe_peer();
    traffic_ = paths.add(channel).traffic;

    paths.set_lane(channel);
    plan_ = &plan;
    peer_.on_new_lane(std::move(name), guarded_plan);
}

bool Lane::try_send_header(wire::Kind kind, ucs::Bytes header) noexcept {
    const uct::Reservation room = greet() ? outlet().reserve(header.size(), 0) : uct::Reservation{};
    if (!room)
        return false;
    const ucs::profile::Span profiled(steps::of(kind).sending, 0);
    ucs::copy(room.header, header.data(), header.size());
    outlet().commit(static_cast<uct::Kind>(kind), header.size(), 0);
    if (wire::is_for_target(kind))
        wake_peer();
    return true;
}

bool Lane::send_hello() noexcept {
    assert(state_ == State::idle || state_ == State::greeting);
    if (paths.is_closed() || !paths.greet(channel()))
        return false;
    state_ = State::connecting;
    traffic_ = paths.find(channel())->traffic;
    peer_.send_credit.grant(0, false);
    note_if_connected();
    // Staying on the backlog keeps the race going, and sends without a request off the channel.
    if (is_connecting())
        peer_.queues.schedule();
    return true;
}

void Lane::note_if_connected() noexcept {
    if (uct::is_connecting(channel()))
        return;
    state_ = State::open;
    peer_.review_endpoints();
}

void Lane::connect_now() noexcept {
    if (greet())
        return;
    state_ = State::greeting;
    peer_.queues.schedule();
}

void Lane::go_on_connecting() noexcept {
    assert(is_connecting());
    if (paths.is_closed() || !greet())
        return;
    if (uct::is_connecting(channel()))
        if (uct::Channel* winner = paths.race())
            change_to(*winner);
    note_if_connected();
}

void Lane::change_to(uct::Channel& successor) noexcept {
    try {
        const Status status = paths.hand_over(successor);
        if (status == uct::busy)
            return;
        use(successor);
        if (status == uct::done)
            return;
    } catch (const std::bad_alloc&) {
        // The peer is given up below.
    }
    peer_.condemn(UCS_ERR_NO_MEMORY, "there is no room to move its first messages to another lane");
}

bool Lane::fall_back_on(LastResort& resort) noexcept {
    uct::Channel* taken = nullptr;
    try {
        taken = resort.take_channel();
        if (taken == nullptr)
            return false;
        paths.add(*taken);
        if (&channel() == &no_channel())
            use(*taken);
        else
            change_to(*taken);
        return true;
    } catch (const std::bad_alloc&) {
        if (taken != nullptr)
            taken->capabilities().connection->hang_up();
        return false;
    }
}

void Lane::on_hello(uct::Channel& channel) noexcept {
    if (!paths.is_closed()) {
        if (uct::is_connecting(paths.lane()) &&
            paths.find(channel)->state == Paths::Path::State::in_use)
            change_to(channel);
    } else if (uct::ConnectionControl* connection = channel.capabilities().connection) {
        connection->hang_up();
    }
}

std::optional<Status> Lane::lose(const uct::Channel& channel, Status status) noexcept {
    return uct::is_connecting(channel) && !paths.is_closed() ? lose_attempt(channel)
                                                             : lose_connection(channel, status);
}

std::optional<Status> Lane::lose_attempt(const uct::Channel& channel) noexcept {
    if (&channel != &paths.lane())
        return std::nullopt;
    const auto find_usable = [&] {
        return std::ranges::find(paths.all(), Paths::Path::State::in_use, &Paths::Path::state);
    };
    RouteSearch* search = paths.search();
    while (find_usable() == paths.all().end() && search != nullptr && search->try_next()) {
    }
    if (const auto successor = find_usable(); successor != paths.all().end()) {
        change_to(*successor->channel);
        return std::nullopt;
    }
    if (last_resort != nullptr && fall_back_on(*last_resort))
        return std::nullopt;
    try {
        WEFT_LOG(error, "{}",
                 search != nullptr ? search->explain_unreachable()
                                   : "no transport reaches " + peer_.describe());
        peer_.note_loss_explained();
    } catch (const std::bad_alloc&) {
        // The peer logs its usual line instead.
    }
    return UCS_ERR_UNREACHABLE;
}

void Lane::begin_ending(Status status, std::string_view reason) noexcept {
    if (loss_ != UCS_OK)
        return;
    loss_ = status;
    paths.close();
    peer_.send_credit.close();
    if (!reason.empty() && peer_.status() == UCS_OK) {
        WEFT_LOG(error, "lost {}: {}", peer_.describe(), reason);
        peer_.note_loss_explained();
    }
}

Status Lane::give_up(const Failover::Defeat& defeat) noexcept {
    begin_ending(defeat.status, defeat.reason);
    return loss_;
}

std::optional<Status> Lane::lose_connection(const uct::Channel& channel, Status status) noexcept {
    const uct::ConnectionControl* connection = channel.capabilities().connection;
    begin_ending(status, connection != nullptr ? connection->failure_reason() : "");
    // A peer that has finished may have left data on its other channels, so they are read to their
    // ends first.
    if (loss_ == UCS_ERR_CONNECTION_RESET && paths.hang_up()) {
        if (failover_)
            failover_->on_outstanding();
        return std::nullopt;
    }
    return loss_;
}

} // namespace weft::ucp
