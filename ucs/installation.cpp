#include "ucs/installation.hpp"

#include "ucs/error.hpp"
#include "ucs/shared_library.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sys/stat.h>

#include <climits>
#include <cstdlib>
#include <optional>

namespace weft::ucs::installation {
namespace {

std::string parent_of(const std::string& path) {
    return path.substr(0, path.rfind('/'));
}

/// The folder of the library or program that holds this code, or empty if that can't be told.
std::string find_own_folder() {
    Dl_info info{};
    link_map* object = nullptr;
    if (::dladdr1(reinterpret_cast<void*>(&find_own_folder), &info,
                  reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP) == 0)
        return {};
    // The loader has no name for the main program.
    const char* name = object->l_name[0] != '\0' ? object->l_name : "/proc/self/exe";
    char path[PATH_MAX];
    return ::realpath(name, path) ? parent_of(path) : std::string();
}

/// Found once, since the loader's name may be relative to a folder that the process then leaves.
const std::string& own_folder() {
    static const std::string folder = find_own_folder();
    return folder;
}

std::optional<std::string> install_prefix() {
    const std::string& folder = own_folder();
    for (const std::string_view tail : {"/" WEFT_LIBDIR, "/" WEFT_BINDIR})
        if (folder.ends_with(tail))
            return folder.substr(0, folder.size() - tail.size());
    return std::nullopt;
}

/// The top of the build tree that holds this code, if any. Its marker file must have the same owner
/// as the code's folder, or anyone could pass off `/tmp` as the build tree of a copy below it.
std::optional<std::string> build_root() {
    struct stat own {};
    struct stat marker {};
    if (::stat(own_folder().c_str(), &own) != 0)
        return std::nullopt;
    const std::string parent = parent_of(own_folder());
    for (const std::string& root : {parent, parent_of(parent)})
        if (::lstat((root + "/weft-build-root").c_str(), &marker) == 0 &&
            marker.st_uid == own.st_uid)
            return root;
    return std::nullopt;
}

std::string under(const std::string& prefix, const std::string& folder) {
    return folder.starts_with('/') ? folder : prefix + '/' + folder;
}

} // namespace

std::string library_folder() {
    if (const auto prefix = install_prefix())
        return under(*prefix, WEFT_LIBDIR);
    const auto root = build_root();
    return root ? *root + "/lib" : own_folder();
}

std::string config_folder() {
    const auto prefix = install_prefix();
    return prefix ? under(*prefix, WEFT_SYSCONFDIR) : std::string();
}

std::string module_path(std::string_view built_as) {
    if (const auto root = install_prefix() ? std::nullopt : build_root())
        return (*root + '/').append(built_as);
    return (library_folder() + '/').append(built_as.substr(built_as.rfind('/') + 1));
}

void* load_symbol(const std::string& path, const char* symbol, const char* advice) {
    SharedLibrary module(path.c_str());
    void* found = module.find<void>(symbol);
    if (found == nullptr)
        throw Error(UCS_ERR_UNSUPPORTED, "a module can't be loaded ({}); {}",
                    SharedLibrary::last_error(), advice);
    module.keep_loaded();
    return found;
}

} // namespace weft::ucs::installation
