#include "tests/field/interposer.hpp"

#include <ucp/api/ucp.h>

#include <dlfcn.h>
#include <link.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <string_view>

namespace weft::test::interposer {

namespace {

std::uintptr_t library_start = 0;
std::size_t library_size = 0;

std::atomic<long> left_to_grant = 0;
std::atomic<long> left_to_fail = 0;
std::atomic<bool> failed_any = false;
thread_local Record* recording = nullptr;

[[gnu::constructor]] void find_library() {
    ::dl_iterate_phdr(
        [](dl_phdr_info* object, std::size_t, void*) {
            if (!std::string_view(object->dlpi_name).ends_with("/libucp.so.0"))
                return 0;
            library_start = object->dlpi_addr;
            for (int i = 0; i < object->dlpi_phnum; ++i)
                library_size = std::max(library_size, object->dlpi_phdr[i].p_vaddr +
                                                          object->dlpi_phdr[i].p_memsz);
            return 1;
        },
        nullptr);
}

// The library has its own C++ runtime, so its `operator new` calls from there too.
bool is_library(const void* caller) {
    return reinterpret_cast<std::uintptr_t>(caller) - library_start < library_size;
}

bool refuses(const void* caller) {
    if (!is_library(caller))
        return false;
    if (recording != nullptr)
        ++recording->allocations;
    if (left_to_grant-- > 0 || left_to_fail-- <= 0)
        return false;
    failed_any = true;
    errno = ENOMEM;
    return true;
}

} // namespace

void fail_allocations(long granted, long count) {
    left_to_grant = granted;
    left_to_fail = count;
}

bool has_failed_any() {
    return failed_any;
}

void record_into(Record* record) {
    recording = record;
}

// By their symbols, so that they don't redeclare what libc's headers have.
void* libc_malloc(std::size_t size) asm("__libc_malloc");
void* libc_calloc(std::size_t count, std::size_t size) asm("__libc_calloc");
void* libc_realloc(void* old, std::size_t size) asm("__libc_realloc");
void* libc_memalign(std::size_t alignment, std::size_t size) asm("__libc_memalign");
void* our_malloc(std::size_t size) asm("malloc");
void* our_calloc(std::size_t count, std::size_t size) asm("calloc");
void* our_realloc(void* old, std::size_t size) asm("realloc");
void* our_aligned_alloc(std::size_t alignment, std::size_t size) asm("aligned_alloc");
int our_posix_memalign(void** made, std::size_t alignment, std::size_t size) asm("posix_memalign");
long our_mmap(void* at, std::size_t size, int protection, int flags, int fd,
              off_t offset) asm("mmap64");
int our_lock(void* mutex) asm("pthread_mutex_lock");

void* our_malloc(std::size_t size) {
    return refuses(__builtin_return_address(0)) ? nullptr : libc_malloc(size);
}

void* our_calloc(std::size_t count, std::size_t size) {
    return refuses(__builtin_return_address(0)) ? nullptr : libc_calloc(count, size);
}

void* our_realloc(void* old, std::size_t size) {
    return refuses(__builtin_return_address(0)) ? nullptr : libc_realloc(old, size);
}

void* our_aligned_alloc(std::size_t alignment, std::size_t size) {
    return refuses(__builtin_return_address(0)) ? nullptr : libc_memalign(alignment, size);
}

int our_posix_memalign(void** made, std::size_t alignment, std::size_t size) {
    *made = refuses(__builtin_return_address(0)) ? nullptr : libc_memalign(alignment, size);
    return *made == nullptr ? ENOMEM : 0;
}

long our_mmap(void* at, std::size_t size, int protection, int flags, int fd, off_t offset) {
    return refuses(__builtin_return_address(0))
               ? -1
               : ::syscall(SYS_mmap, at, size, protection, flags, fd, offset);
}

int our_lock(void* mutex) {
    using Lock = int (*)(void*);
    static const auto real = reinterpret_cast<Lock>(::dlsym(RTLD_NEXT, "pthread_mutex_lock"));
    if (recording != nullptr && is_library(__builtin_return_address(0)))
        recording->locks.insert(mutex);
    return real(mutex);
}

} // namespace weft::test::interposer
