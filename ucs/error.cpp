#include "ucs/error.hpp"

#include <system_error>

namespace weft::ucs {

std::string errno_text(int error) {
    return std::generic_category().message(error);
}

} // namespace weft::ucs
