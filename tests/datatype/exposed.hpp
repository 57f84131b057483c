#pragma once

#include "tests/datatype/sample.hpp"
#include "tests/protocol/support/link.hpp"

namespace weft::test {

inline View all_of(const Storage& storage) {
    return {storage.address(), storage.size()};
}

/// Sends `from` with this memory type in its request, and receives it into host memory.
inline ucs_status_t pass_as(const Link& link, const Storage& from, ucs_memory_type_t type,
                            const Storage& to) {
    ucp_request_param_t param{.op_attr_mask = UCP_OP_ATTR_FIELD_MEMORY_TYPE, .memory_type = type};
    const ucs_status_t status =
        link.finish(ucp_tag_send_nbx(link.endpoint, from.address(), from.size(), 1, &param));
    param.memory_type = UCS_MEMORY_TYPE_HOST;
    return status != UCS_OK ? status
                            : link.finish(ucp_tag_recv_nbx(link.receiver, to.address(), to.size(),
                                                           1, exact, &param));
}

/// Memory that a link's receiver has mapped, with the key for its sender.
class Exposed {
public:
    Exposed(const Link& link, const ucp_mem_map_params_t& params) : link_(link) {
        void* packed = nullptr;
        std::size_t size = 0;
        expect_ok(ucp_mem_map(link.context, &params, &handle_));
        expect_ok(ucp_rkey_pack(link.context, handle_, &packed, &size));
        expect_ok(ucp_ep_rkey_unpack(link.endpoint, packed, &key));
        ucp_rkey_buffer_release(packed);
        expect_ok(ucp_mem_query(handle_, &attributes));
    }

    Exposed(const Link& link, const Storage& storage)
        : Exposed(link,
                  {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
                   .address = storage.address(),
                   .length = storage.size()}) {}

    ~Exposed() {
        ucp_rkey_destroy(key);
        unmap();
    }
    Exposed(const Exposed&) = delete;
    Exposed& operator=(const Exposed&) = delete;

    static ucp_mem_map_params_t allocation(std::size_t size, ucs_memory_type_t type) {
        return {.field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_FLAGS |
                              UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
                .length = size,
                .flags = UCP_MEM_MAP_ALLOCATE,
                .memory_type = type};
    }

    void unmap() {
        if (handle_ != nullptr)
            ucp_mem_unmap(link_.context, std::exchange(handle_, nullptr));
    }

    Operation put(View here, View there) const { return copy(weft_put_strided_nbx, here, there); }
    Operation get(View here, View there) const { return copy(weft_get_strided_nbx, here, there); }

    /// The put and a flush behind it. Gives the first error.
    ucs_status_t put_and_flush(View here, View there) const {
        const ucs_status_t status = link_.finish(put(here, there));
        const ucs_status_t flushed = link_.finish(flush(link_.endpoint));
        return status != UCS_OK ? status : flushed;
    }

    ucp_rkey_h key = nullptr;
    ucp_mem_attr_t attributes{.field_mask =
                                  UCP_MEM_ATTR_FIELD_ADDRESS | UCP_MEM_ATTR_FIELD_MEM_TYPE};

private:
    template <class Call>
    Operation copy(Call call, View here, View there) const {
        return {link_.sender, Operation::Kind::send, here, {}, [&](const auto* param) {
                    return call(link_.endpoint, here.data, here.count,
                                reinterpret_cast<std::uintptr_t>(there.data), there.count,
                                there.datatype, key, param);
                }};
    }

    const Link& link_;
    ucp_mem_h handle_ = nullptr;
};

} // namespace weft::test
