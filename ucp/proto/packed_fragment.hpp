#pragma once

#include "ucp/request.hpp"

#include <optional>

namespace weft::ucp {

/// A fragment that a generic datatype has packed, behind any prefix of the protocol's. The client's
/// function may call the library, so it never runs while a channel has room reserved.
struct PackedFragment {
    static constexpr std::size_t capacity = 64 * ucs::KiB;

    // Leaves the bytes uninitialised.
    PackedFragment() noexcept {}

    std::size_t size = 0;
    alignas(ucs::cache_line) std::byte bytes[capacity];
};

/// Gives `prefix` and up to `size` next bytes of an attached request's generic datatype, which are
/// kept until `drop_packed`. The cursor stays where it is. Nothing if the request has to wait.
std::optional<ucs::Bytes> pack_fragment(Request& request, ucs::Bytes prefix,
                                        std::size_t size) noexcept;

void drop_packed(Request& request) noexcept;

} // namespace weft::ucp
