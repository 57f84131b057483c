#pragma once

namespace weft::ucs {

/// Whether the program could come to use a library that is not loaded yet: whether its executable,
/// or a library that this links, refers to `dlopen`. MPI libraries and Weft don't count, since
/// they load only what they need themselves. In doubt, it could. Throws `std::bad_alloc`.
bool program_can_load_libraries();

} // namespace weft::ucs
