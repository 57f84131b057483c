#pragma once

#include "ucp/datatype/cursor.hpp"
#include "ucp/route/journal.hpp"

#include <cassert>
#include <optional>
#include <string>

namespace weft::ucp {

class Peer;
struct Request;

/// What a request is doing. The folder named here defines the kind's `Operation`. Several classes
/// may share a kind, so `Request::as` and `Peer::find` may name only a class that all of them
/// derive from.
enum class RequestKind : std::uint8_t {
    none,               ///< It has not begun, or has ended.
    composite,          ///< core
    transmit_wait,      ///< core
    eager_send,         ///< proto/eager
    eager_receive,      ///< proto/eager
    rendezvous_send,    ///< proto/rendezvous
    rendezvous_receive, ///< proto/rendezvous
    stream_send,        ///< proto/stream
    stream_receive,     ///< proto/stream
    access,             ///< proto/rma: a put, a get or an atomic
    access_reply,       ///< proto/rma: the target's answer
    flush,              ///< proto/rma
    fence,              ///< proto/rma
    posted_receive,     ///< proto/tag
    deferred_match,     ///< proto/tag
    hangup,             ///< connect
    deferred_close,     ///< connect
};

/// A protocol's state for one request, and the table of operations by which the core drives that
/// request without knowing the protocol.
///
/// It lies inside its request, and no destructor runs. A subclass has a `kind`, and derives from
/// this class first. Once the request has ended, or `Request::start` has given it another
/// operation, this object is gone: a method returns right after either.
class Operation {
public:
    Request& request() const noexcept;
    Cursor& data() const noexcept;

    /// Only while the request is attached.
    Peer& peer() const noexcept;

    /// Takes one step while the request is first in one of its peer's queues; false if it has to
    /// wait. The request takes itself off the queue. For a request given to `WorkerCore::postpone`,
    /// it is called exactly once.
    virtual bool advance() noexcept {
        assert(!"this kind of request is never queued");
        return false;
    }

    /// Tells the peer that the request ends early, if the peer needs to know. A second call tells
    /// it nothing more.
    virtual void abandon() noexcept {}

    /// Gives back all that the operation holds, as the attached request ends with `status`.
    virtual void release(Status /*status*/) noexcept {}

    /// For `ucp_request_cancel`. Most kinds can't be cancelled, and go on.
    virtual void cancel() noexcept {}

    /// One of the peer's channels is about to be destroyed. False if the request can't go on.
    virtual bool survives_loss_of(uct::Channel& /*channel*/) noexcept { return true; }

    /// Whether the progress thread may advance it in the queue of messages.
    virtual bool runs_in_background() const noexcept { return false; }

    /// What it waits for, for people.
    virtual std::string describe() const;

    /// What the peer has to do before it can go on, if its kind doesn't say that.
    virtual const char* awaits() const noexcept { return nullptr; }

    /// That of a tagged send.
    virtual std::optional<std::uint64_t> tag() const noexcept { return std::nullopt; }

protected:
    Operation() = default;
    ~Operation() = default;

    /// `Peer::finish`, for this request.
    void finish(Status status) const noexcept;
};

/// The completion of something that an operation posts on a channel. It remembers the channel until
/// `Owner::on_completion` is called.
template <class Owner>
class Posted : public uct::Completion {
public:
    Posted() noexcept : uct::Completion{on_notify, nullptr} {}

    bool is_posted() const noexcept { return channel_ != nullptr; }
    bool is_posted_on(const uct::Channel& channel) const noexcept { return channel_ == &channel; }

    /// Records the status of the channel's call that was given this completion. True if it is
    /// `uct::posted`.
    bool note_result(uct::Channel& channel, Status status) noexcept {
        assert(!is_posted());
        channel_ = status == uct::posted ? &channel : nullptr;
        if (Journal* journal = Journal::of(channel))
            journal->note_access();
        return is_posted();
    }

    /// Does nothing unless it is posted.
    void cancel_posted() noexcept {
        if (is_posted())
            std::exchange(channel_, nullptr)->remote_access()->cancel(*this);
    }

private:
    static void on_notify(uct::Completion& completion, Status status) noexcept {
        static_cast<Posted&>(completion).channel_ = nullptr;
        static_cast<Owner&>(completion).on_completion(status);
    }

    uct::Channel* channel_ = nullptr;
};

} // namespace weft::ucp
