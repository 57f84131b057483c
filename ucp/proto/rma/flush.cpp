#include "ucp/proto/rma/flush.hpp"

#include "ucp/core/composite.hpp"
#include "ucp/core/worker_core.hpp"
#include "ucp/proto/rma/by_device.hpp"
#include "ucp/proto/rma/recallable.hpp"
#include "ucs/log.hpp"

namespace weft::ucp::rma {

namespace {

/// A flush of one peer.
class Flush final : public Operation, public Posted<Flush> {
public:
    static constexpr RequestKind kind = RequestKind::flush;

    static void start(Request& request) noexcept {
        request.start<Flush>();
        request.peer->queues.push_message(request);
    }

    /// The count of messages that the peer has to confirm.
    std::uint64_t count() const noexcept { return count_; }

    bool is_for_close() const noexcept { return request().stake == Stake::best_effort; }

    void succeed() const noexcept {
        // A close reports no error, so it leaves that to the next flush.
        finish(is_for_close()
                   ? UCS_OK
                   : loss::report_to_flush(peer().worker(), state_of(peer()).unreported));
    }

    /// The channel has been flushed.
    void on_completion(Status status) noexcept {
        if (status != UCS_OK)
            return finish(status);
        stage_ = Stage::behind_data;
        if (std::exchange(state_of(peer()).owes_poll, false) || peer().queues.has_data())
            peer().queues.push_data(request());
        else
            await_transmission();
    }

private:
    /// A flush goes through these in order, and skips what has nothing for it to wait for. The
    /// queue of data comes after the channel, since a single copy that fails goes on there. A flush
    /// that has been parked goes back to that queue.
    enum class Stage : std::uint8_t {
        behind_messages,
        in_channel,
        behind_data,
        awaiting_transmission,
        awaiting_confirmation,
    };

    bool has_transmit_queue() const noexcept {
        return peer().lane.plan().attributes.durability != uct::Durability::at_commit;
    }

    bool advance() noexcept override {
        if (stage_ == Stage::behind_messages)
            return flush_channel();
        if (stage_ == Stage::behind_data) {
            await_transmission();
        } else {
            assert(stage_ == Stage::awaiting_transmission);
            flush_transmit_queues();
            await_confirmation();
        }
        return true;
    }

    bool flush_channel() noexcept {
        if (peer().queues.stall_behind_others(request()))
            return true;
        uct::Channel& lane = peer().lane.channel();
        const Status status = has_transmit_queue() ? uct::done : lane.flush(*this);
        if (status == uct::busy)
            return false;
        request().leave_queue();
        stage_ = Stage::in_channel;
        if (!note_result(lane, status))
            on_completion(status);
        return true;
    }

    /// Flushes the lane and the rails, which have a `uct::TransmitQueue` and so never post a flush.
    /// True if nothing is left to transmit.
    bool flush_transmit_queues() noexcept {
        Lane& lane = peer().lane;
        const bool drained = lane.paths.flush_rails() && lane.channel().flush(*this) == uct::done;
        peer().channels_unflushed = !drained;
        return drained && !peer().queues.awaits_transmission();
    }

    /// Waits only for what has been committed so far, which later traffic can't add to.
    void await_transmission() noexcept {
        if (!has_transmit_queue() || flush_transmit_queues())
            return await_confirmation();
        stage_ = Stage::awaiting_transmission;
        peer().queues.await_transmission(request());
    }

    bool follows_access_off_lane() const noexcept {
        const auto& all = peer().requests();
        for (const Attachment* each = all.first(); each != &request().attachment;
             each = all.after(*each)) {
            const Request& older = each->request();
            if (older.kind == RequestKind::access && older.as<Access>().order() == Order::off_lane)
                return true;
        }
        return false;
    }

    void await_confirmation() noexcept {
        PeerState& state = state_of(peer());
        if (state.off_lane != 0 && follows_access_off_lane()) {
            stage_ = Stage::behind_data;
            return state.parked_flushes.push_back(request());
        }
        settle_device(peer());
        if (peer().status() != UCS_OK)
            return peer().queues.push_data(request()); // It ends as the peer fails.
        // The target confirms only after it has answered earlier gets. So if any access is
        // unordered, one extra message is counted, which forces a new confirmation.
        state.sent += state.unordered != 0 ? 1 : 0;
        if (state.unordered == 0 &&
            (state.confirmed == state.sent || (is_for_close() && !can_confirm_alone(state))))
            return succeed();
        stage_ = Stage::awaiting_confirmation;
        count_ = state.sent;
        state.flushes.push_back(request());
        ask_for_confirmation(peer());
    }

    void release(Status /*status*/) noexcept override { cancel_posted(); }
    bool survives_loss_of(uct::Channel& channel) noexcept override {
        return !is_posted_on(channel);
    }

    Stage stage_ = Stage::behind_messages;
    std::uint64_t count_ = 0;
};

template <class Start>
ucs_status_ptr_t post_flush(WorkerCore& worker, const Reporting& reporting,
                            Start&& start) noexcept {
    drain_stores();
    return worker.requests.post({}, Cursor::Use::pack, reporting, [&](Request& request) {
        request.stake = Stake::none;
        start(request);
    });
}

void flush_part(Composite& whole, Peer& peer) noexcept {
    Request* part = peer.worker().requests.create_internal(whole.add_part());
    if (part == nullptr)
        whole.end_part(UCS_ERR_NO_MEMORY);
    else if (peer.attach(*part))
        Flush::start(*part);
}

/// Visits the peers that may have something unfinished, and forgets the rest.
template <class Visit>
void for_each_unflushed(WorkerCore& worker, Visit&& visit) noexcept {
    for (Peer* next = worker.unflushed.first(); next != nullptr;) {
        Peer& peer = *std::exchange(next, worker.unflushed.after(*next));
        if (is_flushed(peer))
            peer.unlink();
        else
            visit(peer);
    }
}

void end_confirmed_flushes(PeerState& state) noexcept {
    while (!state.flushes.empty() && state.flushes.front().as<Flush>().count() <= state.confirmed)
        state.flushes.front().as<Flush>().succeed();
}

} // namespace

ucs_status_ptr_t flush(Endpoint& endpoint, const Reporting& reporting) noexcept {
    if (reporting.immediate_only && endpoint.status() == UCS_OK && !flush_at_once(endpoint.peer()))
        return UCS_STATUS_PTR(UCS_ERR_NO_RESOURCE);
    return post_flush(endpoint.worker(), reporting, [&](Request& request) {
        if (endpoint.attach(request))
            Flush::start(request);
    });
}

ucs_status_ptr_t flush(WorkerCore& worker, const Reporting& reporting) noexcept {
    if (reporting.immediate_only) {
        bool would_wait = false;
        for_each_unflushed(worker, [&](Peer& peer) {
            would_wait |= peer.status() == UCS_OK && !flush_at_once(peer);
        });
        if (would_wait)
            return UCS_STATUS_PTR(UCS_ERR_NO_RESOURCE);
    }
    return post_flush(worker, reporting, [&](Request& request) {
        auto& whole = request.start<Composite>(
            loss::report_to_flush(worker, worker.state<WorkerState>().unreported_loss));
        for_each_unflushed(worker, [&](Peer& peer) {
            if (peer.status() == UCS_OK)
                flush_part(whole, peer);
        });
        whole.end_part(UCS_OK);
    });
}

ucs_status_ptr_t flush_for_close(Peer& peer, const Reporting& reporting) noexcept {
    if (peer.status() != UCS_OK)
        return peer.worker().requests.succeed(reporting);
    return post_flush(peer.worker(), reporting, [&](Request& request) {
        request.stake = Stake::best_effort;
        state_of(peer).owes_poll = false;
        if (peer.attach(request))
            Flush::start(request);
    });
}

void fence(WorkerCore& worker) noexcept {
    drain_stores();
    for_each_unflushed(worker, [](Peer& peer) { fence(peer); });
}

void on_confirmed(Peer& peer, const wire::Confirmed& header) noexcept {
    PeerState& state = state_of(peer);
    if (header.count > state.asked)
        return peer.condemn(UCS_ERR_IO_ERROR,
                            "it confirmed operations that it was not asked about");
    // The origin may have given itself this confirmation already.
    if (header.count > state.confirmed)
        state.note_confirmed(header.count);
    if (const Status status = wire::status_from(header.status); status != UCS_OK) {
        WEFT_LOG(error,
                 "{} refused a put or an atomic: it has unmapped that memory, or the key is "
                 "another worker's",
                 peer.describe());
        state.unreported = status;
        peer.note_unflushed();
    }
    end_confirmed_flushes(state);
}

bool end_closing_flush(Peer& peer) noexcept {
    if (state_of(peer).unordered != 0)
        return false;
    for (Request& request : state_of(peer).flushes) {
        if (const Flush& flush = request.as<Flush>(); flush.is_for_close()) {
            flush.succeed();
            return true;
        }
    }
    return false;
}

void confirm_alone(Peer& peer, std::uint64_t count) noexcept {
    PeerState& state = state_of(peer);
    state.note_confirmed(count);
    end_confirmed_flushes(state);
}

} // namespace weft::ucp::rma
