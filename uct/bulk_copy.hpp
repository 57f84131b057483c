#pragma once

#include "uct/region.hpp"
#include "uct/result.hpp"

#include <array>
#include <cstdint>
#include <optional>

namespace weft::uct {

/// Describes a region to the peer. Only the transport that made it looks inside.
struct Window {
    std::array<std::uint64_t, 3> words;
};

enum class Direction : bool { read, write };

/// An optional capability of a channel: moving bytes straight between the peer's memory and ours,
/// without the peer's help. Copies are not ordered with messages or with each other.
class BulkCopy {
public:
    enum class Sharing : bool { alone, assisted };

    /// Opens `source` to the peer for one transfer. Nothing if too many windows are open, or the
    /// transport can't reach such a region.
    virtual std::optional<Window> expose(const Region& source) noexcept = 0;

    /// After this, the source may be reused: a read that overlaps the call or follows it ends with
    /// an error. Every window is withdrawn or released exactly once.
    virtual void withdraw(const Window& window) noexcept = 0;

    /// The same, for a window that the peer has said it is done with.
    virtual void release(const Window& window) noexcept { withdraw(window); }

    /// False once copies are known to be refused.
    virtual bool usable() const noexcept = 0;

    /// Fills `target` from `offset` to its end with the same bytes of the peer's window, which is
    /// at least as long. Gives posted, busy or an error. When the completion runs, with any status,
    /// nobody is writing to the target any more. `UCS_ERR_CANCELED` means that the window has been
    /// withdrawn. After any other error, the bytes may still be sent as messages.
    ///
    /// An assisted read starts at offset zero, and never waits for the assistance.
    virtual Status read(const Window& source, const Region& target, std::size_t offset,
                        Sharing sharing, Completion& completion) noexcept = 0;

    // With `Attributes::bulk_assist`.

    /// What the peer needs, to assist a read into `target`.
    virtual Window describe(const Region& /*target*/) const noexcept { return {}; }

    /// Offers to write part of our `window` over `source` to the peer's `target`, during
    /// progress. There is no completion: the reader does whatever this side doesn't.
    virtual void assist(const Window& /*window*/, const Region& /*source*/,
                        const Window& /*target*/) noexcept {}

    /// Offers to do part of the peer's `copy`, between `local` and its window.
    virtual void assist_copy(Direction /*direction*/, const Region& /*local*/,
                             const Window& /*window*/) noexcept {}

    // For memory that `Channel::open_key` has opened.

    /// Copies between `local` and memory that the peer has registered, inside the call. After an
    /// error, some of the bytes may have been copied.
    virtual Status copy_now(Direction /*direction*/, const Region& /*local*/,
                            std::uint64_t /*address*/) noexcept {
        return UCS_ERR_UNSUPPORTED;
    }

    /// The same as a posted operation, which ends like a read. The peer may assist if it is told of
    /// `shared`, a window that we have exposed over `local`.
    virtual Status copy(Direction /*direction*/, const Region& /*local*/, std::uint64_t /*address*/,
                        const std::optional<Window>& /*shared*/,
                        Completion& /*completion*/) noexcept {
        return UCS_ERR_UNSUPPORTED;
    }

protected:
    ~BulkCopy() = default;
};

} // namespace weft::uct
