#include "transports/ofi/port.hpp"

#include "ucs/host.hpp"
#include "ucs/log.hpp"

namespace weft::ofi {

namespace {

constexpr std::size_t most_receives = 64;
constexpr std::size_t most_send_buffers = 2048;

// Without a descriptor, the service thread naps for a part of the time since anything happened.
constexpr ucs::Duration shortest_nap = std::chrono::microseconds(50);
constexpr ucs::Duration longest_nap = std::chrono::milliseconds(20);
constexpr int naps_per_silence = 4;

fabric::Timeouts timeouts_in(const Settings& settings) noexcept {
    return {settings.keepalive, settings.timeout, settings.linger, "WEFT_OFI_TIMEOUT"};
}

} // namespace

OfiPort::OfiPort(const Fabric& domain, Regions& regions, uct::Receiver& receiver,
                 const uct::PortOptions& options)
    : Port(receiver, options, timeouts_in(domain.settings())), fabric(domain),
      endpoint(fabric, Endpoint::Role::port, options.wakeup && !options.wakeup_on_request),
      send_buffers(fabric, fabric.frame_size(), most_send_buffers, FI_SEND),
      exposures(endpoint, regions), copier(fabric, *this), regions_(regions),
      // A channel's id lacks the top bit for two billion generations, so no name is `none`.
      id_(ucs::random_id() | std::uint64_t{1} << 63),
      receive_buffers_(fabric, fabric.frame_size(), most_receives, FI_RECV) {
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
    start();
    regions_.subscribe(*this);
    const PortLock lock(mutex);
    start_upkeep();
    poll_for_owner();
}

OfiPort::~OfiPort() {
    regions_.unsubscribe(*this);
    close();
    if (endpoint.wait_fd() >= 0)
        service().unwatch(endpoint.wait_fd());
    stop();
    listener_.reset();
    endpoint.stop([&] {
        exposures.close_all();
        send_buffers.move_to(nullptr);
        receive_buffers_.move_to(nullptr);
    });
}

// Connecting.

uct::Reach OfiPort::reach(ucs::Bytes address) const noexcept {
    const char* obstacle = "its address is malformed";
    try {
        if (const std::optional<Remote> remote = read_remote(address))
            return fabric.reach(*remote);
    } catch (const std::bad_alloc&) {
        obstacle = "this process is out of memory";
    }
    return {uct::Reach::Way::none, 0, obstacle};
}

uct::Channel& OfiPort::connect(ucs::Bytes address) {
    if (const uct::Reach way = reach(address); way.way == uct::Reach::Way::none)
        throw ucs::Error(UCS_ERR_UNREACHABLE, "{}", way.obstacle);
    Remote remote = read_remote(address).value();
    const PortLock lock(mutex);
    fabric::Channel* known = channels().find_remote(remote.id);
    return known != nullptr ? *known
                            : add_channel(std::make_unique<OfiChannel>(*this, std::move(remote)));
}

[[gnu::noinline]] void OfiPort::on_request(fabric::Buffer& datagram) noexcept {
    const auto request = datagram.pull<fabric::ConnectRequest>();
    if (!request || request->to_port != id_ || request->channel == ucs::SlotId::none ||
        reach(datagram.bytes()).way == uct::Reach::Way::none)
        return;
    try {
        const Remote sender = read_remote(datagram.bytes()).value();
        route_request(sender.id, *request, [&] {
            return is_open() ? std::make_unique<OfiChannel>(*this, sender) : nullptr;
        });
    } catch (const std::bad_alloc&) {
        WEFT_LOG(diag, "{} has no memory to answer a peer", fabric.offer().domain());
    }
}

// Polling.

// The copier comes first. A read is then reported only after the frames that had arrived when it
// ended, among which may be a recall.
bool OfiPort::poll_device() noexcept {
    prepare_thread();
    const bool copied = copier.is_busy() && copier.poll();
    if (copied)
        note_event();
    const bool any = endpoint.poll([&](const Endpoint::Event& event) { on_event(event); }) != 0;
    // Receives are posted in an idle poll if they can wait, so that a reply is not delayed.
    if (receives_posted_ < (any ? most_receives / 4 : most_receives))
        replenish();
    return any || copied;
}

void OfiPort::on_event(const Endpoint::Event& event) noexcept {
    // The failure of an injected frame names no channel. That channel will find its peer silent.
    if (event.context == nullptr) [[unlikely]]
        return;
    auto& buffer = static_cast<PoolBuffer&>(*static_cast<Posted*>(event.context));
    if (buffer.pool == &send_buffers) {
        buffer.release();
        if (fabric::Channel* channel = channels().find(buffer.sender))
            static_cast<OfiChannel*>(channel)->on_send_end(event.error);
        return;
    }
    --receives_posted_;
    buffer.size = event.size <= fabric.frame_size() ? static_cast<std::uint32_t>(event.size) : 0;
    on_arrival(buffer);
}

void OfiPort::on_arrival(PoolBuffer& buffer) noexcept {
    const std::optional<ChannelName> to = buffer.pull<ChannelName>();
    auto* channel = static_cast<OfiChannel*>(to ? channels().find(id_in(*to, id_)) : nullptr);
    if (channel == nullptr) [[unlikely]] {
        if (to == ChannelName::none)
            on_request(buffer);
        return buffer.release();
    }
    // The receives must not run out while the owner is away, or while a frame is missing. So once
    // half of the buffers are out, arrivals are copied to the heap. Credit bounds those copies.
    if (2 * (receive_buffers_.spare() + receives_posted_) < receive_buffers_.count()) [[unlikely]] {
        if (fabric::Buffer* copy = fabric::Buffer::copy_of(buffer.bytes())) {
            buffer.release();
            return channel->on_frame(*copy);
        }
    }
    channel->on_frame(buffer);
}

void OfiPort::replenish() noexcept {
    while (receives_posted_ < fabric.info().rx_attr->size) {
        const bool may_grow = channels().in_use();
        PoolBuffer* buffer =
            may_grow || receive_buffers_.spare() != 0 ? receive_buffers_.take() : nullptr;
        if (buffer == nullptr)
            return;
        if (fi_recv(endpoint.get(), buffer->data, fabric.frame_size(), buffer->descriptor,
                    FI_ADDR_UNSPEC, static_cast<Posted*>(buffer)) != 0)
            return buffer->release();
        ++receives_posted_;
    }
}

bool OfiPort::maintain(ucs::Time /*now*/) noexcept {
    endpoint.keep_up();
    copier.keep_up();
    return true;
}

void OfiPort::on_unmap(std::uint32_t region) noexcept {
    const PortLock lock(mutex);
    for (const ucs::SlotId holder : exposures.close_region(region)) {
        if (fabric::Channel* channel = channels().find(holder)) {
            channel->send_control(RmaControl::revoke, ucs::bytes_of(region));
            serve_now(*channel);
        }
    }
}

// The service thread.

void OfiPort::on_ready(int /*fd*/) noexcept {
    const PortLock lock(mutex);
    watching_ = false;
    if (!owner_polls())
        poll_for_owner();
}

void OfiPort::watch_device() noexcept {
    const int fd = endpoint.wait_fd();
    if (fd < 0 || !endpoint.may_sleep())
        watching_ = false;
    else if (!watching_)
        watching_ = service().watch(fd, EPOLLIN | EPOLLONESHOT);
}

// Not every provider's descriptor tells of all that needs doing, such as this side's own sends. So
// the service thread polls even while it watches the descriptor, only more rarely.
ucs::Time OfiPort::next_poll(bool was_active) noexcept {
    const ucs::Time time = now();
    if (was_active)
        last_activity_ = time;
    const ucs::Duration silence = time - last_activity_;
    return time + (watching_ && !copier.is_busy()
                       ? std::clamp(4 * silence, 4 * shortest_nap, 2 * tick_interval)
                       : std::clamp(silence / naps_per_silence, shortest_nap, longest_nap));
}

} // namespace weft::ofi
