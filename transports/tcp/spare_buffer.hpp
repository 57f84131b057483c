#pragma once

#include "ucs/log.hpp"

#include <utility>
#include <vector>

namespace weft::tcp {

/// Memory that a port keeps, untouched, for bytes which can't be put back when an allocation fails:
/// those read from a socket, or the rest of a frame that is partly written. Work that may need it
/// waits until `is_ready`, so a shortage never breaks a stream.
class SpareBuffer {
public:
    explicit SpareBuffer(std::size_t capacity) noexcept : capacity_(capacity) {}

    bool is_ready() noexcept {
        try {
            bytes_.reserve(capacity_);
            return true;
        } catch (const std::bad_alloc&) {
            ucs::log::warn_once("out of memory for TCP; messages wait until some is freed");
            return false;
        }
    }

    /// Gives `bytes` room for `size` in all, which is at most the spare's capacity.
    void make_room(std::vector<std::byte>& bytes, std::size_t size) noexcept {
        try {
            if (size > bytes.capacity())
                bytes.reserve(std::max(size, 2 * bytes.capacity()));
        } catch (const std::bad_alloc&) {
            bytes_.assign(bytes.begin(), bytes.end());
            bytes = std::exchange(bytes_, {});
        }
    }

private:
    std::size_t capacity_;
    std::vector<std::byte> bytes_;
};

} // namespace weft::tcp
