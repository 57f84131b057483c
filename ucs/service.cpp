#include "ucs/service.hpp"

#include "ucs/events.hpp"
#include "ucs/host.hpp"
#include "ucs/thread.hpp"

#include <poll.h>

#include <array>
#include <mutex>
#include <optional>
#include <unordered_map>

namespace weft::ucs {

namespace {

/// True if `time` was the earlier.
bool bring_forward(std::atomic<Time>& due, Time time) noexcept {
    Time seen = due.load();
    while (time < seen && !due.compare_exchange_weak(seen, time)) {
    }
    return time < seen;
}

} // namespace

/// `services_mutex_` is taken before a client's own lock. Asking for a time takes none, since that
/// is on the data path of all workers.
class ServiceThread {
public:
    static std::shared_ptr<ServiceThread> get() {
        static std::mutex mutex;
        static std::weak_ptr<ServiceThread> running;
        const std::lock_guard lock(mutex);
        std::shared_ptr<ServiceThread> thread = running.lock();
        if (!thread || thread->inherited())
            running = thread = std::make_shared<ServiceThread>();
        return thread;
    }

    ServiceThread() {
        if (!watch(own, stop_.fd(), EPOLLIN) || !watch(own, timer_.fd(), EPOLLIN))
            throw descriptor_error("epoll_ctl", errno);
        thread_ = start_thread("weft-service", [this] { run(); });
    }

    ~ServiceThread() {
        stop_.ring();
        thread_.join();
        if (deputy_.joinable())
            deputy_.join();
    }

    std::uint32_t add(Service& service) {
        const std::lock_guard lock(services_mutex_);
        while (++last_number_ == own || !services_.emplace(last_number_, &service).second) {
        }
        return last_number_;
    }

    void remove(std::uint32_t number) noexcept {
        const std::lock_guard lock(services_mutex_);
        services_.erase(number);
    }

    bool watch(std::uint32_t number, int fd, std::uint32_t events) const noexcept {
        return events_.watch(fd, events,
                             {.u64 = std::uint64_t{number} << 32 | static_cast<unsigned>(fd)});
    }

    void unwatch(int fd) const noexcept { events_.unwatch(fd); }

    void call_by(Service& service, Time time) noexcept {
        bring_forward(service.due_, time);
        if (bring_forward(timer_due_, time))
            set_timers();
    }

    /// A scheduler may leave a waking thread behind a computing one until its next tick, which can
    /// be 10 ms away. That happens to a few wake-ups in a hundred. So a deputy is set to wake
    /// shortly after, and hardly ever does.
    void appoint_deputy() noexcept {
        if (deputy_wanted_ || deputy_wanted_.exchange(true))
            return;
        try {
            deputy_timer_.emplace();
            deputy_ = start_thread("weft-deputy", [this] { run_deputy(); });
            has_deputy_ = true;
        } catch (const std::exception&) {
            deputy_timer_.reset();
        }
    }

private:
    static constexpr std::uint32_t own = 0;
    static constexpr Duration deputy_delay = std::chrono::microseconds(250);

    /// A forked child has this object but not the thread. It starts its own, and never destroys
    /// this.
    bool inherited() const noexcept { return process_ != process_id(); }

    void run() noexcept {
        prefer_short_turns();
        for (std::array<epoll_event, 32> room{};;) {
            for (const epoll_event& event : events_.wait(room)) {
                const auto number = static_cast<std::uint32_t>(event.data.u64 >> 32);
                const auto fd = static_cast<int>(event.data.u64);
                if (number == own && fd == stop_.fd())
                    return;
                const std::lock_guard lock(services_mutex_);
                if (number == own)
                    serve_timer();
                else if (const auto found = services_.find(number); found != services_.end())
                    found->second->client_.on_ready(fd);
            }
        }
    }

    void run_deputy() noexcept {
        prefer_short_turns();
        std::array<pollfd, 2> watched{{{stop_.fd(), POLLIN}, {deputy_timer_->fd(), POLLIN}}};
        while (::poll(watched.data(), watched.size(), -1) < 0 || watched[0].revents == 0) {
            const std::lock_guard lock(services_mutex_);
            serve_timer();
        }
    }

    /// Of several threads in here, the last to set them sees whether its time is out of date.
    void set_timers() noexcept {
        Time time;
        do {
            timer_.set(time = timer_due_);
            if (has_deputy_)
                deputy_timer_->set(later(time, deputy_delay));
        } while (time != timer_due_.load());
    }

    void serve_timer() noexcept {
        const Time time = now();
        for (const auto& [number, service] : services_) {
            if (service->due_.load() > time)
                continue;
            service->due_ = never;
            service->client_.on_time(time);
        }
        // Cleared first, so that a time which the loop misses is set by whoever asked for it.
        timer_due_ = never;
        for (const auto& [number, service] : services_)
            bring_forward(timer_due_, service->due_);
        set_timers();
    }

    std::uint64_t process_ = process_id();
    EventSet events_;
    Bell stop_;

    Timer timer_;
    std::atomic<Time> timer_due_ = never;
    std::atomic<bool> deputy_wanted_ = false;
    std::atomic<bool> has_deputy_ = false;
    std::optional<Timer> deputy_timer_;

    std::mutex services_mutex_; ///< held while a client runs
    std::unordered_map<std::uint32_t, Service*> services_;
    std::uint32_t last_number_ = own;

    std::thread thread_;
    std::thread deputy_;
};

Service::Service(Client& client)
    : thread_(ServiceThread::get()), client_(client), number_(thread_->add(*this)) {}

Service::~Service() {
    thread_->remove(number_);
}

bool Service::watch(int fd, std::uint32_t events) const noexcept {
    return thread_->watch(number_, fd, events);
}

void Service::unwatch(int fd) const noexcept {
    thread_->unwatch(fd);
}

void Service::call_promptly_by(Time time) noexcept {
    if (time >= due_.load())
        return;
    thread_->appoint_deputy();
    thread_->call_by(*this, time);
}

void Service::call_by(Time time) noexcept {
    if (time < due_.load())
        thread_->call_by(*this, time);
}

} // namespace weft::ucs
