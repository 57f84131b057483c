#pragma once

#include "transports/verbs/memory.hpp"

#include <unordered_map>

namespace weft::verbs {

/// What a `uct::RemoteBuffer` says. A key that has been closed may be given out again, perhaps for
/// the same buffer. So a channel counts the windows that it has withdrawn by force, every frame
/// carries that count, and a reader trusts no window from before the last of them.
struct WindowWords {
    static WindowWords of(const uct::RemoteBuffer& window) noexcept {
        return std::bit_cast<WindowWords>(window);
    }

    std::uint64_t address;
    std::uint64_t key;
    std::uint64_t withdrawals;
};

/// The buffers that a port has opened to its peers, each for one transfer and to the byte.
///
/// A cached pin gives peers no access: a memory window is bound over it. That takes a request in a
/// send queue, and a queue pair of its own keeps it from waiting behind any peer. Without memory
/// windows, the buffer is registered for the one transfer.
class Exposures {
public:
    explicit Exposures(const Device& device) noexcept : device_(device) {}

    /// Both give the key. `bind` gives nothing if it can't. They throw `std::bad_alloc`.
    std::optional<std::uint32_t> bind(SharedPin pin, std::span<std::byte> bytes);
    std::uint32_t add(SharedPin pin);

    /// Begins to close one, which takes microseconds. `settle` waits for that.
    void close(std::uint32_t key) noexcept;
    void settle() noexcept;

private:
    struct Exposure {
        SharedPin pin;
        MwHandle window; ///< destroyed first: a region with a bound window can't be deregistered
    };

    MwHandle take_window() noexcept;
    bool post_bind(const Exposure& exposure, std::span<std::byte> bytes) noexcept;
    bool finish_binds() noexcept;

    static constexpr std::size_t most_closing = 15;

    const Device& device_;
    bool usable_ = true;
    std::unordered_map<std::uint32_t, Exposure> open_;
    std::array<Exposure, most_closing> closing_;
    std::size_t closing_count_ = 0;
    std::array<MwHandle, 64> spare_windows_;
    std::size_t spare_count_ = 0;
    std::optional<Loopback> binder_;
};

} // namespace weft::verbs
