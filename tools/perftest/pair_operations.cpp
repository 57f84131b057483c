// How a pair's benchmark posts each kind of operation, and handles its completion.

#include "tools/perftest/pair_benchmark.hpp"

namespace weft::perftest {

namespace {

constexpr unsigned message_id = 0;

/// Whether the operation completed in the call. If not, its callback will report it.
bool has_ended(ucs_status_ptr_t result) noexcept {
    return !UCS_PTR_IS_PTR(result);
}

} // namespace

PairBenchmark::Slot& PairBenchmark::Flow::take() noexcept {
    Slot& slot = slots[turn];
    turn = turn + 1 == slots.size() ? 0 : turn + 1;
    slot.number = begun++;
    slot.busy = true;
    return slot;
}

ucp_request_param_t PairBenchmark::parameters(Slot& slot) noexcept {
    return {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
                            UCP_OP_ATTR_FIELD_DATATYPE,
            .datatype = slot.payload->type,
            .user_data = &slot};
}

void PairBenchmark::record_completion(Flow& flow, Slot& slot, ucs_status_t status,
                                      bool is_right) noexcept {
    slot.busy = false;
    ++flow.ended;
    if (status != UCS_OK) [[unlikely]]
        error_ = status;
    else if (!is_right) [[unlikely]]
        wrong_data_ = true;
}

// Outgoing.

ucs_status_ptr_t PairBenchmark::post_atomic(Slot& slot, ucp_request_param_t& param) const noexcept {
    // The operands are chosen so that the target word always equals the number of operations so
    // far.
    ucp_atomic_op_t opcode = UCP_ATOMIC_OP_ADD;
    slot.operand = 1;
    slot.word = 0;
    if (test_.operation == Operation::swap) {
        opcode = UCP_ATOMIC_OP_SWAP;
        slot.operand = slot.number + 1;
    } else if (test_.operation == Operation::cswap) {
        opcode = UCP_ATOMIC_OP_CSWAP;
        slot.operand = slot.number;
        slot.word = slot.number + 1;
    }
    param.datatype = ucp_dt_make_contig(size_);
    param.op_attr_mask |= test_.operation != Operation::add ? UCP_OP_ATTR_FIELD_REPLY_BUFFER : 0;
    param.reply_buffer = &slot.word;
    return ucp_atomic_op_nbx(session_.endpoint(), opcode, &slot.operand, 1, target_->remote_address,
                             target_->key(), &param);
}

void PairBenchmark::start_outgoing() noexcept {
    Slot& slot = out_.take();
    Payload& data = *slot.payload;
    if (job_.check)
        on_payload([&] { data.fill(test_.operation == Operation::put ? 0 : slot.number + 1); });
    ucp_request_param_t param = parameters(slot);
    param.cb.send = [](void* request, ucs_status_t status, void* ended) {
        static_cast<Slot*>(ended)->benchmark->complete_outgoing(*static_cast<Slot*>(ended), status);
        ucp_request_free(request);
    };
    ucp_ep_h to = session_.endpoint();
    const auto post = [&]() -> ucs_status_ptr_t {
        switch (test_.operation) {
        case Operation::tag: return ucp_tag_send_nbx(to, data.buffer, data.count, 0, &param);
        case Operation::tag_sync:
            return ucp_tag_send_sync_nbx(to, data.buffer, data.count, 0, &param);
        case Operation::am:
            return ucp_am_send_nbx(to, message_id, nullptr, 0, data.buffer, data.count, &param);
        case Operation::stream: return ucp_stream_send_nbx(to, data.buffer, data.count, &param);
        case Operation::put:
            return ucp_put_nbx(to, data.buffer, data.count, target_->remote_address, target_->key(),
                               &param);
        case Operation::get:
            return ucp_get_nbx(to, data.buffer, data.count, target_->remote_address, target_->key(),
                               &param);
        default: return post_atomic(slot, param);
        }
    };
    if (ucs_status_ptr_t result = post(); has_ended(result))
        complete_outgoing(slot, UCS_PTR_STATUS(result));
}

void PairBenchmark::complete_outgoing(Slot& slot, ucs_status_t status) noexcept {
    bool is_right = true;
    if (job_.check && test_.operation == Operation::get)
        on_payload([&] { is_right = slot.payload->holds(0); });
    else if (job_.check && test_.operation > Operation::add && test_.is_latency)
        is_right = static_cast<std::uint32_t>(slot.word) == static_cast<std::uint32_t>(slot.number);
    record_completion(out_, slot, status, is_right);
}

// Incoming.

void PairBenchmark::start_receive() noexcept {
    Slot& slot = in_.take();
    const Payload& data = *slot.payload;
    ucp_request_param_t param = parameters(slot);
    ucs_status_ptr_t result = nullptr;
    if (test_.operation == Operation::stream) {
        param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
        param.flags = UCP_STREAM_RECV_FLAG_WAITALL;
        param.cb.recv_stream = on_received;
        result =
            ucp_stream_recv_nbx(session_.endpoint(), data.buffer, data.count, &slot.word, &param);
    } else {
        param.cb.recv = [](void* request, ucs_status_t status, const ucp_tag_recv_info_t* /*info*/,
                           void* ended) { on_received(request, status, 0, ended); };
        result = ucp_tag_recv_nbx(session_.worker(), data.buffer, data.count, 0, ~0UL, &param);
    }
    if (has_ended(result))
        complete_receive(slot, UCS_PTR_STATUS(result));
}

void PairBenchmark::on_received(void* request, ucs_status_t status, std::size_t /*length*/,
                                void* slot) noexcept {
    static_cast<Slot*>(slot)->benchmark->complete_receive(*static_cast<Slot*>(slot), status);
    ucp_request_free(request);
}

void PairBenchmark::complete_receive(Slot& slot, ucs_status_t status) noexcept {
    bool is_right = true;
    if (job_.check)
        on_payload([&] { is_right = slot.payload->holds(slot.number + 1); });
    record_completion(in_, slot, status, is_right);
}

ucs_status_t PairBenchmark::on_active_message(void* data, std::size_t length,
                                              std::uint64_t attributes) noexcept {
    Slot& slot = in_.take();
    if (length != size_) {
        wrong_data_ = true;
        return UCS_OK;
    }
    if ((attributes & UCP_AM_RECV_ATTR_FLAG_RNDV) == 0) {
        on_payload([&] { slot.payload->unpack(0, data, length); });
        complete_receive(slot, UCS_OK);
        return UCS_OK;
    }
    ucp_request_param_t param = parameters(slot);
    param.cb.recv_am = on_received;
    ucs_status_ptr_t result = ucp_am_recv_data_nbx(session_.worker(), data, slot.payload->buffer,
                                                   slot.payload->count, &param);
    if (has_ended(result))
        complete_receive(slot, UCS_PTR_STATUS(result));
    return UCS_INPROGRESS;
}

void PairBenchmark::set_handler(bool wanted) noexcept {
    if (test_.operation != Operation::am)
        return;
    const ucp_am_recv_callback_t handler = [](void* self, const void* /*header*/, size_t /*size*/,
                                              void* data, size_t length,
                                              const ucp_am_recv_param_t* given) {
        return static_cast<PairBenchmark*>(self)->on_active_message(data, length, given->recv_attr);
    };
    const ucp_am_handler_param_t param{
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = message_id,
        .flags = UCP_AM_FLAG_WHOLE_MSG,
        .cb = wanted ? handler : nullptr,
        .arg = this};
    error_ = ucp_worker_set_am_recv_handler(session_.worker(), &param);
}

} // namespace weft::perftest
