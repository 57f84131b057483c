#include "tools/perftest/memory.hpp"

#include "tools/perftest/cuda.hpp"

#include <cstring>

namespace weft::perftest {

namespace {

std::byte pattern_at(std::uint64_t seed, std::size_t offset) noexcept {
    return static_cast<std::byte>(((seed << 40 | offset) + 1) * 0x9e3779b97f4a7c15 >> 56);
}

} // namespace

Memory::Memory(ucs_memory_type_t type, std::size_t size) {
    constexpr std::size_t page = 4096;
    const std::size_t length = (size / page + 1) * page;
    pages_.reset(std::aligned_alloc(page, length), std::free);
    if (!pages_)
        throw std::runtime_error("there is no memory for " + std::to_string(size) + " bytes");
    data_ = static_cast<std::byte*>(std::memset(pages_.get(), 1, length));
    image_ = {data_, size};
    if (type == UCS_MEMORY_TYPE_HOST)
        return;
    cuda::Pointer address = 0;
    if (type == UCS_MEMORY_TYPE_CUDA_MANAGED)
        cuda::allocate_managed(&address, length, cuda::attach_globally);
    else
        cuda::allocate(&address, length);
    data_ = reinterpret_cast<std::byte*>(address);
    on_device_.reset(data_, [address](void* /*data*/) { cuda::free.attempt(address); });
    store();
}

void Memory::store() const {
    if (!is_on_device())
        return;
    cuda::copy(data_, image_.data(), image_.size());
    cuda::synchronize();
}

std::span<const std::byte> Memory::load() const {
    if (is_on_device())
        cuda::copy(image_.data(), data_, image_.size());
    return image_;
}

void fill_pattern(std::span<std::byte> bytes, std::uint64_t seed, std::size_t offset) noexcept {
    for (std::byte& byte : bytes)
        byte = pattern_at(seed, offset++);
}

bool holds_pattern(std::span<const std::byte> bytes, std::uint64_t seed,
                   std::size_t offset) noexcept {
    return std::ranges::all_of(bytes,
                               [&](std::byte byte) { return byte == pattern_at(seed, offset++); });
}

} // namespace weft::perftest
