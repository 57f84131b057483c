#include "team/handles.hpp"

#include <algorithm>

namespace weft::team {

std::vector<std::byte> address_of_worker(ucp_worker_h worker) {
    ucp_address_t* address = nullptr;
    std::size_t size = 0;
    check(ucp_worker_get_address(worker, &address, &size));
    const auto release = [worker](ucp_address_t* own) { ucp_worker_release_address(worker, own); };
    const std::unique_ptr<ucp_address_t, decltype(release)> owner(address, release);
    const auto* bytes = reinterpret_cast<const std::byte*>(address);
    return {bytes, bytes + size};
}

PaddedAddress::PaddedAddress(ucs::Bytes address) noexcept {
    std::ranges::copy(address.first(std::min(address.size(), bytes_.size())), bytes_.begin());
}

std::uint64_t PaddedAddress::worker_id() {
    ucp_worker_address_attr_t attributes{.field_mask = UCP_WORKER_ADDRESS_ATTR_FIELD_UID};
    check(ucp_worker_address_query(get(), &attributes));
    return attributes.worker_uid;
}

MappedMemory::MappedMemory(ucp_context_h context, void* address, std::size_t size,
                           unsigned protection)
    : context_(context) {
    const ucp_mem_map_params_t params{
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                      UCP_MEM_MAP_PARAM_FIELD_FLAGS | UCP_MEM_MAP_PARAM_FIELD_PROT,
        .address = address,
        .length = size,
        .flags = address == nullptr ? unsigned{UCP_MEM_MAP_ALLOCATE} : 0,
        .prot = protection};
    check(ucp_mem_map(context, &params, &handle_));
}

MappedMemory::~MappedMemory() {
    ucp_mem_unmap(context_, handle_);
}

void* MappedMemory::address() const {
    ucp_mem_attr_t attributes{.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    check(ucp_mem_query(handle_, &attributes));
    return attributes.address;
}

PackedKey MappedMemory::key() const {
    void* packed = nullptr;
    std::size_t size = 0;
    check(ucp_rkey_pack(context_, handle_, &packed, &size));
    PackedKey key{};
    std::copy_n(static_cast<const std::byte*>(packed), std::min(size, key.size()), key.begin());
    ucp_rkey_buffer_release(packed);
    return key;
}

} // namespace weft::team
