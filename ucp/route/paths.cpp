#include "ucp/route/paths.hpp"

#include "ucp/route/no_channel.hpp"
#include "ucs/host.hpp"

namespace weft::ucp {

namespace {

bool send_if_room(uct::Channel& outlet, const uct::Message& message) noexcept {
    return outlet.send_copy(message.kind, message.header, message.payload);
}

bool send_past_limit(uct::Channel& outlet, const uct::Message& message) noexcept {
    return outlet.take_over(message);
}

/// Takes over a channel's messages for another, which has a hello of its own.
class Forwarder final : public uct::Channel {
public:
    explicit Forwarder(uct::Channel& successor) noexcept : successor_(successor) {}

private:
    bool take_over(const uct::Message& message) noexcept override {
        return wire::is_tied_to_channel(message.kind) || successor_.outlet->take_over(message);
    }

    const uct::Attributes& attributes() const noexcept override { return successor_.attributes(); }
    std::string describe_peer() const override { return successor_.describe_peer(); }
    uct::Reservation reserve(std::size_t, std::size_t) noexcept override { return {}; }
    void commit(uct::Kind, std::size_t, std::size_t) noexcept override {}
    uct::Status flush(uct::Completion&) noexcept override { return uct::busy; }

    uct::Channel& successor_;
};

/// Whether a send may have to wait for it.
bool is_carrying(const Paths::Path& path) noexcept {
    return path.state == Paths::Path::State::in_use && !uct::is_connecting(*path.channel) &&
           path.channel->capabilities().transmit_queue != nullptr;
}

} // namespace

Paths::Paths(const LocalEnd& local, void* user, Owner& owner) noexcept
    : lane_(&no_channel()), outlet_(lane_), local_(local), user_(user), owner_(owner) {}

void Paths::set_lane(uct::Channel& channel) noexcept {
    lane_ = &channel;
    outlet_ = is_held() ? &no_channel() : channel.outlet;
}

void Paths::set_recovery(Recovery recovery) noexcept {
    // What was sent again lies behind the marks.
    if (std::exchange(recovery_, recovery) != Recovery::none && recovery == Recovery::none)
        mark();
    lost_unsent_ = lost_unsent_ && (closed_ || recovery != Recovery::none);
    set_lane(*lane_);
}

Paths::Path* Paths::find(const uct::Channel& channel) noexcept {
    const auto found = std::ranges::find(paths_, &channel, &Path::channel);
    return found != paths_.end() ? &*found : nullptr;
}

Paths::Path& Paths::add(uct::Channel& channel) {
    if (Path* known = find(channel))
        return *known;
    const uct::Attributes& attributes = channel.attributes();
    Path& path = paths_.emplace_back(
        Path{&channel, &local_.traffic[attributes.label()],
             attributes.bulk.empty() ? nullptr : &local_.traffic[attributes.bulk_label()]});
    channel.user = user_;
    if (local_.fails_over && channel.capabilities().recovery != nullptr)
        path.number = wire::ChannelNumber{++last_number_};
    if (uct::ConnectionControl* connection = channel.capabilities().connection;
        connection != nullptr && guarded_)
        connection->guard();
    return path;
}

void Paths::start_journal(Path& path) {
    if (path.journal || !path.can_fail_over())
        return;
    path.journal = std::make_unique<Journal>(*path.channel, owner_.watcher());
    path.channel->outlet = path.journal.get();
    set_lane(*lane_);
    if (session_ == 0)
        session_ = ucs::random_id();
}

RouteSearch& Paths::set_routes(const Address& address) {
    return *(search_ = std::make_unique<RouteSearch>(*this, address));
}

void Paths::disown() noexcept {
    set_lane(no_channel());
    for (const Path& path : std::exchange(paths_, {})) {
        path.channel->user = nullptr;
        path.channel->outlet = path.channel;
    }
}

void Paths::guard() noexcept {
    guarded_ = true;
    for (const Path& path : paths_)
        if (uct::ConnectionControl* connection = path.channel->capabilities().connection)
            connection->guard();
}

// Until then the worker's totals are counted in, so that a peer that is never used takes less.
void Paths::count_for_peer(Path& path) {
    const uct::Attributes& attributes = path.channel->attributes();
    path.traffic = &traffic.of(local_.traffic, attributes.label());
    if (path.bulk_traffic != nullptr)
        path.bulk_traffic = &traffic.of(local_.traffic, attributes.bulk_label());
}

bool Paths::greet(Path& path, Put put) noexcept {
    if (path.greeted)
        return true;
    try {
        start_journal(path);
        count_for_peer(path);
    } catch (const std::bad_alloc&) {
        return false;
    }
    const wire::Hello hello{local_.worker_id, wire::version, 0};
    std::array<std::byte, sizeof(wire::Greeting) + Address::max_size> payload;
    std::byte* end = payload.data();
    if (path.journal) {
        const wire::Greeting greeting{session_, peer_session_, path.number,
                                      search_ != nullptr || peer_session_ != 0};
        end = std::ranges::copy(ucs::bytes_of(greeting), end).out;
        if (!peer_knows_address_ &&
            sizeof greeting + local_.address.size() <= path.channel->attributes().max_payload)
            end = std::ranges::copy(local_.address, end).out;
    }
    path.greeted = put(
        *path.channel->outlet,
        {static_cast<uct::Kind>(wire::Hello::kind), ucs::bytes_of(hello), {payload.data(), end}});
    return path.greeted;
}

bool Paths::greet(uct::Channel& channel) noexcept {
    Path* path = find(channel);
    return path != nullptr && greet(*path, send_if_room);
}

void Paths::greet_all() noexcept {
    for (Path& path : paths_)
        if (path.channel->attributes().needs_handshake())
            greet(path, send_if_room);
}

void Paths::note_greeting(const wire::Greeting& greeting) noexcept {
    peer_session_ = greeting.session;
    peer_knows_address_ = greeting.knows_address != 0;
}

uct::Channel* Paths::race() noexcept {
    if (search_)
        search_->race();
    for (Path& path : paths_)
        if (greet(path, send_if_room) && path.is_ready())
            return path.channel;
    return nullptr;
}

ucs::Status Paths::hand_over(uct::Channel& successor) noexcept {
    uct::ConnectionControl* connection = lane_->capabilities().connection;
    if (connection == nullptr || &successor == lane_)
        return uct::busy;
    if (!greet(*find(successor), send_past_limit))
        return UCS_ERR_NO_MEMORY;
    Forwarder forwarder(successor);
    const ucs::Status status = connection->hand_over(forwarder);
    if (Path* former = find(*lane_); former != nullptr && status == uct::done) {
        former->greeted = false;
        if (former->journal)
            former->journal->log = {};
    }
    return status;
}

void Paths::abandon(Path& path) noexcept {
    assert(path.state == Path::State::in_use);
    const bool has_unsent = !uct::has_sent_all(*path.channel);
    lost_unsent_ = lost_unsent_ || has_unsent;
    path.journal->is_in_doubt = has_unsent && path.journal->has_open_access();
    path.state = Path::State::abandoned;
    path.journal->freeze();
}

void Paths::remove(uct::Channel& channel, ucs::Status status) noexcept {
    const Path* path = find(channel);
    // What a connecting lane has taken is handed over, unless the peer is ending.
    if (uct::is_connecting(channel)
            ? &channel == lane_ && closed_
            : path != nullptr && is_carrying(*path) && !uct::has_sent_all(channel))
        lost_unsent_ = true;
    channel.outlet = &channel;
    set_lane(*lane_);
    std::erase_if(paths_, [&](const Path& each) { return each.channel == &channel; });
    if (search_)
        search_->forget(channel, status);
}

bool Paths::hang_up() noexcept {
    bool reports = false;
    for (const Path& path : paths_)
        if (uct::ConnectionControl* connection = path.channel->capabilities().connection)
            reports = connection->hang_up() || reports;
    return reports;
}

void Paths::open_rails() noexcept {
    if (local_.max_rails == 1 || closed_ || uct::is_connecting(*lane_) || is_held())
        return;
    if (search_)
        search_->open_rails();
    greet_all();
}

void Paths::count_bulk(const uct::Channel& channel, std::size_t bytes) noexcept {
    if (const Path* path = find(channel); path != nullptr && path->bulk_traffic != nullptr)
        path->bulk_traffic->add(1, bytes);
}

bool Paths::flush_rails() noexcept {
    uct::Completion unused{};
    return (closed_ || recovery_ == Recovery::none) &&
           std::ranges::all_of(paths_, [&](const Path& path) {
               return path.channel == lane_ || !is_carrying(path) ||
                      path.channel->flush(unused) != uct::busy;
           });
}

bool Paths::has_sent_all() noexcept {
    return !has_lost_unsent() && !uct::is_connecting(*lane_) &&
           std::ranges::all_of(paths_, [](const Path& path) {
               return !is_carrying(path) || uct::has_sent_all(*path.channel);
           });
}

void Paths::mark() noexcept {
    for (Path& path : paths_)
        if (const uct::TransmitQueue* queue = path.channel->capabilities().transmit_queue)
            path.mark = queue->position();
}

bool Paths::has_sent_to_marks() noexcept {
    return !has_lost_unsent() && std::ranges::all_of(paths_, [](const Path& path) {
        return !is_carrying(path) ||
               path.channel->capabilities().transmit_queue->has_sent(path.mark);
    });
}

} // namespace weft::ucp
