#pragma once

#include "ucs/error.hpp"
#include "ucs/log.hpp"

#include <new>

/// Marks a definition for export.
#define WEFT_API extern "C" [[gnu::visibility("default")]]

/// What every `extern "C"` function needs, so that no exception crosses the C API.
namespace weft::ucs {

/// Runs `body`, and turns what it throws into one message and a status.
template <class Body>
Status catching(const char* function, Body&& body) noexcept {
    try {
        body();
        return UCS_OK;
    } catch (const Error& error) {
        WEFT_LOG(error, "{}: {}", function, error.what());
        return error.status();
    } catch (const std::bad_alloc&) {
        WEFT_LOG(error, "{}: out of memory", function);
        return UCS_ERR_NO_MEMORY;
    } catch (const std::exception& error) {
        WEFT_LOG(error, "{}: {}", function, error.what());
        return UCS_ERR_IO_ERROR;
    }
}

/// Throws if a pointer that the caller must give is null.
inline void require(const void* pointer, const char* name) {
    if (pointer == nullptr) [[unlikely]]
        throw Error(UCS_ERR_INVALID_PARAM, "{} is a null pointer", name);
}

} // namespace weft::ucs
