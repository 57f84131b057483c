#pragma once

#include "transports/tcp/burst.hpp"
#include "transports/tcp/spare_buffer.hpp"
#include "transports/tcp/wire.hpp"
#include "ucs/list.hpp"
#include "ucs/service.hpp"

#include <mutex>
#include <vector>

namespace weft::tcp {

class Flusher;

/// Puts frames into one socket.
///
/// It takes a frame whole or not at all. What doesn't go into the socket at once is copied and held
/// for the `Flusher`: the short frames of a burst, on purpose, and whatever the socket refuses. A
/// long frame is sized to the room in the socket, so that it is hardly ever copied.
///
/// The kernel copies successive writes into its pages back to back, and on some processors half as
/// fast unless source and target are at the same place in a cache line. So zeros make every write
/// a whole number of lines, and put each long payload at the place that it has in memory.
class Writer : public ucs::ListHook<> {
public:
    explicit Writer(Flusher& flusher) noexcept : flusher_(flusher) {}
    ~Writer() { stop(); }

    /// `early` was for this socket, and its first bytes have been written.
    void start(int socket, std::vector<std::byte> early, std::size_t written) noexcept;

    /// Takes no more frames, and gives what it could not write.
    std::vector<std::byte> stop() noexcept;

    bool has_room() noexcept;

    /// How much of a divisible payload to write; zero unless that is worth a system call.
    std::size_t room_for_payload(std::size_t wanted) noexcept;

    /// Takes a frame. The first and the last entry of `payload` are spare.
    void write(const Head& head, std::span<iovec> payload) noexcept;

    /// The next frame is held for the one after it. If that finds no room, the caller says so.
    void expect_more() noexcept { more_expected_ = true; }
    void give_up_expecting() noexcept;

    /// The bytes taken so far, and whether those before such a count have left this host.
    std::uint64_t position() const noexcept { return taken_.load(std::memory_order_relaxed); }
    bool has_sent(std::uint64_t position) noexcept;

    /// The `errno` that writing failed with, or zero.
    int error() const noexcept;

    /// How many of the last bytes taken the peer's host has not acknowledged.
    std::size_t unacknowledged() const noexcept;

    /// Sends bytes that the reader skips.
    void write_padding() noexcept;

private:
    friend class Flusher;

    // With the flusher's lock.
    bool should_hold(const Frame& frame) noexcept;
    void make_room(std::size_t size) noexcept;
    void take(ucs::Bytes bytes, std::size_t zeros); ///< the zeros come first
    void send(std::span<iovec> parts, std::size_t size);
    void hold(std::span<const iovec> parts, std::size_t skip);
    bool push() noexcept;
    void fail(int error) noexcept;

    Flusher& flusher_;
    int socket_ = -1;
    bool open_ = false;
    bool more_expected_ = false;
    std::size_t room_ = 0; ///< an estimate of what the socket takes, on the low side
    std::uint64_t round_ = 0;
    ucs::Time last_write_{};
    std::uint64_t known_sent_ = 0;

    // The service thread changes these too, with the flusher's lock.
    Burst burst_;
    std::vector<std::byte> held_;
    std::uint64_t written_ = 0;
    std::atomic<std::uint64_t> taken_ = 0; ///< what is written and what is held
    std::atomic<bool> backed_up_ = false;  ///< the socket has refused what is held
    std::atomic<int> error_ = 0;
};

/// Writes what a port's writers hold: at the owner's next poll or, if the owner has gone off to
/// compute, from the service thread a moment later.
class Flusher final : private ucs::Service::Client {
public:
    Flusher();

    /// The owner's part. It also ends every burst.
    void on_poll() noexcept {
        ++round_;
        if (pending_.load(std::memory_order_relaxed))
            push_all(Burst::End::poll);
    }

private:
    friend class Writer;

    void add(Writer& writer) noexcept;
    void push_all(Burst::End end) noexcept;
    void on_time(ucs::Time /*now*/) noexcept override { push_all(Burst::End::timer); }

    std::uint64_t round_ = 0;
    std::atomic<bool> pending_ = false;
    std::mutex mutex_;
    ucs::List<Writer> writers_;
    SpareBuffer spare_; ///< only the owner's writes use it
    ucs::Service service_{*this};
};

inline bool Writer::has_room() noexcept {
    return open_ && !backed_up_.load(std::memory_order_relaxed) && flusher_.spare_.is_ready();
}

} // namespace weft::tcp
