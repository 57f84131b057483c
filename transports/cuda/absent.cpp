// Takes the driver's place in a build without CUDA support. All memory is then the host's.

#include "transports/cuda/cuda.hpp"

namespace weft::cuda {

uct::MemoryDriver* find_driver() noexcept {
    return nullptr;
}

uct::MemoryDriver* load_driver() noexcept {
    return nullptr;
}

} // namespace weft::cuda
