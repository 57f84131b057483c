#pragma once

#include "transports/verbs/rc_carrier.hpp"

namespace weft::verbs {

/// What a `uct::Window` says. A key that has been freed may be given out again, perhaps for the
/// same buffer. So a channel counts the windows that it has withdrawn by force, every frame
/// carries that count, and a reader trusts no window from before the last of them.
struct WindowWords {
    static WindowWords of(const uct::Window& window) noexcept {
        return std::bit_cast<WindowWords>(window);
    }

    std::uint64_t address;
    std::uint64_t key;
    std::uint64_t withdrawals;
};

/// The buffers that one channel has opened to its peer, each for one transfer and to the byte.
///
/// A cached pin gives peers no access. A memory window is bound over it by a request in the queue
/// of messages, ahead of the message that names it. Without memory windows, the buffer is
/// registered for the one transfer.
class Exposures {
public:
    explicit Exposures(RcCarrier& carrier) noexcept : carrier_(carrier) {}

    /// Both give the key. `bind` needs room in the connection, and gives nothing without a window
    /// to bind. They throw `std::bad_alloc`.
    std::optional<std::uint32_t> bind(Connection& connection, SharedPin pin,
                                      std::span<std::byte> bytes, std::uint16_t note);
    std::uint32_t add(SharedPin pin);

    /// Closes it with the next requests, and keeps the window for another.
    void release(Connection* connection, std::uint32_t key, std::uint16_t note) noexcept;

    /// A window can't be freed while its request is still to come.
    bool is_binding(const Connection& connection, std::uint32_t key) const noexcept;

    /// Closes it at once.
    void remove(std::uint32_t key) noexcept { open_.erase(key); }

    void on_retired(const Connection& connection) noexcept;

private:
    struct Exposure {
        SharedPin pin;
        MwHandle window; ///< goes first, since a region can't while a window is bound to it
        std::uint16_t request = 0;
    };

    bool post_bind(Connection& connection, Exposure& exposure, std::span<std::byte> bytes,
                   std::uint16_t note) noexcept;

    RcCarrier& carrier_;
    std::unordered_map<std::uint32_t, Exposure> open_;
    std::list<Exposure> closing_;
};

} // namespace weft::verbs
