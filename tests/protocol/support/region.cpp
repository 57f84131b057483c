#include "tests/protocol/support/region.hpp"

#include <algorithm>
#include <cstring>

namespace weft::test {

MappedMemory::MappedMemory(const Context& context, Owner owner, std::size_t size,
                           unsigned protection)
    : context_(context), size_(size), own_(owner == Owner::caller ? size : 0) {
    const ucp_mem_map_params_t params{
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                      UCP_MEM_MAP_PARAM_FIELD_FLAGS | UCP_MEM_MAP_PARAM_FIELD_PROT,
        .address = own_.data(),
        .length = size,
        .flags = owner == Owner::library ? unsigned{UCP_MEM_MAP_ALLOCATE} : 0,
        .prot = protection};
    expect_ok(ucp_mem_map(context, &params, &handle_));
    ucp_mem_attr_t attr{.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS | UCP_MEM_ATTR_FIELD_LENGTH};
    expect_ok(ucp_mem_query(handle_, &attr));
    data_ = static_cast<unsigned char*>(attr.address);
    expect(attr.length == size && (owner == Owner::library || data_ == own_.data()),
           "exactly the memory that was asked for");
}

std::uint64_t MappedMemory::first_word() const {
    std::uint64_t word = 0;
    std::memcpy(&word, data_, sizeof word);
    return word;
}

bool MappedMemory::is_zero() const {
    return std::all_of(data_, data_ + size_, [](unsigned char byte) { return byte == 0; });
}

std::string MappedMemory::pack() const {
    void* key = nullptr;
    std::size_t size = 0;
    expect_ok(ucp_rkey_pack(context_, handle_, &key, &size));
    std::string packed(reinterpret_cast<const char*>(&data_), sizeof data_);
    packed.append(static_cast<const char*>(key), size);
    ucp_rkey_buffer_release(key);
    return packed;
}

void MappedMemory::unmap() {
    if (handle_ != nullptr)
        ucp_mem_unmap(context_, std::exchange(handle_, nullptr));
}

RemoteMemory::RemoteMemory(const Endpoint& to, const std::string& packed) : endpoint(to) {
    std::memcpy(&address, packed.data(), sizeof address);
    expect_ok(ucp_ep_rkey_unpack(endpoint, packed.data() + sizeof address, &key));
}

Operation RemoteMemory::put(View view, std::int64_t offset, Options options) const {
    return {endpoint.worker(), Operation::Kind::send, view, options, [&](const auto* param) {
                return ucp_put_nbx(endpoint, view.data, view.count, address + offset, key, param);
            }};
}

Operation RemoteMemory::get(View view, std::int64_t offset, Options options) const {
    return {endpoint.worker(), Operation::Kind::send, view, options, [&](const auto* param) {
                return ucp_get_nbx(endpoint, view.data, view.count, address + offset, key, param);
            }};
}

Operation RemoteMemory::atomic(ucp_atomic_op_t opcode, std::uint64_t operand, std::size_t size,
                               void* result, std::int64_t offset, Options options) const {
    const View view{&operand, 1, ucp_dt_make_contig(size)};
    return {endpoint.worker(), Operation::Kind::send, view, options, [&](const auto* given) {
                ucp_request_param_t param = *given;
                param.op_attr_mask |= result != nullptr ? UCP_OP_ATTR_FIELD_REPLY_BUFFER : 0;
                param.reply_buffer = result;
                return ucp_atomic_op_nbx(endpoint, opcode, &operand, 1, address + offset, key,
                                         &param);
            }};
}

} // namespace weft::test
