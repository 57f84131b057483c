#include "ucs/shared_library.hpp"

#include <dlfcn.h>

namespace weft::ucs {
namespace {

void* open_library(const char* name, SharedLibrary::Load load) noexcept {
    switch (load) {
    case SharedLibrary::Load::now: return ::dlopen(name, RTLD_NOW);
    case SharedLibrary::Load::lazily: return ::dlopen(name, RTLD_LAZY);
    case SharedLibrary::Load::private_copy: return ::dlmopen(LM_ID_NEWLM, name, RTLD_NOW);
    case SharedLibrary::Load::if_loaded: return ::dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    }
    return nullptr;
}

} // namespace

SharedLibrary::SharedLibrary(const char* name, Load load) noexcept
    : handle_(open_library(name, load)) {}

SharedLibrary::~SharedLibrary() {
    if (handle_ != nullptr && !kept_)
        ::dlclose(handle_);
}

const link_map* SharedLibrary::record() const noexcept {
    link_map* found = nullptr;
    if (handle_ != nullptr)
        ::dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&found));
    return found;
}

std::string SharedLibrary::last_error() {
    const char* text = ::dlerror();
    return text != nullptr ? text : "the symbol is null";
}

void* SharedLibrary::address_of(const char* symbol) const noexcept {
    return handle_ != nullptr ? ::dlsym(handle_, symbol) : nullptr;
}

} // namespace weft::ucs
