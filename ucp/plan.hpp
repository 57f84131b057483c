#pragma once

#include "ucp/settings.hpp"
#include "uct/attributes.hpp"

#include <algorithm>
#include <bit>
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

    /// Short messages are cut finely so that both sides copy at once; long ones, coarsely so that
    /// the cost of a fragment vanishes.
    std::size_t fragment_for(std::size_t length, bool generic) const noexcept {
        const std::size_t least = generic ? least_generic_fragment : lane.least_fragment;
        return std::min(std::max(std::bit_floor(length / 8), least), lane.max_payload);
    }

    /// Seconds for one message, by the model.
    double estimate(std::size_t length) const noexcept;

    std::vector<Range> ranges() const;
    std::vector<std::string> describe() const;

    bool operator==(const Plan&) const = default;

    uct::Attributes lane;
    bool guarded = false;
    std::size_t whole_below = 0; ///< shorter messages go in one piece, with no request
    std::size_t rendezvous_from = 0;
    Scheme scheme = Scheme::automatic;
    bool bulk = false;   ///< rendezvous data may be read in place
    bool assist = false; ///< ... and written by the sender

private:
    // Each fragment of a generic datatype costs a call into the client's packing engine.
    static constexpr std::size_t least_generic_fragment = 8192;
};

} // namespace weft::ucp
