#include "uct/alert.hpp"

namespace weft::uct {

Alert::Alert(const PortOptions& options) : attention_(options.attention) {
    if (options.wakeup)
        bell_.emplace();
}

void Alert::raise() noexcept {
    const std::lock_guard lock(mutex_);
    if (raised_.exchange(true))
        return;
    call_attention();
    if (bell_)
        bell_->ring();
}

void Alert::take() noexcept {
    const std::lock_guard lock(mutex_);
    if (raised_.exchange(false) && bell_)
        bell_->clear();
}

void Alert::call_attention() const noexcept {
    if (attention_ != nullptr)
        attention_->store(true);
}

bool Alert::raise_when_readable(int fd) const noexcept {
    return service_.watch(fd, EPOLLIN | EPOLLONESHOT);
}

} // namespace weft::uct
