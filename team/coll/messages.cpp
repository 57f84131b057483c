#include "team/coll/messages.hpp"

#include "ucs/log.hpp"

namespace weft::coll {

template <class Post>
void Messages::post(Rank peer, Post&& call) {
    if (tasks_.failure() != UCS_OK)
        return;
    // The entry comes first, so that no request is lost for want of memory.
    Pending& entry = pending_.emplace_back(Pending{nullptr, peer});
    entry.request = call();
    if (UCS_PTR_IS_PTR(entry.request))
        return;
    note_end(peer, UCS_PTR_RAW_STATUS(entry.request));
    pending_.pop_back();
}

void Messages::send(Rank to, ucs::Bytes data) {
    post(to, [&] { return messenger_.send(context_, to, data.data(), data.size()); });
}

void Messages::receive(Rank from, Span data) {
    post(from, [&] { return messenger_.receive(context_, from, data.data(), data.size()); });
}

void Messages::note_end(Rank peer, Status status) noexcept {
    ++ended_count_;
    if (status == UCS_ERR_MESSAGE_TRUNCATED) {
        truncated = true;
    } else if (status != UCS_OK && tasks_.failure() == UCS_OK) {
        WEFT_LOG(error, "a collective has failed, as did its message with rank {}: {}", peer,
                 ucs_status_string(status));
        tasks_.fail(status);
    }
}

bool Messages::have_ended() noexcept {
    for (; oldest_ < pending_.size(); ++oldest_) {
        const Status status = messenger_.test(context_, pending_[oldest_].request);
        if (status == UCS_INPROGRESS)
            return false;
        note_end(awaited(), status);
    }
    pending_.clear();
    oldest_ = 0;
    return true;
}

void Messages::cancel() const noexcept {
    for (const Pending& each : std::span(pending_).subspan(oldest_))
        messenger_.cancel(context_, each.request);
}

} // namespace weft::coll
