#include "ucp/core/lane.hpp"

#include "ucp/core/worker_core.hpp"
#include "ucp/route/no_channel.hpp"
#include "ucs/log.hpp"

namespace weft::ucp {

Lane::Lane(Peer& peer)
    : peer_(peer), plan_(&peer.worker().context().plan_for(no_channel().attributes(), false)),
      paths(peer.worker().local_end(), &peer) {}

void Lane::use(uct::Channel& channel) {
    Context& context = peer_.worker().context();
    const Plan& plan = context.plan_for(channel.attributes(), false);
    const Plan& guarded_plan =
        paths.is_guarded() ? context.plan_for(channel.attributes(), true) : plan;
    std::string name = channel.describe_peer();
    traffic_ = paths.add(channel).traffic;

    paths.set_lane(channel);
    plan_ = &plan;
    peer_.on_new_lane(std::move(name), guarded_plan);
}

bool Lane::try_send_header(wire::Kind kind, ucs::Bytes header) noexcept {
    const uct::Reservation room =
        greet() ? channel().reserve(header.size(), 0) : uct::Reservation{};
    if (!room)
        return false;
    const ucs::profile::Span profiled(steps::of(kind).sending, 0);
    ucs::copy(room.header, header.data(), header.size());
    channel().commit(static_cast<uct::Kind>(kind), header.size(), 0);
    if (wire::is_for_target(kind))
        wake_peer();
    return true;
}

bool Lane::send_hello() noexcept {
    assert(state_ == State::idle || state_ == State::greeting);
    if (paths.is_closed() || !paths.greet(channel()))
        return false;
    state_ = State::connecting;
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
        const Status status = paths.hand_over(successor, state_ >= State::connecting);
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

void Lane::on_hello(uct::Channel& channel) noexcept {
    if (!paths.is_closed()) {
        if (uct::is_connecting(paths.lane()))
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
    if (!paths.all().empty()) {
        if (&channel == &paths.lane())
            change_to(*paths.all().front().channel);
        return std::nullopt;
    }
    try {
        WEFT_LOG(error, "{}", paths.explain_unreachable(peer_.describe()));
        peer_.note_loss_explained();
    } catch (const std::bad_alloc&) {
        // The peer logs its usual line instead.
    }
    return UCS_ERR_UNREACHABLE;
}

std::optional<Status> Lane::lose_connection(const uct::Channel& channel, Status status) noexcept {
    if (loss_ == UCS_OK) {
        loss_ = status;
        paths.close();
        peer_.send_credit.close();
        const uct::ConnectionControl* connection = channel.capabilities().connection;
        const std::string_view reason = connection != nullptr ? connection->failure_reason() : "";
        if (!reason.empty() && peer_.status() == UCS_OK) {
            WEFT_LOG(error, "lost {}: {}", peer_.describe(), reason);
            peer_.note_loss_explained();
        }
    }
    // A peer that has finished may have left data on its other channels, so they are read to their
    // ends first.
    if (loss_ == UCS_ERR_CONNECTION_RESET && paths.hang_up())
        return std::nullopt;
    return loss_;
}

} // namespace weft::ucp
