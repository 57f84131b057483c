#pragma once

#include "uct/remote_access.hpp"

#include <ucp/api/ucp.h>

#include <atomic>
#include <cstdint>
#include <cstring>

namespace weft::ucp {

/// One atomic operation on a word of 1, 2, 4 or 8 bytes. Whichever path it takes, it is done by the
/// one agent of its region and size, CPUs or a device, so operations on one word are atomic
/// together.
struct AtomicOp {
    std::uint64_t operand;     ///< of a compare-and-swap, what is compared
    std::uint64_t replacement; ///< of a compare-and-swap
    std::uint32_t opcode;      ///< a `ucp_atomic_op_t`
    std::uint32_t size;

    static bool is_size(std::size_t size) noexcept {
        return size == 8 || size == 4 || size == 2 || size == 1;
    }

    bool fits(std::uint64_t address) const noexcept {
        return is_size(size) && (address & (size - 1)) == 0 && opcode < UCP_ATOMIC_OP_LAST;
    }

    /// Returns the old value.
    std::uint64_t apply(void* word) const noexcept {
        if (size == 8) [[likely]]
            return apply_to(*static_cast<std::uint64_t*>(word));
        if (size == 4) [[likely]]
            return apply_to(*static_cast<std::uint32_t*>(word));
        return size == 2 ? apply_to(*static_cast<std::uint16_t*>(word))
                         : apply_to(*static_cast<std::uint8_t*>(word));
    }

    /// A device has two operations. It does the others by compare-and-swap, until a guess of the
    /// word is right.
    bool needs_guess() const noexcept {
        return opcode != UCP_ATOMIC_OP_ADD && opcode != UCP_ATOMIC_OP_CSWAP;
    }

    uct::DeviceAtomic for_device(std::uint64_t guess) const noexcept {
        using Code = uct::DeviceAtomic::Code;
        if (!needs_guess())
            return {opcode == UCP_ATOMIC_OP_ADD ? Code::add : Code::compare_swap, operand,
                    replacement};
        std::uint64_t result = guess;
        apply_to(result);
        return {Code::compare_swap, guess, result};
    }

    /// Like `store`, only for 4 or 8 bytes.
    static std::uint64_t load(const void* from, std::size_t size) noexcept {
        std::uint64_t wide = 0;
        std::uint32_t narrow = 0;
        if (size == 8)
            std::memcpy(&wide, from, sizeof wide);
        else
            std::memcpy(&narrow, from, sizeof narrow);
        return wide | narrow;
    }

    void store(void* to, std::uint64_t value) const noexcept {
        if (size == 8)
            std::memcpy(to, &value, 8);
        else
            std::memcpy(to, &value, 4);
    }

private:
    template <class Word>
    Word apply_to(Word& memory) const noexcept {
        const std::atomic_ref word(memory);
        auto value = static_cast<Word>(operand);
        switch (opcode) {
        case UCP_ATOMIC_OP_ADD: return word.fetch_add(value);
        case UCP_ATOMIC_OP_SWAP: return word.exchange(value);
        case UCP_ATOMIC_OP_AND: return word.fetch_and(value);
        case UCP_ATOMIC_OP_OR: return word.fetch_or(value);
        case UCP_ATOMIC_OP_XOR: return word.fetch_xor(value);
        default: word.compare_exchange_strong(value, static_cast<Word>(replacement)); return value;
        }
    }
};

} // namespace weft::ucp
