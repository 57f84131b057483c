#pragma once

#include "ucs/list.hpp"

#include <string>

namespace weft::ucs {

/// Keeps a descriptor that another library owns from every child process, since a child that holds
/// it open hides this process's death from its peers. Destroy this before the descriptor is closed.
///
/// A child of `fork` gets /dev/null under the same number. A mapping holds a file open too, so if
/// the file is a device, the child gets zeroed memory in place of all mappings of that device.
class CloseOnFork : public ListHook<> {
public:
    /// Throws `std::bad_alloc`.
    explicit CloseOnFork(int fd);
    ~CloseOnFork();

    CloseOnFork(const CloseOnFork&) = delete;
    CloseOnFork& operator=(const CloseOnFork&) = delete;

private:
    static void close_all_in_child() noexcept;

    int fd_;
    std::string device_path_; ///< empty unless the file is a device
};

} // namespace weft::ucs
