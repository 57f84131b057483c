#pragma once

#include "ucp/config/settings.hpp"
#include "ucs/bytes.hpp"
#include "uct/attributes.hpp"

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

namespace weft::ucp {

/// Which protocol carries a message of each size. It is immutable, and shared by all endpoints of
/// the same shape.
struct Plan {
    /// The sizes from `first` to `last`, both included, and how they go.
    struct Range {
        std::size_t first;
        std::size_t last;
        std::string protocol;
        std::string_view transport;
    };

    /// A pure function of what the two sides can do, the settings, and whether the endpoint
    /// handles peer failure.
    static Plan choose(const uct::Attributes& lane, const Settings& settings, bool guarded);

    /// The size of a message's fragments. More of them let both sides copy at once for longer, but
    /// each has a cost, and the two balance at the square root of the length. `least` is the
    /// datatype's, if it has one.
    std::size_t fragment_for(std::size_t length, std::size_t least) const noexcept {
        least = std::max(least, attributes.least_fragment);
        const auto balanced = static_cast<std::size_t>(
            std::sqrt(static_cast<double>(length) * static_cast<double>(least) / 2));
        return std::min(std::max(ucs::align_up(balanced, ucs::cache_line), least),
                        attributes.max_payload);
    }

    /// Seconds for one message, by the model.
    double estimate(std::size_t length) const noexcept;

    std::vector<Range> ranges() const;
    std::vector<std::string> describe() const;

    bool operator==(const Plan&) const = default;

    uct::Attributes attributes; ///< of the lane's channel
    bool guarded = false;
    std::size_t whole_below = 0; ///< shorter messages go in one piece, with no request
    std::size_t rendezvous_from = 0;
    std::size_t two_way_eager_below = 0; ///< see `eager::Send::stays_eager`
    Scheme scheme = Scheme::automatic;
    bool bulk = false;   ///< Rendezvous data may be read in place.
    bool assist = false; ///< The sender may write a part of it too.
};

} // namespace weft::ucp
