#include "ucp/proto/rma/recallable.hpp"

#include "ucp/core/worker_core.hpp"
#include "ucp/proto/rma/flush.hpp"

namespace weft::ucp::rma {

namespace {

using namespace std::chrono_literals;
using Offer = uct::Recall::Offer;
using Outcome = uct::Recall::Outcome;
using Step = ucs::Arbiter::Step;

// A polling target reads a message well within this time.
constexpr ucs::Duration reading_time = 3us;

// A target gets about the time of one system call more for each further message.
constexpr ucs::Duration time_per_message = 1us;
constexpr std::size_t bytes_per_message_time = 4 * ucs::KiB;
constexpr std::size_t most_timed_messages = 128;

constexpr unsigned shortest_backoff = 8;
constexpr unsigned longest_backoff = 1024;

uct::Recall& channel_of(const Peer& peer) noexcept {
    return *peer.lane.channel().capabilities().recall;
}

void watch(Peer& peer) noexcept {
    RecallState& state = *state_of(peer).recall;
    if (state.scheduled())
        return;
    state.deadline = ucs::never;
    peer.worker().schedule(state);
}

/// Does recalled messages by single copy. The gets end only after the recall, since their callbacks
/// may send.
class Replay final : public uct::Recall::Handler {
public:
    explicit Replay(Peer& peer) noexcept : peer_(peer) {}

    bool on_recalled(const uct::Message& message) noexcept override {
        if (message.kind == static_cast<uct::Kind>(wire::Kind::put)) {
            const auto put = ucs::read_as<wire::Put>(message.header);
            const uct::Region source{const_cast<std::byte*>(message.payload.data()), 0,
                                     message.payload.size()};
            return put && copy(uct::Direction::write, source, put->region, put->address);
        }
        const auto header = ucs::read_as<wire::Get>(message.header);
        const auto* get = header ? peer_.find<Access>(header->receive) : nullptr;
        if (get == nullptr)
            return true;
        if (!copy(uct::Direction::read, get->data().region(), get->what().region,
                  get->what().address))
            return false;
        state_of(peer_).recall->recalled_gets.push_back(get->request());
        watch(peer_);
        return true;
    }

private:
    bool copy(uct::Direction direction, const uct::Region& local, RegionId region,
              std::uint64_t address) const noexcept {
        const RemoteKey* key = state_of(peer_).recall->find_key(region);
        uct::RemoteAccess* access = peer_.lane.channel().remote_access();
        if (key == nullptr || !key->memory.is_open() || access == nullptr ||
            local.length > max_recallable)
            return false;
        static_assert(max_recallable < uct::Assistance::least_shared_transfer);
        uct::Completion unused{};
        return access->transfer(direction, local, address, {}, unused) == uct::done;
    }

    Peer& peer_;
};

/// A get whose question can be recalled. It ends with the answer, or in `recalled_gets`.
class RecallableGet final : public Access {
public:
    explicit RecallableGet(const Description& what) noexcept : Access(what) {}

    void on_sent() noexcept {
        trace("messages");
        loosen(Order::unordered);
        ++state_of(peer()).recall->gets;
    }

private:
    bool advance() noexcept override {
        finish(UCS_OK);
        return true;
    }

    void release(Status status) noexcept override {
        RecallState& state = *state_of(peer()).recall;
        --state.gets;
        if (state.direct_left == 0)
            state.backoff /= 2;
        Access::release(status);
    }
};

/// A put whose message can be recalled. It ends as soon as that is sent.
class RecallablePut final : public Access {
public:
    explicit RecallablePut(const Description& what) noexcept : Access(what) {}

    void on_sent() noexcept {
        trace("messages");
        finish(UCS_OK);
    }
};

template <class Condition>
bool happens_soon(Condition&& condition) noexcept {
    for (const ucs::Time deadline = ucs::now() + reading_time; !condition();)
        if (ucs::now() >= deadline)
            return false;
    return true;
}

/// It runs no callback, and so ends no flush.
Outcome recall(Peer& peer) noexcept {
    Replay replay(peer);
    const Outcome outcome = channel_of(peer).recall(replay);
    if (outcome != Outcome::being_read) {
        RecallState& state = *state_of(peer).recall;
        state.backoff = std::clamp(2 * state.backoff, shortest_backoff, longest_backoff);
        state.direct_left = state.backoff;
        state.puts_unread = state.puts_unread && outcome == Outcome::some;
    }
    return outcome;
}

bool may_send(const Peer& peer, const RemoteKey& key, std::size_t length) noexcept {
    const PeerState& state = state_of(peer);
    return state.recall->direct_left == 0 && key.memory.is_known_to_peer &&
           state.fence_waiters == 0 && state.confirmed >= state.recall->last_unrecallable &&
           peer.status() == UCS_OK && !peer.ending() &&
           length <= channel_of(peer).worthwhile_length();
}

/// A target that is merely behind makes room sooner than a system call would end.
template <wire::Header Header>
[[gnu::noinline]] Offer send_when_room(Peer& peer, const Header& header,
                                       ucs::Bytes payload) noexcept {
    Offer offer = Offer::no_room;
    if (!happens_soon([&] {
            offer = peer.lane.try_send_recallable(header, payload);
            return offer != Offer::no_room;
        }))
        recall(peer);
    return offer;
}

template <wire::Header Header>
bool send(Peer& peer, const RemoteKey& key, const Header& header, ucs::Bytes payload,
          std::size_t length) noexcept {
    Offer offer = peer.lane.try_send_recallable(header, payload);
    if (offer == Offer::no_room) [[unlikely]]
        offer = send_when_room(peer, header, payload);
    if (offer != Offer::sent)
        return false;
    RecallState& state = *state_of(peer).recall;
    state.keep_key(key);
    state.untimed += 1 + length / bytes_per_message_time;
    watch(peer);
    return true;
}

/// If it fails half way, the caller puts all of the bytes another way.
bool send_put(Peer& peer, const RemoteKey& key, std::uint64_t address, ucs::Bytes bytes) noexcept {
    const std::size_t most = peer.lane.plan().attributes.max_payload;
    for (std::size_t done = 0; done < bytes.size(); done += most) {
        const ucs::Bytes part = bytes.subspan(done, std::min(most, bytes.size() - done));
        if (!send(peer, key, wire::Put{key.region, address + done}, part, part.size()))
            return false;
        ++state_of(peer).sent;
        state_of(peer).recall->puts_unread = true;
        peer.note_unflushed();
    }
    peer.lane.traffic().add(1, bytes.size());
    return true;
}

/// Whether all that a flush or a fence waits for has been done.
bool has_done_awaited(const Peer& peer) noexcept {
    const RecallState& state = *state_of(peer).recall;
    return state.gets == 0 && (!state.puts_unread || channel_of(peer).has_read(state.awaited_mark));
}

Step keep_to_deadline(Peer& peer) noexcept {
    RecallState& state = *state_of(peer).recall;
    const ucs::Time now = ucs::now();
    if (state.deadline == ucs::never) {
        const auto messages = std::min(std::exchange(state.untimed, 0), most_timed_messages);
        state.timed_mark = channel_of(peer).mark();
        state.deadline = now + reading_time + static_cast<int>(messages) * time_per_message;
    }
    if (now < state.deadline)
        return Step::blocked;
    state.deadline = ucs::never;
    const bool is_awaited = state.awaited > state_of(peer).confirmed;
    if (channel_of(peer).has_read(state.timed_mark)) {
        state.puts_unread = state.puts_unread && state.untimed != 0;
        // Later operations could keep a flush waiting for ever.
        if (is_awaited && state.untimed != 0)
            send_confirm(peer);
        return Step::blocked;
    }
    const Outcome outcome = recall(peer);
    if (outcome == Outcome::all || !state.recalled_gets.empty())
        return Step::worked;
    // The target has to do the rest. It may be stopped, which must not hold up a close.
    if (end_closing_flush(peer))
        return Step::worked;
    if (outcome == Outcome::being_read)
        return Step::blocked;
    if (is_awaited)
        send_confirm(peer);
    return Step::idle;
}

} // namespace

bool is_recallable(const Peer& peer, const RemoteKey& key, std::size_t length) noexcept {
    // The first access goes through `start_recallable`, which knows that single copy could do it.
    return state_of(peer).recall && length - 1 < max_recallable && key.peer_id == peer.id() &&
           key.memory.mapped == nullptr && key.memory.is_open() && may_send(peer, key, length);
}

bool try_put_recallable(Peer& peer, const RemoteKey& key, std::uint64_t address,
                        ucs::Bytes bytes) noexcept {
    return state_of(peer).gets == 0 && is_recallable(peer, key, bytes.size()) &&
           key.extent.allows(address, bytes.size(), remote_write) &&
           send_put(peer, key, address, bytes);
}

bool start_recallable(Request& request, const Description& what, const RemoteKey& key) noexcept {
    Peer& peer = *request.peer;
    const Cursor& data = request.data;
    if ((!what.is_listed && (data.length() > max_recallable || !data.contiguous())) ||
        peer.lane.channel().capabilities().recall == nullptr)
        return false;
    if (!state_of(peer).recall)
        state_of(peer).recall.reset(new (std::nothrow) RecallState(peer, state_of(peer).sent));
    if (!state_of(peer).recall)
        return false;
    // A list holds the elements that could not go this way. Each counts as an operation.
    if (what.is_listed || !may_send(peer, key, data.length())) {
        unsigned& direct_left = state_of(peer).recall->direct_left;
        direct_left -= static_cast<unsigned>(
            std::min<std::size_t>(direct_left, what.is_listed ? data.region().pieces : 1));
        return false;
    }
    if (what.is_put()) {
        if (!send_put(peer, key, what.address, request.data.next_bytes(data.length())))
            return false;
        request.start<RecallablePut>(what).on_sent();
        return true;
    }
    if (!peer.ensure_id(request) ||
        !send(peer, key,
              wire::Get{what.region, what.address, request.attachment.id, data.length(), 0}, {},
              data.length()))
        return false;
    peer.lane.traffic().add(1, 0);
    request.start<RecallableGet>(what).on_sent();
    return true;
}

void settle_recallable(Peer& peer) noexcept {
    PeerState& state = state_of(peer);
    if (!state.recall)
        return;
    if (state.recall->puts_unread && !peer.ending()) {
        const uct::Recall& channel = channel_of(peer);
        if (happens_soon([&] { return channel.has_read(channel.mark()); }))
            state.recall->puts_unread = false;
        else
            recall(peer);
    }
    if (!state.recall->puts_unread && state.flushes.empty() && can_confirm_alone(state))
        state.note_confirmed(state.sent);
}

void await_reading(Peer& peer) noexcept {
    PeerState& state = state_of(peer);
    assert(can_confirm_alone(state));
    if (std::exchange(state.recall->awaited, state.sent) == state.sent || peer.ending())
        return;
    state.recall->awaited_mark = channel_of(peer).mark();
    watch(peer);
}

Step RecallState::serve() noexcept {
    const PeerState& state = state_of(peer);
    if (peer.status() != UCS_OK || peer.ending())
        return Step::idle;
    if (Request* get = recalled_gets.first()) {
        get->operation().advance();
        return Step::worked;
    }
    if (awaited > state.confirmed && has_done_awaited(peer)) {
        puts_unread = puts_unread && awaited != state.sent;
        if (direct_left == 0)
            backoff /= 2;
        confirm_alone(peer, awaited);
        return Step::worked;
    }
    if (puts_unread || gets != 0)
        return keep_to_deadline(peer);
    untimed = 0;
    return Step::idle;
}

} // namespace weft::ucp::rma
