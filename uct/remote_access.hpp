#pragma once

#include "ucs/bytes.hpp"
#include "uct/region.hpp"
#include "uct/result.hpp"

#include <array>
#include <cstdint>
#include <optional>

namespace weft::uct {

/// Describes a buffer to the peer, for one transfer. Only the transport that made it looks inside.
struct RemoteBuffer {
    std::array<std::uint64_t, 3> words;
};

enum class Direction : bool { read, write };

/// What a device can do atomically to an aligned word of 8 bytes. That is atomic with other such
/// operations of the same device, and with nothing else.
struct DeviceAtomic {
    enum class Code : bool { add, compare_swap };

    Code code;
    std::uint64_t operand; ///< of a compare-and-swap, what is compared
    std::uint64_t replacement;
};

class Assistance;

/// A capability of a channel: reading and writing the peer's memory without the peer's help, by
/// single copy or by RDMA. It reaches buffers that the peer has exposed for one transfer, and
/// memory that the peer has registered.
///
/// Operations are not ordered with messages or with each other. Each may give busy.
/// `Channel::flush` covers them, and a completion means that the target has the result.
class RemoteAccess {
public:
    /// Lets a device use registered memory. Single copy needs none, and ignores it.
    struct Grant {
        std::uint32_t token;
        bool atomics;     ///< This device is the one that does the region's atomics.
        ucs::Bytes key{}; ///< what `open` was given, for a device that needs more than the token
    };

    /// False if buffers can't be read, or once single copy is known to be refused.
    virtual bool usable() const noexcept = 0;

    // Exposed buffers.

    /// Opens `source` to the peer for one transfer. Nothing if too many are open, or the transport
    /// can't reach such a region.
    virtual std::optional<RemoteBuffer> expose(const Region& source) noexcept = 0;

    /// After this, the source may be reused: a read that overlaps the call or follows it ends with
    /// an error. Every exposed buffer is withdrawn or released exactly once.
    virtual void withdraw(const RemoteBuffer& buffer) noexcept = 0;

    /// The same, for a buffer that the peer has said it is done with.
    virtual void release(const RemoteBuffer& buffer) noexcept { withdraw(buffer); }

    /// Fills `target` from `offset` to its end with the same bytes of the peer's buffer, which is
    /// at least as long. Gives posted or an error. When the completion runs, with any status,
    /// nobody is writing to the target any more. `UCS_ERR_CANCELED` means that the buffer has been
    /// withdrawn. After any other error, the bytes may still be sent as messages.
    virtual Status read(const RemoteBuffer& source, const Region& target, std::size_t offset,
                        Completion& completion) noexcept = 0;

    // Registered memory.

    /// Nothing if the key is for another device, or the copier is no device.
    virtual std::optional<Grant> open(ucs::Bytes /*key*/) const noexcept { return std::nullopt; }

    /// Puts or gets. Gives posted, or done for a short one whose buffer is free again.
    ///
    /// If the peer has closed the memory, a device's operation ends with `UCS_ERR_INVALID_ADDR`, at
    /// once or later, and no other suffers. After any other error that the call returns, the bytes
    /// can still go as messages. Single copy allows that after an error in the completion too.
    virtual Status transfer(Direction direction, const Region& local, std::uint64_t address,
                            Grant grant, Completion& completion) noexcept = 0;

    /// The same with a list of the peer's addresses, which lasts as long as `local`. Only single
    /// copy has it: a device takes one request for each piece anyway.
    virtual Status transfer_list(Direction /*direction*/, const Region& /*local*/,
                                 const Region& /*remote*/, Completion& /*completion*/) noexcept {
        return UCS_ERR_UNSUPPORTED;
    }

    /// Only with `Grant::atomics`. Gives posted, and `before` gets the old value.
    virtual Status apply(const DeviceAtomic& /*atomic*/, std::uint64_t /*address*/, Grant /*grant*/,
                         std::uint64_t& /*before*/, Completion& /*completion*/) noexcept {
        return UCS_ERR_UNSUPPORTED;
    }

    /// The error of a put that gave done, if there has been any since the last call.
    virtual Status take_late_error() noexcept { return UCS_OK; }

    /// Ends a posted operation or a posted flush without its completion. On return nobody touches
    /// its buffer, so this waits for a write that the peer has begun.
    virtual void cancel(Completion& completion) noexcept = 0;

    /// Null unless the copier is `Copier::both_cpus`.
    virtual Assistance* assistance() noexcept { return nullptr; }

protected:
    ~RemoteAccess() = default;
};

/// Single copy that two processes share. One leads, and never waits for the other: it copies
/// whatever the assistant has not claimed. So an assistant's calls have no completion.
class Assistance {
public:
    /// A put or a get is worth sharing from this length.
    static constexpr std::size_t least_shared_transfer = 64 * ucs::KiB + 1;

    /// As `RemoteAccess::read` from offset zero. The peer assists once it is given `describe`.
    virtual Status lead_read(const RemoteBuffer& source, const Region& target,
                             Completion& completion) noexcept = 0;
    virtual RemoteBuffer describe(const Region& target) const noexcept = 0;

    /// Writes part of `source`, which is exposed as `own`, to the peer's `target` during progress.
    virtual void assist_read(const RemoteBuffer& own, const Region& source,
                             const RemoteBuffer& target) noexcept = 0;

    /// As `RemoteAccess::transfer`, for a `local` that is exposed as `own`. The peer assists once
    /// it is given that.
    virtual Status lead_transfer(Direction direction, const Region& local, std::uint64_t address,
                                 const RemoteBuffer& own, Completion& completion) noexcept = 0;

    /// Does part of the peer's transfer, between `local` and the buffer that the peer has exposed.
    virtual void assist_transfer(Direction direction, const Region& local,
                                 const RemoteBuffer& remote) noexcept = 0;

protected:
    ~Assistance() = default;
};

} // namespace weft::uct
