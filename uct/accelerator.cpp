#include "uct/accelerator.hpp"

#include "ucs/log.hpp"

#include <bit>

namespace weft::uct {

std::unique_ptr<Stage> Accelerator::take_stage() noexcept {
    try {
        std::unique_lock lock(mutex_);
        for (; !idle_.empty() && !idle_.back()->is_usable(); --made_)
            idle_.pop_back();
        if (idle_.empty()) {
            idle_.reserve(std::bit_ceil(++made_));
            lock.unlock();
            return make_stage();
        }
        std::unique_ptr<Stage> stage = std::move(idle_.back());
        idle_.pop_back();
        return stage;
    } catch (const std::exception& error) {
        WEFT_LOG(error, "no host buffer to stage device memory through: {}", error.what());
        return nullptr;
    }
}

void Accelerator::give_back(std::unique_ptr<Stage> stage) noexcept {
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(stage));
}

void Accelerator::free_idle_stages() noexcept {
    const std::lock_guard lock(mutex_);
    made_ -= idle_.size();
    idle_.clear();
}

} // namespace weft::uct
