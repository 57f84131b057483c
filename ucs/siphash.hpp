#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <span>

namespace weft::ucs {

/// SipHash-2-4 of whole words. Without the key, no output tells anything of another or of the key.
constexpr std::uint64_t siphash(const std::array<std::uint64_t, 2>& key,
                                std::span<const std::uint64_t> words) noexcept {
    std::array v{key[0] ^ 0x736f6d6570736575, key[1] ^ 0x646f72616e646f6d,
                 key[0] ^ 0x6c7967656e657261, key[1] ^ 0x7465646279746573};
    const auto mix = [&v](int rounds) {
        while (rounds-- > 0) {
            v[0] += v[1];
            v[2] += v[3];
            v[1] = std::rotl(v[1], 13) ^ v[0];
            v[3] = std::rotl(v[3], 16) ^ v[2];
            v[0] = std::rotl(v[0], 32) + v[3];
            v[2] += v[1];
            v[1] = std::rotl(v[1], 17) ^ v[2];
            v[3] = std::rotl(v[3], 21) ^ v[0];
            v[2] = std::rotl(v[2], 32);
        }
    };
    const auto absorb = [&](std::uint64_t word) {
        v[3] ^= word;
        mix(2);
        v[0] ^= word;
    };
    for (const std::uint64_t word : words)
        absorb(word);
    absorb(std::uint64_t{words.size_bytes()} << 56);
    v[2] ^= 0xff;
    mix(4);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

} // namespace weft::ucs
