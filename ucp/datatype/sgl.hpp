#pragma once

#include "ucp/datatype/buffer.hpp"
#include "ucs/error.hpp"

namespace weft::ucp {

/// The two scatter-gather lists of a put or a get with `UCP_DATATYPE_SGL`. It refers to the
/// caller's arrays, and so is good only inside the call.
class Sgl {
public:
    /// The buffers' bases are a `ucp_dt_local_sgl_t` and a `ucp_dt_remote_sgl_t`. Checks all but
    /// the target's addresses and keys. On an error, one message has been logged.
    ucs::Status open(const Buffer& local, const Buffer& remote) noexcept;

    std::size_t count() const noexcept { return count_; }

    /// The local side of an element, in bytes.
    Buffer buffer(std::size_t index) const noexcept {
        return {.base = local_->buffers[index], .count = local_->lengths[index], .memory = memory_};
    }
    std::uint64_t address(std::size_t index) const noexcept { return remote_->remote_addrs[index]; }
    ucp_rkey_h key(std::size_t index) const noexcept { return remote_->rkeys[index]; }

private:
    ucs::Status check_elements() const noexcept;

    const ucp_dt_local_sgl_t* local_ = nullptr;
    const ucp_dt_remote_sgl_t* remote_ = nullptr;
    std::size_t count_ = 0;
    ucs_memory_type_t memory_ = UCS_MEMORY_TYPE_UNKNOWN;
};

} // namespace weft::ucp
