#include "tools/run/ucx_tools.hpp"

#include "tools/run/environment.hpp"
#include "tools/run/libraries.hpp"

#include <unistd.h>

namespace weft::run {

std::optional<std::string> counterpart_of(const std::string& program) {
    const std::filesystem::path name = std::filesystem::path(program).filename();
    if (name == "ucx_info")
        return "weft_info";
    if (name == "ucx_perftest")
        return "weft_perftest";
    return std::nullopt;
}

void shadow_ucx_tools(const std::filesystem::path& library_folder) {
    const std::string links = preloadable_name(library_folder) / "ucx/bin";
    const std::string path = get_variable("PATH");
    // Setting an empty PATH would end the search of the system's default folders.
    if (!path.empty() && std::filesystem::exists(links) && extended(path, {links}, ":") != path)
        set_variable("PATH", links + ':' + path);
}

std::optional<std::string> find_ucx_tool(const std::string& name) {
    for (const std::string& folder : split(get_variable("PATH"), ":")) {
        const std::filesystem::path candidate = std::filesystem::path(folder) / name;
        std::error_code ignored;
        if (::access(candidate.c_str(), X_OK) == 0 &&
            std::filesystem::canonical(candidate, ignored).filename() != "weft_run")
            return candidate;
    }
    return std::nullopt;
}

} // namespace weft::run
