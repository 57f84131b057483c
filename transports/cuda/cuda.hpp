#pragma once

#include "uct/accelerator.hpp"

/// The memory of NVIDIA's GPUs, through the driver that the program itself has loaded.
namespace weft::cuda {

uct::MemoryDriver* find_driver() noexcept;
uct::MemoryDriver* load_driver() noexcept;

} // namespace weft::cuda
