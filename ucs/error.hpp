#pragma once

#include "ucs/format.hpp"

#include <ucs/type/status.h>

#include <stdexcept>
#include <string>

namespace weft::ucs {

using Status = ucs_status_t;

/// A failure off the data path. The C API catches it, logs the message once and returns the
/// status, so the message names the cause and the fix.
class Error : public std::runtime_error {
public:
    template <class... Args>
    Error(Status status, FormatString<Args...> text, Args&&... args)
        : std::runtime_error(ucs::format(text, std::forward<Args>(args)...)), status_(status) {}

    Status status() const noexcept { return status_; }

private:
    Status status_;
};

/// The system's text for an `errno` value.
std::string errno_text(int error);

} // namespace weft::ucs
