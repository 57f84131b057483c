#pragma once

#include <dlfcn.h>
#include <stddef.h>

/* Null unless that library is loaded already, in whatever scope, and stays so while the result is
 * used. */
static inline void* find_loaded(const char* library, const char* symbol) {
    void* handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    if (handle == NULL)
        return NULL;
    void* address = dlsym(handle, symbol);
    dlclose(handle);
    return address;
}
