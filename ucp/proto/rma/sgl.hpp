#pragma once

#include "ucp/datatype/sgl.hpp"
#include "ucp/proto/rma/rma.hpp"

/// Put and get with a scatter-gather list on each side. Elements in mapped memory are copied in the
/// call. One that is large, or in an accelerator's memory, becomes an operation of its own. The
/// rest become one **listed** access for each key, which moves many of them in each single copy or
/// message. The caller's request is the composite of those, so fences and flushes see only
/// accesses.
namespace weft::ucp::rma {

/// Nothing is touched unless every element is allowed. The lists and the keys may be destroyed as
/// soon as it returns.
ucs_status_ptr_t copy_sgl(Endpoint& endpoint, uct::Direction direction, const Sgl& sgl,
                          const Reporting& reporting) noexcept;

} // namespace weft::ucp::rma
