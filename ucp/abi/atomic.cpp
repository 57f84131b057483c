#include "ucp/abi/translate.hpp"
#include "ucp/datatype/staging.hpp"

using namespace weft::ucp;
using abi::target_of, abi::wait_for;

namespace {

/// From memory of any type, into a `value` of zero.
Status load_word(const Buffer& word, std::uint64_t& value) noexcept {
    const std::optional<weft::uct::Location> location = word.locate(word.base);
    if (!location) {
        WEFT_LOG(error, "{}", word.why_unserved());
        return UCS_ERR_UNSUPPORTED;
    }
    const std::size_t size = word.contiguous_length();
    if (location->accelerator != nullptr)
        return Staging::read(*location->accelerator, word.base,
                             {reinterpret_cast<std::byte*>(&value), size});
    std::memcpy(&value, word.base, std::min(size, sizeof value));
    return UCS_OK;
}

bool is_word(size_t size) noexcept {
    return size == 4 || size == 8;
}

/// For a compare-and-swap, `result` holds the new value on entry. This reads it on the host.
[[gnu::always_inline]] inline bool done_at_once(Endpoint& endpoint, unsigned opcode,
                                                uint64_t operand, size_t size, void* result,
                                                const rma::Target& target) noexcept {
    const Worker::ShortPath path(endpoint.worker());
    if (!path)
        return false;
    const std::uint64_t replacement =
        opcode == UCP_ATOMIC_OP_CSWAP ? AtomicOp::load(result, size) : 0;
    return rma::try_atomic(endpoint.peer(),
                           {operand, replacement, opcode, static_cast<std::uint32_t>(size)}, result,
                           target);
}

ucs_status_ptr_t atomic_with_request(Endpoint& endpoint, unsigned opcode, uint64_t operand,
                                     const Buffer& result, const rma::Target& target,
                                     const Reporting& reporting) noexcept {
    WEFT_PROFILE(call, "atomic", result.count);
    AtomicOp op{operand, 0, opcode,
                static_cast<std::uint32_t>(std::min<size_t>(result.count, UINT32_MAX))};
    if (opcode == UCP_ATOMIC_OP_CSWAP && AtomicOp::is_size(result.count))
        if (const Status status = load_word(result, op.replacement); status != UCS_OK)
            return UCS_STATUS_PTR(status);
    WorkerCore& worker = endpoint.worker();
    const Worker::ScopedLock lock(worker);
    return loss::check_atomic(worker, rma::atomic(endpoint, op, result, target, reporting));
}

[[gnu::noinline]] ucs_status_ptr_t atomic_nbx(Endpoint& endpoint, unsigned opcode, const void* word,
                                              void* result, const rma::Target& target,
                                              const ucp_request_param_t* param) noexcept {
    const abi::Parameters parameters(param);
    const Buffer buffer = parameters.buffer(word, 1);
    std::uint64_t operand = 0;
    if (const Status status = load_word(buffer, operand); status != UCS_OK)
        return UCS_STATUS_PTR(status);
    // The memory type is the operand's, and the result may be elsewhere.
    const Buffer reply{result, buffer.contiguous_length(), ucp_dt_make_contig(1),
                       buffer.names_accelerator() ? buffer.memory : UCS_MEMORY_TYPE_UNKNOWN};
    return atomic_with_request(endpoint, opcode, operand, reply, target,
                               parameters.reporting(Callback::Shape::send_nbx));
}

/// The older calls take words of 1 and 2 bytes too, since Open MPI 4 passes them.
ucs_status_ptr_t atomic_nb(ucp_ep_h ep, unsigned opcode, uint64_t operand, void* result,
                           size_t size, uint64_t address, ucp_rkey_h rkey,
                           ucp_send_callback_t callback = nullptr) noexcept {
    Endpoint& endpoint = Endpoint::from(ep);
    const rma::Target target = target_of(address, rkey);
    if (is_word(size) && done_at_once(endpoint, opcode, operand, size, result, target))
        return nullptr;
    return atomic_with_request(endpoint, opcode, operand,
                               abi::legacy_buffer(result, size, ucp_dt_make_contig(1)), target,
                               abi::legacy_reporting(callback));
}

[[gnu::cold]] ucs_status_ptr_t refuse_atomic(const char* reason) noexcept {
    WEFT_LOG(error, "an atomic operation {}", reason);
    return UCS_STATUS_PTR(UCS_ERR_INVALID_PARAM);
}

void* reply_buffer_of(const ucp_request_param_t* param) noexcept {
    return abi::Parameters(param).has(UCP_OP_ATTR_FIELD_REPLY_BUFFER) ? param->reply_buffer
                                                                      : nullptr;
}

[[gnu::noinline]] ucs_status_ptr_t any_atomic_nbx(ucp_ep_h ep, ucp_atomic_op_t opcode,
                                                  const void* buffer, size_t count,
                                                  uint64_t remote_addr, ucp_rkey_h rkey,
                                                  const ucp_request_param_t* param) noexcept {
    const abi::Parameters parameters(param);
    const Buffer word = parameters.buffer(buffer, 1, UCS_MEMORY_TYPE_HOST);
    std::size_t size = 0;
    if (count != 1 || !word.is_contiguous(size) || !is_word(size)) [[unlikely]]
        return refuse_atomic(
            "takes one operand; give a count of 1 and a contiguous datatype of 4 or 8 bytes");
    void* result = reply_buffer_of(param);
    if (opcode == UCP_ATOMIC_OP_CSWAP && result == nullptr) [[unlikely]]
        return refuse_atomic("that compares needs a reply buffer, which holds the new value");

    Endpoint& endpoint = Endpoint::from(ep);
    const rma::Target target = target_of(remote_addr, rkey);
    if (!parameters.has(UCP_OP_ATTR_FLAG_NO_IMM_CMPL) && !weft::ucs::is_slow_path_forced() &&
        word.is_surely_on_host() &&
        done_at_once(endpoint, opcode, AtomicOp::load(buffer, size), size, result, target))
        [[likely]]
        return nullptr;
    return atomic_nbx(endpoint, opcode, buffer, result, {target.key, target.address}, param);
}

template <class Word>
ucs_status_t fetch(ucp_ep_h ep, ucp_atomic_fetch_op_t opcode, Word operand, Word replacement,
                   uint64_t address, ucp_rkey_h rkey, Word* result) noexcept {
    if (result != nullptr && opcode == UCP_ATOMIC_FETCH_OP_CSWAP) {
        Cursor cursor;
        Status status = cursor.open(abi::legacy_buffer(result, 1, ucp_dt_make_contig(sizeof(Word))),
                                    Cursor::Use::unpack);
        if (status == UCS_OK)
            status = cursor.close(cursor.unpack(weft::ucs::bytes_of(replacement)));
        if (status != UCS_OK)
            return status;
    }
    return wait_for(
        ep, ucp_atomic_fetch_nb(ep, opcode, operand, result, sizeof(Word), address, rkey, nullptr));
}

} // namespace

WEFT_API ucs_status_ptr_t ucp_atomic_op_nbx(ucp_ep_h ep, ucp_atomic_op_t opcode, const void* buffer,
                                            size_t count, uint64_t remote_addr, ucp_rkey_h rkey,
                                            const ucp_request_param_t* param) {
    const abi::Parameters parameters(param);
    // A word of 8 bytes in host memory goes with no call, so that there are few registers to save.
    if (parameters.allow_short_send() && parameters.has(UCP_OP_ATTR_FIELD_DATATYPE) &&
        param->datatype == ucp_dt_make_contig(8) && count == 1 && buffer != nullptr &&
        opcode != UCP_ATOMIC_OP_CSWAP && !Endpoint::is_reply_handle(ep)) [[likely]] {
        const Endpoint& endpoint = Endpoint::from(ep);
        const Worker::ShortPath path(endpoint.worker());
        if (path && rma::try_atomic(endpoint.peer(), {AtomicOp::load(buffer, 8), 0, opcode, 8},
                                    reply_buffer_of(param), target_of(remote_addr, rkey)))
            [[likely]]
            return nullptr;
    }
    return any_atomic_nbx(ep, opcode, buffer, count, remote_addr, rkey, param);
}

WEFT_API ucs_status_t ucp_atomic_post(ucp_ep_h ep, ucp_atomic_post_op_t opcode, uint64_t value,
                                      size_t op_size, uint64_t remote_addr, ucp_rkey_h rkey) {
    constexpr ucp_atomic_op_t opcodes[] = {UCP_ATOMIC_OP_ADD, UCP_ATOMIC_OP_AND, UCP_ATOMIC_OP_OR,
                                           UCP_ATOMIC_OP_XOR, UCP_ATOMIC_OP_LAST};
    return UCS_PTR_RAW_STATUS(atomic_nb(ep, opcodes[std::min(opcode, UCP_ATOMIC_POST_OP_LAST)],
                                        value, nullptr, op_size, remote_addr, rkey));
}

WEFT_API ucs_status_ptr_t ucp_atomic_fetch_nb(ucp_ep_h ep, ucp_atomic_fetch_op_t opcode,
                                              uint64_t value, void* result, size_t op_size,
                                              uint64_t remote_addr, ucp_rkey_h rkey,
                                              ucp_send_callback_t cb) {
    static_assert(+UCP_ATOMIC_FETCH_OP_CSWAP == +UCP_ATOMIC_OP_CSWAP &&
                  +UCP_ATOMIC_FETCH_OP_FXOR == +UCP_ATOMIC_OP_XOR);
    if (result == nullptr)
        return refuse_atomic("that fetches needs a place for its result");
    return atomic_nb(ep, opcode, value, result, op_size, remote_addr, rkey, cb);
}

WEFT_API ucs_status_t ucp_atomic_add32(ucp_ep_h ep, uint32_t add, uint64_t remote_addr,
                                       ucp_rkey_h rkey) {
    return ucp_atomic_post(ep, UCP_ATOMIC_POST_OP_ADD, add, sizeof add, remote_addr, rkey);
}

WEFT_API ucs_status_t ucp_atomic_add64(ucp_ep_h ep, uint64_t add, uint64_t remote_addr,
                                       ucp_rkey_h rkey) {
    return ucp_atomic_post(ep, UCP_ATOMIC_POST_OP_ADD, add, sizeof add, remote_addr, rkey);
}

WEFT_API ucs_status_t ucp_atomic_fadd32(ucp_ep_h ep, uint32_t add, uint64_t remote_addr,
                                        ucp_rkey_h rkey, uint32_t* result) {
    return fetch<uint32_t>(ep, UCP_ATOMIC_FETCH_OP_FADD, add, 0, remote_addr, rkey, result);
}

WEFT_API ucs_status_t ucp_atomic_fadd64(ucp_ep_h ep, uint64_t add, uint64_t remote_addr,
                                        ucp_rkey_h rkey, uint64_t* result) {
    return fetch<uint64_t>(ep, UCP_ATOMIC_FETCH_OP_FADD, add, 0, remote_addr, rkey, result);
}

WEFT_API ucs_status_t ucp_atomic_swap32(ucp_ep_h ep, uint32_t swap, uint64_t remote_addr,
                                        ucp_rkey_h rkey, uint32_t* result) {
    return fetch<uint32_t>(ep, UCP_ATOMIC_FETCH_OP_SWAP, swap, 0, remote_addr, rkey, result);
}

WEFT_API ucs_status_t ucp_atomic_swap64(ucp_ep_h ep, uint64_t swap, uint64_t remote_addr,
                                        ucp_rkey_h rkey, uint64_t* result) {
    return fetch<uint64_t>(ep, UCP_ATOMIC_FETCH_OP_SWAP, swap, 0, remote_addr, rkey, result);
}

WEFT_API ucs_status_t ucp_atomic_cswap32(ucp_ep_h ep, uint32_t compare, uint32_t swap,
                                         uint64_t remote_addr, ucp_rkey_h rkey, uint32_t* result) {
    return fetch(ep, UCP_ATOMIC_FETCH_OP_CSWAP, compare, swap, remote_addr, rkey, result);
}

WEFT_API ucs_status_t ucp_atomic_cswap64(ucp_ep_h ep, uint64_t compare, uint64_t swap,
                                         uint64_t remote_addr, ucp_rkey_h rkey, uint64_t* result) {
    return fetch(ep, UCP_ATOMIC_FETCH_OP_CSWAP, compare, swap, remote_addr, rkey, result);
}
