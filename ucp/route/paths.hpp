#pragma once

#include "ucp/route/journal.hpp"
#include "ucp/route/route_search.hpp"
#include "ucp/route/traffic.hpp"

namespace weft::ucp {

/// What the `Paths` of one worker share. It outlives them.
struct LocalEnd {
    std::uint64_t worker_id;
    unsigned max_rails;
    const Ports& ports;
    TrafficTable& traffic;

    /// Channels that have `uct::Recovery` get a journal.
    bool fails_over = false;

    /// With `fails_over`: the packed address, by which a peer can connect again.
    std::vector<std::byte> address;
};

/// The channels to one peer. One of them is the **lane**, which carries everything that has an
/// order. The others are **rails** for the data of large messages, or stand by. The ports own the
/// channels; this class lists them, and owns their journals.
class Paths {
public:
    struct Path {
        /// in_use → abandoned → severed. Only a channel that has a journal leaves the first.
        enum class State : std::uint8_t { in_use, abandoned, severed };

        /// Whether messages can go on it now.
        bool is_ready() const noexcept {
            return greeted && state == State::in_use && !uct::is_connecting(*channel);
        }
        bool can_fail_over() const noexcept { return number != wire::ChannelNumber::none; }
        uct::Recovery& recovery() const noexcept { return *channel->capabilities().recovery; }

        uct::Channel* channel;
        Traffic* traffic;
        Traffic* bulk_traffic; ///< of its `uct::RemoteAccess`; null if it has no copier
        std::unique_ptr<Journal> journal{}; ///< from the first hello either way, if it has a number
        State state = State::in_use;
        bool greeted = false;         ///< It has taken our hello.
        wire::ChannelNumber number{}; ///< ours, if it can fail over
        wire::ChannelNumber theirs{}; ///< from the peer's hello
        std::uint64_t mark = 0;       ///< its position at the last `Paths::mark`
        double load = 0; ///< seconds of the current striped message that it has been given
    };

    class Owner {
    public:
        /// For all journals. Throws `std::bad_alloc`.
        virtual Journal::Watcher& watcher() = 0;

    protected:
        ~Owner() = default;
    };

    /// `user` becomes that of each channel.
    Paths(const LocalEnd& local, void* user, Owner& owner) noexcept;

    const LocalEnd& local() const noexcept { return local_; }

    /// `no_channel()` while there is none.
    uct::Channel& lane() const noexcept { return *lane_; }
    void set_lane(uct::Channel& channel) noexcept;

    /// What the lane's messages are given to. It takes none while the lane is held.
    uct::Channel& outlet() const noexcept { return *outlet_; }
    bool is_held() const noexcept { return recovery_ == Recovery::lane_held; }

    /// How far the loss of a channel keeps the others from going on. With any but the first, some
    /// messages have still to be sent again, so that nothing counts as sent.
    enum class Recovery : std::uint8_t { none, lane_open, lane_held };
    void set_recovery(Recovery recovery) noexcept;

    std::span<Path> all() noexcept { return paths_; }
    std::span<const Path> all() const noexcept { return paths_; }
    Path* find(const uct::Channel& channel) noexcept;
    unsigned max_rails() const noexcept { return local_.max_rails; }

    /// With only one channel, the peer's lane is the same channel as ours.
    bool has_one_channel() const noexcept { return paths_.size() == 1; }

    /// Null until `set_routes`.
    RouteSearch* search() const noexcept { return search_.get(); }

    /// Both throw `std::bad_alloc`. Neither begins to connect.
    Path& add(uct::Channel& channel);
    RouteSearch& set_routes(const Address& address);

    /// Gives a path its journal, unless it has one or can't fail over. Throws `std::bad_alloc`.
    void start_journal(Path& path);

    /// Whether `add` may be given this channel.
    bool may_add(const uct::Channel& channel) const noexcept {
        return channel.user == nullptr || channel.user == user_;
    }

    /// Gives all channels back to their ports, before any has been used.
    void disown() noexcept;

    /// Somebody handles the peer's failure. Every channel is told, later ones too.
    void guard() noexcept;
    bool is_guarded() const noexcept { return guarded_; }

    /// The peer is ending, so no further route is tried and nothing is sent again.
    void close() noexcept { closed_ = true; }
    bool is_closed() const noexcept { return closed_; }

    /// Sends our hello on a channel, unless that has been done. False if there is no room.
    bool greet(uct::Channel& channel) noexcept;
    void greet_all() noexcept;

    void note_greeting(const wire::Greeting& greeting) noexcept;

    /// See `wire::Greeting`. Each is zero until there is one.
    std::uint64_t session() const noexcept { return session_; }
    std::uint64_t peer_session() const noexcept { return peer_session_; }

    /// While the lane is connecting: adds attempts as time passes, and gives any that has won.
    uct::Channel* race() noexcept;

    /// Moves what the connecting lane has taken to another channel; see
    /// `uct::ConnectionControl::hand_over`.
    ucs::Status hand_over(uct::Channel& successor) noexcept;

    /// Stops sending on a channel that has a journal.
    void abandon(Path& path) noexcept;

    /// Forgets a channel that has failed.
    void remove(uct::Channel& channel, ucs::Status status) noexcept;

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

    PeerTraffic traffic;

private:
    using Put = bool (*)(uct::Channel& outlet, const uct::Message& hello) noexcept;

    void count_for_peer(Path& path);
    bool greet(Path& path, Put put) noexcept;
    bool has_lost_unsent() const noexcept {
        return closed_ ? lost_unsent_ : recovery_ != Recovery::none;
    }

    uct::Channel* lane_;
    uct::Channel* outlet_;
    const LocalEnd& local_;
    void* user_;
    Owner& owner_;
    std::vector<Path> paths_;
    std::unique_ptr<RouteSearch> search_;
    std::uint64_t session_ = 0;
    std::uint64_t peer_session_ = 0;
    std::uint32_t last_number_ = 0;
    Recovery recovery_ = Recovery::none;
    bool peer_knows_address_ = false;
    bool guarded_ = false;
    bool closed_ = false;
    bool lost_unsent_ = false; ///< A channel was lost with bytes that have not left on any.
};

/// Sends a header on just that channel. False if there is no room.
template <wire::Header Header>
bool send_on(uct::Channel& channel, const Header& header) noexcept {
    return channel.outlet->send_copy(static_cast<uct::Kind>(Header::kind), ucs::bytes_of(header),
                                     {});
}

} // namespace weft::ucp
