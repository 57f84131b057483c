#include "ucp/core/send_queues.hpp"

#include "ucp/core/worker_core.hpp"

namespace weft::ucp {

namespace {

bool advance_first(ucs::List<Request, InQueue>& queue) noexcept {
    return !queue.empty() && queue.front().operation().advance();
}

} // namespace

void SendQueues::schedule() noexcept {
    if (!peer_.is_stand_in())
        peer_.worker().schedule(*this);
}

void SendQueues::send_control(wire::Kind kind, ucs::Bytes header) noexcept {
    if (peer_.status() != UCS_OK || (control_.empty() && peer_.lane.try_send_header(kind, header)))
        return;
    ControlMessage* message = peer_.worker().control_messages.make();
    if (message == nullptr) {
        peer_.condemn(UCS_ERR_NO_MEMORY, "out of memory for an acknowledgement");
        return;
    }
    message->kind = kind;
    message->size = static_cast<std::uint8_t>(header.size());
    std::memcpy(message->header, header.data(), header.size());
    control_.push_back(*message);
    schedule();
    peer_.note_unflushed();
}

bool SendQueues::send_queued_control() noexcept {
    ControlMessage& message = control_.front();
    if (!peer_.lane.try_send_header(message.kind, {message.header, message.size}))
        return false;
    message.unlink();
    peer_.worker().control_messages.destroy(message);
    return true;
}

bool SendQueues::flush_control() noexcept {
    while (!control_.empty() && send_queued_control()) {
    }
    return control_.empty();
}

void SendQueues::drop_control() noexcept {
    while (ControlMessage* message = control_.first()) {
        message->unlink();
        peer_.worker().control_messages.destroy(*message);
    }
}

void SendQueues::push_message(Request& request) noexcept {
    assert(request.peer == &peer_);
    messages_.push_back(request);
    // Only a request that is still being posted runs here: no callback can come of it.
    while (control_.empty() && messages_.first() == &request && !peer_.is_stand_in() &&
           request.operation().advance()) {
    }
    if (!messages_.empty())
        schedule();
}

void SendQueues::push_data(Request& request) noexcept {
    assert(request.peer == &peer_);
    data_.push_back(request);
    schedule();
}

void SendQueues::push_reply(Request& request) noexcept {
    assert(request.peer == &peer_);
    replies_.push_back(request);
    schedule();
}

bool SendQueues::stall_behind_others(Request& request) noexcept {
    if (stalled_.empty())
        return false;
    stall(request);
    return true;
}

void SendQueues::resume_stalled() noexcept {
    if (stalled_.empty())
        return;
    stalled_.splice(messages_);
    messages_.splice(stalled_);
    schedule();
}

void SendQueues::await_transmission(Request& request) noexcept {
    unmarked_.push_back(request);
    schedule();
}

bool SendQueues::settle_transmissions() noexcept {
    Paths& paths = peer_.lane.paths;
    bool any = false;
    // Twice, since the newer batch may have left too. A callback may add more.
    for (int round = 0; round < 2 && awaits_transmission() && !uct::is_connecting(paths.lane());
         ++round) {
        if (marked_.empty()) {
            marked_.splice(unmarked_);
            paths.mark();
        }
        if (!paths.has_sent_to_marks())
            break;
        Queue sent;
        sent.splice(marked_);
        while (advance_first(sent)) {
        }
        assert(sent.empty());
        any = true;
    }
    return any;
}

bool SendQueues::send_in_background(unsigned& count) noexcept {
    constexpr unsigned limit = 64;
    for (const unsigned end = count + limit; peer_.status() == UCS_OK && !peer_.is_stand_in();
         ++count) {
        const bool has_own = has_messages() && messages_.front().operation().runs_in_background();
        if (control_.empty() && replies_.empty() && !has_own)
            break;
        if (count == end)
            return false;
        const bool sent = !control_.empty()
                              ? send_queued_control()
                              : advance_first(replies_) || (has_own && advance_first(messages_));
        if (!sent)
            return false;
    }
    return true;
}

ucs::Arbiter::Step SendQueues::serve() noexcept {
    using Step = ucs::Arbiter::Step;
    if (peer_.status() != UCS_OK) {
        peer_.fail(peer_.status());
        return Step::idle;
    }
    if (peer_.lane.is_connecting()) [[unlikely]]
        peer_.lane.go_on_connecting();
    if (awaits_transmission() && settle_transmissions())
        return Step::worked;
    if (!control_.empty())
        return send_queued_control() ? Step::worked : Step::blocked;
    const std::array queues{&messages_, &data_, &replies_};
    Step step = peer_.lane.is_connecting() || awaits_transmission() ? Step::blocked : Step::idle;
    for (std::size_t i = 0; i < queues.size(); ++i) {
        turn_ = (turn_ + 1) % queues.size();
        if (advance_first(*queues[turn_]))
            return Step::worked;
        step = queues[turn_]->empty() ? step : Step::blocked;
    }
    return step;
}

} // namespace weft::ucp
