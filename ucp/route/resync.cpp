#include "ucp/route/resync.hpp"

namespace weft::ucp {

namespace {

using State = Paths::Path::State;

// Both are far more than the channels that a peer has at one time.
constexpr std::size_t most_ended = 1024;
constexpr std::size_t most_questions = 4096;

// Bytes that this host has acknowledged are there to be read, unless a proxy acknowledged them.
constexpr int timeouts_for_acknowledged_bytes = 20;

bool is_in_doubt(const Paths::Path& path) noexcept {
    return path.journal && path.journal->is_in_doubt;
}

void note_heard(const uct::Channel& channel) noexcept {
    if (Journal* journal = Journal::of(channel))
        journal->heard = true;
}

} // namespace

void Resync::abandon(Path& path, std::string_view reason) {
    if (path.state != State::in_use)
        return;
    paths_.start_journal(path);
    std::list<Loss> loss(1);
    loss.front().channel = path.channel->attributes().label();
    loss.front().peer = path.channel->describe_peer();
    paths_.abandon(path);
    MessageLog& log = path.journal->log;
    path.journal->awaited = reason.empty() ? log.end() : log.begin();
    if (!path.greeted)
        return;
    loss.front().notice = {path.number, reason.empty(), path.journal->awaited};
    loss.front().log = std::exchange(log, {});
    loss.front().reason = reason;
    loss.front().was_lane = path.channel == &paths_.lane();
    losses_.splice(losses_.end(), loss);
    ++edition_;
}

void Resync::note_ended(const wire::Received& answer) {
    if (answer.channel == wire::ChannelNumber::none)
        return;
    ended_.push_back(answer);
    if (ended_.size() > most_ended) {
        forgotten_ = std::max(forgotten_, ended_.front().channel);
        ended_.erase(ended_.begin());
    }
}

void Resync::forget(Path& path) {
    std::erase_if(questions_, [&](const Question& each) { return each.from == path.channel; });
    ++edition_; // An answer may have been on its way through this channel.
    if (path.journal && path.state != State::severed)
        note_ended({path.theirs, 0, path.channel->received, path.journal->awaited});
}

bool Resync::has_written_off(wire::ChannelNumber number) const noexcept {
    return number <= forgotten_ ||
           std::ranges::find(ended_, number, &wire::Received::channel) != ended_.end();
}

void Resync::sever(Path& path) {
    assert(path.state != State::in_use);
    if (path.state == State::severed)
        return;
    note_ended({path.theirs, 0, path.channel->received, path.journal->awaited});
    path.state = State::severed;
    path.channel->user = nullptr;
    path.recovery().sever();
}

Paths::Path* Resync::find_theirs(wire::ChannelNumber number) const noexcept {
    for (Path& path : paths_.all())
        if (path.theirs == number && path.state != State::severed)
            return &path;
    return nullptr;
}

void Resync::on_lost(uct::Channel& from, const wire::Lost& lost) {
    const bool is_forgotten =
        lost.channel <= forgotten_ && find_theirs(lost.channel) == nullptr &&
        std::ranges::find(ended_, lost.channel, &wire::Received::channel) == ended_.end();
    if (lost.channel == wire::ChannelNumber::none || is_forgotten ||
        questions_.size() == most_questions)
        throw ucs::Error(UCS_ERR_IO_ERROR, "it asked about a channel that it never had");
    if (std::ranges::none_of(questions_, [&](const Question& each) {
            return each.from == &from && each.lost.channel == lost.channel;
        }))
        questions_.push_back({&from, lost});
    note_heard(from);
}

void Resync::on_received(uct::Channel& from, const wire::Received& received) {
    note_heard(from);
    const auto loss = std::ranges::find_if(losses_, [&](const Loss& each) {
        return each.notice.channel == received.channel && !each.answered;
    });
    if (loss == losses_.end())
        return;
    if (received.position < loss->log.begin())
        throw ucs::Error(UCS_ERR_CONNECTION_RESET,
                         "{} was lost with messages that can't be sent again, as a proxy had "
                         "acknowledged them or memory had run out",
                         loss->channel);
    loss->log.drop_until(received.position);
    replay_.prepend(loss->log);
    loss->answered = true;
    for (Path& path : paths_.all())
        if (path.number == received.channel && path.journal)
            path.journal->sever_at = received.awaited;
}

void Resync::age_questions(ucs::Duration step, ucs::Duration timeout) noexcept {
    for (Question& question : questions_) {
        question.age += step;
        question.overdue =
            question.age >=
            timeout * (question.lost.planned != 0 ? 1 : timeouts_for_acknowledged_bytes);
    }
}

std::optional<wire::Received> Resync::answer_to(const Question& question) {
    const wire::Lost& lost = question.lost;
    if (Path* path = find_theirs(lost.channel)) {
        if (!path->journal)
            throw ucs::Error(UCS_ERR_CONNECTION_RESET, "it has lost a channel that is needed");
        abandon(*path, lost.planned != 0 ? "" : "the peer gets no answer there");
        const std::uint64_t received = path->channel->received;
        if (received < lost.awaited && !question.overdue)
            return std::nullopt;
        // All has come, and the channel stays until our own messages have got through it too.
        if (received >= lost.awaited && lost.planned != 0)
            return wire::Received{lost.channel, 0, received, path->journal->awaited};
        sever(*path);
    }
    if (!has_written_off(lost.channel)) {
        // Its hello is waiting to be read, if this host has acknowledged anything.
        if (lost.awaited != 0 && !question.overdue)
            return std::nullopt;
        note_ended({lost.channel, 0, 0, wire::Received::unknown});
    }
    const auto answer = std::ranges::find(ended_, lost.channel, &wire::Received::channel);
    if (answer == ended_.end())
        throw ucs::Error(UCS_ERR_IO_ERROR, "it asked about a channel that it never had");
    return *answer;
}

// An abandoned channel gets the notices too, past its journal: it may be the first to return.
void Resync::tell(Path& path) noexcept {
    if (!path.journal || path.journal->told == edition_ || !path.greeted ||
        path.state == State::severed || uct::is_connecting(*path.channel))
        return;
    uct::Channel& outlet = path.state == State::in_use ? *path.channel->outlet : *path.channel;
    for (const Loss& loss : losses_)
        if (!loss.answered && !outlet.send_copy(static_cast<uct::Kind>(wire::Lost::kind),
                                                ucs::bytes_of(loss.notice), {}))
            return;
    path.journal->told = edition_;
}

void Resync::exchange() {
    for (std::size_t i = 0; i < questions_.size();) {
        const Question question = questions_[i];
        const std::optional<wire::Received> answer = answer_to(question);
        // The peer asks on every channel, so one that this side has abandoned needs no answer.
        if (answer && (paths_.find(*question.from)->state != State::in_use ||
                       (paths_.greet(*question.from) && send_on(*question.from, *answer))))
            questions_.erase(questions_.begin() + static_cast<std::ptrdiff_t>(i));
        else
            ++i;
    }
    for (Path& path : paths_.all()) {
        if (path.state == State::abandoned && path.channel->received >= path.journal->sever_at)
            sever(path);
        tell(path);
    }
}

bool Resync::is_lane_settled() const noexcept {
    return std::ranges::none_of(losses_,
                                [](const Loss& loss) { return loss.was_lane && !loss.answered; }) &&
           std::ranges::none_of(paths_.all(), is_in_doubt);
}

bool Resync::replay_next() {
    while (!replay_.empty() && wire::is_tied_to_channel(replay_.front().kind))
        replay_.drop_front(replay_.front().payload.length);
    if (replay_.empty()) {
        replay_.clear();
        return false;
    }
    uct::Channel& lane = *paths_.lane().outlet;
    auto [kind, header, payload] = replay_.front();
    if (const std::size_t most = lane.attributes().max_payload; payload.length > most) {
        if (!wire::is_divisible(kind))
            throw ucs::Error(UCS_ERR_CONNECTION_RESET,
                             "a message of {} bytes was lost with its lane, and doesn't fit {}; "
                             "give both processes the same segment sizes",
                             payload.length, lane.attributes().label());
        payload.length = most - most % wire::cutting_grain;
    }
    const uct::Reservation room = lane.reserve(header.size(), payload.length);
    if (!room)
        return false;
    payload.copy_to(room.payload);
    std::ranges::copy(header, room.header);
    lane.commit(kind, header.size(), payload.length);
    replay_.drop_front(payload.length);
    return true;
}

std::optional<Resync::Loss> Resync::take_answered() noexcept {
    const auto found = std::ranges::find(losses_, true, &Loss::answered);
    if (found == losses_.end())
        return std::nullopt;
    Loss loss = std::move(*found);
    losses_.erase(found);
    return loss;
}

bool Resync::has_anything_in_doubt() const noexcept {
    return std::ranges::any_of(losses_, [](const Loss& loss) { return !loss.log.empty(); }) ||
           std::ranges::any_of(paths_.all(), is_in_doubt);
}

bool Resync::is_busy() const noexcept {
    return !losses_.empty() || !questions_.empty() || !replay_.empty() ||
           std::ranges::any_of(paths_.all(), [](const Path& path) {
               return is_in_doubt(path) || (path.state == State::abandoned &&
                                            path.journal->sever_at != wire::Received::unknown);
           });
}

bool Resync::end_loans(const void* lender) noexcept {
    for (Loss& loss : losses_)
        loss.log.end_loans(lender);
    if (replay_.empty())
        return true;
    replay_.end_loans(lender);
    return !replay_.empty();
}

} // namespace weft::ucp
