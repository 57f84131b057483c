#pragma once

#include "ucp/route/ports.hpp"
#include "ucp/route/traffic.hpp"
#include "ucp/wire/messages.hpp"

#include <limits>

namespace weft::ucp {

/// What the `Paths` of one worker share. It outlives them.
struct LocalEnd {
    std::uint64_t worker_id;
    unsigned max_rails;
    const Ports& ports;
    TrafficTable& traffic;
};

/// The channels to one peer. One of them is the **lane**, which carries everything that has an
/// order. The others are attempts that lost the race to become the lane, or **rails** for the data
/// of large messages. The ports own the channels; this class only lists them.
///
/// Whether a network route works is known only after connecting. So the routes are tried from the
/// best down, the next one as soon as one fails or is slow, and the first channel to connect is
/// the lane for good.
class Paths {
public:
    struct Path {
        /// Whether messages can go on it now.
        bool is_ready() const noexcept { return greeted && !uct::is_connecting(*channel); }

        uct::Channel* channel;
        Traffic* traffic;
        Traffic* bulk_traffic;  ///< of its `uct::RemoteAccess`; null if it has no copier
        bool greeted = false;   ///< It has taken our hello.
        std::uint64_t mark = 0; ///< its position at the last `Paths::mark`
        double load = 0;        ///< seconds of the current striped message that it has been given
    };

    /// What is known of a peer that has to be connected to.
    struct RemoteRoutes {
        Address address;
        std::vector<Route> routes;
    };

    /// `owner` becomes the `user` of each channel.
    Paths(const LocalEnd& local, void* owner) noexcept;

    /// `no_channel()` while there is none.
    uct::Channel& lane() const noexcept { return *lane_; }
    void set_lane(uct::Channel& channel) noexcept { lane_ = &channel; }

    std::span<Path> all() noexcept { return paths_; }
    std::span<const Path> all() const noexcept { return paths_; }
    Path* find(const uct::Channel& channel) noexcept;
    unsigned max_rails() const noexcept { return local_.max_rails; }

    /// With only one channel, the peer's lane is the same channel as ours.
    bool has_one_channel() const noexcept { return paths_.size() == 1; }
    bool has_routes() const noexcept { return search_ != nullptr; }

    /// Both throw `std::bad_alloc`. Neither begins to connect. Without a channel so far,
    /// `set_routes` adds the one for the best route, if there is any.
    Path& add(uct::Channel& channel);
    void set_routes(RemoteRoutes remote);

    /// Somebody handles the peer's failure. Every channel is told, later ones too.
    void guard() noexcept;
    bool is_guarded() const noexcept { return guarded_; }

    /// The peer is ending, so no further route is tried.
    void close() noexcept { closed_ = true; }
    bool is_closed() const noexcept { return closed_; }

    /// Sends our hello on a channel, unless that has been done. False if there is no room.
    bool greet(uct::Channel& channel) noexcept;

    /// While the lane is connecting: adds attempts as time passes, and gives any that has won.
    uct::Channel* race() noexcept;

    /// Moves what the connecting lane has taken to another channel; see
    /// `uct::ConnectionControl::hand_over`. If `greeted`, our hello is among that.
    ucs::Status hand_over(uct::Channel& successor, bool greeted) noexcept;

    /// Forgets a channel that has failed. If it was only an attempt, and the last, another may
    /// take its place.
    void remove(uct::Channel& channel, ucs::Status status) noexcept;

    /// Once every attempt has failed. Throws `std::bad_alloc`.
    std::string explain_unreachable(std::string_view peer) const;

    /// Begins to end all channels. True if the failure of any will be reported.
    bool hang_up() noexcept;

    /// Starts to connect the rails, if this side knows where they lead.
    void open_rails() noexcept;

    /// Counts bytes that a channel's `uct::RemoteAccess` has moved.
    void count_bulk(const uct::Channel& channel, std::size_t bytes) noexcept;

    /// `uct::Channel::flush`, for every channel but the lane.
    bool flush_rails() noexcept;

    /// Whether all that has been committed is safe from this process's death.
    bool has_sent_all() noexcept;

    /// The same for what had been committed at the last `mark`.
    void mark() noexcept;
    bool has_sent_to_marks() noexcept;

private:
    struct Search {
        RemoteRoutes remote;
        std::vector<uct::Refusal> failures;
        ucs::Time began = ucs::never;
        ucs::Time next_attempt = ucs::never;
        bool rails_open = false;
    };

    static constexpr double any_latency = std::numeric_limits<double>::max();

    bool greet(Path& path) const noexcept;
    bool try_next_route(double max_latency = any_latency) noexcept;
    bool try_route(Route& route);
    std::optional<std::size_t> find_lane_route();
    void give_up_route(Route& route, std::string_view reason);

    uct::Channel* lane_;
    const LocalEnd& local_;
    void* owner_;
    std::vector<Path> paths_;
    std::unique_ptr<Search> search_;
    bool guarded_ = false;
    bool closed_ = false;
    bool lost_unsent_ = false; ///< A channel has failed with bytes that never left.
};

/// Sends a header on just that channel. False if there is no room.
template <wire::Header Header>
bool send_on(uct::Channel& channel, const Header& header) noexcept {
    return channel.send_copy(static_cast<uct::Kind>(Header::kind), ucs::bytes_of(header), {});
}

} // namespace weft::ucp
