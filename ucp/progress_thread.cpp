#include "ucp/progress_thread.hpp"

#include "ucp/worker.hpp"

#include <csignal>

namespace weft::ucp {

namespace {

constexpr ucs::Duration nap = std::chrono::milliseconds(1);

// After a message, more tend to follow. Polling for this long spares each of them a wake-up.
constexpr ucs::Duration poll_after_message = std::chrono::microseconds(50);

/// A thread that starts while this lives takes none of the host program's signals.
class SignalsBlocked {
public:
    SignalsBlocked() noexcept {
        sigset_t all;
        ::sigfillset(&all);
        ::pthread_sigmask(SIG_SETMASK, &all, &before_);
    }
    ~SignalsBlocked() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

private:
    sigset_t before_{};
};

} // namespace

ProgressThread::ProgressThread(Worker& worker) : worker_(worker) {
    worker.watch_ports(wakeup_);
    const SignalsBlocked blocked;
    try {
        thread_ = std::thread([this] { run(); });
    } catch (const std::system_error& error) {
        throw ucs::Error(UCS_ERR_NO_RESOURCE,
                         "the progress thread can't start ({}); raise `ulimit -u`, or set "
                         "WEFT_PROGRESS_THREAD=n",
                         error.what());
    }
}

ProgressThread::~ProgressThread() {
    stopping_ = true;
    wakeup_.signal();
    thread_.join();
}

void ProgressThread::run() noexcept {
    ::pthread_setname_np(::pthread_self(), "weft-progress");
    while (!stopping_) {
        switch (take_turn()) {
        case Next::work: std::this_thread::yield(); break;
        case Next::nap: std::this_thread::sleep_for(nap); break;
        case Next::sleep: wakeup_.wait(); break;
        }
    }
}

ProgressThread::Next ProgressThread::take_turn() noexcept {
    const Worker::Guard guard(worker_);
    if (std::exchange(owner_polled_, false))
        return Next::nap;

    unsigned events = 0;
    for (const auto& port : worker_.lanes.ports())
        events += port->deliver(*this);
    bool answered = true;
    for (Peer& peer : worker_.unflushed)
        answered = peer.send_answers(events) && answered;
    if (has_set_aside() && worker_.wakeup() != nullptr && events != 0)
        worker_.wakeup()->signal();

    const ucs::Time now = ucs::now();
    if (events != 0)
        last_event_ = now;
    if (now - last_event_ < poll_after_message)
        return Next::work;
    // A port that can't be armed has work that only the owner may do.
    const auto armed = [](const auto& port) { return port->arm() == uct::done; };
    return answered && std::ranges::all_of(worker_.lanes.ports(), armed) ? Next::sleep : Next::nap;
}

bool ProgressThread::on_message(uct::Channel& from, const uct::Message& message) noexcept {
    switch (static_cast<wire::Kind>(message.kind)) {
    case wire::Kind::hello:
    case wire::Kind::put:
    case wire::Kind::get:
    case wire::Kind::atomic:
    case wire::Kind::confirm: return worker_.on_message(from, message);
    case wire::Kind::share: return true; // the origin will do it all
    default: break;
    }
    if (bytes_set_aside_ > worker_.context().settings().unexpected_limit)
        return false;
    try {
        std::vector<std::byte> bytes(message.header.size() + message.payload.size());
        std::ranges::copy(message.payload, std::ranges::copy(message.header, bytes.begin()).out);
        set_aside_.push_back({&from, message.kind, message.header.size(), std::move(bytes)});
    } catch (const std::bad_alloc&) {
        return false;
    }
    bytes_set_aside_ += sizeof(Letter) + set_aside_.back().bytes.size();
    return true;
}

unsigned ProgressThread::hand_over() noexcept {
    owner_polled_ = true;
    unsigned count = 0;
    for (; !set_aside_.empty(); ++count, set_aside_.pop_front()) {
        const Letter& letter = set_aside_.front();
        const ucs::Bytes bytes = letter.bytes;
        if (!worker_.on_message(*letter.from, {letter.kind, bytes.first(letter.header_size),
                                               bytes.subspan(letter.header_size)}))
            break;
        bytes_set_aside_ -= sizeof(Letter) + bytes.size();
    }
    return count;
}

} // namespace weft::ucp
