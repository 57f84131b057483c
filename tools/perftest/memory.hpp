#pragma once

#include "tools/perftest/job.hpp"

#include <memory>
#include <span>

namespace weft::perftest {

/// Bytes in host or device memory. The CPU works on their image, which for host memory is the bytes
/// themselves.
class Memory {
public:
    /// Host memory starts on a page. All of it has been touched.
    Memory(ucs_memory_type_t type, std::size_t size);

    /// Borrows host memory.
    explicit Memory(std::span<std::byte> bytes) noexcept : image_(bytes), data_(bytes.data()) {}

    /// For the library.
    std::byte* data() const noexcept { return data_; }
    bool is_on_device() const noexcept { return data_ != image_.data(); }

    std::span<std::byte> image() const noexcept { return image_; }

    /// Copies the image to the bytes. They are there when it returns.
    void store() const;

    /// Copies the bytes to the image, and returns it.
    std::span<const std::byte> load() const;

private:
    std::span<std::byte> image_;
    std::byte* data_ = nullptr;
    std::shared_ptr<void> pages_;
    std::shared_ptr<void> on_device_;
};

/// A pattern depends on its seed, and on each byte's place in the message.
void fill_pattern(std::span<std::byte> bytes, std::uint64_t seed, std::size_t offset = 0) noexcept;
bool holds_pattern(std::span<const std::byte> bytes, std::uint64_t seed,
                   std::size_t offset = 0) noexcept;

} // namespace weft::perftest
