#pragma once

#include "ucs/error.hpp"

#include <sys/mman.h>

#include <cerrno>
#include <cstddef>

namespace weft::ucs {

/// Memory that is zeroed, and costs nothing until it is touched.
class Mapping {
public:
    /// With `fixed`, it replaces whatever is there, and is shared with forked children. Open MPI's
    /// OpenSHMEM would take a private heap at a low address for the program's static data too, and
    /// free its key twice. Throws `ucs::Error`.
    explicit Mapping(std::size_t size, void* fixed = nullptr)
        : base_(
              ::mmap(fixed, size, PROT_READ | PROT_WRITE,
                     MAP_ANONYMOUS | MAP_NORESERVE | (fixed ? MAP_FIXED | MAP_SHARED : MAP_PRIVATE),
                     -1, 0)),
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
