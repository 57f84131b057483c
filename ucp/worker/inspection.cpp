#include "ucp/worker/inspection.hpp"

#include "ucp/proto/rma/access.hpp"

#include <sys/auxv.h>

namespace weft::ucp {

namespace {

using namespace std::chrono_literals;
using ucs::json_string;

// Ageing visits everything that waits, and gets at most a thousandth of the time.
constexpr int pause_per_ageing_time = 1000;

// Each list has its oldest entries, and the number of all.
constexpr std::size_t most_listed = 1000;

constexpr ucs::Duration time_to_borrow = 1s;

std::uint64_t whole_seconds(ucs::Duration time) noexcept {
    return static_cast<std::uint64_t>(std::max(time, ucs::Duration()) / 1s);
}

template <class Visit>
void for_each_request(const Peer& peer, Visit&& visit) {
    for (const Attachment* each = peer.requests().first(); each != nullptr;
         each = peer.requests().after(*each))
        visit(each->request());
}

const char* name_of(const Request& request) noexcept {
    switch (request.kind) {
    case RequestKind::transmit_wait:
    case RequestKind::eager_send:
    case RequestKind::rendezvous_send: return "send";
    case RequestKind::eager_receive:
    case RequestKind::rendezvous_receive: return "receive";
    case RequestKind::stream_send: return "stream send";
    case RequestKind::stream_receive: return "stream receive";
    case RequestKind::access: return request.as<rma::Access>().what().name();
    case RequestKind::access_reply: return "answer to a get or a flush";
    case RequestKind::flush: return "flush";
    case RequestKind::fence: return "fence";
    case RequestKind::hangup: return "close";
    default: return "operation";
    }
}

const char* awaited_by(const Request& request) noexcept {
    const Peer& peer = *request.peer;
    if (peer.is_stand_in())
        return "the listener to accept the connection";
    if (peer.lane.paths.is_held())
        return "another path to take over";
    if (uct::is_connecting(peer.lane.channel()))
        return "the connection to be made";
    if (const char* own = request.operation().awaits())
        return own;
    switch (request.kind) {
    case RequestKind::eager_receive:
    case RequestKind::rendezvous_receive: return "the rest of the message";
    case RequestKind::stream_receive: return "the peer to send";
    case RequestKind::access: return request.linked() ? "its turn" : "the peer's answer";
    case RequestKind::flush:
    case RequestKind::fence: return "earlier operations to end at the peer";
    default: return "the peer to make room, by calling progress";
    }
}

/// With the name that its worker has given itself, if that has come over a network.
std::string name_of(const Peer& peer) {
    const RouteSearch* search = peer.lane.paths.search();
    const Failover* failover = peer.lane.find_failover();
    const std::optional<Address> address = search != nullptr     ? search->address()
                                           : failover != nullptr ? failover->heard_address()
                                                                 : std::nullopt;
    return address ? ucs::format("{}, {}", address->name, peer.describe()) : peer.describe();
}

/// Writes the parts of one worker's report.
class Report {
public:
    /// `elapsed` is as for `Age::seconds`.
    Report(const TagLayout& layout, std::uint64_t elapsed) noexcept
        : layout_(layout), elapsed_(elapsed) {}

    template <class Item>
    std::string list(std::vector<const Item*> items) const {
        const std::size_t count = items.size();
        // Those of one age keep their order.
        std::vector<std::pair<std::int64_t, std::size_t>> order;
        order.reserve(count);
        for (const Item* item : items)
            order.emplace_back(-static_cast<std::int64_t>(item->age.seconds(0)), order.size());
        const auto listed =
            order.begin() + static_cast<std::ptrdiff_t>(std::min(count, most_listed));
        std::ranges::partial_sort(order, listed);
        std::string text;
        for (const auto& [unused, index] : std::span(order.begin(), listed))
            text += ucs::format(R"({}{{"age":{},{}}})", text.empty() ? "" : ",",
                                items[index]->age.seconds(elapsed_), fields(*items[index]));
        return ucs::format(R"({{"count":{},"oldest":[{}]}})", count, text);
    }

    std::string peer(const Peer& peer) const {
        std::vector<const Request*> waiting;
        for_each_request(peer, [&](const Request& request) { waiting.push_back(&request); });
        return ucs::format(
            R"({{"name":{},"status":{},"endpoints":{},"paths":[{}],"sent":[{}],"waiting":{}}})",
            json_string(name_of(peer)),
            peer.status() == UCS_OK ? "null" : json_string(ucs_status_string(peer.status())),
            peer.endpoints().size(), paths(peer.lane.paths), traffic(peer.lane.paths),
            list(std::move(waiting)));
    }

private:
    /// Null for a wildcard. An MPI library gives its own messages negative tags.
    static std::string part(std::uint64_t tag, std::uint64_t mask, TagLayout::Field field,
                            bool is_signed) {
        const unsigned unused = 64 - field.shift - field.bits;
        if ((mask >> field.shift & 1) == 0)
            return "null";
        return is_signed
                   ? std::to_string(static_cast<std::int64_t>(tag << unused) >> (64 - field.bits))
                   : std::to_string(tag << unused >> (64 - field.bits));
    }

    std::string tag(std::uint64_t value, std::uint64_t mask = UINT64_MAX) const {
        std::string text = ucs::format(R"("tag":"{:#x}")", value);
        if (mask != UINT64_MAX)
            text += ucs::format(R"(,"mask":"{:#x}")", mask);
        if (layout_.tag.bits != 0)
            text += ucs::format(R"(,"mpi":{{"tag":{},"source":{},"communicator":{}}})",
                                part(value, mask, layout_.tag, true),
                                part(value, mask, layout_.source, false),
                                part(value, mask, layout_.communicator, false));
        return text;
    }

    std::string fields(const HeldMessage& message) const {
        return ucs::format(R"({},"bytes":{})", tag(message.tag), message.length);
    }

    std::string fields(const Request& request) const {
        if (request.kind == RequestKind::posted_receive)
            return ucs::format(R"({},"bytes":{})",
                               tag(request.info.sender_tag, request.info.length),
                               request.data.length());
        const std::optional<std::uint64_t> sent_tag = request.operation().tag();
        return ucs::format(R"("operation":"{}",{}"bytes":{},"for":"{}")", name_of(request),
                           sent_tag ? tag(*sent_tag) + "," : "", request.data.length(),
                           awaited_by(request));
    }

    static std::string paths(const Paths& paths) {
        std::string text;
        for (const Paths::Path& path : paths.all()) {
            const char* role = path.state != Paths::Path::State::in_use       ? "lost"
                               : !path.greeted && path.channel->received == 0 ? "unused"
                               : uct::is_connecting(*path.channel)            ? "connecting"
                               : path.channel == &paths.lane()                ? "lane"
                                                                              : "rail";
            text += ucs::format(R"({}{{"transport":{},"role":"{}"}})", text.empty() ? "" : ",",
                                json_string(path.channel->attributes().label()), role);
        }
        return text;
    }

    static std::string traffic(const Paths& paths) {
        std::string text;
        for (const PeerTraffic::Entry& entry : paths.traffic.entries())
            if (entry.counts.messages != 0 || entry.counts.bytes != 0)
                text += ucs::format(R"({}{{"transport":{},"messages":{},"bytes":{}}})",
                                    text.empty() ? "" : ",", json_string(entry.total->first),
                                    entry.counts.messages, entry.counts.bytes);
        return text;
    }

    const TagLayout& layout_;
    std::uint64_t elapsed_;
};

} // namespace

Inspection::Inspection(WorkerCore& worker, tag::PostedReceives& posted,
                       tag::UnexpectedMessages& unexpected)
    : worker_(worker), posted_(posted), unexpected_(unexpected), last_tick_(ucs::coarse_now()),
      aged_until_(last_tick_) {
    // A setuid program's caller must not learn what it does.
    if (!worker.context().settings().inspect || ::getauxval(AT_SECURE) != 0)
        return;
    try {
        registration_.emplace(static_cast<Subject&>(*this));
    } catch (const ucs::Error& error) {
        WEFT_LOG(diag, "weft_info --pid will not see this worker: {}", error.what());
    }
}

void Inspection::tick(ucs::Time now) noexcept {
    last_tick_ = now;
    if (now < next_ageing_ || !registration_)
        return;
    const ucs::Time start = ucs::now();
    const std::uint64_t elapsed = whole_seconds(now - aged_until_);
    aged_until_ += elapsed * 1s;
    const auto add = [&](auto& item) { item.age.add(elapsed); };
    posted_.for_each(add);
    unexpected_.for_each(add);
    const auto add_for_peer = [&](const Peer& peer) { for_each_request(peer, add); };
    worker_.peers.for_each(add_for_peer);
    worker_.peers.for_each_stand_in(add_for_peer);
    next_ageing_ = now + std::max<ucs::Duration>(1s, (ucs::now() - start) * pause_per_ageing_time);
}

std::string Inspection::inspect() {
    const std::string name = ucs::format(R"("name":{})", json_string(worker_.options().name));
    WorkerLock& lock = worker_.lock();
    if (!lock.is_mutex() && !ucs::BiasedLock::is_supported())
        return ucs::format(R"({{{},"error":"this process may not call membarrier"}})", name);
    for (const ucs::Time end = ucs::now() + time_to_borrow; !lock.try_borrow_at_once();) {
        if (ucs::now() > end)
            return ucs::format(
                R"({{{},"error":"the program stays inside one call, or in a callback of its own"}})",
                name);
        std::this_thread::sleep_for(50us);
    }
    const auto give_back = [](WorkerLock* borrowed) { borrowed->give_back(); };
    const std::unique_ptr<WorkerLock, decltype(give_back)> borrowed(&lock, give_back);
    return ucs::format("{{{},{}}}", name, describe_all());
}

std::string Inspection::describe_all() {
    const ucs::Time now = ucs::coarse_now();
    const Report report(worker_.context().options().client.tags, whole_seconds(now - aged_until_));
    std::string peers;
    const auto add_peer = [&](const Peer& peer) {
        peers.append(peers.empty() ? "" : ",").append(report.peer(peer));
    };
    worker_.peers.for_each(add_peer);
    worker_.peers.for_each_stand_in(add_peer);
    std::vector<const Request*> posted;
    posted_.for_each([&](const Request& request) { posted.push_back(&request); });
    std::vector<const HeldMessage*> unexpected;
    unexpected_.for_each([&](const HeldMessage& message) { unexpected.push_back(&message); });
    return ucs::format(R"("seconds_since_progress":{},"asleep":{},"peers":[{}],"posted":{},)"
                       R"("unexpected":{})",
                       whole_seconds(now - last_tick_), worker_.has_sleeper(), peers,
                       report.list(std::move(posted)), report.list(std::move(unexpected)));
}

} // namespace weft::ucp
