#pragma once

#include <mutex>

namespace weft::ofi {

/// While it lives, libfabric finds Weft's defaults for the variables that the user has not set.
/// libfabric takes these parameters in no other way.
///
/// `setenv` may free the array that another thread's `getenv` is reading. So this points `environ`
/// at a copy that begins with the defaults and is never freed, and afterwards steps past them.
class ProviderDefaults {
public:
    /// libfabric must have been loaded. Throws `std::bad_alloc`.
    ProviderDefaults();
    ~ProviderDefaults();

private:
    std::unique_lock<std::mutex> lock_;
    char** with_defaults_;
    char** without_defaults_;
};

/// Whether libfabric's userfaultfd monitor can start in this process.
bool allows_userfaultfd() noexcept;

} // namespace weft::ofi
