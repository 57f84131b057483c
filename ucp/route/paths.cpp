#include "ucp/route/paths.hpp"

#include "ucp/worker.hpp"
#include "ucs/log.hpp"

namespace weft::ucp {

namespace {

// A handshake takes well under this. One that is still going may be lost in a firewall, so the
// next route joins the race.
constexpr ucs::Duration head_start = std::chrono::milliseconds(100);

// A device's handshake makes queues, which is slow while many peers call at once, and a slower
// transport that won meanwhile would be the lane for good. So for a while only its like may join.
constexpr ucs::Duration device_head_start = std::chrono::milliseconds(500);
constexpr ucs::Duration device_patience = std::chrono::seconds(2);

} // namespace

Paths::Path& Paths::add(uct::Channel& channel) {
    const auto known = std::ranges::find(paths_, &channel, &Path::channel);
    if (known != paths_.end())
        return *known;
    Path& path =
        paths_.emplace_back(Path{&channel, &peer_.worker().traffic[channel.attributes().label()]});
    channel.user = &peer_;
    if (uct::ConnectionControl* connection = channel.capabilities().connection;
        connection && peer_.guarded)
        connection->guard();
    if (peer_.worker().context().is_banned(peer_.id()))
        peer_.fail_explained(UCS_ERR_REJECTED);
    return path;
}

void Paths::follow(Directions directions) {
    const std::size_t count = directions.routes.size();
    search_ =
        std::make_unique<Search>(Search{std::move(directions), std::vector<uct::Channel*>(count)});
    if (paths_.empty())
        try_next_route();
}

bool Paths::try_next_route(double max_latency) noexcept {
    try {
        for (std::size_t i = 0; i < search_->channels.size(); ++i)
            if (search_->channels[i] == nullptr &&
                search_->directions.routes[i].latency <= max_latency && try_route(i))
                return true;
    } catch (const std::bad_alloc&) {
        // There is no other route, then.
    }
    return false;
}

bool Paths::try_route(std::size_t index) {
    const Route& route = search_->directions.routes[index];
    if (route.way == Route::Way::none)
        return false;
    try {
        uct::Channel& channel = peer_.worker().ports.all()[route.local]->connect(
            search_->directions.address.ports[route.remote].bytes);
        if (channel.user != nullptr && channel.user != &peer_)
            throw ucs::Error(UCS_ERR_UNREACHABLE, "that port is another worker's");
        search_->channels[index] = add(channel).channel;
        return true;
    } catch (const ucs::Error& error) {
        give_up_route(index, error.what());
        return false;
    }
}

void Paths::give_up_route(std::size_t index, std::string_view reason) {
    Route& route = search_->directions.routes[index];
    route.way = Route::Way::none;
    search_->channels[index] = nullptr;
    search_->rails_open = false;
    const std::string label = peer_.worker().ports.attributes(route.local).label();
    WEFT_LOG(diag, "{} does not reach worker {}: {}", label,
             ucs::quoted(search_->directions.address.name), reason);
    search_->failures.push_back({label, std::string(reason)});
}

bool Paths::greet(Path& path) noexcept {
    return path.greeted = path.greeted || send_on(*path.channel, wire::Hello{peer_.worker().id(),
                                                                             wire::version, 0});
}

bool Paths::greet(uct::Channel& channel) noexcept {
    const auto path = std::ranges::find(paths_, &channel, &Path::channel);
    return path != paths_.end() && greet(*path);
}

uct::Channel* Paths::race() noexcept {
    if (search_) {
        const ucs::Time now = ucs::now();
        const uct::Attributes& lane = peer_.plan().lane;
        search_->began = std::min(search_->began, now);
        const bool patient =
            lane.setup == uct::Setup::device_handshake && now - search_->began < device_patience;
        if (now >= search_->next_attempt)
            try_next_route(patient ? lane.latency : any_latency);
        if (now >= search_->next_attempt || search_->next_attempt == ucs::never)
            search_->next_attempt = now + (patient ? device_head_start : head_start);
    }
    for (Path& path : paths_)
        if (greet(path) && is_ready(path))
            return path.channel;
    return nullptr;
}

ucs::Status Paths::hand_over(uct::Channel& from, uct::Channel& to, bool greeted) noexcept {
    const ucs::Status status = from.capabilities().connection != nullptr
                                   ? from.capabilities().connection->hand_over(to)
                                   : uct::busy;
    for (Path& path : paths_)
        if (status == uct::done && greeted && (path.channel == &from || path.channel == &to))
            path.greeted = path.channel == &to;
    return status;
}

void Paths::remove(uct::Channel& channel, ucs::Status status) noexcept {
    // What a connecting lane has taken is handed over, unless the peer is ending.
    if (uct::is_connecting(channel) ? &channel == &peer_.channel() && peer_.ending()
                                    : !uct::has_sent_all(channel))
        lost_unsent_ = true;
    std::erase_if(paths_, [&](const Path& path) { return path.channel == &channel; });
    if (!search_)
        return;
    const auto route = std::ranges::find(search_->channels, &channel);
    if (route == search_->channels.end())
        return;
    *route = nullptr;
    if (!uct::is_connecting(channel) || peer_.ending())
        return;
    try {
        const std::string_view reason = channel.capabilities().connection->failure_reason();
        give_up_route(route - search_->channels.begin(),
                      reason.empty() ? ucs_status_string(status) : reason);
    } catch (const std::bad_alloc&) {
        // Only the explanation is lost.
    }
    if (paths_.empty())
        try_next_route();
}

std::string Paths::explain_unreachable() const {
    if (!search_)
        return "no transport reaches " + peer_.describe();
    // The refusals at the start are not kept for every peer, but found again.
    const Ports& ports = peer_.worker().ports;
    const Address& address = search_->directions.address;
    std::vector<uct::Refusal> refused;
    ports.connect_at_once(address, refused);
    ports.routes_to(address, true, refused);
    refused.insert(refused.end(), search_->failures.begin(), search_->failures.end());
    return ports.explain_unreachable(address, std::move(refused));
}

bool Paths::hang_up() noexcept {
    bool reports = false;
    for (const Path& path : paths_)
        if (uct::ConnectionControl* connection = path.channel->capabilities().connection)
            reports = connection->hang_up() || reports;
    return reports;
}

bool Paths::flush_rails() noexcept {
    uct::Completion unused{};
    return std::ranges::all_of(paths_, [&](const Path& path) {
        return path.channel == &peer_.channel() ||
               path.channel->capabilities().transmit_queue == nullptr ||
               uct::is_connecting(*path.channel) || path.channel->flush(unused) != uct::busy;
    });
}

bool Paths::has_sent_all() noexcept {
    return !lost_unsent_ && !uct::is_connecting(peer_.channel()) &&
           std::ranges::all_of(paths_, [](const Path& path) {
               return uct::is_connecting(*path.channel) || uct::has_sent_all(*path.channel);
           });
}

void Paths::mark() noexcept {
    for (Path& path : paths_)
        if (const uct::TransmitQueue* queue = path.channel->capabilities().transmit_queue)
            path.mark = queue->position();
}

bool Paths::has_sent_to_marks() noexcept {
    return !lost_unsent_ && std::ranges::all_of(paths_, [](const Path& path) {
        uct::TransmitQueue* queue = path.channel->capabilities().transmit_queue;
        return queue == nullptr || uct::is_connecting(*path.channel) || queue->has_sent(path.mark);
    });
}

} // namespace weft::ucp
