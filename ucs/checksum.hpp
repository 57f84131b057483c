#pragma once

#include "ucs/bytes.hpp"

#include <array>

namespace weft::ucs {

/// CRC-32C. It catches every error of up to three bits, and every burst of up to 32.
inline std::uint32_t checksum(Bytes bytes) noexcept {
    static constexpr auto table = [] {
        std::array<std::uint32_t, 256> remainders{};
        for (std::uint32_t byte = 0; byte < remainders.size(); ++byte) {
            std::uint32_t remainder = byte;
            for (int bit = 0; bit < 8; ++bit)
                remainder = (remainder >> 1) ^ ((remainder & 1) != 0 ? 0x82f63b78 : 0);
            remainders[byte] = remainder;
        }
        return remainders;
    }();
    std::uint32_t crc = ~std::uint32_t{0};
    for (const std::byte byte : bytes)
        crc = (crc >> 8) ^ table[(crc ^ std::to_integer<std::uint32_t>(byte)) & 0xff];
    return ~crc;
}

} // namespace weft::ucs
