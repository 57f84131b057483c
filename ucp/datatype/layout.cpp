#include "ucp/datatype/layout.hpp"

namespace weft::ucp {

namespace {

using Level = Layout::Level;

std::size_t distance_of(const Level& level) noexcept {
    const auto stride = static_cast<std::size_t>(level.stride);
    return level.stride < 0 ? 0 - stride : stride;
}

/// Whether steps along `levels`, each forwards or backwards, can bring two blocks that are `apart`
/// onto one another. `reach` is that of the levels with one block. With the longest stride first,
/// only the few steps that leave the rest a chance are tried.
bool can_collide(std::span<const Level> levels, std::size_t reach, std::size_t apart,
                 bool distinct) noexcept {
    if (levels.empty())
        return distinct;
    const std::size_t stride = distance_of(levels[0]);
    const std::size_t most = levels[0].count - 1;
    const std::size_t rest = reach - most * stride;
    const auto collides = [&](std::size_t then_apart, std::size_t steps) {
        return can_collide(levels.subspan(1), rest, then_apart, distinct || steps != 0);
    };
    const std::size_t fewest = apart < rest ? 0 : (apart - rest) / stride + 1;
    for (std::size_t steps = fewest; steps <= most && steps * stride < apart + rest; ++steps)
        if (collides(std::max(apart, steps * stride) - std::min(apart, steps * stride), steps))
            return true;
    for (std::size_t steps = 1; distinct && steps <= most && apart + steps * stride < rest; ++steps)
        if (collides(apart + steps * stride, steps))
            return true;
    return false;
}

} // namespace

std::optional<Layout> Layout::make(std::size_t element, std::span<const Level> levels) noexcept {
    if (levels.size() > max_levels)
        return std::nullopt;
    Layout layout;
    if (element == 0 || std::ranges::count(levels, 0, &Level::count) != 0)
        return layout;
    layout.shape_.block = element;
    for (const Level& level : levels) {
        // The outermost level stays, for a call's count to multiply.
        if (level.count == 1 && &level != &levels.back())
            continue;
        Level* top = layout.depth_ != 0 ? &layout.shape_.levels[layout.depth_ - 1] : nullptr;
        std::size_t& count = top != nullptr ? top->count : layout.shape_.block;
        std::ptrdiff_t next = 0;
        if (__builtin_mul_overflow(count, top != nullptr ? top->stride : 1, &next) ||
            next != level.stride)
            layout.shape_.levels[layout.depth_++] = level;
        else if (__builtin_mul_overflow(count, level.count, &count))
            return std::nullopt;
    }
    return layout.measure() ? std::optional(layout) : std::nullopt;
}

std::optional<Layout> Layout::repeated(std::size_t count) const noexcept {
    if (count <= 1)
        return count == 0 ? Layout() : *this;
    Layout layout = *this;
    std::size_t& outermost =
        depth_ != 0 ? layout.shape_.levels[depth_ - 1].count : layout.shape_.block;
    return !__builtin_mul_overflow(outermost, count, &outermost) && layout.measure()
               ? std::optional(layout)
               : std::nullopt;
}

bool Layout::measure() noexcept {
    size_ = reach_ = shape_.block;
    before_ = 0;
    for (const Level& level : levels()) {
        std::size_t length = 0;
        if (__builtin_mul_overflow(size_, level.count, &size_) ||
            __builtin_mul_overflow(distance_of(level), level.count - 1, &length) ||
            __builtin_add_overflow(reach_, length, &reach_) || level.stride == PTRDIFF_MIN)
            return false;
        before_ += level.stride < 0 ? length : 0;
    }
    return size_ <= PTRDIFF_MAX && reach_ <= PTRDIFF_MAX;
}

ucs::Bytes Layout::encoded() const noexcept {
    return ucs::bytes_of(shape_).first(sizeof shape_.block + depth_ * sizeof(Level));
}

std::optional<Layout> Layout::decode(ucs::Bytes bytes) noexcept {
    decltype(shape_) shape{};
    if (bytes.size() > sizeof shape || bytes.size() % sizeof(Level) != sizeof shape.block)
        return std::nullopt;
    std::memcpy(&shape, bytes.data(), bytes.size());
    return make(shape.block, std::span(shape.levels).first(bytes.size() / sizeof(Level)));
}

bool Layout::overlaps() const noexcept {
    if (size_ > reach_)
        return true;
    std::array<Level, max_levels> sorted{};
    std::size_t depth = 0;
    for (const Level& level : levels()) {
        if (level.count == 1)
            continue;
        if (distance_of(level) < shape_.block)
            return true;
        std::size_t place = depth++;
        for (; place != 0 && distance_of(sorted[place - 1]) < distance_of(level); --place)
            sorted[place] = sorted[place - 1];
        sorted[place] = level;
    }
    return depth > 1 && can_collide(std::span(sorted).first(depth), reach_, 0, false);
}

void Layout::pack(void* base, std::size_t offset, std::span<std::byte> target) const noexcept {
    std::byte* next = target.data();
    for_each_rows(base, offset, target.size(), [&](const ucs::Rows& rows) {
        ucs::gather(std::exchange(next, next + rows.size()), rows);
    });
}

void Layout::unpack(void* base, std::size_t offset, ucs::Bytes source) const noexcept {
    const std::byte* next = source.data();
    for_each_rows(base, offset, source.size(), [&](const ucs::Rows& rows) {
        ucs::scatter(std::exchange(next, next + rows.size()), rows);
    });
}

} // namespace weft::ucp
