#include "transports/ofi/port.hpp"

#include "ucs/host.hpp"

#include <thread>

namespace weft::ofi {

namespace {

constexpr std::size_t most_receives = 64;
constexpr std::size_t most_send_buffers = 2048;
constexpr unsigned messages_per_poll = 64;

constexpr std::size_t checks_per_upkeep = 256;

} // namespace

OfiPort::OfiPort(const Fabric& domain, Regions& regions, uct::Receiver& receiver,
                 const uct::PortOptions& options)
    : fabric(domain), owner(receiver),
      endpoint(fabric, Endpoint::Role::port, options.wakeup && !options.wakeup_on_request),
      send_buffers(fabric, fabric.frame_size(), most_send_buffers, FI_SEND),
      exposures(endpoint, regions), copier(fabric), regions_(regions),
      // With the top bit, which no channel's id has for long, so that no name is `none`.
      id_(ucs::random_id() | std::uint64_t{1} << 63),
      receive_buffers_(fabric, fabric.frame_size(), most_receives, FI_RECV), alert_(options) {
    PortAddress head = fabric.address();
    head.id = id_;
    head.name_size = static_cast<std::uint16_t>(endpoint.name().size());
    for (const ucs::Bytes part : {ucs::bytes_of(head), std::as_bytes(std::span(endpoint.name()))})
        address_.insert(address_.end(), part.begin(), part.end());
    for (BufferPool* pool : {&send_buffers, &receive_buffers_}) {
        pool->move_to(&endpoint);
        pool->grow();
    }
    if (const auto listening = fabric.listener_of(endpoint.name()))
        if (const int fd = find_listener(*listening); fd >= 0)
            listener_.emplace(fd);
    exit_flush_.emplace(mutex, [this](PortLock& lock) { flush_before_exit(lock); });
    service_.emplace(static_cast<Client&>(*this));
    regions_.subscribe(*this);
    const PortLock lock(mutex);
    stand_in();
}

OfiPort::~OfiPort() {
    exit_flush_.reset();
    regions_.unsubscribe(*this);
    close_channels();
    if (endpoint.wait_fd() >= 0)
        service_->unwatch(endpoint.wait_fd());
    service_.reset();
    inbox_.clear();
    channels_.delete_all();
    listener_.reset();
    endpoint.stop([&] {
        exposures.close_all();
        send_buffers.move_to(nullptr);
        receive_buffers_.move_to(nullptr);
    });
}

unsigned OfiPort::progress() noexcept {
    PortLock lock(mutex);
    // A failure waits for the next poll. By then the owner has polled its other ports, where a rail
    // that the same peer has just opened may hold its last data.
    const bool failures_due = std::exchange(failures_seen_, channels_.has_ended());
    const unsigned events = deliver(owner, lock);
    return copier.has_reports() || failures_due ? events + report(lock, failures_due) : events;
}

unsigned OfiPort::deliver(uct::Receiver& receiver) noexcept {
    PortLock lock(mutex);
    const unsigned events = deliver(receiver, lock);
    if (channels_.has_ended() || copier.has_reports())
        alert_.raise(); // Those are for the owner.
    return events;
}

unsigned OfiPort::deliver(uct::Receiver& receiver, PortLock& lock) noexcept {
    attendance_.note_poll(*service_);
    if (alert_.raised()) [[unlikely]]
        alert_.take();
    poll();
    unsigned events = std::exchange(news_, false) ? 1 : 0;
    if (inbox_.empty())
        return events;

    Buffers round;
    for (unsigned count = 0; count < messages_per_poll && !inbox_.empty(); ++count)
        round.push_back(inbox_.front());
    Buffer* refused = round.first();
    lock.unlock();
    for (; refused != nullptr && receiver.on_message(*refused->from, refused->message()); ++events)
        refused = round.after(*refused);
    lock.lock();
    while (round.first() != refused) {
        round.front().from->on_taken();
        round.front().release();
    }
    if (refused != nullptr) [[unlikely]] {
        round.splice(inbox_);
        inbox_.splice(round);
    }
    if (!due_.empty()) [[unlikely]]
        serve_due();
    return events;
}

[[gnu::noinline]] unsigned OfiPort::report(PortLock& lock, bool failures) noexcept {
    unsigned count = 0;
    for (; count < messages_per_poll && copier.has_reports(); ++count) {
        const auto [completion, status] = copier.take_report();
        lock.unlock();
        completion->notify(*completion, status);
        lock.lock();
    }
    if (!failures || copier.has_reports())
        return count;
    return count + channels_.report_failures(owner, lock);
}

/// True if anything has happened. A read is reported only after the frames that had arrived when
/// it ended, among which may be a recall.
bool OfiPort::poll() noexcept {
    prepare_thread();
    const bool copied = copier.is_busy() && copier.poll();
    news_ = news_ || copied;
    const bool any = endpoint.poll([&](const Endpoint::Event& event) { on_event(event); }) != 0;
    // Mostly in an idle moment, so that a reply needn't wait for it.
    if (receives_posted_ < (any ? most_receives / 4 : most_receives))
        restock();
    if (!due_.empty())
        serve_due();
    return any || copied;
}

void OfiPort::on_event(const Endpoint::Event& event) noexcept {
    // The failure of something injected names no channel. Its peer will not answer.
    if (event.context == nullptr) [[unlikely]]
        return;
    auto& buffer = static_cast<Buffer&>(*static_cast<Posted*>(event.context));
    if (buffer.home == &send_buffers) {
        buffer.release();
        if (OfiChannel* channel = channels_.find(buffer.sender))
            channel->on_send_end(event.error);
        return;
    }
    --receives_posted_;
    buffer.size = event.size;
    if (buffer.size >= sizeof(Frame) && buffer.size <= fabric.frame_size()) [[likely]]
        on_arrival(buffer);
    else
        buffer.release();
}

void OfiPort::on_arrival(Buffer& buffer) noexcept {
    const Frame frame = buffer.frame();
    OfiChannel* channel = channels_.find(ucs::SlotId{static_cast<std::uint64_t>(frame.to) ^ id_});
    if (channel == nullptr) [[unlikely]] {
        if (frame.to == ChannelName::none && frame.kind == Frame::call)
            on_call(buffer.bytes().subspan(sizeof frame));
        return buffer.release();
    }
    // The receives must not run out while the owner is away, or a frame is missing. Flow control
    // bounds the copies.
    if (2 * receive_buffers_.spare() + 2 * receives_posted_ < receive_buffers_.count()) [[unlikely]]
        if (Buffer* copy = Buffer::copy_of(buffer.bytes()))
            return buffer.release(), channel->on_frame(*copy);
    channel->on_frame(buffer);
}

void OfiPort::restock() noexcept {
    while (receives_posted_ < fabric.info().rx_attr->size) {
        Buffer* buffer =
            channels_.in_use() || receive_buffers_.spare() != 0 ? receive_buffers_.take() : nullptr;
        if (buffer == nullptr)
            return;
        if (fi_recv(endpoint.get(), buffer->data, fabric.frame_size(), buffer->descriptor,
                    FI_ADDR_UNSPEC, static_cast<Posted*>(buffer)) != 0)
            return buffer->release();
        ++receives_posted_;
    }
}

ssize_t OfiPort::post_send(Buffer& frame, fi_addr_t destination, ucs::SlotId sender) noexcept {
    Buffer* buffer = frame.home == &send_buffers ? &frame : send_buffers.take();
    if (buffer == nullptr)
        return -FI_EAGAIN;
    if (buffer != &frame)
        std::ranges::copy(frame.bytes(), buffer->data);
    buffer->sender = sender;
    const ssize_t result = fi_send(endpoint.get(), buffer->data, frame.size, buffer->descriptor,
                                   destination, static_cast<Posted*>(buffer));
    if (buffer != &frame)
        (result == 0 ? frame : *buffer).release();
    else if (result == 0)
        frame.unlink();
    return result;
}

void OfiPort::serve_due() noexcept {
    ucs::List<OfiChannel, Scheduled> round;
    round.splice(due_);
    while (OfiChannel* channel = round.first()) {
        channel->ucs::ListHook<Scheduled>::unlink();
        if (channel->serve())
            schedule(*channel);
    }
}

void OfiPort::serve_now(OfiChannel& channel) noexcept {
    if (channel.serve())
        schedule(channel);
    note_activity();
}

void OfiPort::await(PortLock& lock, ucs::Duration limit,
                    const std::function<bool()>& done) noexcept {
    for (uct::RunningClock clock; poll(), !done() && clock.read() < limit;) {
        lock.unlock();
        std::this_thread::yield();
        lock.lock();
    }
    note_activity();
}

void OfiPort::tick(ucs::Time /*now*/) noexcept {
    if (!channels_.in_use())
        return;
    const PortLock lock(mutex);
    keep_up();
    if (!attendance_.attended())
        leave(false);
}

void OfiPort::keep_up() noexcept {
    const ucs::Time now = ucs::now();
    if (now - last_upkeep_ < tick_interval / 2)
        return;
    last_upkeep_ = now;
    clock_.read(now);
    endpoint.keep_up();
    copier.keep_up();
    channels_.check_some(checks_per_upkeep, [](OfiChannel& channel) { channel.check(); });
    serve_due();
}

bool OfiPort::has_news() const noexcept {
    return news_ || !inbox_.empty() || channels_.has_ended() || copier.has_reports();
}

} // namespace weft::ofi
