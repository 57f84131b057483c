#pragma once

#include "ucp/core/request_pool.hpp"
#include "ucp/wire/messages.hpp"
#include "ucs/arbiter.hpp"

namespace weft::ucp {

/// A header without a payload that found no room, and waits for its turn.
struct ControlMessage : ucs::ListHook<> {
    wire::Kind kind{};
    std::uint8_t size = 0;
    std::byte header[uct::max_header]{};
};

/// What waits to be sent to one peer. It is a part of that `Peer`, and is on the worker's backlog
/// while anything waits. It owns its control messages, and only lists the requests, which are
/// attached to the peer.
///
/// Control messages go first, so that nothing can hold up an acknowledgement. Three queues of
/// requests then take turns: the client's messages, in their order; rendezvous data; and replies to
/// the peer's one-sided operations. The first request of a queue is served by `Operation::advance`.
class SendQueues final : public ucs::Arbiter::Group {
public:
    explicit SendQueues(Peer& peer) noexcept : peer_(peer) {}

    /// Has the worker's backlog serve the peer.
    void schedule() noexcept;

    /// Sends the header now, or queues it, and runs no callback. The header is dropped if the peer
    /// has failed, and the peer is condemned if there is no memory to queue it.
    void send_control(wire::Kind kind, ucs::Bytes header) noexcept;

    /// Advances a request behind all earlier messages, at once if it can.
    void push_message(Request& request) noexcept;

    /// Advances it during progress, behind all earlier data.
    void push_data(Request& request) noexcept;

    /// The same for a request that runs no client code, behind all earlier such.
    void push_reply(Request& request) noexcept;

    bool has_messages() const noexcept { return !messages_.empty(); }
    bool has_data() const noexcept { return !data_.empty(); }
    bool has_replies() const noexcept { return !replies_.empty(); }

    /// Takes the first of the messages aside, so that others can pass it, until `resume_stalled`.
    void stall(Request& request) noexcept { stalled_.push_back(request); }

    /// The same for one that must not pass those, if there are any. False if there are none.
    bool stall_behind_others(Request& request) noexcept;
    void resume_stalled() noexcept;

    /// Advances a request once all that has been committed so far is safe from this process's
    /// death. Its `advance` then has to take it off the list.
    void await_transmission(Request& request) noexcept;
    bool awaits_transmission() const noexcept { return !marked_.empty() || !unmarked_.empty(); }

    /// Advances those whose bytes are safe by now. True if there were any.
    bool settle_transmissions() noexcept;

    /// For the progress thread: sends and counts some of the control messages, the replies, and the
    /// messages that run in the background. True if none is left.
    bool send_in_background(unsigned& count) noexcept;

    /// Sends the control messages that there is room for. True if none is left.
    bool flush_control() noexcept;
    void drop_control() noexcept;

    /// Gets the messages of a stand-in, which has sent nothing.
    void take_over(SendQueues& stand_in) noexcept { messages_.splice(stand_in.messages_); }

private:
    using Queue = ucs::List<Request, InQueue>;

    ucs::Arbiter::Step serve() noexcept override;
    bool send_queued_control() noexcept;

    Peer& peer_;
    unsigned turn_ = 0;
    ucs::List<ControlMessage> control_;
    Queue messages_;
    Queue data_;
    Queue replies_;
    Queue stalled_;

    // Requests await transmission in two batches: one for the channels to pass the marks that were
    // set behind it, and the next for its turn. So later traffic can't hold one up for ever.
    Queue marked_;
    Queue unmarked_;
};

} // namespace weft::ucp
