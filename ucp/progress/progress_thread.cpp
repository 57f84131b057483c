#include "ucp/progress/progress_thread.hpp"

#include "ucp/worker.hpp"
#include "ucs/thread.hpp"

namespace weft::ucp {

namespace {

constexpr ucs::Duration nap = std::chrono::milliseconds(1);

// After a message, more tend to follow. Polling for this long spares each of them a wake-up.
constexpr ucs::Duration poll_after_message = std::chrono::microseconds(50);

} // namespace

ProgressThread::ProgressThread(Worker& worker) : worker_(worker) {
    worker.watch_ports(wakeup_);
    thread_ = ucs::start_thread("weft-progress", [this] { run(); });
}

ProgressThread::~ProgressThread() {
    stopping_ = true;
    wakeup_.signal();
    thread_.join();
}

void ProgressThread::run() noexcept {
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
    for (const auto& port : worker_.ports.all())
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
    return answered && std::ranges::all_of(worker_.ports.all(), armed) ? Next::sleep : Next::nap;
}

bool ProgressThread::on_message(uct::Channel& from, const uct::Message& message) noexcept {
    switch (static_cast<wire::Kind>(message.kind)) {
    case wire::Kind::hello:
    case wire::Kind::put:
    case wire::Kind::get:
    case wire::Kind::put_strided:
    case wire::Kind::get_strided:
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

// A put is done once its bytes are in place.
uct::Slice ProgressThread::place(uct::Channel& from, uct::Kind kind, ucs::Bytes header,
                                 std::size_t size) noexcept {
    return static_cast<wire::Kind>(kind) == wire::Kind::put
               ? worker_.place(from, kind, header, size)
               : uct::Slice{};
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
