#include "ucp/route/rails.hpp"

namespace weft::ucp {

namespace {

// The rails share this much of a message between them, then the next part. It keeps all of them
// moving from the start, and bounds how far the receiver jumps back and forth.
constexpr std::size_t stripe_round = ucs::MiB;
constexpr std::size_t stripe_grain = 4 * ucs::KiB;

} // namespace

Rails::Rails(Paths& paths, const uct::Channel& first) noexcept {
    paths.open_rails();
    Paths::Path* own = paths.find(first);
    if (own == nullptr)
        return;
    rails_[count_++] = own;
    const uct::Attributes& lane = first.attributes();
    for (Paths::Path& path : paths.all()) {
        const uct::Attributes& rail = path.channel->attributes();
        const auto same_device = [&](const Paths::Path* chosen) {
            return chosen->channel->attributes().device == rail.device;
        };
        if (count_ == paths.max_rails() || rail.transport != lane.transport ||
            !is_useful_rail(rail.bandwidth, lane.bandwidth) ||
            std::ranges::any_of(all(), same_device))
            continue;
        if (path.is_ready())
            rails_[count_++] = &path;
        else
            more_to_come_ = true;
    }
}

double Rails::bandwidth() const noexcept {
    double total = 0;
    for (const Paths::Path* rail : all())
        total += rail->channel->attributes().bandwidth;
    return total;
}

Rails::Stripe Rails::next_stripe(std::size_t length) const noexcept {
    Paths::Path* const own = rails_[0];
    if (count_ <= 1)
        return {own, length};

    // A rail that connects in the middle of a message doesn't get to make up for it.
    const double round = static_cast<double>(std::min(length, stripe_round)) / bandwidth();
    Paths::Path* next = *std::ranges::min_element(all(), {}, &Paths::Path::load);
    next->load = std::max(next->load, own->load - round);
    const auto share = static_cast<std::size_t>(round * next->channel->attributes().bandwidth);
    return {next, ucs::align_up(share + 1, stripe_grain)};
}

} // namespace weft::ucp
