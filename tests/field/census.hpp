#pragma once

#include <cstddef>
#include <set>
#include <string>

/// What this process holds, and the namespaces that it can put itself in.
namespace weft::test {

std::set<int> open_descriptors();
std::size_t count_mappings();
std::size_t heap_in_use();

/// Of this IPC namespace.
std::size_t count_segments();

/// Whether this user may make such namespaces, given as `CLONE_` flags. If not, it says that the
/// case is skipped.
bool can_unshare(int flags);

/// For a process without threads. Anyone but root gets a user namespace too.
void enter_namespaces(int flags);

void write_file(const std::string& path, const std::string& text);

} // namespace weft::test
