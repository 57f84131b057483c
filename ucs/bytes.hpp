#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <type_traits>

namespace weft::ucs {

using Bytes = std::span<const std::byte>;

constexpr std::size_t cache_line = 64;

constexpr std::size_t KiB = std::size_t{1} << 10;
constexpr std::size_t MiB = std::size_t{1} << 20;
constexpr std::size_t GiB = std::size_t{1} << 30;

/// `alignment` is a power of two.
template <class T>
constexpr T align_up(T value, std::type_identity_t<T> alignment) noexcept {
    return (value + alignment - 1) & ~(alignment - 1);
}

inline std::uintptr_t address_of(const void* pointer) noexcept {
    return reinterpret_cast<std::uintptr_t>(pointer);
}

/// A struct that can go on the wire as it is: no padding, so no stray bytes leave the process.
template <class T>
concept Plain = std::has_unique_object_representations_v<T>;

template <Plain T>
Bytes bytes_of(const T& value) noexcept {
    return std::as_bytes(std::span(&value, 1));
}

/// Copies a `T` out of bytes of any alignment, if they are exactly one.
template <Plain T>
std::optional<T> read_as(Bytes bytes) noexcept {
    if (bytes.size() != sizeof(T))
        return std::nullopt;
    T value;
    std::memcpy(&value, bytes.data(), sizeof value);
    return value;
}

} // namespace weft::ucs
