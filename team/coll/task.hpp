#pragma once

#include "ucs/error.hpp"

#include <coroutine>
#include <memory>
#include <utility>
#include <vector>

namespace weft::coll {

using ucs::Status;

/// Logs the exception that is being handled, and gives its status.
[[gnu::cold, gnu::noinline]] Status report_exception(const char* function) noexcept;

/// What the tasks of one communicator share: the memory of their frames, and their first failure.
class TaskStack {
public:
    Status failure() const noexcept { return failure_; }

    /// No task gets past its next `co_await` of another task or of messages.
    void fail(Status status) noexcept { failure_ = failure_ != UCS_OK ? failure_ : status; }

private:
    friend class Task;

    struct Frame {
        std::unique_ptr<std::byte[]> bytes;
        std::size_t size = 0;
    };

    /// Tasks nest, so each depth has one frame. It is kept, and a steady program allocates nothing.
    void* next_frame(std::size_t size) {
        if (depth_ >= frames_.size() || frames_[depth_].size < size) [[unlikely]]
            grow(size);
        return frames_[depth_].bytes.get();
    }

    [[gnu::cold, gnu::noinline]] void grow(std::size_t size);

    std::vector<Frame> frames_;
    std::size_t depth_ = 0;
    Status failure_ = UCS_OK;
};

/// A collective or a part of one, as a coroutine whose first parameter is its `TaskStack`. It
/// starts at once, suspends where it would have to wait, and goes on when it is polled. So one text
/// serves blocking calls and requests.
///
/// A task awaits each task that it starts before it starts another. A function that returns a task
/// without being a coroutine must pass it no reference to a local.
class [[nodiscard]] Task {
public:
    struct promise_type;
    using Handle = std::coroutine_handle<promise_type>;

    struct promise_type {
        template <class... Rest>
        explicit promise_type(TaskStack& owner, const Rest&... /*rest*/) noexcept : stack(owner) {
            ++stack.depth_;
        }
        ~promise_type() { --stack.depth_; }

        template <class... Rest>
        static void* operator new(std::size_t size, TaskStack& owner, const Rest&... /*rest*/) {
            return owner.next_frame(size);
        }
        static void operator delete(void* /*frame*/) noexcept {}

        Task get_return_object() noexcept { return Task(Handle::from_promise(*this)); }
        std::suspend_never initial_suspend() const noexcept { return {}; }
        std::suspend_always final_suspend() const noexcept { return {}; }
        void return_void() const noexcept {}
        void unhandled_exception() noexcept { stack.fail(report_exception("a collective")); }

        TaskStack& stack;
        Handle awaited; ///< the task that this one is suspended on, if any
    };

    /// One that has nothing to do.
    Task() = default;
    Task(Task&& other) noexcept : handle_(std::exchange(other.handle_, {})) {}
    Task& operator=(Task&& other) noexcept {
        std::swap(handle_, other.handle_);
        return *this;
    }
    ~Task() {
        if (handle_)
            handle_.destroy();
    }

    bool has_succeeded() const noexcept { return !handle_ || has_succeeded(handle_); }

    /// Runs it until it has to wait again. It must not have ended or failed.
    void poll() const noexcept { poll(handle_); }

    bool await_ready() const noexcept { return has_succeeded(); }
    void await_suspend(Handle parent) const noexcept { parent.promise().awaited = handle_; }
    void await_resume() const noexcept {}

private:
    explicit Task(Handle handle) noexcept : handle_(handle) {}

    static bool has_succeeded(Handle task) noexcept {
        return task.done() && task.promise().stack.failure() == UCS_OK;
    }

    static void poll(Handle task) noexcept {
        if (Handle& awaited = task.promise().awaited) {
            poll(awaited);
            if (!has_succeeded(awaited))
                return;
            awaited = {};
        }
        task.resume();
    }

    Handle handle_;
};

} // namespace weft::coll
