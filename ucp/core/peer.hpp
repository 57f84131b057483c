#pragma once

#include "ucp/core/credit.hpp"
#include "ucp/core/lane.hpp"
#include "ucp/core/protocol_state.hpp"
#include "ucp/core/send_queues.hpp"

#include <map>
#include <memory>

namespace weft::ucp {

class WorkerCore;
struct Unflushed;

/// All that a worker has going on with one remote worker, whichever endpoint it came through. It
/// is made by the first endpoint or the first message, and lives as long as the remote worker
/// does, or any endpoint or held message that names it.
///
/// This class tracks the requests and endpoints that depend on the peer, and ends them when it
/// fails. Its `lane` sends, and its `queues` hold what finds no room. Each protocol's state for the
/// peer is a member of the subclass `PeerWithProtocols`, in worker/worker.cpp.
class Peer : public ucs::ListHook<Unflushed>, public std::enable_shared_from_this<Peer> {
public:
    /// The id of a **stand-in**: a peer that queues what is posted on an endpoint until a listener
    /// has introduced the real one. It sends nothing.
    static constexpr std::uint64_t no_id = 0;

    WorkerCore& worker() const noexcept { return worker_; }
    std::uint64_t id() const noexcept { return id_; }
    const std::string& describe() const noexcept { return name_; }
    bool is_stand_in() const noexcept { return id_ == no_id; }

    /// `UCS_OK` until the peer is condemned or fails.
    Status status() const noexcept { return status_; }

    /// Whether it has failed, or will once its channels have been read to their ends.
    bool ending() const noexcept { return lane.paths.is_closed(); }

    /// Whether some endpoint has asked for peer error handling.
    bool is_guarded() const noexcept { return lane.paths.is_guarded(); }
    void guard() noexcept;

    /// Only for the protocol that defines `State`.
    template <class State>
    State& state() const noexcept {
        return protocols_.get<State>();
    }

    // Sending.

    /// Whether a message may skip the queues and go straight to the lane.
    bool clear_to_send() const noexcept { return send_credit.ample() && !queues.scheduled(); }

    template <wire::Header Header>
    void send_control(const Header& header) noexcept {
        queues.send_control(Header::kind, ucs::bytes_of(header));
    }

    /// Whether bytes that have been committed could still die with this process.
    bool holds_unsent() noexcept {
        return lane.awaits_transmission() &&
               (queues.awaits_transmission() || !lane.paths.has_sent_all());
    }

    /// Puts the peer on the list that a flush of the worker goes through.
    void note_unflushed() noexcept;

    // Requests.

    /// Makes the request depend on this peer, so that it ends if the peer fails. If that has
    /// happened already, ends it and returns false. The caller starts its operation next.
    bool attach(Request& request) noexcept;

    /// The one way that an attached request ends.
    void finish(Request& request, Status status) noexcept;

    /// Ends a send whose last bytes have been committed, once they can't die with this process.
    /// Its operation is gone at once.
    void finish_sent(Request& request) noexcept {
        if (holds_unsent()) [[unlikely]]
            finish_when_transmitted(request);
        else
            finish(request, UCS_OK);
    }
    void finish_when_transmitted(Request& request) noexcept;

    /// Gives an attached request an id for the wire, in place of any that it had. False if there is
    /// no memory for that now.
    bool renew_id(Request& request) noexcept;

    /// Gives the request an id unless it has one. False if there is no memory for that now.
    bool ensure_id(Request& request) noexcept {
        return request.attachment.id != ucs::SlotId::none || renew_id(request);
    }

    /// The operation of this peer's request with that id, or null if there is none of that kind.
    template <class Op>
    Op* find(ucs::SlotId id) const noexcept {
        Request* request = find_request(id);
        return request != nullptr && request->kind == Op::kind ? &request->as<Op>() : nullptr;
    }

    /// The attached requests, oldest first.
    const ucs::List<Attachment, OfPeer>& requests() const noexcept { return requests_; }

    /// Moves one to the end of that list.
    void make_newest(Request& request) noexcept { requests_.push_back(request.attachment); }

    /// Ends what was posted on an endpoint, and so empties the list.
    void end_requests(ucs::List<Attachment, OfEndpoint>& doomed, Status status) noexcept;
    void end_all_requests(Status status) noexcept;
    void end_request(Request& request, Status status) noexcept;

    // Endpoints. Our nth endpoint to the peer pairs with its nth to us.

    const std::map<std::uint32_t, Endpoint*>& endpoints() const noexcept { return endpoints_; }
    Endpoint* find_endpoint(std::uint32_t ordinal) const noexcept;

    /// The ordinals from this one up are still to be used by endpoints made from an address.
    std::uint32_t next_ordinal() const noexcept { return next_ordinal_; }
    std::uint32_t take_ordinal() noexcept;

    /// For an endpoint's constructor and destructor. The first throws `std::bad_alloc`.
    void add_endpoint(Endpoint& endpoint);
    void remove_endpoint(std::uint32_t ordinal) noexcept;

    /// Gets a stand-in's endpoint and requests, and pairs that endpoint with `partner`. Throws
    /// `std::bad_alloc`, and then has changed nothing.
    void take_over(Peer& stand_in, std::uint32_t partner);

    // For its lane.

    void on_new_lane(std::string name, const Plan& guarded_plan) noexcept;

    /// Has the endpoints decide again which sends are complete at once.
    void review_endpoints() noexcept;

    // Failure.

    /// A transport is about to destroy one of its channels. Gives the status to `fail` with, if
    /// that was the end.
    std::optional<Status> lose(uct::Channel& channel, Status status) noexcept;

    /// The same, for a failover that may have come to nothing.
    std::optional<Status> check_failover() noexcept;

    /// Logs the reason, stops listening to the peer now, and fails it during progress.
    void condemn(Status status, std::string_view reason) noexcept;

    /// Ends the peer after a failure: each request ends exactly once, and each endpoint is told.
    void fail(Status status) noexcept;

    /// The same, for a caller that has logged the cause.
    void fail_explained(Status status) noexcept {
        note_loss_explained();
        fail(status);
    }

    /// The same for a peer that lives, and must not wait for answers from this side.
    void revoke(Status status) noexcept;

    void note_loss_explained() noexcept { loss_explained_ = true; }

    /// Takes the peer off its worker's lists.
    void retire() noexcept;

    /// As the worker goes away: sends what acknowledgements it can, and cancels the rest.
    bool flush_acknowledgements() noexcept;
    void shut_down() noexcept;

protected:
    /// It has no lane yet. Throws `std::bad_alloc`.
    Peer(WorkerCore& worker, std::uint64_t id, std::string description,
         const PeerStates& protocols);
    ~Peer() = default;

private:
    /// alive → condemned → failed, or alive → failed. The status is an error from the first step
    /// on.
    enum class Health : std::uint8_t { alive, condemned, failed };

    Request* find_request(ucs::SlotId id) const noexcept;
    void drop_id(Request& request) noexcept;
    void do_without(uct::Channel& channel) noexcept;
    void stop_sending(Status status) noexcept;
    void begin_failing(Status status) noexcept;
    void explain_loss() noexcept;

    WorkerCore& worker_;
    std::uint64_t id_;
    Status status_ = UCS_OK;
    Health health_ = Health::alive;
    bool loss_explained_ = false; ///< The log has a line about its failure.
    std::uint32_t next_ordinal_ = 0;
    PeerStates protocols_;

public:
    ReceiveCredit receive_credit;
    SendCredit send_credit;
    Lane lane;
    SendQueues queues{*this};

    /// A channel has committed something that its `flush` may wait for.
    bool channels_unflushed = false;

    std::uint64_t ticket = 0; ///< of a stand-in: names the socket that introduces it

private:
    std::string name_;
    ucs::List<Attachment, OfPeer> requests_;
    std::map<std::uint32_t, Endpoint*> endpoints_;
};

inline void Operation::finish(Status status) const noexcept {
    peer().finish(request(), status);
}

} // namespace weft::ucp
