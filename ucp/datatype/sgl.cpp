#include "ucp/datatype/sgl.hpp"

#include "ucs/log.hpp"

namespace weft::ucp {

ucs::Status Sgl::open(const Buffer& local, const Buffer& remote) noexcept {
    if (local.datatype_class() != UCP_DATATYPE_SGL || remote.datatype_class() != UCP_DATATYPE_SGL) {
        WEFT_LOG(error,
                 "a put or get with UCP_OP_ATTR_FIELD_REMOTE* needs ucp_dt_make_sgl() as both "
                 "datatype and remote_datatype; for a strided target, see weft/datatype.h");
        return UCS_ERR_UNSUPPORTED;
    }
    if (local.count != remote.count) {
        WEFT_LOG(error, "an SGL has {} elements here and {} at the target; make the counts agree",
                 local.count, remote.count);
        return UCS_ERR_INVALID_PARAM;
    }
    if (local.count == 0)
        return UCS_OK;
    local_ = static_cast<const ucp_dt_local_sgl_t*>(local.base);
    remote_ = static_cast<const ucp_dt_remote_sgl_t*>(remote.base);
    constexpr std::uint64_t here = UCP_DT_LOCAL_SGL_FIELD_BUFFERS | UCP_DT_LOCAL_SGL_FIELD_LENGTHS;
    constexpr std::uint64_t there =
        UCP_DT_REMOTE_SGL_FIELD_REMOTE_ADDRS | UCP_DT_REMOTE_SGL_FIELD_RKEYS;
    if (local_ == nullptr || (local_->field_mask & here) != here || local_->buffers == nullptr ||
        local_->lengths == nullptr) {
        WEFT_LOG(error,
                 "an SGL lacks its buffers or lengths; set both, and their bits in field_mask");
        return UCS_ERR_INVALID_PARAM;
    }
    if (remote_ == nullptr || (remote_->field_mask & there) != there ||
        remote_->remote_addrs == nullptr || remote_->rkeys == nullptr) {
        WEFT_LOG(error, "an SGL lacks its remote_addrs or rkeys; set both and their bits in "
                        "field_mask, and pass them with UCP_OP_ATTR_FIELD_REMOTE");
        return UCS_ERR_INVALID_PARAM;
    }
    if ((local_->field_mask & (UCP_DT_LOCAL_SGL_FIELD_COUNTS | UCP_DT_LOCAL_SGL_FIELD_STRIDES)) !=
        0) {
        WEFT_LOG(error, "an SGL's counts and strides are not supported; list each block, or use "
                        "the strided calls of weft/datatype.h");
        return UCS_ERR_UNSUPPORTED;
    }
    count_ = local.count;
    memory_ = local.memory;
    return check_elements();
}

ucs::Status Sgl::check_elements() const noexcept {
    const std::size_t* lengths = local_->lengths;
    const bool has_lengths =
        (remote_->field_mask & UCP_DT_REMOTE_SGL_FIELD_LENGTHS) != 0 && remote_->lengths != nullptr;
    const std::size_t* remote_lengths = has_lengths ? remote_->lengths : lengths;
    for (std::size_t i = 0; i < count_; ++i) {
        if (lengths[i] != remote_lengths[i]) {
            WEFT_LOG(
                error,
                "SGL element {} has {} bytes here and {} at the target; make the lengths agree", i,
                lengths[i], remote_lengths[i]);
            return UCS_ERR_INVALID_PARAM;
        }
        if (local_->buffers[i] == nullptr && lengths[i] != 0) {
            WEFT_LOG(error, "SGL element {}, of {} bytes, is a null pointer", i, lengths[i]);
            return UCS_ERR_INVALID_PARAM;
        }
    }
    return UCS_OK;
}

} // namespace weft::ucp
