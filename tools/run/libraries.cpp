#include "tools/run/libraries.hpp"

#include "tools/run/launch_options.hpp"

#include <array>
#include <functional>
#include <stdexcept>

namespace weft::run {
namespace {

namespace fs = std::filesystem;

/// All are preloaded, or a program that links one of them itself would get UCX's or UCC's copy.
constexpr std::array libraries{"libucm.so.0", "libucs.so.0", "libuct.so.0", "libucp.so.0",
                               "libucc.so.1"};

bool same_file(const fs::path& a, const fs::path& b) {
    std::error_code ignored;
    return fs::equivalent(a, b, ignored);
}

/// The loader splits `LD_PRELOAD` at spaces and colons, expands `$LIB` and its like, and has no
/// way to quote any of them.
bool loader_accepts(const fs::path& path) {
    return path.is_absolute() && path.native().find_first_of(" :$") == std::string::npos;
}

/// A program built with AddressSanitizer refuses to start behind any preloaded library, for fear
/// that it replaces `malloc`. Weft replaces nothing.
void allow_address_sanitizer(std::string& options) {
    if (options.find("verify_asan_link_order") == std::string::npos)
        options.append(options.empty() ? "" : ":").append("verify_asan_link_order=0");
}

void add_libraries(std::string& preload, const fs::path& folder, Warnings& warnings) {
    const std::vector<std::string> entries = split(preload, " :");
    for (const std::string& entry : entries) {
        if (fs::path(entry).filename().native().starts_with("libucp.so") &&
            !same_file(entry, folder / "libucp.so.0")) {
            // Preloading Weft behind another libucp would mix the two libraries.
            warnings.push_back("keeping " + entry + " in LD_PRELOAD, so it and not this Weft " +
                               "will carry the traffic; remove it to use Weft");
            return;
        }
    }

    const fs::path name = preloadable_name(folder);
    for (const char* library : libraries) {
        const auto is_library = [&](const auto& entry) { return same_file(entry, name / library); };
        if (std::none_of(entries.begin(), entries.end(), is_library))
            preload += (preload.empty() ? "" : ":") + (name / library).native();
    }
}

/// Edits the variable, and each value that the launcher would put in its place.
void edit_everywhere(Command& command, const std::string& variable,
                     const std::function<void(std::string&)>& edit) {
    edit_assignments(command, variable, edit);
    if (std::getenv(variable.c_str()) == nullptr && is_exported_by_slurm(command, variable))
        return;
    std::string value = get_variable(variable);
    edit(value);
    set_variable(variable, value);
}

} // namespace

fs::path preloadable_name(const fs::path& folder) {
    if (loader_accepts(folder))
        return folder;

    fs::path cache = get_variable("XDG_CACHE_HOME");
    if (cache.empty())
        cache = fs::path(get_variable("HOME")) / ".cache";
    const size_t hash = std::hash<std::string>{}(folder.native());
    fs::path link = cache / "weft" / ("lib-" + std::to_string(hash));
    if (loader_accepts(link)) {
        // Many ranks may make the link at once, so errors are ignored and the link is checked
        // afterwards.
        std::error_code ignored;
        fs::create_directories(link.parent_path(), ignored);
        fs::create_directory_symlink(folder, link, ignored);
        if (same_file(link, folder))
            return link;
    }
    throw std::runtime_error("LD_PRELOAD cannot hold the space, colon or dollar sign in '" +
                             folder.native() + "', and '" + link.native() +
                             "' cannot serve as a link to it; move Weft, or set XDG_CACHE_HOME to "
                             "a writable folder, with none of these in the path");
}

fs::path own_executable() {
    return fs::read_symlink("/proc/self/exe");
}

fs::path find_library_folder() {
    const fs::path here = own_executable().parent_path();
    const fs::path installed = here / fs::path(WEFT_LIBDIR).lexically_relative(WEFT_BINDIR);
    // Beside an installed bin/, ../lib is where the real UCX would be: never look there.
    const bool in_build_tree = here.filename() == "tools" && !fs::exists(installed);
    fs::path folder = (in_build_tree ? here / "../lib" : installed).lexically_normal();

    for (const char* library : libraries) {
        if (!fs::exists(folder / library))
            throw std::runtime_error(
                (folder / library).native() + " is missing; " +
                (in_build_tree ? "finish the build" : "install Weft again, or move all of it"));
    }
    return folder;
}

void preload_libraries(const fs::path& folder, Command& command, Warnings& warnings) {
    edit_everywhere(command, "LD_PRELOAD",
                    [&](std::string& preload) { add_libraries(preload, folder, warnings); });
    edit_everywhere(command, "ASAN_OPTIONS", allow_address_sanitizer);
}

void remove_preloaded_libraries(const fs::path& folder) {
    std::vector<std::string> entries = split(get_variable("LD_PRELOAD"), " :");
    std::erase_if(entries, [&](const std::string& entry) {
        return same_file(fs::path(entry).parent_path(), folder);
    });
    set_variable("LD_PRELOAD", extended("", entries, ":"));
}

} // namespace weft::run
