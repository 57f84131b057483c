#pragma once

#include "ucp/plan.hpp"
#include "ucp/proto/credit.hpp"
#include "ucp/proto/one_sided.hpp"
#include "ucp/request.hpp"
#include "ucp/traffic.hpp"
#include "ucs/arbiter.hpp"

#include <map>
#include <memory>

namespace weft::ucp {

class Endpoint;
class Worker;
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
                   public std::enable_shared_from_this<Peer> {
public:
    Peer(Worker& worker, std::uint64_t id, uct::Channel& channel);

    Worker& worker() const noexcept { return worker_; }
    std::uint64_t id() const noexcept { return id_; }
    const std::string& describe() const noexcept { return name_; }
    const Plan& plan() const noexcept { return plan_; }

    /// `UCS_OK` until the peer fails.
    Status status() const noexcept { return status_; }

    /// Only while the peer has not failed.
    uct::Channel& channel() const noexcept { return *channel_; }

    // Sending.

    /// Whether a message may skip the queues and go straight to the channel.
    bool clear_to_send() const noexcept { return credit.ample() && !scheduled(); }

    /// Sends one message, whose payload `fill` writes and sizes. False if there is no room.
    template <wire::Header Header, class Fill>
    bool try_send(const Header& header, std::size_t capacity, Fill&& fill) noexcept {
        return (greeted_ || greet()) && send_now(header, capacity, fill);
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

    /// Runs it during progress, behind all earlier data.
    void queue_data(Request& request) noexcept;

    /// The same for a request that runs no client code, behind all earlier such.
    void queue_reply(Request& request) noexcept;

    /// Sends some control messages and replies, and counts them. True if none is left.
    bool send_answers(unsigned& count) noexcept;

    /// The one way that an attached request ends.
    void finish(Request& request, Status status) noexcept;

    /// Gives an attached request a name on the wire, in place of any that it had. If there is no
    /// memory for that, ends it and returns false.
    bool name(Request& request) noexcept;
    void unname(Request& request) noexcept;

    /// The request of this peer's that has the name, if any.
    Request* find(ucs::SlotId id, bool sending) const noexcept;

    bool has_queued_data() const noexcept { return !data_.empty(); }
    bool has_queued_replies() const noexcept { return !replies_.empty(); }
    bool has_requests() const noexcept { return !requests_.empty(); }

    /// Ends everything that was posted on an endpoint as cancelled.
    void cancel_requests_of(std::uint32_t endpoint) noexcept;

    // Failure.

    /// Stops listening to the peer now, and fails it during progress.
    void condemn(Status status, std::string_view reason) noexcept;

    /// Takes the peer off its worker's lists.
    void retire() noexcept;

    /// The one way that a peer ends: each request ends exactly once, and each endpoint is told.
    void fail(Status status) noexcept;

    /// As the worker goes away: sends what acknowledgements it can, and cancels the rest.
    bool flush_acknowledgements() noexcept;
    void shut_down() noexcept;

    SendCredit credit;
    Traffic* traffic;
    ReceiveCredit incoming;
    Assembly assembly;
    OneSidedState one_sided;

    /// Rendezvous state; see proto/rendezvous.cpp.
    struct {
        std::size_t open_offers = 0;
        std::uint64_t fragments_received = 0;
        unsigned presumed_away = 0;
        Traffic* bulk_traffic = nullptr;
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

    std::vector<uct::Channel*> channels; ///< those whose `user` is this peer

private:
    ucs::Arbiter::Step serve() noexcept override;
    bool greet() noexcept;
    void send_control(wire::Kind kind, ucs::Bytes header) noexcept;
    bool try_send_control(wire::Kind kind, ucs::Bytes header) noexcept;
    bool send_queued_control() noexcept;
    void note_unflushed() noexcept;
    void end_one_sided(const Request& request, Status status) noexcept;
    void stop_sending(Status status) noexcept;
    void report_loss() noexcept;

    uct::Channel* channel_;
    Worker& worker_;
    const Plan& plan_;
    std::uint64_t id_;
    std::string name_;

    Status status_ = UCS_OK;
    bool greeted_ = false;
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
