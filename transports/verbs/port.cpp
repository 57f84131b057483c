#include "transports/verbs/port.hpp"

#include "ucs/host.hpp"
#include "ucs/log.hpp"

#include <poll.h>
#include <unistd.h>

namespace weft::verbs {

namespace {

using fabric::ConnectRequest;

constexpr int completions_per_poll = 16;
constexpr int polls_before_maintenance = 64;
constexpr ucs::Duration handshake_time = std::chrono::milliseconds(100);
constexpr int last_event_timeout_ms = 1000;

CqHandle make_completion_queue(const Device& device, const PortConfig& config,
                               ibv_comp_channel* events) {
    const std::size_t size =
        config.depths.sends + config.depths.receives + config.extra_completions;
    return checked<CqHandle>(
        "ibv_create_cq",
        ibv().create_cq(device.context(), static_cast<int>(size), nullptr, events, 0));
}

fabric::Timeouts timeouts_in(const Settings& settings) noexcept {
    return {settings.keepalive, settings.ud_timeout, settings.linger, "WEFT_UD_TIMEOUT"};
}

} // namespace

VerbsPort::VerbsPort(Device& device_port, const PortConfig& port_config, uct::Receiver& receiver,
                     const uct::PortOptions& options)
    : Port(receiver, options, timeouts_in(device_port.settings())), device(device_port),
      config(port_config),
      events_(checked<EventsHandle>("ibv_create_comp_channel",
                                    ibv().create_comp_channel(device.context()))),
      completions_(make_completion_queue(device, config, events_.get())),
      datagrams(device, completions(), config.datagram_size, config.depths),
      address_(device.address()), resources_(config.make_resources(*this)) {
    address_.id = ucs::random_id();
    address_.queue_pair = datagrams.number();
    address_.queue_key = datagrams.key();
    address_.flags |= config.address_flags;
    never_block_on(events_->fd);
    check("ibv_req_notify_cq", ibv_req_notify_cq(completions(), 0));
    armed_ = true;
    start();
    if (!service().watch(events_->fd, EPOLLIN))
        throw ucs::descriptor_error("epoll_ctl", errno);
    device.subscribe(*this);
}

VerbsPort::~VerbsPort() {
    close();
    device.unsubscribe(*this);
    service().unwatch(events_->fd);
    stop();
    if (armed_ && device.has(Quirk::frees_armed_queues))
        await_last_event();
}

// No call disarms a completion queue, so this causes its event by flushing the receives.
void VerbsPort::await_last_event() noexcept {
    pollfd event{events_->fd, POLLIN, 0};
    if (datagrams.stop())
        TEMP_FAILURE_RETRY(::poll(&event, 1, last_event_timeout_ms));
}

// Connecting.

bool VerbsPort::is_full_for(const PortAddress& remote) const noexcept {
    return (remote.flags & PortAddress::has_ud) != 0 && channels().size() >= config.max_peers &&
           channels().find_remote(remote.id) == nullptr;
}

uct::Reach VerbsPort::reach(ucs::Bytes address) const noexcept {
    const std::optional<PortAddress> remote = read_address(address);
    const PortLock lock(mutex);
    const char* obstacle =
        !remote   ? "its address is malformed"
        : broken_ ? "the device has failed"
        : is_full_for(*remote)
            ? "this worker has all the RC peers that WEFT_RC_MAX_PEERS and `ulimit -l` allow"
            : nullptr;
    return obstacle != nullptr ? uct::Reach{uct::Reach::Way::none, 0, obstacle}
                               : device.reach(*remote);
}

uct::Channel& VerbsPort::connect(ucs::Bytes address) {
    if (const uct::Reach way = reach(address); way.way == uct::Reach::Way::none)
        throw ucs::Error(UCS_ERR_UNREACHABLE, "{}", way.obstacle);
    const PortAddress remote = *read_address(address);
    const PortLock lock(mutex);
    fabric::Channel* known = channels().find_remote(remote.id);
    return known != nullptr ? *known : add_channel(resources_->make_channel(remote));
}

UdQueuePair::Destination VerbsPort::destination_of(const PortAddress& remote) {
    return {device.handle_for(remote), remote.queue_pair, remote.queue_key};
}

void VerbsPort::prepare_for_handshake() {
    datagrams.prepare_for(channels().size());
    resources_->prepare_for(channels().size());
    handshaking_until_ = now() + handshake_time;
    arm_device();
}

void VerbsPort::send_request(const UdQueuePair::Destination& to,
                             const ConnectRequest& request) noexcept {
    datagrams.send(to, {}, ucs::bytes_of(RequestDatagram{request, address_}));
}

[[gnu::noinline]] void VerbsPort::on_request(const RequestDatagram& datagram) {
    const ConnectRequest& request = datagram.request;
    const PortAddress& sender = datagram.sender;
    if (request.to_port != address_.id || !read_address(ucs::bytes_of(sender)))
        return;
    if ((request.flags & ConnectRequest::reject) != 0) {
        if (fabric::Channel* channel = channels().find(request.heard);
            channel != nullptr && channel->remote_port() == sender.id)
            static_cast<VerbsChannel*>(channel)->on_reject(request);
        return;
    }
    const auto make = [&] {
        return is_full_for(sender) || broken_ ? nullptr : resources_->make_channel(sender);
    };
    if (route_request(sender.id, request, make) ||
        (request.flags & ConnectRequest::wants_reply) == 0)
        return;
    prepare_for_handshake();
    // While there is no address handle yet, a repeat of the request gets the reject.
    if (const UdQueuePair::Destination to = destination_of(sender); to.path != nullptr)
        send_request(to, request.make_reject(sender.id));
}

// Polling.

[[gnu::flatten]] bool VerbsPort::poll_device() noexcept {
    post_deferred();
    // Delivered buffers are posted again only now, so that a reply has not had to wait for it.
    replenish();
    const bool any = take_completions();
    if (datagrams.is_broken() && !broken_) [[unlikely]]
        restart_datagrams();
    return any;
}

bool VerbsPort::take_completions() noexcept {
    std::array<ibv_wc, completions_per_poll> room;
    const int count = broken_ ? 0 : ibv_poll_cq(completions(), completions_per_poll, room.data());
    if (count <= 0) [[likely]] {
        if (count < 0) [[unlikely]]
            give_up("polling its completion queue failed");
        return false;
    }
    for (const ibv_wc& completion : std::span(room).first(count)) {
        if (completion.qp_num != address_.queue_pair)
            resources_->complete(completion);
        else if (Buffer* datagram = datagrams.complete(completion))
            on_datagram(*datagram);
    }
    replenish();
    datagrams.flush();
    return true;
}

// A poll that finds anything may find only one completion.
void VerbsPort::drain() noexcept {
    for (int polls = completions()->cqe; polls != 0 && take_completions(); --polls) {
    }
}

void VerbsPort::on_datagram(Buffer& datagram) noexcept {
    const std::optional<DatagramHeader> header = datagram.pull<DatagramHeader>();
    if (!header)
        return datagram.release();
    if (fabric::Channel* channel = channels().find(header->to)) [[likely]]
        return static_cast<VerbsChannel*>(channel)->on_datagram(header->link, datagram);
    const std::optional<RequestDatagram> request = ucs::read_as<RequestDatagram>(datagram.bytes());
    datagram.release();
    try {
        if (request && header->to == ucs::SlotId::none)
            on_request(*request);
    } catch (const std::exception& error) {
        WEFT_LOG(diag, "{} can't answer a peer: {}", device.name(), error.what());
    }
}

void VerbsPort::replenish() noexcept {
    if (datagrams.receive_buffers().is_low())
        datagrams.replenish();
    if (resources_->receive_buffers != nullptr && resources_->receive_buffers->is_low())
        resources_->replenish();
}

void VerbsPort::post_deferred() noexcept {
    datagrams.flush();
    if (resources_->has_deferred)
        resources_->post_deferred();
}

// Under a flood the completion queue may never be found empty, and then the slow work can wait.
bool VerbsPort::maintain(ucs::Time now) noexcept {
    for (int round = 0; round < polls_before_maintenance; ++round)
        if (!take_completions())
            return resources_->maintain(now);
    return true;
}

// Events, on the service thread.

// This comes before a poll, because only a later completion makes an event.
void VerbsPort::arm_device() noexcept {
    if (!armed_ && !broken_)
        armed_ = ibv_req_notify_cq(completions(), 0) == 0;
}

void VerbsPort::on_ready(int /*fd*/) noexcept {
    ibv_cq* queue = nullptr;
    void* unused = nullptr;
    if (ibv().get_cq_event(events_.get(), &queue, &unused) != 0)
        return;
    ibv().ack_cq_events(queue, 1);
    const PortLock lock(mutex);
    armed_ = false;
    // A handshake has several steps, and the owner may stop polling between any two.
    if (!owner_polls() || now() < handshaking_until_)
        poll_for_owner();
}

void VerbsPort::on_queue_pair_event(std::uint32_t number, ibv_event_type event) noexcept {
    const PortLock lock(mutex);
    // Completions say more than the event, so they come first.
    poll_for_owner();
    if (number == address_.queue_pair)
        datagrams.note_error();
    else
        resources_->on_queue_pair_event(number, event);
    poll_for_owner();
}

void VerbsPort::on_fatal_event(const void* queue, const char* text) noexcept {
    const PortLock lock(mutex);
    if (queue != nullptr && queue != completions() && !resources_->owns(queue))
        return;
    give_up(text);
    service().unwatch(events_->fd); // A removed device's descriptor is always ready.
    arrange_wakeup(false);
}

// Errors.

[[gnu::cold, gnu::noinline]] void VerbsPort::restart_datagrams() noexcept {
    try {
        datagrams.reset();
        while (take_completions()) {
        }
        datagrams.restart();
    } catch (const std::exception& error) {
        give_up(error.what());
    }
}

[[gnu::cold, gnu::noinline]] void VerbsPort::give_up(const char* reason) noexcept {
    if (std::exchange(broken_, true))
        return;
    WEFT_LOG(error, "{} has failed: {}", config.attributes.label(), reason);
    break_all(UCS_ERR_IO_ERROR, "the device has failed");
}

} // namespace weft::verbs
