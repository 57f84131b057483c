#pragma once

#include "ucs/bytes.hpp"
#include "ucs/error.hpp"
#include "ucs/rows.hpp"
#include "uct/remote_access.hpp"

#include <ucs/memory/memory_type.h>

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

/// Memory that the CPU can't address. Transports never see it: it is staged through the host.
namespace weft::uct {

/// A host buffer that an accelerator copies to and from, in the background. One thread uses it at a
/// time. An error has been logged.
class Stage {
public:
    static constexpr std::size_t size = 256 * ucs::KiB;

    /// Only when no copy is under way.
    virtual ~Stage() = default;

    /// False once the program has reset the device, which has freed the buffer.
    virtual bool is_usable() const noexcept = 0;

    virtual std::byte* bytes() const noexcept = 0;

    /// Returns when the program's own synchronous copies of the allocation at `address` have ended.
    /// A driver may return from one before the device has the bytes.
    virtual void await_program_copies(const void* address) noexcept = 0;

    /// Starts reading or writing `rows`, whose packed form is at `offset` of the buffer.
    virtual Status start(Direction direction, const ucs::Rows& rows,
                         std::size_t offset) noexcept = 0;

    /// Returns when every copy that was started has ended. None waits for the program's kernels.
    virtual Status wait() noexcept = 0;
};

/// One device with memory of its own. It lasts as long as the process, and any thread may use it.
class Accelerator {
public:
    /// Throws `ucs::Error`.
    virtual std::shared_ptr<void> allocate(std::size_t length, ucs_memory_type_t type) = 0;

    /// A stage from the pool, or a new one. Null, with a message logged, if none can be made.
    std::unique_ptr<Stage> take_stage() noexcept;

    /// Only when no copy is under way. The pool keeps it, since freeing it may wait for the device.
    void give_back(std::unique_ptr<Stage> stage) noexcept;
    void free_idle_stages() noexcept;

protected:
    ~Accelerator() = default;

    /// Throws `ucs::Error`.
    virtual std::unique_ptr<Stage> make_stage() = 0;

private:
    std::mutex mutex_;
    std::vector<std::unique_ptr<Stage>> idle_;
    std::size_t made_ = 0; ///< the pool has room for them all
};

/// Where an address is.
struct Location {
    ucs_memory_type_t type = UCS_MEMORY_TYPE_HOST;
    Accelerator* accelerator = nullptr; ///< null on the host
};

/// A maker's driver. It lasts as long as the process, and any thread may use it.
class MemoryDriver {
public:
    virtual bool serves(ucs_memory_type_t type) const noexcept = 0;

    /// What it doesn't know is on the host. Nothing if it has failed, and can't tell.
    virtual std::optional<Location> locate(const void* address) noexcept = 0;

    /// The accelerator that the calling thread is working with. Throws `ucs::Error`.
    virtual Accelerator& current() = 0;

    virtual void free_idle_stages() noexcept = 0;

protected:
    ~MemoryDriver() = default;
};

/// Null unless a driver is loaded by now. It never loads one, and is quick once it has
/// found one. The registry defines it.
MemoryDriver* find_memory_driver() noexcept;

/// The same, but loads a driver that is installed. That starts no device.
MemoryDriver* load_memory_driver() noexcept;

} // namespace weft::uct
