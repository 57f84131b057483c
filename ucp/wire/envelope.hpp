#pragma once

#include "ucs/bytes.hpp"

#include <array>
#include <string>
#include <string_view>
#include <vector>

/// The packing of what clients carry between processes without a length: addresses and keys. A
/// fixed header and the body each have a checksum, so the bytes need no alignment and no trust.
namespace weft::ucp::envelope {

struct Format {
    std::array<char, 4> magic;
    std::uint16_t version;
    std::size_t max_size;
    const char* noun; ///< for messages
};

/// Something that one transport contributes.
struct Part {
    std::string transport;
    std::vector<std::byte> bytes;

    bool operator==(const Part&) const = default;
};

class Writer {
public:
    Writer();

    template <ucs::Plain T>
    void value(const T& plain) {
        append(ucs::bytes_of(plain));
    }
    void text(std::string_view text);

    /// The parts come last. Throws `ucs::Error` if the whole is too large.
    std::vector<std::byte> finish(const Format& format, std::span<const Part> parts) &&;

private:
    void append(ucs::Bytes bytes);
    void append_sized(ucs::Bytes bytes);

    std::vector<std::byte> packed_;
};

/// Everything here throws `ucs::Error`. It reads no further than it has checked to be safe.
class Reader {
public:
    Reader(const Format& format, const void* packed);

    template <ucs::Plain T>
    T value() {
        T plain;
        std::memcpy(&plain, take(sizeof plain).data(), sizeof plain);
        return plain;
    }
    std::string text();
    std::vector<Part> parts();

private:
    ucs::Bytes take(std::size_t size);
    [[noreturn]] void refuse_damaged() const;

    const Format& format_;
    ucs::Bytes rest_;
};

} // namespace weft::ucp::envelope
