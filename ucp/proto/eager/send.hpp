#pragma once

#include "ucp/core/fragments.hpp"

namespace weft::ucp::eager {

/// A message that is sent without asking the receiver: a first fragment, which is the subclass's,
/// and then `wire::More` until all has gone.
class Send : public Operation {
public:
    static constexpr RequestKind kind = RequestKind::eager_send;

    bool advance() noexcept final;
    void abandon() noexcept final;
    const char* awaits() const noexcept final {
        return stage_ == Stage::sent && awaits_match_ ? "the peer to receive it" : nullptr;
    }

    /// The receiver has matched a synchronous send.
    void on_matched() noexcept;

protected:
    /// A synchronous send ends only once it has been matched.
    explicit Send(bool synchronous) noexcept : awaits_match_(synchronous) {}
    ~Send() = default;

    bool awaits_match() const noexcept { return awaits_match_; }

    /// Whether a message that is long enough for rendezvous should be sent this way all the same.
    /// If so, it leaves whole inside the call, and neither side waits for the other.
    bool stays_eager() noexcept;

    template <wire::Header Header>
    Fragment send_next(const Header& header) noexcept {
        return send_fragment(request(), header, ring_only_);
    }

    /// An `advance` that sends the first fragment, and then calls `after`.
    virtual bool send_first() noexcept = 0;

    /// Goes on after a fragment has been sent. It may end the request.
    void after(Fragment fragment) noexcept;

private:
    /// first → rest → sent, or first → sent. An abandoned message also goes to `sent`.
    enum class Stage : std::uint8_t { first, rest, sent };

    Stage stage_ = Stage::first;
    bool awaits_match_;
    bool ring_only_ = false; ///< by `uct::SharedMemory::prefers_ring`
};

/// A long message has come from the peer, by any protocol.
void note_inflow(Peer& peer, std::size_t length) noexcept;

void on_matched(Peer& peer, const wire::Matched& header) noexcept;

} // namespace weft::ucp::eager
