#pragma once

#include <string>
#include <string_view>

/// Where Weft's files are, judged from the library or tool that this code is linked into. So it
/// holds for an installed tree, a moved one and a build tree.
namespace weft::ucs::installation {

/// The folder of `libucp.so.0`.
std::string library_folder();

/// The installation's `etc`, or empty if this copy is not installed.
std::string config_folder();

/// The path of a loadable module, given its path in the build tree: `ucs/libweft_hwloc.so`.
/// The file may not exist.
std::string module_path(std::string_view built_as);

/// The address of a module's symbol. The module stays loaded. Throws `ucs::Error`, with `advice`.
void* load_symbol(const std::string& path, const char* symbol, const char* advice);

inline const void* load_module(std::string_view built_as, const char* symbol, const char* advice) {
    return load_symbol(module_path(built_as), symbol, advice);
}

} // namespace weft::ucs::installation
