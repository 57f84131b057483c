#include "transports/verbs/queue_pair.hpp"

#include "ucs/host.hpp"

#include <bit>

namespace weft::verbs {

namespace {

constexpr std::uint32_t packet_number_bits = 0xff'ffff;
constexpr int most_reads = 16;
constexpr std::uint16_t most_unsignalled = 32;

constexpr std::uint8_t most_retries = 7;
constexpr std::uint8_t endless_retries = 7;   // after a receiver-not-ready NAK
constexpr std::uint8_t wait_for_buffers = 12; // 0.64 ms

/// The device waits 4.096 microseconds times two to the power of this.
std::uint8_t timeout_code(ucs::Duration timeout) noexcept {
    const auto units = static_cast<std::uint64_t>(timeout.count()) * 3 / 2 / 4096;
    return static_cast<std::uint8_t>(std::clamp(63 - std::countl_zero(units), 1, 31));
}

std::uint32_t next_serial() noexcept {
    static std::atomic<std::uint32_t> last = 1;
    return last += 2;
}

} // namespace

QueuePair::QueuePair(const Device& device, ibv_cq* completions, ibv_srq* receives,
                     std::uint32_t depth)
    : device_(device), serial_(next_serial()),
      first_packet_(ucs::random_id() & packet_number_bits) {
    const bool copies = receives == nullptr;
    depth = std::min<std::uint32_t>(depth, device.limits().max_qp_wr);
    const auto pieces = std::min<std::uint32_t>(copies ? most_pieces : 2, device.limits().max_sge);
    ibv_qp_init_attr attributes{.send_cq = completions,
                                .recv_cq = completions,
                                .srq = receives,
                                .cap = {.max_send_wr = depth,
                                        .max_recv_wr = copies ? 1U : 0U,
                                        .max_send_sge = pieces,
                                        .max_recv_sge = copies ? 1U : 0U,
                                        .max_inline_data = copies ? 64U : 128U},
                                .qp_type = IBV_QPT_RC};
    handle_ = create_queue_pair(device, attributes);
    number_ = handle_->qp_num;
    limits_ = {.max_send_wr = depth,
               .max_send_sge = pieces,
               .max_inline_data = attributes.cap.max_inline_data};

    // A probe is an empty write. Keys decide what any other access may touch.
    ibv_qp_attr state{.qp_state = IBV_QPS_INIT,
                      .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
                      .pkey_index = device.partition_index(),
                      .port_num = device.port()};
    if (copies)
        state.qp_access_flags |=
            IBV_ACCESS_REMOTE_READ | (device.has_atomics() ? IBV_ACCESS_REMOTE_ATOMIC : 0);
    check("ibv_modify_qp",
          ibv().modify_qp(get(), &state,
                          IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
}

std::size_t QueuePair::max_pieces(ibv_wr_opcode opcode) const noexcept {
    return opcode == IBV_WR_RDMA_READ
               ? std::clamp<std::size_t>(device_.limits().max_sge_rd, 1, limits_.max_send_sge)
               : limits_.max_send_sge;
}

QueuePairInfo QueuePair::info() const noexcept {
    return {.queue_pair = number_,
            .first_packet = first_packet_,
            .reads =
                static_cast<std::uint16_t>(std::min(device_.limits().max_qp_rd_atom, most_reads))};
}

void QueuePair::connect(const PortAddress& remote, const QueuePairInfo& info) {
    ibv_qp_attr state{.qp_state = IBV_QPS_RTR,
                      .path_mtu = device_.path_mtu(remote),
                      .rq_psn = info.first_packet & packet_number_bits,
                      .sq_psn = first_packet_,
                      .dest_qp_num = info.queue_pair,
                      .ah_attr = device_.path_to(remote),
                      .max_rd_atomic = static_cast<std::uint8_t>(std::min<int>(
                          {device_.limits().max_qp_init_rd_atom, info.reads, most_reads})),
                      .max_dest_rd_atomic = static_cast<std::uint8_t>(this->info().reads),
                      .min_rnr_timer = wait_for_buffers,
                      .timeout = timeout_code(device_.settings().rc_timeout),
                      .retry_cnt = most_retries,
                      .rnr_retry = endless_retries};
    check("ibv_modify_qp",
          ibv().modify_qp(get(), &state,
                          IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                              IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
    state.qp_state = IBV_QPS_RTS;
    check("ibv_modify_qp",
          ibv().modify_qp(get(), &state,
                          IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT |
                              IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY));
    connected_ = true;
}

bool QueuePair::is_in_error() const noexcept {
    ibv_qp_attr state{};
    ibv_qp_init_attr unused{};
    return ibv().query_qp(get(), &state, IBV_QP_STATE, &unused) != 0 ||
           state.qp_state == IBV_QPS_ERR;
}

void QueuePair::stop() noexcept {
    ibv_qp_attr state{.qp_state = IBV_QPS_ERR};
    ibv().modify_qp(get(), &state, IBV_QP_STATE);
}

void QueuePair::label(ibv_send_wr& request, bool must_signal, std::uint16_t note) noexcept {
    request.wr_id = WorkId{serial_, ++posted_, note}.value();
    // Only a completion frees places in the queue, so one must be coming well before it is full.
    if (must_signal || static_cast<std::uint16_t>(posted_ - signalled_) >= most_unsignalled ||
        !has_room(2)) {
        request.send_flags |= IBV_SEND_SIGNALED;
        signalled_ = posted_;
    }
}

std::uint32_t QueuePair::room_unsignalled() const noexcept {
    const int in_queue = static_cast<int>(limits_.max_send_wr) - static_cast<int>(in_flight()) - 2;
    const int in_run = most_unsignalled - 1 - static_cast<std::uint16_t>(posted_ - signalled_);
    return std::max(std::min(in_queue, in_run), 0);
}

std::size_t QueuePair::retire(std::uint16_t number) noexcept {
    return static_cast<std::uint16_t>(number - std::exchange(retired_, number));
}

void describe_atomic(ibv_send_wr& request, const uct::DeviceAtomic& atomic, std::uint64_t address,
                     std::uint32_t key) noexcept {
    request.opcode = atomic.code == uct::DeviceAtomic::Code::add ? IBV_WR_ATOMIC_FETCH_AND_ADD
                                                                 : IBV_WR_ATOMIC_CMP_AND_SWP;
    request.wr.atomic = {address, atomic.operand, atomic.replacement, key};
}

} // namespace weft::verbs
