#pragma once

#include "ucp/route/paths.hpp"

namespace weft::ucp {

/// Makes up for lost channels to one peer, so that each message is delivered once and in order.
///
/// 1. A side **abandons** a channel: it freezes the journal, and says `wire::Lost` on all channels.
/// 2. The peer abandons that channel too, and reads what its host has acknowledged. It then severs
///    the channel, which fixes how much has arrived, and answers `wire::Received`.
/// 3. The first side sends the rest of the journal on its lane, ahead of anything new.
///
/// Each direction goes through this by itself, and any of these messages may be lost with a further
/// channel. Nothing here runs client code.
class Resync {
public:
    using Path = Paths::Path;

    /// A channel that this side has abandoned.
    struct Loss {
        wire::Lost notice;
        MessageLog log;
        std::string channel; ///< its label
        std::string peer;    ///< as that channel named it
        std::string_view reason;
        bool was_lane = false;
        bool answered = false;
    };

    explicit Resync(Paths& paths) noexcept : paths_(paths) {}

    /// The reason lasts for ever. With none, the channel works, and is left for a better one. Does
    /// nothing the second time. Throws `std::bad_alloc`, and then has changed nothing.
    void abandon(Path& path, std::string_view reason);

    /// The channel is about to be destroyed. Throws `std::bad_alloc`.
    void forget(Path& path);

    /// Whether the peer has been told that nothing came through the channel of this number.
    bool has_written_off(wire::ChannelNumber number) const noexcept;

    /// Ends an abandoned channel. It loses its `user`, so that what it still delivers is dropped.
    /// Throws `std::bad_alloc`.
    void sever(Path& path);

    /// Both throw `std::bad_alloc`, or a `ucs::Error` if the peer can't go on.
    void on_lost(uct::Channel& from, const wire::Lost& lost);
    void on_received(uct::Channel& from, const wire::Received& received);

    /// Counts time in which the owner has polled, after which a question gets its answer anyhow.
    void age_questions(ucs::Duration step, ucs::Duration timeout) noexcept;

    /// Sends the notices and answers that are due. Throws `std::bad_alloc`.
    void exchange();

    /// Whether the peer has said how much of the last lane it has, and no device is at work on a
    /// lost channel. Only then may another lane be used.
    bool is_lane_settled() const noexcept;

    /// Sends one message again, if there is any and the lane has room. Throws `ucs::Error` if it
    /// doesn't fit that lane.
    bool replay_next();

    /// Removes the oldest loss that has been answered.
    std::optional<Loss> take_answered() noexcept;

    void add_to_replay(MessageLog& messages) noexcept { replay_.prepend(messages); }
    bool has_replay() const noexcept { return !replay_.empty(); }
    bool has_anything_in_doubt() const noexcept;
    bool is_busy() const noexcept;

    /// As `MessageLog::end_loans`, for all that has been abandoned. False if something was dropped.
    bool end_loans(const void* lender) noexcept;

private:
    struct Question {
        uct::Channel* from;
        wire::Lost lost;
        ucs::Duration age{};
        bool overdue = false;
    };

    Path* find_theirs(wire::ChannelNumber number) const noexcept;
    void note_ended(const wire::Received& answer);
    std::optional<wire::Received> answer_to(const Question& question);
    void tell(Path& path) noexcept;

    Paths& paths_;
    std::list<Loss> losses_;
    MessageLog replay_;
    std::vector<Question> questions_;
    std::vector<wire::Received> ended_; ///< the answers for the peer's channels that have ended
    wire::ChannelNumber forgotten_{};   ///< the highest that has been dropped from those
    std::uint32_t edition_ = 0;         ///< changes whenever the notices have to be sent again
};

} // namespace weft::ucp
