#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace weft::ucs {

/// A line of /proc/self/maps: one of the kernel's virtual memory areas.
struct MemoryArea {
    std::uintptr_t begin;
    std::uintptr_t end;
    std::string_view path; ///< of the mapped file, or empty; it lasts for one visit
};

/// Visits this process's areas in order of address, until `visit` gives false. False if they can't
/// be read.
bool for_each_memory_area(const std::function<bool(const MemoryArea&)>& visit) noexcept;

} // namespace weft::ucs
