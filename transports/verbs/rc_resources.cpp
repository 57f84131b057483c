#include "transports/verbs/rc_resources.hpp"

#include "transports/verbs/rc_channel.hpp"
#include "ucs/host.hpp"

namespace weft::verbs {

namespace {

constexpr std::size_t buffer_size = max_payload + Frame::overhead;
constexpr std::size_t most_send_buffers = 512;
constexpr std::uint32_t send_queue_depth = 128;

// A queue pair in error may hold buffers of the shared queue until its last event, which not every
// device sends. Destroying it before their completions are polled would lose them.
constexpr ucs::Duration last_event_timeout = std::chrono::seconds(1);

/// As many RC peers as the settings allow, and as have room for their queues under `ulimit -l`.
std::size_t most_rc_peers(const Settings& settings) noexcept {
    constexpr std::size_t queues_of_a_peer = 136 * ucs::KiB; // on mlx5, with RDMA both ways
    // The application's pins may take a half, and the pools three eighths.
    return std::min<std::size_t>(settings.rc_max_peers,
                                 ucs::lockable_memory() / 8 / queues_of_a_peer);
}

} // namespace

RcResources::RcResources(VerbsPort& owner, DeviceMemory& device_memory, std::size_t max_work,
                         std::size_t max_receives) noexcept
    : port(owner), memory(device_memory), exposures(owner.device), max_work_(max_work),
      max_receives_(max_receives), send_buffers_(owner.device, buffer_size),
      receive_buffers_(owner.device, buffer_size) {
    receive_buffers = &receive_buffers_;
}

std::unique_ptr<VerbsChannel> RcResources::make_channel(const PortAddress& remote) {
    return std::make_unique<RcChannel>(*this, remote);
}

void RcResources::prepare_for(std::size_t peers) {
    if (!receives_) {
        ibv_srq_init_attr attributes{
            .attr = {.max_wr = static_cast<std::uint32_t>(max_receives_), .max_sge = 1}};
        receives_ = checked<SrqHandle>("ibv_create_srq",
                                       ibv().create_srq(port.device.domain(), &attributes));
    }
    // Some are always on their way back to the queue.
    receive_buffers_.grow_to(std::min((peers + 1) * Frame::window, max_receives_));
    send_buffers_.grow_to(std::min(peers * Frame::window, most_send_buffers));
    replenish();
}

void RcResources::replenish() noexcept {
    receive_buffers_.replenish([&](ibv_recv_wr* first, ibv_recv_wr** refused) {
        return ibv_post_srq_recv(receives_.get(), first, refused);
    });
}

Connection& RcResources::open(RcChannel& channel, QueuePairInfo::Purpose purpose) {
    const auto make = [&] {
        return std::make_unique<Connection>(
            port.device, port.completions(),
            purpose == QueuePairInfo::Purpose::messages ? receives_.get() : nullptr,
            purpose == QueuePairInfo::Purpose::answers ? 1 : send_queue_depth);
    };
    std::unique_ptr<Connection> made;
    try {
        made = make();
    } catch (const ucs::Error& error) {
        // An adapter's queues count against `ulimit -l`, and idle pins can give way.
        if (error.status() != UCS_ERR_NO_MEMORY || !memory.clear_cache())
            throw;
        made = make();
    }
    made->channel = &channel;
    const std::uint32_t number = made->number();
    return *(connections_[number] = std::move(made));
}

void RcResources::drop(Connection& connection, QueuePairInfo::Purpose purpose) noexcept {
    connection.channel = nullptr;
    has_deferred = has_deferred && deferred_for_ != &connection;
    latest_ = nullptr;
    if (purpose != QueuePairInfo::Purpose::messages) {
        work_of_destroyed_ += connection.in_flight();
        connections_.erase(connection.number());
    } else {
        connection.stop();
        connection.forget_at = ucs::now() + last_event_timeout;
        ++dropped_count_;
    }
}

bool RcResources::maintain(ucs::Time now) noexcept {
    exposures.settle();
    memory.sweep();
    work_ -= std::exchange(work_of_destroyed_, 0);
    latest_ = nullptr;
    if (dropped_count_ != 0)
        dropped_count_ -= std::erase_if(connections_, [&](const auto& entry) {
            const bool forgotten = entry.second->forget_at <= now;
            work_of_destroyed_ += forgotten ? entry.second->in_flight() : 0;
            return forgotten;
        });
    return dropped_count_ != 0 || work_of_destroyed_ != 0;
}

Connection* RcResources::find(std::uint32_t number) noexcept {
    if (latest_ == nullptr || latest_->number() != number) {
        const auto found = connections_.find(number);
        latest_ = found != connections_.end() ? found->second.get() : nullptr;
    }
    return latest_;
}

[[gnu::flatten]] void RcResources::complete(const ibv_wc& completion) noexcept {
    Connection* connection = find(completion.qp_num);
    RcChannel* channel = connection != nullptr ? connection->channel : nullptr;
    if (WorkId::is_send(completion)) {
        if (channel != nullptr && connection->has_made(WorkId::of(completion)))
            channel->on_sent(*connection, completion);
        return;
    }
    Buffer* frame = receive_buffers_.claim(completion, 0);
    if (channel != nullptr && frame != nullptr) [[likely]]
        channel->on_frame(*frame);
    else if (channel != nullptr)
        channel->on_error(*connection, ibv().wc_status_str(completion.status));
    else if (frame != nullptr)
        frame->release();
}

void RcResources::on_queue_pair_event(std::uint32_t number, ibv_event_type event) noexcept {
    if (find(number) == nullptr)
        return;
    Connection& connection = *find(number);
    // The event may be for an earlier queue pair that had the same number.
    if (connection.channel != nullptr && connection.is_in_error())
        connection.channel->on_error(connection, ibv().event_type_str(event));
    else if (connection.channel == nullptr && event == IBV_EVENT_QP_LAST_WQE_REACHED)
        connection.forget_at = {};
}

fabric::Report RcResources::take_report() noexcept {
    return reporting.empty() ? fabric::Report{} : reporting.front().take_report();
}

void RcResources::label(Connection& connection, ibv_send_wr& request, bool must_signal,
                        std::uint16_t note) noexcept {
    ++work_;
    // As with places, unsignalled requests get at most half of the buffers.
    const bool scarce = is_work_scarce() || 2 * send_buffers_.spare() <= send_buffers_.count() ||
                        2 * (connection.buffer_count + 1) >= send_buffers_.count();
    connection.label(request, must_signal || scarce, note);
    if (request.opcode == IBV_WR_RDMA_WRITE)
        connection.last_write = connection.last_posted();
}

bool RcResources::post(const Connection& connection, ibv_send_wr& first) noexcept {
    ibv_send_wr* chain = &first;
    if (has_deferred && deferred_for_ == &connection) {
        has_deferred = false;
        deferred_[deferred_count_ - 1].next = std::exchange(chain, deferred_.data());
    }
    ibv_send_wr* refused = nullptr;
    return ibv_post_send(connection.get(), chain, &refused) == 0;
}

bool RcResources::defer(Connection& connection, const ibv_send_wr& request) noexcept {
    const std::size_t index = has_deferred ? deferred_count_ : 0;
    if ((has_deferred && deferred_for_ != &connection) || !port.may_defer(index + 1))
        return false;
    deferred_pieces_[index] = *request.sg_list;
    deferred_[index] = request;
    deferred_[index].sg_list = &deferred_pieces_[index];
    if (index != 0)
        deferred_[index - 1].next = &deferred_[index];
    deferred_for_ = &connection;
    deferred_count_ = index + 1;
    return has_deferred = true;
}

void RcResources::post_deferred() noexcept {
    has_deferred = false;
    if (!post(*deferred_for_, deferred_.front()))
        deferred_for_->channel->on_error(*deferred_for_, "a request was refused");
}

bool RcResources::post_signalled(Connection& connection, std::uint16_t note) noexcept {
    if (!has_room(&connection))
        return false;
    ibv_send_wr request{.opcode = IBV_WR_RDMA_WRITE};
    label(connection, request, true, note);
    if (!post(connection, request))
        connection.channel->on_error(connection, "a request was refused");
    return true;
}

void RcResources::retire(Connection& connection, std::uint16_t number) noexcept {
    work_ -= connection.retire(number);
}

std::size_t rc_payload(const Device& device, ibv_mtu path_mtu) noexcept {
    const std::size_t one_packet =
        std::max(bytes_in(path_mtu) - Frame::overhead, uct::least_max_payload);
    const std::size_t by_default =
        device.has(Quirk::fails_to_repeat_long_sends) ? one_packet : max_payload;
    return std::min(device.settings().rc_segment.value_or(by_default), max_payload);
}

PortConfig rc_config(const Device& device, DeviceMemory& memory, bool has_ud) {
    const ibv_device_attr& limits = device.limits();
    if (limits.max_srq == 0)
        throw ucs::Error(UCS_ERR_NO_DEVICE, "it has no shared receive queues");
    const std::size_t quarter = limits.max_cqe / 4;
    const std::size_t datagrams = std::min<std::size_t>(limits.max_qp_wr, quarter);
    const std::size_t receives = std::min<std::size_t>(
        {device.settings().receive_buffers, static_cast<std::size_t>(limits.max_srq_wr), quarter});
    const std::size_t payload = rc_payload(device, static_cast<ibv_mtu>(device.address().mtu));
    const std::size_t work = std::min<std::size_t>(2048, quarter);
    return {.attributes = {.transport = "rc",
                           .device = device.name(),
                           .ucx_name = "rc_verbs",
                           .setup = uct::Setup::device_handshake,
                           .latency = 1.5e-6,
                           .bandwidth = device.address().megabits * 1e6 / 8,
                           .max_payload = payload,
                           .least_fragment = payload,
                           .durability = uct::Durability::when_acknowledged,
                           .recovers = true,
                           .device_atomics = device.has_atomics(),
                           .bulk = "rdma",
                           .copier = uct::Copier::device,
                           .bulk_from = memory.least_read(),
                           .max_bulk = limits.max_mr_size},
            .datagram_size = 192,
            .depths = {std::min<std::size_t>(64, datagrams), std::min<std::size_t>(256, datagrams)},
            .extra_completions = receives + work,
            .max_peers = has_ud ? most_rc_peers(device.settings()) : SIZE_MAX,
            .address_flags = has_ud ? PortAddress::has_ud : std::uint8_t{0},
            .make_resources = [&memory, work, receives](VerbsPort& port) {
                return std::make_unique<RcResources>(port, memory, work, receives);
            }};
}

} // namespace weft::verbs
