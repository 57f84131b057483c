#include "transports/verbs/ud_queue_pair.hpp"

#include "ucs/copy.hpp"
#include "ucs/host.hpp"
#include "ucs/log.hpp"
#include "ucs/serial.hpp"

namespace weft::verbs {

namespace {

// Every datagram lands behind room for a global route header, whether or not it has one.
constexpr std::size_t route_header_size = sizeof(ibv_grh);

constexpr std::size_t buffers_for_requests = 8;

// It is under the smallest MTU, and `ucs::copy_short` can copy as much.
constexpr std::uint32_t most_inline = 128;

// A key with the top bit set is privileged.
constexpr std::uint32_t queue_key_bits = 0x7fff'ffff;

} // namespace

UdQueuePair::UdQueuePair(const Device& device, ibv_cq* completions, std::size_t max_size,
                         Depths depths)
    : device_(device), depths_(depths), key_(ucs::random_id() & queue_key_bits),
      send_buffers_(device, max_size),
      receive_buffers_(device, ucs::align_up(route_header_size + max_size, ucs::cache_line)) {
    ibv_qp_init_attr attributes{.send_cq = completions,
                                .recv_cq = completions,
                                .cap = {.max_send_wr = static_cast<std::uint32_t>(depths.sends),
                                        .max_recv_wr = static_cast<std::uint32_t>(depths.receives),
                                        .max_send_sge = 1,
                                        .max_recv_sge = 1,
                                        .max_inline_data = most_inline},
                                .qp_type = IBV_QPT_UD};
    queue_pair_ = create_queue_pair(device, attributes);
    max_inline_ = std::min(attributes.cap.max_inline_data, most_inline);
    for (std::size_t i = 0; i < batch; ++i)
        requests_[i] = {
            .wr_id = WorkId{}.value(), .sg_list = &pieces_[i], .num_sge = 1, .opcode = IBV_WR_SEND};
    receive_buffers_.grow_to(std::min(buffers_for_requests, depths.receives));
    restart();
}

void UdQueuePair::prepare_for(std::size_t peers) {
    send_buffers_.grow_to(depths_.sends);
    receive_buffers_.grow_to(std::min(peers * Frame::window, depths_.receives));
    replenish();
}

void UdQueuePair::reset() {
    ibv_qp_attr state{.qp_state = IBV_QPS_RESET};
    check("ibv_modify_qp", ibv().modify_qp(queue_pair_.get(), &state, IBV_QP_STATE));
}

void UdQueuePair::restart() {
    ibv_qp_attr state{.qp_state = IBV_QPS_INIT,
                      .qkey = key_,
                      .pkey_index = device_.partition_index(),
                      .port_num = device_.port()};
    const auto enter = [&](ibv_qp_state next, int fields) {
        state.qp_state = next;
        check("ibv_modify_qp", ibv().modify_qp(queue_pair_.get(), &state, IBV_QP_STATE | fields));
    };
    enter(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
    enter(IBV_QPS_RTR, 0);
    enter(IBV_QPS_RTS, IBV_QP_SQ_PSN);
    broken_ = false;
    in_flight_.clear();
    staged_ = unsignalled_ = 0;
    retired_ = sent_;
    receive_buffers_.reclaim();
    replenish();
}

bool UdQueuePair::stop() noexcept {
    ibv_qp_attr state{.qp_state = IBV_QPS_ERR};
    return ibv().modify_qp(queue_pair_.get(), &state, IBV_QP_STATE) == 0;
}

bool UdQueuePair::send(const Destination& to, const DatagramHeader& header,
                       ucs::Bytes body) noexcept {
    RegisteredBuffer* buffer = has_room() ? send_buffers_.take() : nullptr;
    if (buffer == nullptr)
        return false;
    std::memcpy(buffer->data, &header, sizeof header);
    ucs::copy(buffer->data + sizeof header, body.data(), body.size());
    buffer->size = static_cast<std::uint32_t>(sizeof header + body.size());
    pieces_[staged_] = piece_of(*buffer);
    describe(staged_, to, buffer->size <= max_inline_ ? IBV_SEND_INLINE : 0);
    buffer->number = sent_;
    in_flight_.push_new(*buffer);
    if (staged_ != 0)
        requests_[staged_ - 1].next = &requests_[staged_];
    if (++staged_ == batch)
        flush();
    return true;
}

void UdQueuePair::send_inline(const Destination& to, ucs::Bytes datagram) noexcept {
    pieces_[0] = inline_piece_of(datagram);
    describe(0, to, IBV_SEND_INLINE);
    post(1);
}

void UdQueuePair::describe(std::size_t index, const Destination& to, unsigned flags) noexcept {
    ibv_send_wr& request = requests_[index];
    ++sent_;
    // There are no more buffers than places in the send queue. Only a completion frees either.
    if (4 * ++unsignalled_ >= send_buffers_.count()) [[unlikely]] {
        flags |= IBV_SEND_SIGNALED;
        unsignalled_ = 0;
        request.wr_id = WorkId{.number = sent_}.value();
    }
    request.send_flags = flags;
    request.wr.ud = {to.path, to.queue_pair, to.queue_key};
}

void UdQueuePair::post(std::size_t count) noexcept {
    requests_[count - 1].next = nullptr;
    if (ibv_post_send(queue_pair_.get(), requests_.data(), &refused_) != 0)
        note_error();
}

Buffer* UdQueuePair::complete(const ibv_wc& completion) noexcept {
    if (completion.status != IBV_WC_SUCCESS && !std::exchange(broken_, true)) [[unlikely]]
        WEFT_LOG(diag, "{}: a datagram failed: {}", device_.name(),
                 ibv().wc_status_str(completion.status));
    if (!WorkId::is_send(completion))
        return receive_buffers_.claim(completion, route_header_size);
    if (broken_)
        return nullptr;
    retired_ = WorkId::of(completion).number;
    while (!in_flight_.empty() &&
           !ucs::is_after(static_cast<std::uint16_t>(in_flight_.front().number), retired_))
        in_flight_.front().release();
    return nullptr;
}

[[gnu::noinline]] void UdQueuePair::replenish() noexcept {
    if (!broken_)
        receive_buffers_.replenish([&](ibv_recv_wr* first, ibv_recv_wr** refused) {
            return ibv_post_recv(queue_pair_.get(), first, refused);
        });
}

} // namespace weft::verbs
