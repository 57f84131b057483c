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

/// Sets `due` to `time` if that is earlier, and returns whether it was.
bool bring_forward(std::atomic<Time>& due, Time time) noexcept {
    Time seen = due.load();
    while (time < seen && !due.compare_exchange_weak(seen, time)) {
    }
    return time < seen;
}

} // namespace

/// The process's one service thread, which all `Service` objects own together. It owns the epoll
/// set and the timers, and calls the clients. `services_mutex_` is taken before a client's own
/// lock. `call_by` takes no lock, since it is on the data path of all workers.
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
        if (!watch(no_service, stop_.fd(), EPOLLIN) || !watch(no_service, timer_.fd(), EPOLLIN))
            throw descriptor_error("epoll_ctl", errno);
        thread_ = start_thread("weft-service", [this] { run(); });
    }

    ~ServiceThread() {
        stop_.ring();
        thread_.join();
        if (backup_.joinable())
            backup_.join();
    }

    std::uint32_t add(Service& service) {
        const std::lock_guard lock(services_mutex_);
        while (++last_number_ == no_service || !services_.emplace(last_number_, &service).second) {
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

    /// Starts a second thread, whose timer fires shortly after the first one's and is hardly ever
    /// reached. The scheduler leaves a few wake-ups in a hundred behind a computing thread until
    /// its next tick, which can be 10 ms away.
    void start_backup() noexcept {
        if (backup_wanted_ || backup_wanted_.exchange(true))
            return;
        try {
            backup_timer_.emplace();
            backup_ = start_thread("weft-backup", [this] { run_backup(); });
            has_backup_ = true;
        } catch (const std::exception&) {
            backup_timer_.reset();
        }
    }

private:
    static constexpr std::uint32_t no_service = 0;
    static constexpr Duration backup_delay = std::chrono::microseconds(250);

    /// Whether this object came through `fork`, without its thread. The child then starts another,
    /// and never destroys this one.
    bool inherited() const noexcept { return process_ != process_id(); }

    void run() noexcept {
        prefer_short_turns();
        for (std::array<epoll_event, 32> room{};;) {
            for (const epoll_event& event : events_.wait(room)) {
                const auto number = static_cast<std::uint32_t>(event.data.u64 >> 32);
                const auto fd = static_cast<int>(event.data.u64);
                if (number == no_service && fd == stop_.fd())
                    return;
                const std::lock_guard lock(services_mutex_);
                if (number == no_service)
                    serve_timer();
                else if (const auto found = services_.find(number); found != services_.end())
                    found->second->client_.on_ready(fd);
            }
        }
    }

    void run_backup() noexcept {
        prefer_short_turns();
        std::array<pollfd, 2> watched{{{stop_.fd(), POLLIN}, {backup_timer_->fd(), POLLIN}}};
        while (::poll(watched.data(), watched.size(), -1) < 0 || watched[0].revents == 0) {
            const std::lock_guard lock(services_mutex_);
            serve_timer();
        }
    }

    /// Sets the timers to `timer_due_`. Threads may race here, so each repeats until the time that
    /// it set is still current.
    void set_timers() noexcept {
        Time time;
        do {
            timer_.set(time = timer_due_);
            if (has_backup_)
                backup_timer_->set(later(time, backup_delay));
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
        // `timer_due_` is cleared before the loop, so that a request which the loop misses sets the
        // timer itself.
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
    std::atomic<bool> backup_wanted_ = false;
    std::atomic<bool> has_backup_ = false;
    std::optional<Timer> backup_timer_;

    std::mutex services_mutex_; ///< held while a client runs
    std::unordered_map<std::uint32_t, Service*> services_;
    std::uint32_t last_number_ = no_service;

    std::thread thread_;
    std::thread backup_;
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
    thread_->start_backup();
    thread_->call_by(*this, time);
}

void Service::call_by(Time time) noexcept {
    if (time < due_.load())
        thread_->call_by(*this, time);
}

} // namespace weft::ucs
