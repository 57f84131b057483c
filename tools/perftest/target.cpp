#include "tools/perftest/target.hpp"

namespace weft::perftest {

Target::Target(Session& session, std::size_t size, bool library_memory)
    : mapping_(nullptr, {session.context()}) {
    const bool allocates = library_memory && session.job.target_memory == UCS_MEMORY_TYPE_HOST;
    if (!allocates)
        memory_ = Memory(session.job.target_memory, size);
    const ucp_mem_map_params_t params{.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                    UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                    UCP_MEM_MAP_PARAM_FIELD_FLAGS,
                                      .address = memory_.data(),
                                      .length = size,
                                      .flags = allocates ? unsigned{UCP_MEM_MAP_ALLOCATE} : 0};
    ucp_mem_h mapping = nullptr;
    require_ok(ucp_mem_map(session.context(), &params, &mapping), "mapping memory");
    mapping_.reset(mapping);
    ucp_mem_attr_t attr{.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    require_ok(ucp_mem_query(mapping, &attr), "finding mapped memory");
    if (allocates)
        memory_ = Memory({static_cast<std::byte*>(attr.address), size});

    void* packed = nullptr;
    std::size_t packed_size = 0;
    require_ok(ucp_rkey_pack(session.context(), mapping, &packed, &packed_size), "packing a key");
    const Json ours = as_binary(packed, packed_size);
    ucp_rkey_buffer_release(packed);
    const Json theirs =
        session.exchange({{"key", ours}, {"at", reinterpret_cast<std::uint64_t>(memory_.data())}});
    remote_address = theirs.at("at");
    ucp_rkey_h unpacked = nullptr;
    require_ok(ucp_ep_rkey_unpack(session.endpoint(), padded(theirs.at("key")).data(), &unpacked),
               "unpacking a key");
    key_.reset(unpacked);
}

} // namespace weft::perftest
