#include "uct/accelerator.hpp"

#include "ucs/log.hpp"

namespace weft::uct {

std::unique_ptr<Stage> Accelerator::take_stage() noexcept {
    try {
        std::unique_lock lock(mutex_);
        if (idle_.empty()) {
            idle_.reserve(most_idle_stages);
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
    if (idle_.size() < idle_.capacity())
        idle_.push_back(std::move(stage));
}

void Accelerator::free_idle_stages() noexcept {
    const std::lock_guard lock(mutex_);
    idle_.clear();
}

} // namespace weft::uct
