#pragma once

#include <weft/team.h>

#include <algorithm>
#include <vector>

namespace weft::team {

/// Completions in the order of their ending. Room is made when an operation is posted, so that
/// ending it can't fail.
class CompletionQueue {
public:
    bool empty() const noexcept { return size_ == 0; }

    /// Throws `std::bad_alloc`, and then has changed nothing.
    void promise(std::size_t count) {
        if (promised_ + count > ring_.size()) {
            std::vector<weft_completion_t> larger(2 * (promised_ + count));
            std::ranges::rotate_copy(ring_, ring_.begin() + static_cast<std::ptrdiff_t>(first_),
                                     larger.begin());
            ring_.swap(larger);
            first_ = 0;
        }
        promised_ += count;
    }

    void push(const weft_completion_t& completion) noexcept {
        ring_[(first_ + size_++) % ring_.size()] = completion;
    }

    weft_completion_t pop() noexcept {
        const weft_completion_t oldest = ring_[first_];
        first_ = (first_ + 1) % ring_.size();
        --size_;
        --promised_;
        return oldest;
    }

private:
    std::vector<weft_completion_t> ring_;
    std::size_t first_ = 0;
    std::size_t size_ = 0;
    std::size_t promised_ = 0; ///< those in it, and those to come
};

} // namespace weft::team
