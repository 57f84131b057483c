#pragma once

#include "ucs/error.hpp"

#include <sys/mman.h>

#include <cerrno>
#include <cstddef>

namespace weft::ucs {

/// Private memory that is zeroed, and costs nothing until it is touched.
class Mapping {
public:
    /// With `fixed`, it replaces whatever is there. Throws `ucs::Error`.
    explicit Mapping(std::size_t size, void* fixed = nullptr)
        : base_(::mmap(fixed, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (fixed ? MAP_FIXED : 0), -1,
                       0)),
          size_(size) {
        if (base_ == MAP_FAILED)
            throw Error(UCS_ERR_NO_MEMORY,
                        "mapping {} bytes failed ({}); check the size, `ulimit -v` and "
                        "vm.max_map_count",
                        size, errno_text(errno));
    }
    ~Mapping() { ::munmap(base_, size_); }
    Mapping(const Mapping&) = delete;
    Mapping& operator=(const Mapping&) = delete;

    std::byte* base() const noexcept { return static_cast<std::byte*>(base_); }

private:
    void* base_;
    std::size_t size_;
};

} // namespace weft::ucs
