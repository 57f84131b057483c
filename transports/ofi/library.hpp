#pragma once

#include "transports/ofi/module.h"
#include "ucs/error.hpp"

#include <array>
#include <csignal>
#include <memory>

namespace weft::ofi {

/// The oldest release that Weft runs on.
constexpr std::uint32_t api_version = FI_VERSION(1, 15);

/// Takes out the signal handlers that are installed while it lives. Some libraries that libfabric
/// links, such as Debian's libinfinipath, install theirs as they load, and `opx` as it opens.
class KeptSignals {
public:
    KeptSignals() noexcept;
    ~KeptSignals();

private:
    static constexpr std::array numbers{SIGABRT, SIGBUS, SIGILL, SIGINT, SIGSEGV, SIGTERM};

    std::array<struct sigaction, numbers.size()> before_{};
};

/// Loads the module and starts libfabric, for good. Throws `ucs::Error`.
void load_library();

/// Comes before a thread has the provider do anything that may involve a connection.
void prepare_thread() noexcept;

/// libfabric, once it has been loaded.
const weft_ofi& fi() noexcept;

struct Closer {
    template <class Object>
    void operator()(Object* object) const noexcept {
        fi_close(&object->fid);
    }
    void operator()(fi_info* info) const noexcept { fi().freeinfo(info); }
};

template <class Object>
using Handle = std::unique_ptr<Object, Closer>;

/// For what a call has returned, or a completion has reported; the sign doesn't matter.
const char* error_text(long result) noexcept;
ucs::Error call_error(const char* call, long result);

inline void check(const char* call, long result) {
    if (result < 0)
        throw call_error(call, result);
}

/// Takes what `open` makes, or throws the call's error.
template <class Object, class Open>
Handle<Object> opened(const char* call, Open&& open) {
    Object* object = nullptr;
    check(call, open(&object));
    return Handle<Object>(object);
}

/// Throws `std::bad_alloc`. Without an original, it is blank.
Handle<fi_info> copy_info(const fi_info* original);

} // namespace weft::ofi
