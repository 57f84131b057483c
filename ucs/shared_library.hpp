#pragma once

#include <link.h>

#include <string>

namespace weft::ucs {

/// One reference to a shared library. This is the only code in libucp that calls `dlopen` or
/// `dlsym`. The reference is dropped with the object, unless `keep_loaded` has been called.
class SharedLibrary {
public:
    enum class Load : unsigned char {
        now,          ///< fails at once if a symbol is unresolved
        lazily,       ///< resolves each function at its first call
        private_copy, ///< as `now`, in a new namespace that has its own copy of each dependency
        if_loaded,    ///< succeeds only if the process has the library already
    };

    /// A null name is the executable. The library's symbols stay out of the global scope.
    explicit SharedLibrary(const char* name, Load load = Load::now) noexcept;
    SharedLibrary(const SharedLibrary&) = delete;
    SharedLibrary& operator=(const SharedLibrary&) = delete;
    ~SharedLibrary();

    explicit operator bool() const noexcept { return handle_ != nullptr; }

    /// Null if the library is not open, or if neither it nor a dependency has the symbol.
    template <class T>
    T* find(const char* symbol) const noexcept {
        return reinterpret_cast<T*>(address_of(symbol));
    }

    /// The dynamic linker's record of the library, or null if it is not open.
    const link_map* record() const noexcept;

    /// Leaves the library loaded for the life of the process, so that what `find` gave stays valid.
    void keep_loaded() noexcept { kept_ = true; }

    /// Why this thread's last load or `find` failed. Ask at once, and only once.
    static std::string last_error();

private:
    void* address_of(const char* symbol) const noexcept;

    void* handle_;
    bool kept_ = false;
};

} // namespace weft::ucs
