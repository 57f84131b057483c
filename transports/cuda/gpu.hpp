#pragma once

#include "transports/cuda/driver_api.hpp"
#include "uct/accelerator.hpp"

namespace weft::cuda {

/// Throws `ucs::Error` unless a call has succeeded.
void check(const Calls& calls, const char* call, Result result);

/// One GPU. Weft works in its primary context, which the CUDA runtime uses too, and leaves each
/// thread's current context as it was.
class Gpu final : public uct::Accelerator {
public:
    Gpu(const Calls& calls, DeviceHandle device) noexcept : calls_(calls), device_(device) {}

    std::shared_ptr<void> allocate(std::size_t length, ucs_memory_type_t type) override;

private:
    std::unique_ptr<uct::Stage> make_stage() override;

    const Calls& calls_;
    DeviceHandle device_;
};

} // namespace weft::cuda
