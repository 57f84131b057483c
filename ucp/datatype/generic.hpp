#pragma once

#include "ucp/datatype/packer.hpp"
#include "ucs/log.hpp"

namespace weft::ucp {

/// A datatype that the client packs and unpacks itself, wherever its memory is. The state is what
/// the client's start function gave.
class GenericType final : public Packer {
public:
    GenericType(const ucp_generic_dt_ops_t& operations, void* client_context) noexcept
        : ops(operations), context(client_context) {}

    std::size_t pack(void* state, std::size_t offset,
                     std::span<std::byte> target) noexcept override {
        return std::min(target.size(), ops.pack(state, offset, target.data(), target.size()));
    }

    Status unpack(void* state, std::size_t offset, ucs::Bytes source) noexcept override {
        const Status status = ops.unpack(state, offset, source.data(), source.size());
        return UCS_STATUS_IS_ERR(status) ? status : UCS_OK;
    }

    Status explain_failure(std::size_t offset, std::size_t length) noexcept override {
        WEFT_LOG(error,
                 "a generic datatype packed nothing at offset {} of {}; its pack and "
                 "packed_size functions disagree",
                 offset, length);
        return UCS_ERR_INVALID_PARAM;
    }

    Status finish(void* state) noexcept override { return ops.finish(state), UCS_OK; }

    // Each fragment costs a call into the client's packing engine.
    std::size_t least_fragment() const noexcept override { return 8 * ucs::KiB; }

    const ucp_generic_dt_ops_t ops;
    void* const context;
};

} // namespace weft::ucp
