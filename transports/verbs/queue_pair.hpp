#pragma once

#include "transports/verbs/buffers.hpp"

namespace weft::verbs {

/// An RC queue pair, from its making to RTS, and the count of what is in its send queue.
class QueuePair {
public:
    static constexpr std::size_t most_pieces = 4; ///< of one request; more would enlarge them all

    /// With `receives` it is for messages, and otherwise for copies. Throws `ucs::Error`.
    QueuePair(const Device& device, ibv_cq* completions, ibv_srq* receives, std::uint32_t depth);

    ibv_qp* get() const noexcept { return handle_.get(); }
    std::uint32_t number() const noexcept { return number_; }
    std::size_t max_inline() const noexcept { return limits_.max_inline_data; }
    std::size_t max_pieces(ibv_wr_opcode opcode) const noexcept;

    /// What the other side needs in order to connect to this queue pair.
    QueuePairInfo info() const noexcept;

    /// Throws `ucs::Error`. Nothing may be posted until the other side has done the same.
    void connect(const PortAddress& remote, const QueuePairInfo& info);
    bool is_connected() const noexcept { return connected_; }

    bool is_in_error() const noexcept;

    /// Flushes what is posted.
    void stop() noexcept;

    std::size_t in_flight() const noexcept {
        return static_cast<std::uint16_t>(posted_ - retired_);
    }
    bool has_room(std::size_t requests = 1) const noexcept {
        return in_flight() + requests <= limits_.max_send_wr;
    }

    /// Numbers a request that is about to be posted, and decides whether it is signalled.
    void label(ibv_send_wr& request, bool must_signal, std::uint16_t note = 0) noexcept;

    /// How many requests in a row `label` would leave unsignalled. Those need only be counted.
    std::uint32_t room_unsignalled() const noexcept;
    void count_unsignalled() noexcept { ++posted_; }

    std::uint16_t last_posted() const noexcept { return posted_; }
    bool awaits_completion() const noexcept { return !is_retired(signalled_); }
    bool is_all_signalled() const noexcept { return signalled_ == posted_; }

    /// A request has completed, and so have those before it. Gives their number.
    std::size_t retire(std::uint16_t number) noexcept;
    bool is_retired(std::uint32_t number) const noexcept {
        return static_cast<std::uint16_t>(posted_ - number) >= in_flight();
    }

    bool has_made(const WorkId& id) const noexcept { return id.queue == serial_; }

private:
    const Device& device_;
    QpHandle handle_;
    ibv_qp_cap limits_{};
    std::uint32_t number_;
    std::uint32_t serial_;
    std::uint32_t first_packet_;
    bool connected_ = false;
    std::uint16_t posted_ = 0;
    std::uint16_t signalled_ = 0;
    std::uint16_t retired_ = 0;
};

/// Makes a request of an atomic operation.
void describe_atomic(ibv_send_wr& request, const uct::DeviceAtomic& atomic, std::uint64_t address,
                     std::uint32_t key) noexcept;

} // namespace weft::verbs
