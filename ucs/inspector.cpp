#include "ucs/inspector.hpp"

#include "ucs/format.hpp"
#include "ucs/host.hpp"
#include "ucs/net/abstract_address.hpp"
#include "ucs/net/socket.hpp"
#include "ucs/thread.hpp"

#include <poll.h>

namespace weft::ucs {

namespace {

constexpr int backlog = 8;

// A caller that doesn't read holds up the end of the last worker for this long at most.
constexpr timeval longest_send{.tv_sec = 2};

// In a user namespace, every user that is not mapped has this id.
constexpr uid_t overflow_user = 65534;

bool is_own_user(int socket) noexcept {
    ucred caller{};
    socklen_t size = sizeof caller;
    return ::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &caller, &size) == 0 &&
           caller.uid == ::geteuid() && caller.uid != overflow_user;
}

} // namespace

Inspector::Registration::Registration(Subject& subject) : subject_(subject) {
    static std::mutex mutex;
    static std::weak_ptr<Inspector> running;
    {
        const std::lock_guard lock(mutex);
        inspector_ = running.lock();
        if (!inspector_ || inspector_->process_ != process_id())
            running = inspector_ = std::make_shared<Inspector>();
    }
    const std::lock_guard lock(inspector_->mutex_);
    inspector_->subjects_.push_back(subject);
}

Inspector::Registration::~Registration() {
    const std::lock_guard lock(inspector_->mutex_);
    subject_.unlink();
}

Inspector::Inspector()
    : process_(process_id()),
      socket_(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) {
    const net::AbstractAddress address(socket_prefix, random_id());
    if (!socket_ || ::bind(socket_.get(), address.get(), address.size()) != 0 ||
        ::listen(socket_.get(), backlog) != 0)
        throw descriptor_error("opening a local socket", errno);
    thread_ = start_thread("weft-inspector", [this] { run(); });
}

Inspector::~Inspector() {
    ::shutdown(socket_.get(), SHUT_RDWR);
    thread_.join();
}

// A blocking accept would hold a free descriptor's number all the while.
void Inspector::run() noexcept {
    pollfd entry{socket_.get(), POLLIN, 0};
    while (::poll(&entry, 1, -1) < 0 || entry.revents == POLLIN) {
        const Fd caller(::accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC));
        try {
            if (!caller)
                std::this_thread::sleep_for(net::Shortage::pause);
            else if (is_own_user(caller.get()))
                answer(caller.get());
        } catch (const std::bad_alloc&) {
            // The caller gets no answer, and says so.
        }
    }
}

void Inspector::answer(int socket) {
    std::string text;
    {
        const std::lock_guard lock(mutex_);
        for (Subject& subject : subjects_)
            text.append(text.empty() ? "" : ",").append(subject.inspect());
    }
    text = ucs::format("[{}]", text);
    ::setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &longest_send, sizeof longest_send);
    ::send(socket, text.data(), text.size(), MSG_NOSIGNAL);
}

} // namespace weft::ucs
