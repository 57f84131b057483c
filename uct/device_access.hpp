#pragma once

#include "ucs/bytes.hpp"
#include "uct/bulk_copy.hpp"

namespace weft::uct {

/// What a device can do atomically to an aligned word of 8 bytes. That is atomic with other such
/// operations of the same device, and with nothing else.
struct DeviceAtomic {
    enum class Code : bool { add, compare_swap };

    Code code;
    std::uint64_t operand; ///< of a compare-and-swap, what is compared
    std::uint64_t replacement;
};

/// An optional capability of a channel: its device reads and writes memory that the peer has
/// registered, without the peer's help. Operations are not ordered with messages or with each
/// other. `Channel::flush` covers them, and a completion means that the target has the result.
///
/// Each call may give busy. If the peer has closed the memory, the operation ends with
/// `UCS_ERR_INVALID_ADDR`, at once or later, and no other suffers.
class DeviceAccess {
public:
    struct Grant {
        std::uint32_t token;
        bool atomics; ///< this device is the one that does the region's atomics
    };

    /// Nothing if the key is for another device.
    virtual std::optional<Grant> open(ucs::Bytes key) const noexcept = 0;

    /// Gives posted, or done for a short write whose bytes it has taken. After another error
    /// nothing has happened, and the bytes can still go as messages.
    virtual Status transfer(Direction direction, const Region& local, std::uint64_t address,
                            Grant grant, Completion& completion) noexcept = 0;

    /// Gives posted. `before` gets the old value.
    virtual Status apply(const DeviceAtomic& atomic, std::uint64_t address, Grant grant,
                         std::uint64_t& before, Completion& completion) noexcept = 0;

    /// The error of a write that was done, if there has been any since the last call.
    virtual Status take_late_error() noexcept = 0;

protected:
    ~DeviceAccess() = default;
};

} // namespace weft::uct
