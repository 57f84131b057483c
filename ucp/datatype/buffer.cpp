#include "ucp/datatype/buffer.hpp"

namespace weft::ucp {

std::optional<uct::Location> Buffer::locate(const void* address) const noexcept {
    if (is_surely_on_host())
        return uct::Location{};
    uct::MemoryDriver* driver = uct::find_memory_driver();
    if (driver == nullptr || (names_accelerator() && !driver->serves(memory)))
        return std::nullopt;
    // A driver that has failed must not stop the program's other messages.
    const std::optional<uct::Location> found = driver->locate(address);
    return found || names_accelerator() ? found : uct::Location{};
}

bool Buffer::is_found_on_host(const void* base, ucs_memory_type_t memory) noexcept {
    const std::optional<uct::Location> location = Buffer{.memory = memory}.locate(base);
    return location && location->accelerator == nullptr;
}

const char* Buffer::why_unserved() const noexcept {
    if (const uct::MemoryDriver* driver = uct::find_memory_driver();
        driver && driver->serves(memory))
        return "the GPU's driver can't tell where a buffer is; check that no kernel has failed";
    return memory == UCS_MEMORY_TYPE_CUDA || memory == UCS_MEMORY_TYPE_CUDA_MANAGED
               ? "the memory type is CUDA, but this process has not loaded the CUDA driver; "
                 "install it and initialise CUDA first, or use host memory"
               : "that memory type is not supported; use host or CUDA memory";
}

void start_finding_memory_types() noexcept {
    if (uct::find_memory_driver() != nullptr)
        ucs::set_slow_path_reason(ucs::SlowPathReason::find_memory_type, true);
}

} // namespace weft::ucp
