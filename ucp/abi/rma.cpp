#include "ucp/proto/rma.hpp"
#include "ucp/abi/translate.hpp"

using namespace weft::ucp;
using weft::uct::Direction;

namespace {

constexpr Direction put = Direction::write;
constexpr Direction get = Direction::read;

rma::Target target_of(uint64_t address, ucp_rkey_h rkey) noexcept {
    return {reinterpret_cast<const RemoteKey*>(rkey), address};
}

[[gnu::noinline]] ucs_status_ptr_t copy(ucp_ep_h ep, Direction direction, const Buffer& buffer,
                                        const rma::Target& target,
                                        const Reporting& reporting) noexcept {
    Endpoint& endpoint = Endpoint::from(ep);
    const Worker::Guard guard(endpoint.worker());
    return rma::copy(endpoint, direction, buffer, target, reporting);
}

[[gnu::always_inline]] inline bool copied_at_once(ucp_ep_h ep, Direction direction,
                                                  const Buffer& buffer,
                                                  const rma::Target& target) noexcept {
    const Endpoint& endpoint = Endpoint::from(ep);
    return endpoint.worker().has_short_paths() &&
           rma::try_copy(endpoint.peer(), direction, buffer, target);
}

[[gnu::noinline]] ucs_status_ptr_t copy_with_request(ucp_ep_h ep, const void* buffer, size_t count,
                                                     uint64_t address, ucp_rkey_h rkey,
                                                     const ucp_request_param_t* param,
                                                     Direction direction) noexcept {
    const abi::Parameters parameters(param);
    if (parameters.has(UCP_OP_ATTR_FIELD_REMOTE))
        return UCS_STATUS_PTR(abi::unsupported("UCP_OP_ATTR_FIELD_REMOTE"));
    return copy(ep, direction, parameters.buffer(buffer, count), target_of(address, rkey),
                parameters.reporting(Callback::Shape::send_nbx));
}

[[gnu::always_inline]] inline ucs_status_ptr_t copy_nbx(ucp_ep_h ep, Direction direction,
                                                        const void* buffer, size_t count,
                                                        uint64_t address, ucp_rkey_h rkey,
                                                        const ucp_request_param_t* param) noexcept {
    const abi::Parameters parameters(param);
    if (!parameters.has(UCP_OP_ATTR_FLAG_NO_IMM_CMPL | UCP_OP_ATTR_FIELD_REMOTE) &&
        copied_at_once(ep, direction, parameters.buffer(buffer, count), target_of(address, rkey)))
        [[likely]]
        return nullptr;
    return copy_with_request(ep, buffer, count, address, rkey, param, direction);
}

ucs_status_ptr_t copy_nb(ucp_ep_h ep, Direction direction, const void* base, size_t length,
                         uint64_t address, ucp_rkey_h rkey,
                         ucp_send_callback_t callback = nullptr) noexcept {
    const Buffer buffer{const_cast<void*>(base), length};
    const rma::Target target = target_of(address, rkey);
    if (copied_at_once(ep, direction, buffer, target))
        return nullptr;
    return copy(ep, direction, buffer, target, abi::legacy_reporting(callback));
}

/// Lets go of an operation: the next flush tells how it ended.
ucs_status_t let_go(ucs_status_ptr_t operation) noexcept {
    if (UCS_PTR_IS_PTR(operation))
        ucp_request_free(operation);
    return UCS_PTR_STATUS(operation);
}

ucs_status_t wait_for(ucp_ep_h ep, ucs_status_ptr_t operation) noexcept {
    return Endpoint::from(ep).worker().wait_for(operation);
}

[[gnu::noinline]] ucs_status_ptr_t atomic_with_request(Endpoint& endpoint, const AtomicOp& op,
                                                       void* result, const rma::Target& target,
                                                       const Reporting& reporting) noexcept {
    const Worker::Guard guard(endpoint.worker());
    return rma::atomic(endpoint, op, result, target, reporting);
}

/// For a compare-and-swap, `result` holds the new value on entry.
[[gnu::always_inline]] inline AtomicOp atomic_op(unsigned opcode, uint64_t operand, size_t size,
                                                 const void* result) noexcept {
    const bool sized = size == 4 || size == 8;
    const bool swaps = opcode == UCP_ATOMIC_OP_CSWAP && sized;
    return {operand, swaps ? AtomicOp::load(result, size) : 0, opcode,
            static_cast<std::uint32_t>(std::min<size_t>(size, UINT32_MAX))};
}

ucs_status_ptr_t atomic_nb(ucp_ep_h ep, unsigned opcode, uint64_t operand, void* result,
                           size_t size, uint64_t address, ucp_rkey_h rkey,
                           ucp_send_callback_t callback = nullptr) noexcept {
    Endpoint& endpoint = Endpoint::from(ep);
    const AtomicOp op = atomic_op(opcode, operand, size, result);
    const rma::Target target = target_of(address, rkey);
    if (endpoint.worker().has_short_paths() && rma::try_atomic(endpoint.peer(), op, result, target))
        return nullptr;
    return atomic_with_request(endpoint, op, result, target, abi::legacy_reporting(callback));
}

[[gnu::cold]] ucs_status_ptr_t refuse_atomic(const char* reason) noexcept {
    WEFT_LOG(error, "an atomic operation {}", reason);
    return UCS_STATUS_PTR(UCS_ERR_INVALID_PARAM);
}

template <class Word>
ucs_status_t fetch(ucp_ep_h ep, ucp_atomic_fetch_op_t opcode, Word operand, Word replacement,
                   uint64_t address, ucp_rkey_h rkey, Word* result) noexcept {
    if (result != nullptr && opcode == UCP_ATOMIC_FETCH_OP_CSWAP)
        *result = replacement;
    return wait_for(
        ep, ucp_atomic_fetch_nb(ep, opcode, operand, result, sizeof(Word), address, rkey, nullptr));
}

} // namespace

WEFT_API ucs_status_ptr_t ucp_put_nbx(ucp_ep_h ep, const void* buffer, size_t count,
                                      uint64_t remote_addr, ucp_rkey_h rkey,
                                      const ucp_request_param_t* param) {
    return copy_nbx(ep, put, buffer, count, remote_addr, rkey, param);
}

WEFT_API ucs_status_ptr_t ucp_get_nbx(ucp_ep_h ep, void* buffer, size_t count, uint64_t remote_addr,
                                      ucp_rkey_h rkey, const ucp_request_param_t* param) {
    return copy_nbx(ep, get, buffer, count, remote_addr, rkey, param);
}

WEFT_API ucs_status_ptr_t ucp_put_nb(ucp_ep_h ep, const void* buffer, size_t length,
                                     uint64_t remote_addr, ucp_rkey_h rkey,
                                     ucp_send_callback_t cb) {
    return copy_nb(ep, put, buffer, length, remote_addr, rkey, cb);
}

WEFT_API ucs_status_ptr_t ucp_get_nb(ucp_ep_h ep, void* buffer, size_t length, uint64_t remote_addr,
                                     ucp_rkey_h rkey, ucp_send_callback_t cb) {
    return copy_nb(ep, get, buffer, length, remote_addr, rkey, cb);
}

WEFT_API ucs_status_t ucp_put_nbi(ucp_ep_h ep, const void* buffer, size_t length,
                                  uint64_t remote_addr, ucp_rkey_h rkey) {
    return let_go(copy_nb(ep, put, buffer, length, remote_addr, rkey));
}

WEFT_API ucs_status_t ucp_get_nbi(ucp_ep_h ep, void* buffer, size_t length, uint64_t remote_addr,
                                  ucp_rkey_h rkey) {
    return let_go(copy_nb(ep, get, buffer, length, remote_addr, rkey));
}

WEFT_API ucs_status_t ucp_put(ucp_ep_h ep, const void* buffer, size_t length, uint64_t remote_addr,
                              ucp_rkey_h rkey) {
    return wait_for(ep, copy_nb(ep, put, buffer, length, remote_addr, rkey));
}

WEFT_API ucs_status_t ucp_get(ucp_ep_h ep, void* buffer, size_t length, uint64_t remote_addr,
                              ucp_rkey_h rkey) {
    return wait_for(ep, copy_nb(ep, get, buffer, length, remote_addr, rkey));
}

WEFT_API ucs_status_ptr_t ucp_atomic_op_nbx(ucp_ep_h ep, ucp_atomic_op_t opcode, const void* buffer,
                                            size_t count, uint64_t remote_addr, ucp_rkey_h rkey,
                                            const ucp_request_param_t* param) {
    const abi::Parameters parameters(param);
    std::size_t size = 0;
    if (count != 1 || !parameters.buffer(buffer, 1).is_plain(size) || (size != 4 && size != 8))
        [[unlikely]]
        return refuse_atomic("takes one operand in host memory; give a count of 1 and a contiguous "
                             "datatype of 4 or 8 bytes");
    void* result = parameters.has(UCP_OP_ATTR_FIELD_REPLY_BUFFER) ? param->reply_buffer : nullptr;
    if (opcode == UCP_ATOMIC_OP_CSWAP && result == nullptr) [[unlikely]]
        return refuse_atomic("that compares needs a reply buffer, which holds the new value");

    Endpoint& endpoint = Endpoint::from(ep);
    const AtomicOp op = atomic_op(opcode, AtomicOp::load(buffer, size), size, result);
    if (!parameters.has(UCP_OP_ATTR_FLAG_NO_IMM_CMPL) && endpoint.worker().has_short_paths() &&
        rma::try_atomic(endpoint.peer(), op, result, target_of(remote_addr, rkey))) [[likely]]
        return nullptr;
    return atomic_with_request(endpoint, {op.operand, op.replacement, op.opcode, op.size}, result,
                               target_of(remote_addr, rkey),
                               parameters.reporting(Callback::Shape::send_nbx));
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
