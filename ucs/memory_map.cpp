#include "ucs/memory_map.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

namespace weft::ucs {

bool for_each_memory_area(const std::function<bool(const MemoryArea&)>& visit) noexcept {
    std::FILE* maps = std::fopen("/proc/self/maps", "re");
    if (maps == nullptr)
        return false;
    char* line = nullptr;
    std::size_t room = 0;
    for (ssize_t size = 0; (size = ::getline(&line, &room, maps)) > 0;) {
        constexpr int hexadecimal = 16;
        char* dash = nullptr;
        const std::uintptr_t begin = std::strtoull(line, &dash, hexadecimal);
        const std::uintptr_t end = std::strtoull(dash + 1, nullptr, hexadecimal);
        const std::string_view text(line, size - 1);
        if (!visit({begin, end, text.substr(std::min(text.find('/'), text.size()))}))
            break;
    }
    std::free(line);
    const bool was_read = std::ferror(maps) == 0;
    return std::fclose(maps) == 0 && was_read;
}

} // namespace weft::ucs
