#pragma once

#include "ucp/peer/departures.hpp"
#include "ucp/peer/traffic.hpp"
#include "ucp/plan.hpp"
#include "ucp/proto/credit.hpp"
#include "ucp/proto/one_sided.hpp"
#include "ucp/proto/steps.hpp"
#include "ucp/proto/stream_state.hpp"
#include "ucp/request.hpp"
#include "ucp/route/paths.hpp"
#include "ucs/arbiter.hpp"

#include <map>
#include <memory>

namespace weft::ucp {

class Endpoint;
class Worker;
struct AwaitsTurn;
struct HeldMessage;
struct Unflushed;

/// A header without a payload that found no room, and waits for its turn.
struct ControlMessage : ucs::ListHook<> {
    wire::Kind kind{};
    std::uint8_t size = 0;
    std::byte header[uct::max_header]{};
};

/// The fragmented eager message that is arriving from a peer. Its bytes go to the receive that it
/// matched, or else to the held message, or else nowhere.
struct Assembly {
    std::size_t offset = 0;
    std::size_t length = 0;
    Request* request = nullptr;
    HeldMessage* message = nullptr;

    bool active() const noexcept { return offset < length; }
};

/// All that a worker has going on with one remote worker, whichever endpoint it came through. It
/// is made by the first endpoint or the first message, and lives as long as the remote worker
/// does, or any endpoint or held message that names it.
///
/// What finds no room waits in one of four queues. Control messages go first, so that nothing can
/// hold up an acknowledgement. The others take turns: the client's messages, in their order;
/// rendezvous data; and replies to the peer's one-sided operations.
class Peer final : public ucs::Arbiter::Group,
                   public ucs::ListHook<Unflushed>,
                   public ucs::ListHook<AwaitsTurn>,
                   public std::enable_shared_from_this<Peer> {
public:
    /// Of a stand-in for a worker that a listener has yet to introduce. It sends nothing.
    static constexpr std::uint64_t no_id = 0;

    /// It has no lane yet.
    Peer(Worker& worker, std::uint64_t id, std::string description = {});

    Worker& worker() const noexcept { return worker_; }
    std::uint64_t id() const noexcept { return id_; }
    const std::string& describe() const noexcept { return name_; }
    const Plan& plan() const noexcept { return *plan_; }
    bool is_stand_in() const noexcept { return id_ == no_id; }

    /// `UCS_OK` until the peer fails.
    Status status() const noexcept { return status_; }

    /// Whether it has failed, or will once its channels have been read to their ends.
    bool ending() const noexcept { return status_ != UCS_OK || leaving_ != UCS_OK; }

    // The lane; see peer_lane.cpp.

    uct::Channel& channel() const noexcept { return *channel_; }

    /// Makes a channel the lane. Both throw `std::bad_alloc`, and then have changed nothing.
    void use(uct::Channel& channel);

    /// Gets a stand-in's endpoint and operations, and pairs that endpoint with `partner`.
    void take_over(Peer& stand_in, std::uint32_t partner);

    /// An endpoint handles its failure.
    void guard() noexcept;

    /// Connects without waiting for something to send.
    void connect_now() noexcept;

    /// A channel of its has brought its hello, and so works.
    void on_hello(uct::Channel& channel) noexcept;

    /// Gives the status to `fail` with, if that was the end.
    std::optional<Status> lose(uct::Channel& channel, Status status) noexcept;

    // Sending.

    /// Whether a message may skip the queues and go straight to the channel.
    bool clear_to_send() const noexcept { return credit.ample() && !scheduled(); }

    /// Sends one message, whose payload `fill` writes and sizes. False if there is no room.
    template <wire::Header Header, class Fill>
    bool try_send(const Header& header, std::size_t capacity, Fill&& fill) noexcept {
        ucs::profile::Span profiled(steps::of(Header::kind).sending, capacity);
        const bool sent = (greeted_ || greet()) && send_now(header, capacity, fill);
        if (!sent)
            profiled.discard();
        return sent;
    }

    /// The same for a payload that needs no packing.
    template <wire::Header Header>
    bool try_send_copy(const Header& header, ucs::Bytes payload) noexcept {
        ucs::profile::Span profiled(steps::of(Header::kind).sending, payload.size());
        const bool sent =
            (greeted_ || greet()) && channel_->send_copy(static_cast<uct::Kind>(Header::kind),
                                                         ucs::bytes_of(header), payload);
        if (!sent)
            profiled.discard();
        return sent;
    }

    template <wire::Header Header>
    bool try_send(const Header& header) noexcept {
        return try_send_control(Header::kind, ucs::bytes_of(header));
    }

    /// The same, once `clear_to_send` has said yes.
    template <wire::Header Header, class Fill>
    [[gnu::always_inline]] bool send_now(const Header& header, std::size_t capacity,
                                         Fill&& fill) noexcept {
        const uct::Reservation room = channel_->reserve(sizeof header, capacity);
        if (!room) [[unlikely]]
            return false;
        const std::size_t size = fill(room.payload);
        std::memcpy(room.header, &header, sizeof header);
        channel_->commit(static_cast<uct::Kind>(Header::kind), sizeof header, size);
        return true;
    }

    /// Sends the next of `data` from where it lies. Only if the lane gathers.
    template <wire::Divisible Header>
    bool try_send_from(const Header& header, Cursor& data) noexcept {
        return (greeted_ || greet()) && send_from(*channel_, *traffic, header, data, SIZE_MAX) != 0;
    }

    /// The same on any of the peer's channels that has been greeted. Gives the bytes sent.
    template <wire::Divisible Header>
    static std::size_t send_from(uct::Channel& channel, Traffic& counts, const Header& header,
                                 Cursor& data, std::size_t limit) noexcept {
        ucs::profile::Span profiled(steps::of(Header::kind).sending, 0);
        const std::size_t size = channel.capabilities().gather->send_from(
            static_cast<uct::Kind>(Header::kind), ucs::bytes_of(header), data.next(limit));
        profiled.set_bytes(size);
        if (size == 0)
            profiled.discard();
        data.skip(size);
        counts.add(0, size);
        return size;
    }

    /// Sends now or later, and never fails or calls back.
    template <wire::Header Header>
    void send_control(const Header& header) noexcept {
        send_control(Header::kind, ucs::bytes_of(header));
    }

    // Requests.

    /// Makes the request depend on this peer, so that it ends if the peer fails. If that has
    /// happened already, ends it and returns false.
    bool attach(Request& request) noexcept;

    /// Runs an attached request's `advance` behind all earlier messages, at once if it can.
    void queue_message(Request& request) noexcept;

    /// Puts requests that were taken out of that queue back, at its front.
    void resume_messages(ucs::List<Request, InQueue>& requests) noexcept;

    /// Runs it during progress, behind all earlier data.
    void queue_data(Request& request) noexcept;

    /// The same for a request that runs no client code, behind all earlier such.
    void queue_reply(Request& request) noexcept;

    /// For the progress thread: sends and counts some of the control messages, the replies, and the
    /// one-sided operations that the client has let go of. True if none is left.
    bool send_in_background(unsigned& count) noexcept;

    /// The one way that an attached request ends.
    void finish(Request& request, Status status) noexcept;

    /// Ends a send whose last bytes have been committed, once they can't die with this process.
    void finish_sent(Request& request) noexcept {
        if (holds_unsent()) [[unlikely]]
            finish_when_departed(request);
        else
            finish(request, UCS_OK);
    }

    bool holds_unsent() noexcept {
        return waits_for_departure() && (!departures.empty() || !paths.has_sent_all());
    }

    /// An acknowledgement would cost each send a round trip, and matters only if a packet is lost
    /// and this process dies before it is repeated. So only those who outlive a death wait for it.
    bool waits_for_departure() const noexcept {
        const uct::Attributes& lane = plan_->lane;
        return lane.durability != uct::Durability::at_commit &&
               (lane.durability != uct::Durability::when_acknowledged || guarded ||
                uct::is_connecting(*channel_));
    }

    void finish_when_departed(Request& request) noexcept;

    /// Runs its `advance` once all that has been committed so far has left this host.
    void queue_departure(Request& request) noexcept;

    /// Gives an attached request a name on the wire, in place of any that it had. False if
    /// there is no memory for that now.
    bool name(Request& request) noexcept;
    void unname(Request& request) noexcept;

    /// The request of this peer's that has the name, if any.
    Request* find(ucs::SlotId id, bool sending) const noexcept;

    void wake() noexcept {
        if (uct::SharedMemory* shared = channel_->capabilities().shared_memory)
            shared->wake_peer();
    }
    void expect_more() noexcept {
        if (uct::TransmitQueue* queue = channel_->capabilities().transmit_queue)
            queue->expect_more();
    }

    bool has_queued_messages() const noexcept { return !messages_.empty(); }
    bool has_queued_data() const noexcept { return !data_.empty(); }
    bool has_queued_replies() const noexcept { return !replies_.empty(); }
    bool has_requests() const noexcept { return !requests_.empty(); }

    /// Oldest first.
    const ucs::List<Request, OfPeer>& requests() const noexcept { return requests_; }

    /// Ends what was posted on an endpoint, and so empties the list.
    void end_requests(ucs::List<EndpointLink>& doomed, Status status) noexcept;
    void end_all_requests(Status status) noexcept;

    /// Puts it on the list that a flush of the worker goes through.
    void note_unflushed() noexcept;

    // Failure.

    /// Stops listening to the peer now, and fails it during progress.
    void condemn(Status status, std::string_view reason) noexcept;

    /// Takes the peer off its worker's lists.
    void retire() noexcept;

    /// The one way that a peer ends: each request ends exactly once, and each endpoint is told.
    void fail(Status status) noexcept;

    /// The same, for a caller that has logged the cause.
    void fail_explained(Status status) noexcept {
        loss_reported_ = true;
        fail(status);
    }

    /// As the worker goes away: sends what acknowledgements it can, and cancels the rest.
    bool flush_acknowledgements() noexcept;
    void shut_down() noexcept;

    SendCredit credit;
    Traffic* traffic = nullptr;
    ReceiveCredit incoming;
    Assembly assembly;
    OneSidedState one_sided;
    bool channels_unflushed = false;

    /// Rendezvous state; see proto/rendezvous.hpp.
    struct {
        std::size_t open_offers = 0;
        std::uint64_t fragments_received = 0;
        unsigned presumed_away = 0;
        Traffic* bulk_traffic = nullptr;
        uct::Channel* offered_on = nullptr; ///< the peer's lane, where its windows are good
    } rendezvous;

    /// Active messages that wait for their turn; see proto/am_receive.cpp.
    struct {
        ucs::List<HeldMessage> waiting;
        bool delivering = false;
    } active_messages;

    /// Open endpoints by ordinal. Our nth endpoint to the peer pairs with its nth to us.
    std::map<std::uint32_t, Endpoint*> endpoints;
    std::uint32_t next_ordinal = 0;
    bool guarded = false; ///< some endpoint has asked for peer error handling

    Paths paths{*this};
    Departures departures;
    Streams streams;
    std::uint64_t socket_handler = 0; ///< a stand-in's, in the connection manager

private:
    ucs::Arbiter::Step serve() noexcept override;
    bool greet() noexcept;
    void send_control(wire::Kind kind, ucs::Bytes header) noexcept;
    bool try_send_control(wire::Kind kind, ucs::Bytes header) noexcept;
    bool send_queued_control() noexcept;
    void review_endpoints() noexcept;
    void go_on_connecting() noexcept;
    void change_lane(uct::Channel& channel) noexcept;
    std::optional<Status> lose_attempt(const uct::Channel& channel) noexcept;
    std::optional<Status> lose_connection(const uct::Channel& channel, Status status) noexcept;
    void do_without(uct::Channel& channel) noexcept;
    void schedule() noexcept;
    void end_one_sided(const Request& request, Status status) noexcept;
    void stop_sending(Status status) noexcept;
    void report_loss() noexcept;

    uct::Channel* channel_;
    Worker& worker_;
    const Plan* plan_;
    std::uint64_t id_;
    std::string name_;

    Status status_ = UCS_OK;
    Status leaving_ = UCS_OK; ///< why a channel was lost
    bool greeted_ = false;
    bool connecting_ = false; ///< it is to stay on the backlog until its lane has connected
    unsigned turn_ = 0;
    bool failed_ = false;
    bool loss_reported_ = false;

    ucs::List<ControlMessage> control_;
    ucs::List<Request, InQueue> messages_;
    ucs::List<Request, InQueue> data_;
    ucs::List<Request, InQueue> replies_;
    ucs::List<Request, OfPeer> requests_;
};

} // namespace weft::ucp
