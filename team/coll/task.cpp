#include "team/coll/task.hpp"

#include "ucs/c_api.hpp"

#include <algorithm>

namespace weft::coll {

void TaskStack::grow(std::size_t size) {
    frames_.resize(std::max(frames_.size(), depth_ + 1));
    frames_[depth_] = {std::make_unique<std::byte[]>(size), size};
}

Status report_exception(const char* function) noexcept {
    return ucs::catching(function, [] { throw; });
}

} // namespace weft::coll
