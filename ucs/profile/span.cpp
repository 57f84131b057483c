#include "ucs/clock.hpp"
#include "ucs/profile/record.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <bit>
#include <utility>

namespace weft::ucs::profile {

namespace {

constexpr auto relaxed = std::memory_order_relaxed;

thread_local Span* innermost = nullptr;

std::uint64_t nanoseconds_now() noexcept {
    return static_cast<std::uint64_t>(Duration(now().time_since_epoch()).count());
}

std::int32_t thread_number(const Record& record) noexcept {
    // A forked child has another record, and its thread another number.
    thread_local const Record* known_for = nullptr;
    thread_local std::int32_t number = 0;
    if (std::exchange(known_for, &record) != &record)
        number = static_cast<std::int32_t>(::syscall(SYS_gettid)); // glibc 2.28 has no gettid.
    return number;
}

} // namespace

void Span::begin(Step& step, std::size_t bytes) noexcept {
    step_ = &step;
    outer_ = std::exchange(innermost, this);
    bytes_ = bytes;
    inner_time_ = 0;
    kept_ = true;
    start_ = nanoseconds_now();
}

void Span::end() noexcept {
    innermost = outer_;
    Record* record = current_record.load(std::memory_order_acquire);
    if ((!kept_ && inner_time_ == 0) || record == nullptr)
        return;
    const std::uint64_t duration = nanoseconds_now() - start_;
    if (outer_ != nullptr)
        outer_->inner_time_ += duration;

    if (step_->count.fetch_add(1, relaxed) == 0) {
        step_->next = record->steps.load(relaxed);
        while (!record->steps.compare_exchange_weak(step_->next, step_)) {
        }
    }
    step_->bytes.fetch_add(bytes_, relaxed);
    step_->nanoseconds.fetch_add(duration, relaxed);
    step_->own_nanoseconds.fetch_add(duration - inner_time_, relaxed);
    if (step_->category == Category::message)
        record->sizes[std::bit_width(bytes_)].fetch_add(1, relaxed);

    Event& event = record->events[record->count.fetch_add(1, relaxed) % record->events.size()];
    event.start.store(start_, relaxed);
    event.duration.store(duration, relaxed);
    event.bytes.store(bytes_, relaxed);
    event.thread.store(thread_number(*record), relaxed);
    event.step.store(step_, std::memory_order_release);
}

void Span::set_bytes_of_call(std::size_t bytes) noexcept {
    if (enabled() && innermost != nullptr && innermost->bytes_ == 0 &&
        innermost->step_->category <= Category::message)
        innermost->bytes_ = bytes;
}

} // namespace weft::ucs::profile
