#pragma once

#include "ucs/clock.hpp"
#include "ucs/fd.hpp"
#include "uct/channel.hpp"

#include <atomic>
#include <memory>
#include <vector>

namespace weft::uct {

/// What a port delivers to. The calls come from `Port::progress`, and may use any channel.
class Receiver {
public:
    /// The channel may be new: the peer connected first. Returning false leaves the message with
    /// the transport, to be delivered again.
    virtual bool on_message(Channel& from, const Message& message) noexcept = 0;

    /// Where the next `size` bytes of a message from `send_from` belong, or the first of them, so
    /// that they need no buffer on their way. An empty answer gets them through `on_message`.
    /// Asking changes nothing.
    virtual Slice place(Channel& /*from*/, Kind /*kind*/, ucs::Bytes /*header*/,
                        std::size_t /*size*/) noexcept {
        return {};
    }

    /// In place of `on_message`: `size` bytes are where `place` has just said.
    virtual void on_placed(Channel& /*from*/, Kind /*kind*/, ucs::Bytes /*header*/,
                           std::size_t /*size*/) noexcept {}

    /// The one call from inside a send: the channel has committed something that its `flush` may
    /// wait for. It says so once, until a flush is done.
    virtual void on_unflushed(Channel& /*channel*/) noexcept {}

    /// The remote port is gone or out of reach, and everything that it sent has been delivered. The
    /// receiver cancels what it has posted and withdraws its exposed buffers; the channel is
    /// destroyed on return.
    virtual void on_failure(Channel& channel, Status status) noexcept = 0;

protected:
    ~Receiver() = default;
};

/// How well a port would reach a remote one, as far as can be told without sending anything.
struct Reach {
    enum class Way { none, last_resort, routed, direct };

    Way way = Way::direct;
    double bandwidth = 0;      ///< of the slower end, in bytes a second; zero if it is this one
    const char* obstacle = ""; ///< why there is no way
};

/// One worker's presence on one device. One thread uses it at a time.
class Port {
public:
    virtual ~Port() = default;

    /// What a peer needs to connect. It is complete from the start, and never changes.
    virtual ucs::Bytes address() const noexcept = 0;

    virtual Reach reach(ucs::Bytes /*address*/) const noexcept { return {}; }

    /// Gets the channel to a remote port of the same transport, without waiting for that port.
    /// Throws `ucs::Error` with the reason if it is known to be out of reach.
    virtual Channel& connect(ucs::Bytes address) = 0;

    /// Makes a channel of a connected stream socket, whose far end a port of this transport adopts
    /// too. Zero bytes that wait to be read there are skipped. The channel is the last choice for
    /// a lane, and is not connected again if it breaks. Throws `std::bad_alloc`.
    virtual Channel* adopt(ucs::Fd /*socket*/) { return nullptr; }

    /// Delivers messages, completions and failures, a bounded amount of each, and returns how
    /// many things it did. Never called from inside itself.
    virtual unsigned progress() noexcept = 0;

    /// Delivers only messages, and to another receiver: for a thread that has borrowed the port.
    virtual unsigned deliver(Receiver& receiver) noexcept = 0;

    /// If this returns false, the owner need not poll the port until the port sets
    /// `PortOptions::attention`. `others_busy` says that polling would slow other ports.
    virtual bool needs_polling(bool /*others_busy*/) noexcept { return true; }

    /// Slow upkeep such as noticing dead peers. The owner calls it about every `tick_interval`.
    virtual void tick(ucs::Time /*now*/) noexcept {}
    static constexpr ucs::Duration tick_interval = std::chrono::milliseconds(100);

    /// Becomes readable when a message or a failure comes after `arm`; -1 without
    /// `PortOptions::wakeup`.
    virtual int event_fd() const noexcept { return -1; }

    /// Gives done if the owner may sleep on `event_fd`, or busy if it must call progress first.
    virtual Status arm() noexcept = 0;

    /// Whether the processes that this port has met outnumber the CPUs that they may run on.
    virtual bool crowded() const noexcept { return false; }
};

struct PortOptions {
    bool wakeup = false; ///< the owner will use `event_fd` and `arm`
    /// With `wakeup`: a transport whose senders pay for wake-ups may leave out all but those of
    /// `SharedMemory::wake_peer`.
    bool wakeup_on_request = false;
    std::atomic<bool>* attention = nullptr; ///< set from any thread; see `needs_polling`
};

/// One transport on one device, shared by the workers of a context.
class Domain {
public:
    virtual ~Domain() = default;

    virtual const Attributes& attributes() const noexcept = 0;

    /// Where peers find the device, for people. Empty if that needs no saying.
    virtual std::vector<std::string> addresses() const { return {}; }

    /// Also for people: the device's limits, and lines about what it has done so far.
    virtual std::vector<std::pair<std::string, std::size_t>> limits() const { return {}; }
    virtual std::vector<std::string> counters() const { return {}; }

    /// Throws `ucs::Error` with the cause and the fix. Safe to call from several threads.
    virtual std::unique_ptr<Port> open_port(Receiver& receiver,
                                            const PortOptions& options) const = 0;

    /// Both give null if the transport has no such access to offer, and may throw
    /// `std::bad_alloc`. Only a device that has to pin the memory touches it. Safe to call from
    /// several threads.
    virtual std::unique_ptr<Registration> register_memory(std::span<std::byte> /*memory*/,
                                                          Rights /*rights*/) const {
        return nullptr;
    }

    /// Zeroed memory that peers reach faster than any other. With `fixed`, it replaces whatever is
    /// mapped there.
    virtual std::unique_ptr<Registration> allocate(std::size_t /*length*/, void* /*fixed*/) const {
        return nullptr;
    }
};

} // namespace weft::uct
