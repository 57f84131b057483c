#include "ucp/abi/translate.hpp"

using namespace weft;
using namespace weft::ucp;

WEFT_API ucs_status_t ucp_dt_create_generic(const ucp_generic_dt_ops_t* ops, void* context,
                                            ucp_datatype_t* datatype_p) {
    return abi::guarded(__func__, [&] {
        abi::require(ops, "ops");
        abi::require(datatype_p, "datatype_p");
        *datatype_p = (new GenericType(*ops, context))->handle();
    });
}

WEFT_API void ucp_dt_destroy(ucp_datatype_t datatype) {
    if ((datatype & UCP_DATATYPE_CLASS_MASK) == UCP_DATATYPE_GENERIC)
        GenericType::from(datatype).release();
}

WEFT_API ucs_status_t ucp_dt_query(ucp_datatype_t datatype, ucp_datatype_attr_t* attr) {
    if ((attr->field_mask & UCP_DATATYPE_ATTR_FIELD_PACKED_SIZE) == 0)
        return UCS_OK;
    const Buffer buffer = abi::legacy_buffer(
        abi::field(*attr, UCP_DATATYPE_ATTR_FIELD_BUFFER, attr->buffer),
        abi::field(*attr, UCP_DATATYPE_ATTR_FIELD_COUNT, attr->count, 1), datatype);
    return Cursor::measure(buffer, attr->packed_size);
}
