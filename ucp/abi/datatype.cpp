#include "ucp/abi/translate.hpp"
#include "ucp/datatype/generic.hpp"
#include "ucp/datatype/strided.hpp"

using namespace weft;
using namespace weft::ucp;

WEFT_API ucs_status_t ucp_dt_create_generic(const ucp_generic_dt_ops_t* ops, void* context,
                                            ucp_datatype_t* datatype_p) {
    return abi::catching(__func__, [&] {
        abi::require(ops, "ops");
        abi::require(datatype_p, "datatype_p");
        *datatype_p = (new GenericType(*ops, context))->handle(UCP_DATATYPE_GENERIC);
    });
}

WEFT_API ucs_status_t weft_dt_create_strided(size_t element_size, const weft_dt_level_t* levels,
                                             unsigned level_count, ucp_datatype_t* datatype_p) {
    return abi::catching(__func__, [&] {
        abi::require(datatype_p, "datatype_p");
        if (level_count != 0)
            abi::require(levels, "levels");
        if (level_count > Layout::max_levels)
            throw ucs::Error(UCS_ERR_INVALID_PARAM,
                             "{} levels are over the limit of {}; use a generic datatype",
                             level_count, Layout::max_levels);
        const std::optional<Layout> layout = Layout::make(element_size, {levels, level_count});
        if (!layout)
            throw ucs::Error(UCS_ERR_INVALID_PARAM,
                             "the datatype is larger than memory; check the counts and the "
                             "strides, which are in bytes");
        *datatype_p = (new StridedType(*layout, element_size))->handle(UCP_DATATYPE_STRIDED);
    });
}

WEFT_API void ucp_dt_destroy(ucp_datatype_t datatype) {
    if (Packer* type = Packer::from(datatype))
        type->release();
}

WEFT_API ucs_status_t ucp_dt_query(ucp_datatype_t datatype, ucp_datatype_attr_t* attr) {
    if ((attr->field_mask & UCP_DATATYPE_ATTR_FIELD_PACKED_SIZE) == 0)
        return UCS_OK;
    const Buffer buffer = abi::legacy_buffer(
        abi::field(*attr, UCP_DATATYPE_ATTR_FIELD_BUFFER, attr->buffer),
        abi::field(*attr, UCP_DATATYPE_ATTR_FIELD_COUNT, attr->count, 1), datatype);
    return Cursor::measure(buffer, attr->packed_size);
}
