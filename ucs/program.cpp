#include "ucs/program.hpp"

#include "ucs/shared_library.hpp"

#include <link.h>

#include <algorithm>
#include <array>
#include <string_view>
#include <vector>

namespace weft::ucs {

namespace {

using namespace std::string_view_literals;

/// Libraries whose use of `dlopen` does not count, by the start of their names.
constexpr std::array passed_over{"libc.so"sv,   "libdl.so"sv,    "ld-linux"sv,    "libmpi"sv,
                                 "liboshmem"sv, "libopen-pal"sv, "libopen-rte"sv, "libucp.so"sv,
                                 "libucs.so"sv, "libuct.so"sv,   "libucm.so"sv,   "libucc.so"sv};

/// The record of the executable, or of a library that it needs and so keeps loaded. Null if there
/// is none.
const link_map* loaded_object(const char* name) noexcept {
    return SharedLibrary(name, SharedLibrary::Load::if_loaded).record();
}

/// The object's string table: its dynamic symbols and needed libraries, each ending in a null.
std::string_view strings_of(const link_map& object) noexcept {
    ElfW(Addr) address = 0;
    std::size_t size = 0;
    for (const auto* entry = object.l_ld; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
        if (entry->d_tag == DT_STRTAB)
            address = entry->d_un.d_ptr;
        else if (entry->d_tag == DT_STRSZ)
            size = entry->d_un.d_val;
    }
    // The loader leaves the address relative where the dynamic section is read-only.
    return {
        reinterpret_cast<const char*>(address < object.l_addr ? object.l_addr + address : address),
        size};
}

} // namespace

bool program_can_load_libraries() {
    std::vector objects{loaded_object(nullptr)};
    for (std::size_t next = 0; next < objects.size(); ++next) {
        const link_map* object = objects[next];
        const std::string_view strings = object != nullptr ? strings_of(*object) : "";
        if (strings.empty() || strings.find("dlopen\0"sv) != strings.npos ||
            strings.find("dlmopen\0"sv) != strings.npos)
            return true;
        for (const auto* entry = object->l_ld; entry->d_tag != DT_NULL; ++entry) {
            if (entry->d_tag != DT_NEEDED)
                continue;
            const char* name = &strings[entry->d_un.d_val];
            const auto is_named = [&](std::string_view start) {
                return std::string_view(name).starts_with(start);
            };
            if (std::ranges::any_of(passed_over, is_named))
                continue;
            if (const link_map* needed = loaded_object(name);
                std::ranges::count(objects, needed) == 0)
                objects.push_back(needed);
        }
    }
    return false;
}

} // namespace weft::ucs
