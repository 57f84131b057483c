#pragma once

#include "ucs/error.hpp"

namespace weft::uct {

using ucs::Status;

/// A transport call gives one of these three, or an error.
constexpr Status done = UCS_OK;
constexpr Status posted = UCS_INPROGRESS;    ///< a completion follows, from `Port::progress`
constexpr Status busy = UCS_ERR_NO_RESOURCE; ///< nothing happened; try again after progress

/// Tells the caller that a posted operation has ended. The caller keeps it in place until then.
struct Completion {
    void (*notify)(Completion&, Status) noexcept;
    void* handle; ///< the transport's, while the operation is posted
};

} // namespace weft::uct
