#pragma once

#include <concepts>
#include <type_traits>

namespace weft::ucs {

/// Whether one sequence number comes after another, allowing for wrap-around.
template <std::unsigned_integral Count>
constexpr bool is_after(Count count, std::type_identity_t<Count> other) noexcept {
    return static_cast<std::make_signed_t<Count>>(count - other) > 0;
}

} // namespace weft::ucs
