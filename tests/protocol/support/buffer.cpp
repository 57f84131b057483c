#include "tests/protocol/support/buffer.hpp"

#include "tests/protocol/support/expect.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>

namespace weft::test {

namespace {

constexpr unsigned char blank_byte = 0xee;
/// Odd, so that pieces are misaligned.
constexpr std::size_t guard_size = 3;

/// Calls `visit(position, bytes, count)` on successive runs of a pattern, while it returns true.
template <class Visit>
bool walk_pattern(std::uint64_t seed, std::size_t offset, std::size_t length, Visit visit) {
    std::array<std::uint64_t, 512> words;
    for (std::size_t position = 0; position < length;) {
        const std::size_t first = (offset + position) / 8;
        const std::size_t skip = (offset + position) % 8;
        const std::size_t count = std::min(length - position, sizeof words - skip);
        for (std::size_t i = 0; i * 8 < skip + count; ++i) {
            const std::uint64_t word = (first + i + ((seed + 1) << 36)) * 0x9e3779b97f4a7c15;
            words[i] = word ^ (word >> 37);
        }
        if (!visit(position, reinterpret_cast<const unsigned char*>(words.data()) + skip, count))
            return false;
        position += count;
    }
    return true;
}

bool matches(const unsigned char* data, std::size_t length, std::uint64_t seed,
             std::size_t offset) {
    return walk_pattern(seed, offset, length, [&](auto position, const auto* bytes, auto count) {
        return std::memcmp(data + position, bytes, count) == 0;
    });
}

bool is_blank(const unsigned char* data, std::size_t length) {
    return length == 0 || (*data == blank_byte && std::memcmp(data, data + 1, length - 1) == 0);
}

Buffer::Pieces cut(std::size_t size, Layout layout, unsigned seed) {
    if (layout != Layout::iov)
        return {size};
    std::minstd_rand random(seed);
    Buffer::Pieces pieces{0};
    for (std::size_t left = size; left > 0; left -= pieces.back()) {
        const std::array<std::size_t, 4> longest{0, 7, 300, size / 3 + 1};
        const std::size_t limit = longest[pieces.size() % longest.size()];
        pieces.push_back(std::min(left, random() % (limit + 1)));
    }
    pieces.push_back(0);
    return pieces;
}

} // namespace

std::ostream& operator<<(std::ostream& out, Layout layout) {
    return out << std::array{"contiguous", "IOV", "generic"}[static_cast<std::size_t>(layout)];
}

bool is_pattern(const void* data, std::size_t length, std::uint64_t seed) {
    return matches(static_cast<const unsigned char*>(data), length, seed, 0);
}

Buffer::Buffer(const Pieces& pieces, Layout layout)
    : layout_(layout), size_(std::reduce(pieces.begin(), pieces.end())),
      storage_size_(size_ + (pieces.size() + 1) * guard_size),
      storage_(std::make_unique_for_overwrite<unsigned char[]>(storage_size_)) {
    clear();
    unsigned char* next = storage_.get() + guard_size;
    for (const std::size_t length : pieces) {
        pieces_.push_back({next, length});
        next += length + guard_size;
    }
    if (layout == Layout::generic)
        generic_ = std::make_unique<GenericType>(std::span(storage_.get() + guard_size, size_));
}

Buffer Buffer::pattern(std::size_t size, std::uint64_t seed, Layout layout) {
    Buffer buffer(cut(size, layout, 1), layout);
    buffer.fill(seed);
    return buffer;
}

Buffer Buffer::pattern(const Pieces& pieces, std::uint64_t seed) {
    Buffer buffer(pieces, Layout::iov);
    buffer.fill(seed);
    return buffer;
}

Buffer Buffer::blank(std::size_t size, Layout layout) {
    return {cut(size, layout, 2), layout};
}

Buffer Buffer::blank(const Pieces& pieces) {
    return {pieces, Layout::iov};
}

Buffer::operator View() const {
    if (layout_ == Layout::iov)
        return {const_cast<ucp_dt_iov_t*>(pieces_.data()), pieces_.size(), ucp_dt_make_iov()};
    if (layout_ == Layout::generic)
        return {nullptr, 1, generic_->handle()}; // A null buffer is MPI_BOTTOM.
    return {data(), size_};
}

void Buffer::fill(std::uint64_t seed) {
    std::size_t offset = 0;
    for (const ucp_dt_iov_t& piece : pieces_) {
        walk_pattern(seed, offset, piece.length, [&](auto position, const auto* bytes, auto count) {
            std::memcpy(static_cast<unsigned char*>(piece.buffer) + position, bytes, count);
            return true;
        });
        offset += piece.length;
    }
}

void Buffer::clear() {
    std::memset(storage_.get(), blank_byte, storage_size_);
}

bool Buffer::holds(std::uint64_t seed, std::size_t length) const {
    std::size_t offset = 0;
    for (const ucp_dt_iov_t& piece : pieces_) {
        const auto* data = static_cast<const unsigned char*>(piece.buffer);
        const std::size_t written = std::min(piece.length, length - offset);
        if (!matches(data, written, seed, offset) ||
            !is_blank(data + written, piece.length - written + guard_size))
            return false;
        offset += written;
    }
    return offset == length && is_blank(storage_.get(), guard_size);
}

std::vector<std::size_t> boundary_sizes() {
    std::vector<std::size_t> sizes{0, 1, 8, 47, 48, 49};
    for (const std::size_t boundary : {2 * KiB, 32 * KiB, 64 * KiB, 512 * KiB})
        sizes.insert(sizes.end(), {boundary - 1, boundary, boundary + 1});
    sizes.push_back(2 * MiB + 5);
    return sizes;
}

} // namespace weft::test
