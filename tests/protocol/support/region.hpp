#pragma once

#include "tests/protocol/support/operation.hpp"

#include <string>

namespace weft::test {

/// Whose memory a region is.
enum class Owner { caller, library };

/// Mapped memory, zeroed at first.
class MappedMemory {
public:
    MappedMemory(const Context& context, Owner owner, std::size_t size, unsigned protection = ~0U);
    ~MappedMemory() { unmap(); }
    MappedMemory(const MappedMemory&) = delete;
    MappedMemory& operator=(const MappedMemory&) = delete;

    unsigned char* data() const { return data_; }
    std::uint64_t address() const { return reinterpret_cast<std::uint64_t>(data_); }
    bool is_zero() const;
    std::uint64_t first_word() const;
    ucp_mem_h handle() const { return handle_; }

    /// The address, then the packed key.
    std::string pack() const;

    /// The caller's memory stays readable.
    void unmap();

private:
    const Context& context_;
    std::size_t size_;
    std::vector<unsigned char> own_;
    unsigned char* data_ = nullptr;
    ucp_mem_h handle_ = nullptr;
};

/// What `MappedMemory::pack` gave, unpacked. Offsets are from the start of the memory.
class RemoteMemory {
public:
    RemoteMemory(const Endpoint& to, const std::string& packed);
    ~RemoteMemory() { ucp_rkey_destroy(key); }
    RemoteMemory(const RemoteMemory&) = delete;
    RemoteMemory& operator=(const RemoteMemory&) = delete;

    Operation put(View view, std::int64_t offset = 0, Options options = {}) const;
    Operation get(View view, std::int64_t offset = 0, Options options = {}) const;

    /// `result` is null for one that doesn't fetch. The operand is gone when this returns.
    Operation atomic(ucp_atomic_op_t opcode, std::uint64_t operand, std::size_t size, void* result,
                     std::int64_t offset = 0, Options options = {}) const;

    const Endpoint& endpoint;
    std::uint64_t address = 0;
    ucp_rkey_h key = nullptr;
};

} // namespace weft::test
