#pragma once

#include "ucp/config/settings.hpp"
#include "ucp/route/paths.hpp"

namespace weft::ucp {

/// The channels that one message is striped over: a first one, and then those of its transport that
/// are ready on other devices. It points into the `Paths`, and holds only until those change.
class Rails {
public:
    /// A turn of one rail at a striped message.
    struct Stripe {
        Paths::Path* rail;
        std::size_t size;
    };

    /// Also starts to connect the rails. It is empty if `first` is not among the paths.
    Rails(Paths& paths, const uct::Channel& first) noexcept;

    std::span<Paths::Path* const> all() const noexcept { return std::span(rails_).first(count_); }
    double bandwidth() const noexcept;

    /// Whether another rail is still connecting.
    bool more_to_come() const noexcept { return more_to_come_; }

    /// Where the next bytes of a message of `length` go. The rails take turns, so that each gets a
    /// share in proportion to its speed. The caller adds to the rail's `load`.
    Stripe next_stripe(std::size_t length) const noexcept;

private:
    std::array<Paths::Path*, most_rails> rails_{};
    std::size_t count_ = 0;
    bool more_to_come_ = false;
};

} // namespace weft::ucp
