#pragma once

#include <array>
#include <cstdint>

namespace weft::tcp {

/// Counts the frames of a writer's burst, and foresees its last one.
///
/// The end of a burst waits for a timer if its sender goes off to compute. Programs repeat
/// themselves, so a later burst is written out as soon as it reaches a length that has waited so.
class Burst {
public:
    enum class End : bool { poll, timer };

    void start() noexcept { frames_ = 0; }

    /// True if the burst is likely to end with this frame.
    bool count_frame() noexcept {
        ++frames_;
        return frames_ == late_lengths_[0] || frames_ == late_lengths_[1];
    }

    /// The frames so far were held until this happened.
    void note_held_until(End end) noexcept {
        late_lengths_ = end == End::timer ? Lengths{frames_, late_lengths_[0]} : Lengths{};
    }

private:
    using Lengths = std::array<std::uint16_t, 2>;

    std::uint16_t frames_ = 0; ///< It may wrap, which costs one early write at most.
    Lengths late_lengths_{};   ///< the newer first
};

} // namespace weft::tcp
