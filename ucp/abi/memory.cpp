#include "ucp/abi/translate.hpp"
#include "ucs/config/syntax.hpp"

#include <sys/mman.h>

#include <cstdlib>
#include <tuple>

using namespace weft;
using namespace weft::ucp;

namespace {

std::uint32_t access_from(const ucp_mem_map_params_t& params) noexcept {
    const unsigned prot = abi::field(params, UCP_MEM_MAP_PARAM_FIELD_PROT, params.prot, ~0U);
    return ((prot & UCP_MEM_MAP_PROT_REMOTE_READ) != 0 ? std::uint32_t{remote_read} : 0) |
           ((prot & UCP_MEM_MAP_PROT_REMOTE_WRITE) != 0 ? std::uint32_t{remote_write} : 0);
}

uct::Location location_from(const ucp_mem_map_params_t& params, void* address, bool allocate) {
    const Buffer memory{.memory = abi::field(params, UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
                                             params.memory_type, UCS_MEMORY_TYPE_UNKNOWN)};
    const std::optional<uct::Location> found = memory.locate(allocate ? nullptr : address);
    if (!found)
        throw ucs::Error(UCS_ERR_UNSUPPORTED, "{}", memory.why_unserved());
    if (allocate && memory.names_accelerator())
        return {memory.memory, &uct::find_memory_driver()->current()};
    return *found;
}

// A key is complete when it is packed and is never shared, so the NONBLOCK, LOCK and SYMMETRIC_RKEY
// flags change nothing.
MapRequest request_from(const ucp_mem_map_params_t& params) {
    if (abi::field(params, UCP_MEM_MAP_PARAM_FIELD_EXPORTED_MEMH_BUFFER,
                   params.exported_memh_buffer) != nullptr)
        throw ucs::Error(UCS_ERR_UNSUPPORTED, "exported memory handles are not supported");
    if ((params.field_mask & UCP_MEM_MAP_PARAM_FIELD_LENGTH) == 0)
        throw ucs::Error(UCS_ERR_INVALID_PARAM, "no length is given; set "
                                                "UCP_MEM_MAP_PARAM_FIELD_LENGTH");

    const unsigned flags = abi::field(params, UCP_MEM_MAP_PARAM_FIELD_FLAGS, params.flags);
    const bool allocate = (flags & UCP_MEM_MAP_ALLOCATE) != 0;
    const bool fixed = (flags & UCP_MEM_MAP_FIXED) != 0;
    void* address = abi::field(params, UCP_MEM_MAP_PARAM_FIELD_ADDRESS, params.address);
    if (fixed &&
        (!allocate || address == nullptr || ucs::address_of(address) % ucs::page_size() != 0))
        throw ucs::Error(UCS_ERR_INVALID_PARAM,
                         "UCP_MEM_MAP_FIXED needs UCP_MEM_MAP_ALLOCATE and an address at the start "
                         "of a page, and the address is {}",
                         address);
    if (!allocate && address == nullptr && params.length != 0)
        throw ucs::Error(UCS_ERR_INVALID_PARAM, "no address is given; give one, or set "
                                                "UCP_MEM_MAP_ALLOCATE");
    if (ucs::address_of(address) + params.length < params.length)
        throw ucs::Error(UCS_ERR_INVALID_PARAM, "{} bytes at {} run past the end of memory",
                         params.length, address);
    const uct::Location location = location_from(params, address, allocate);
    if (fixed && location.accelerator != nullptr)
        throw ucs::Error(UCS_ERR_INVALID_PARAM,
                         "device memory can't be allocated at a fixed address; leave out "
                         "UCP_MEM_MAP_FIXED");
    return {allocate && !fixed ? nullptr : address, params.length, allocate, access_from(params),
            location};
}

ucs_status_t pack(const char* function, ucp_mem_h memh, void** buffer_p, size_t* size_p) noexcept {
    return abi::catching(function, [&] {
        abi::require(memh, "memh");
        abi::require(buffer_p, "the buffer's pointer");
        abi::require(size_p, "the size's pointer");
        const std::vector<std::byte> packed = MappedRegion::from(memh).key.pack();
        *buffer_p = abi::copy_for_client(packed, packed.size());
        *size_p = packed.size();
    });
}

} // namespace

WEFT_API ucs_status_t ucp_mem_map(ucp_context_h context, const ucp_mem_map_params_t* params,
                                  ucp_mem_h* memh_p) {
    return abi::catching(__func__, [&] {
        abi::require(params, "params");
        abi::require(memh_p, "memh_p");
        WEFT_PROFILE(call, "map memory",
                     abi::field(*params, UCP_MEM_MAP_PARAM_FIELD_LENGTH, params->length));
        abi::context_of(context).look_for_memory_driver();
        *memh_p = reinterpret_cast<ucp_mem_h>(
            &abi::context_of(context).memory().map(request_from(*params)));
    });
}

WEFT_API ucs_status_t ucp_mem_unmap(ucp_context_h context, ucp_mem_h memh) {
    return abi::catching(__func__, [&] {
        WEFT_PROFILE(call, "unmap memory", 0);
        abi::context_of(context).memory().unmap(reinterpret_cast<MappedRegion*>(memh));
    });
}

WEFT_API ucs_status_t ucp_mem_query(ucp_mem_h memh, ucp_mem_attr_t* attr) {
    return abi::catching(__func__, [&] {
        abi::require(memh, "memh");
        abi::require(attr, "attr");
        const MappedRegion& region = MappedRegion::from(memh);
        // An empty region has no address on UCX, whichever it was given.
        if ((attr->field_mask & UCP_MEM_ATTR_FIELD_ADDRESS) != 0)
            attr->address = region.key.extent.length != 0 ? region.address() : nullptr;
        if ((attr->field_mask & UCP_MEM_ATTR_FIELD_LENGTH) != 0)
            attr->length = region.key.extent.length;
        if ((attr->field_mask & UCP_MEM_ATTR_FIELD_MEM_TYPE) != 0)
            attr->mem_type = region.type;
    });
}

WEFT_API ucs_status_t ucp_mem_advise(ucp_context_h /*context*/, ucp_mem_h memh,
                                     ucp_mem_advise_params_t* params) {
    return abi::catching(__func__, [&] {
        abi::require(memh, "memh");
        abi::require(params, "params");
        constexpr std::uint64_t needed = UCP_MEM_ADVISE_PARAM_FIELD_ADDRESS |
                                         UCP_MEM_ADVISE_PARAM_FIELD_LENGTH |
                                         UCP_MEM_ADVISE_PARAM_FIELD_ADVICE;
        if ((params->field_mask & needed) != needed)
            throw ucs::Error(UCS_ERR_INVALID_PARAM, "set the address, length and advice fields");
        const std::uintptr_t start = ucs::address_of(params->address);
        if (!MappedRegion::from(memh).key.extent.covers(start, params->length))
            throw ucs::Error(UCS_ERR_INVALID_PARAM, "{} bytes at {} are outside the mapped memory",
                             params->length, params->address);
        const std::uintptr_t skew = start % ucs::page_size();
        if (params->advice == UCP_MADV_WILLNEED)
            ::madvise(reinterpret_cast<void*>(start - skew), params->length + skew, MADV_WILLNEED);
    });
}

WEFT_API void ucp_mem_print_info(const char* mem_spec, ucp_context_h context, FILE* stream) {
    abi::catching(__func__, [&] {
        abi::require(mem_spec, "mem_spec");
        const std::string_view spec = mem_spec;
        const std::optional<std::size_t> size =
            ucs::config::syntax::size({1, SIZE_MAX})->parse(spec.substr(0, spec.find(',')));
        if (!size)
            throw ucs::Error(UCS_ERR_INVALID_PARAM, "{} is not a size; give one such as 4096 or 1M",
                             ucs::quoted(spec));
        if (const std::size_t comma = spec.find(',');
            comma != spec.npos && spec.substr(comma + 1) != "host")
            throw ucs::Error(UCS_ERR_UNSUPPORTED,
                             "only host memory is described; give just a size");
        Memory& memory = abi::context_of(context).memory();
        const MappedRegion& region = memory.map({.length = *size, .allocate = true});
        const std::string line = ucs::format(
            "{} bytes are allocated as {} memory; the key takes {} bytes", *size,
            region.allocator.empty() ? "private" : region.allocator, region.key.pack().size());
        memory.unmap(&region);
        abi::print_info(stream, {line});
    });
}

WEFT_API ucs_status_t ucp_memh_pack(ucp_mem_h memh, const ucp_memh_pack_params_t* params,
                                    void** buffer_p, size_t* buffer_size_p) {
    if (params != nullptr && (abi::field(*params, UCP_MEMH_PACK_PARAM_FIELD_FLAGS, params->flags) &
                              UCP_MEMH_PACK_FLAG_EXPORT) != 0)
        return abi::unsupported("UCP_MEMH_PACK_FLAG_EXPORT");
    return pack(__func__, memh, buffer_p, buffer_size_p);
}

WEFT_API ucs_status_t ucp_rkey_pack(ucp_context_h /*context*/, ucp_mem_h memh, void** rkey_buffer_p,
                                    size_t* size_p) {
    return pack(__func__, memh, rkey_buffer_p, size_p);
}

WEFT_API void ucp_memh_buffer_release(void* buffer,
                                      const ucp_memh_buffer_release_params_t* /*params*/) {
    std::free(buffer);
}

WEFT_API void ucp_rkey_buffer_release(void* rkey_buffer) {
    std::free(rkey_buffer);
}

WEFT_API ucs_status_t ucp_ep_rkey_unpack(ucp_ep_h ep, const void* rkey_buffer, ucp_rkey_h* rkey_p) {
    return abi::catching(__func__, [&] {
        abi::require(ep, "ep");
        abi::require(rkey_p, "rkey_p");
        WEFT_PROFILE(call, "unpack key", 0);
        const Key key = Key::unpack(rkey_buffer);
        Endpoint& endpoint = Endpoint::from(ep);
        const Worker::ScopedLock lock(endpoint.worker());
        *rkey_p = reinterpret_cast<ucp_rkey_h>(rma::open_key(endpoint.peer(), key));
    });
}

WEFT_API void ucp_rkey_destroy(ucp_rkey_h rkey) {
    if (rkey != nullptr)
        RemoteKey::from(rkey).release();
}

WEFT_API ucs_status_t ucp_rkey_ptr(ucp_rkey_h rkey, uint64_t raddr, void** addr_p) {
    // Clients ask in order to find out, so a refusal is not logged.
    if (rkey == nullptr || addr_p == nullptr)
        return UCS_ERR_INVALID_PARAM;
    const RemoteKey& key = RemoteKey::from(rkey);
    if (key.memory.mapped == nullptr)
        return UCS_ERR_UNREACHABLE;
    if (!key.extent.covers(raddr, 1) || !key.memory.is_open())
        return UCS_ERR_INVALID_ADDR;
    *addr_p = key.local_address(raddr);
    return UCS_OK;
}

WEFT_API ucs_status_t ucp_rkey_compare(ucp_worker_h /*worker*/, ucp_rkey_h rkey1, ucp_rkey_h rkey2,
                                       const ucp_rkey_compare_params_t* /*params*/, int* result) {
    return abi::catching(__func__, [&] {
        abi::require(rkey1, "rkey1");
        abi::require(rkey2, "rkey2");
        abi::require(result, "result");
        const auto identity = [](const RemoteKey& key) {
            return std::tuple(key.peer_id, key.region, key.extent.address);
        };
        const auto order = identity(RemoteKey::from(rkey1)) <=> identity(RemoteKey::from(rkey2));
        *result = std::is_lt(order) ? -1 : std::is_gt(order) ? 1 : 0;
    });
}
