#pragma once

#include "uct/accelerator.hpp"

/// The memory of NVIDIA's GPUs, through their driver. Only the program starts a GPU.
namespace weft::cuda {

uct::MemoryDriver* find_driver() noexcept;
uct::MemoryDriver* load_driver() noexcept;

} // namespace weft::cuda
