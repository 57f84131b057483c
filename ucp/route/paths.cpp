#include "ucp/route/paths.hpp"

#include "ucp/route/no_channel.hpp"
#include "ucs/log.hpp"

namespace weft::ucp {

namespace {

// A handshake takes well under this. One that is still going may be lost in a firewall, so the
// next route joins the race.
constexpr ucs::Duration head_start = std::chrono::milliseconds(100);

// A device's handshake makes queues, which is slow while many peers call at once, and a slower
// transport that won meanwhile would be the lane for good. So for a while only other devices may
// join.
constexpr ucs::Duration device_head_start = std::chrono::milliseconds(500);
constexpr ucs::Duration device_only_period = std::chrono::seconds(2);

} // namespace

Paths::Paths(const LocalEnd& local, void* owner) noexcept
    : lane_(&no_channel()), local_(local), owner_(owner) {}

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
    channel.user = owner_;
    if (uct::ConnectionControl* connection = channel.capabilities().connection;
        connection != nullptr && guarded_)
        connection->guard();
    return path;
}

void Paths::guard() noexcept {
    guarded_ = true;
    for (const Path& path : paths_)
        if (uct::ConnectionControl* connection = path.channel->capabilities().connection)
            connection->guard();
}

void Paths::set_routes(RemoteRoutes remote) {
    search_ = std::make_unique<Search>(Search{std::move(remote)});
    if (paths_.empty())
        try_next_route();
}

bool Paths::try_next_route(double max_latency) noexcept {
    try {
        for (Route& route : search_->remote.routes)
            if (route.channel == nullptr && route.latency <= max_latency && try_route(route))
                return true;
    } catch (const std::bad_alloc&) {
        // There is no other route, then.
    }
    return false;
}

bool Paths::try_route(Route& route) {
    if (route.way == Route::Way::none)
        return false;
    try {
        uct::Channel& channel = local_.ports.all()[route.local]->connect(
            search_->remote.address.ports[route.remote].bytes);
        if (channel.user != nullptr && channel.user != owner_)
            throw ucs::Error(UCS_ERR_UNREACHABLE, "that port is another worker's");
        route.channel = add(channel).channel;
        return true;
    } catch (const ucs::Error& error) {
        give_up_route(route, error.what());
        return false;
    }
}

void Paths::give_up_route(Route& route, std::string_view reason) {
    route.way = Route::Way::none;
    route.channel = nullptr;
    search_->rails_open = false;
    const std::string label = local_.ports.attributes(route.local).label();
    WEFT_LOG(diag, "{} does not reach worker {}: {}", label,
             ucs::quoted(search_->remote.address.name), reason);
    search_->failures.push_back({label, std::string(reason)});
}

bool Paths::greet(Path& path) const noexcept {
    if (!path.greeted)
        path.greeted = send_on(*path.channel, wire::Hello{local_.worker_id, wire::version, 0});
    return path.greeted;
}

bool Paths::greet(uct::Channel& channel) noexcept {
    Path* path = find(channel);
    return path != nullptr && greet(*path);
}

uct::Channel* Paths::race() noexcept {
    if (search_) {
        const ucs::Time now = ucs::now();
        const uct::Attributes& lane = lane_->attributes();
        search_->began = std::min(search_->began, now);
        const bool devices_only =
            lane.setup == uct::Setup::device_handshake && now - search_->began < device_only_period;
        if (now >= search_->next_attempt)
            try_next_route(devices_only ? lane.latency : any_latency);
        if (now >= search_->next_attempt || search_->next_attempt == ucs::never)
            search_->next_attempt = now + (devices_only ? device_head_start : head_start);
    }
    for (Path& path : paths_)
        if (greet(path) && path.is_ready())
            return path.channel;
    return nullptr;
}

ucs::Status Paths::hand_over(uct::Channel& successor, bool greeted) noexcept {
    uct::ConnectionControl* connection = lane_->capabilities().connection;
    const ucs::Status status = connection != nullptr ? connection->hand_over(successor) : uct::busy;
    for (Path& path : paths_)
        if (status == uct::done && greeted && (path.channel == lane_ || path.channel == &successor))
            path.greeted = path.channel == &successor;
    return status;
}

void Paths::remove(uct::Channel& channel, ucs::Status status) noexcept {
    // What a connecting lane has taken is handed over, unless the peer is ending.
    if (uct::is_connecting(channel) ? &channel == lane_ && closed_ : !uct::has_sent_all(channel))
        lost_unsent_ = true;
    std::erase_if(paths_, [&](const Path& path) { return path.channel == &channel; });
    if (!search_)
        return;
    const auto route = std::ranges::find(search_->remote.routes, &channel, &Route::channel);
    if (route == search_->remote.routes.end())
        return;
    route->channel = nullptr;
    if (!uct::is_connecting(channel) || closed_)
        return;
    try {
        const std::string_view reason = channel.capabilities().connection->failure_reason();
        give_up_route(*route, reason.empty() ? ucs_status_string(status) : reason);
    } catch (const std::bad_alloc&) {
        // Only the explanation is lost.
    }
    if (paths_.empty())
        try_next_route();
}

std::string Paths::explain_unreachable(std::string_view peer) const {
    if (!search_)
        return ucs::format("no transport reaches {}", peer);
    // The refusals at the start are not kept for every peer, but found again.
    const Ports& ports = local_.ports;
    const Address& address = search_->remote.address;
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

std::optional<std::size_t> Paths::find_lane_route() {
    std::vector<Route>& routes = search_->remote.routes;
    if (const auto known = std::ranges::find(routes, lane_, &Route::channel); known != routes.end())
        return known - routes.begin();
    // The peer made the lane. Of the routes from its device, it is the one that connects to it.
    const std::string device = lane_->attributes().label();
    for (std::size_t i = 0; i < routes.size(); ++i) {
        Route& route = routes[i];
        if (route.way > Route::Way::last_resort &&
            local_.ports.attributes(route.local).label() == device && try_route(route) &&
            route.channel == lane_)
            return i;
    }
    return std::nullopt;
}

void Paths::open_rails() noexcept {
    const unsigned limit = local_.max_rails;
    if (limit == 1 || closed_ || uct::is_connecting(*lane_))
        return;
    try {
        if (search_ && !std::exchange(search_->rails_open, true))
            if (const std::optional<std::size_t> lane = find_lane_route())
                for (const std::size_t rail : choose_rails(search_->remote.routes, *lane, limit))
                    try_route(search_->remote.routes[rail]);
    } catch (const std::bad_alloc&) {
        // The lane carries it all.
    }
    for (Path& path : paths_)
        if (path.channel->attributes().needs_handshake())
            greet(path);
}

void Paths::count_bulk(const uct::Channel& channel, std::size_t bytes) noexcept {
    if (const Path* path = find(channel); path != nullptr && path->bulk_traffic != nullptr)
        path->bulk_traffic->add(1, bytes);
}

bool Paths::flush_rails() noexcept {
    uct::Completion unused{};
    return std::ranges::all_of(paths_, [&](const Path& path) {
        return path.channel == lane_ || path.channel->capabilities().transmit_queue == nullptr ||
               uct::is_connecting(*path.channel) || path.channel->flush(unused) != uct::busy;
    });
}

bool Paths::has_sent_all() noexcept {
    return !lost_unsent_ && !uct::is_connecting(*lane_) &&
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
