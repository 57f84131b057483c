#pragma once

#include "ucp/peer/traffic.hpp"
#include "ucp/route/address.hpp"
#include "ucp/route/routes.hpp"
#include "ucp/settings.hpp"
#include "ucp/wire.hpp"
#include "uct/inventory.hpp"

#include <limits>

namespace weft::ucp {

class Peer;

/// The channels to one peer. One of them is the peer's lane, which carries everything that has an
/// order. Others are attempts that lost the race to become that, or rails for bulk data.
///
/// Whether a network route works is known only after dialling. So the routes are tried from the
/// best down, the next one as soon as one fails or is slow, and the first channel to connect is
/// the lane for good.
class Paths {
public:
    struct Path {
        uct::Channel* channel;
        Traffic* traffic;
        bool greeted = false; ///< it has taken our hello
        std::uint64_t mark = 0;
        double load = 0; ///< seconds of the current striped message that it has been given
    };

    static bool is_ready(const Path& path) noexcept {
        return path.greeted && !uct::is_connecting(*path.channel);
    }

    /// What one message is striped over. It holds until the paths change.
    struct Rails {
        std::span<Path* const> all() const noexcept { return std::span(paths).first(count); }

        double bandwidth() const noexcept {
            double total = 0;
            for (const Path* rail : all())
                total += rail->channel->attributes().bandwidth;
            return total;
        }

        std::array<Path*, most_rails> paths{};
        std::size_t count = 0;
        bool more_to_come = false; ///< another is still connecting
    };

    /// A turn of one rail at a striped message.
    struct Stripe {
        Path* rail;
        std::size_t size;
    };

    /// What is known of a peer that has to be dialled.
    struct Directions {
        Address address;
        std::vector<Route> routes;
    };

    explicit Paths(Peer& peer) noexcept : peer_(peer) {}

    std::span<const Path> all() const noexcept { return paths_; }
    /// Whether the peer sends on the channel that we do.
    bool has_one_lane() const noexcept { return paths_.size() == 1; }
    bool has_directions() const noexcept { return search_ != nullptr; }

    /// Both throw `std::bad_alloc`. Neither dials. Without a channel so far, `follow` adds the one
    /// for the best route, if there is any.
    Path& add(uct::Channel& channel);
    void follow(Directions directions);

    /// Sends our hello on a channel, unless that has been done. False if there is no room.
    bool greet(uct::Channel& channel) noexcept;

    /// While the lane is connecting: adds attempts as time passes, and gives any that has won.
    uct::Channel* race() noexcept;

    /// Moves what a connecting lane has taken to another; see `uct::Channel::hand_over`. If
    /// `greeted`, our hello is among that.
    ucs::Status hand_over(uct::Channel& from, uct::Channel& to, bool greeted) noexcept;

    /// Forgets a channel that has failed. If it was only an attempt, and the last, another may
    /// take its place.
    void remove(uct::Channel& channel, ucs::Status status) noexcept;

    /// Once every attempt has failed. Throws `std::bad_alloc`.
    std::string explain_unreachable() const;

    /// Begins to end all channels. True if the failure of any will be reported.
    bool hang_up() noexcept;

    /// Starts to connect the rails, if this side knows where they lead.
    void open_rails() noexcept;

    /// A channel, and then those of its transport that are ready on other devices.
    Rails rails_beside(const uct::Channel& first) noexcept;

    /// Sends a header on just that channel. False if there is no room.
    template <wire::Header Header>
    static bool send_on(uct::Channel& channel, const Header& header) noexcept {
        return channel.send_copy(static_cast<uct::Kind>(Header::kind), ucs::bytes_of(header), {});
    }

    /// Where the next bytes of a message of `length` go. The rails take turns, so that each gets a
    /// share in proportion to its speed. `first` begins a message.
    Stripe next_stripe(std::size_t length, bool first) noexcept;

    /// `uct::Channel::flush`, for every channel but the lane.
    bool flush_rails() noexcept;

    /// Whether all that has been committed has left this host.
    bool has_sent_all() noexcept;

    /// The same for what had been committed at the last `mark`.
    void mark() noexcept;
    bool has_sent_to_marks() noexcept;

private:
    struct Search {
        Directions directions;
        std::vector<uct::Channel*> channels; ///< parallel to the routes; null unless connected
        std::vector<uct::Refusal> failures;
        ucs::Time began = ucs::never;
        ucs::Time next_attempt = ucs::never;
        bool rails_open = false;
    };

    static constexpr double any_latency = std::numeric_limits<double>::max();

    bool greet(Path& path) noexcept;
    bool try_next_route(double max_latency = any_latency) noexcept;
    bool try_route(std::size_t index);
    std::optional<std::size_t> find_lane_route();
    void give_up_route(std::size_t index, std::string_view reason);

    Peer& peer_;
    std::vector<Path> paths_;
    std::unique_ptr<Search> search_;
    bool lost_unsent_ = false; ///< a channel has failed with bytes that never left
};

} // namespace weft::ucp
