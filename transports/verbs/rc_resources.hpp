#pragma once

#include "transports/verbs/exposures.hpp"
#include "transports/verbs/port.hpp"

namespace weft::verbs {

class Copier;
class RcChannel;

/// One of a channel's queue pairs, with the buffers that its requests hold.
struct Connection : QueuePair {
    using QueuePair::QueuePair;

    /// Keeps a buffer until the request that was labelled last has completed.
    void hold(Buffer& buffer) noexcept {
        buffer.number = last_posted();
        buffers.push_back(buffer);
        ++buffer_count;
    }

    void release_retired() noexcept {
        for (; !buffers.empty() && is_retired(buffers.front().number); --buffer_count)
            buffers.front().release();
    }

    RcChannel* channel = nullptr; ///< null once it has been dropped
    bool ready = false;           ///< the other side can receive
    Buffers buffers;              ///< in the order of their requests
    std::size_t buffer_count = 0;
    std::uint16_t last_write = 0; ///< the number of its latest RDMA write request
    ucs::Time forget_at = ucs::never;
};

/// What a port's RC channels share: the receive queue, send buffers, memory windows, and room in
/// the completion queue.
class RcResources final : public Resources {
public:
    /// `max_work` bounds the requests in all send queues. Each of them may complete with an error,
    /// signalled or not.
    RcResources(VerbsPort& owner, DeviceMemory& device_memory, std::size_t max_work,
                std::size_t max_receives) noexcept;

    std::unique_ptr<VerbsChannel> make_channel(const PortAddress& remote) override;
    void prepare_for(std::size_t peers) override;
    void complete(const ibv_wc& completion) noexcept override;
    void replenish() noexcept override;
    bool maintain(ucs::Time now) noexcept override;
    void on_queue_pair_event(std::uint32_t number, ibv_event_type event) noexcept override;
    bool owns(const void* queue) const noexcept override { return queue == receives_.get(); }
    fabric::Report take_report() noexcept override;

    /// Throws `ucs::Error` or `std::bad_alloc`.
    Connection& open(RcChannel& channel, QueuePairInfo::Purpose purpose);

    /// Takes a queue pair back. On return the device no longer touches the memory of its RDMA
    /// operations. One for messages is destroyed later, once its receives have been flushed.
    void drop(Connection& connection, QueuePairInfo::Purpose purpose) noexcept;

    bool has_room(const Connection* connection) const noexcept {
        return connection != nullptr && connection->ready && connection->has_room() &&
               work_ < max_work_;
    }

    /// Null if there is none, or the connection has its share.
    RegisteredBuffer* take_buffer(const Connection& connection) noexcept {
        return 2 * connection.buffer_count < send_buffers_.count() ? send_buffers_.take() : nullptr;
    }

    /// As `QueuePair::label`, for a connection that has room.
    void label(Connection& connection, ibv_send_wr& request, bool must_signal,
               std::uint16_t note = 0) noexcept;

    /// An unsignalled request may keep its place in the completion queue for long, so such requests
    /// get at most half of the places.
    bool is_work_scarce() const noexcept { return 2 * work_ >= max_work_; }

    /// In place of `label`; see `QueuePair::room_unsignalled`.
    void count_unsignalled(Connection& connection) noexcept {
        ++work_;
        connection.count_unsignalled();
    }

    /// Posts a chain of labelled requests, behind any that are deferred. False if it is refused.
    bool post(const Connection& connection, ibv_send_wr& first) noexcept;

    /// Keeps a labelled request of one piece for the next `post`. False if it may not.
    bool defer(Connection& connection, const ibv_send_wr& request) noexcept;
    void post_deferred() noexcept override;

    /// Posts an empty write, whose completion shows that all before it has arrived. False if there
    /// is no room.
    bool post_signalled(Connection& connection, std::uint16_t note = 0) noexcept;

    void retire(Connection& connection, std::uint16_t number) noexcept;

    VerbsPort& port;
    DeviceMemory& memory;
    Exposures exposures;
    ucs::List<Copier> reporting; ///< the copiers with operations that have ended

private:
    Connection* find(std::uint32_t number) noexcept;

    std::size_t max_work_;
    std::size_t max_receives_;
    std::size_t work_ = 0;
    BufferPool send_buffers_;
    ReceiveBuffers receive_buffers_;
    SrqHandle receives_;

    Connection* deferred_for_ = nullptr;
    std::size_t deferred_count_ = 0;
    std::array<ibv_send_wr, VerbsPort::most_deferred> deferred_{};
    std::array<ibv_sge, VerbsPort::most_deferred> deferred_pieces_{};

    /// By queue pair number. A destroyed one leaves at once, since its number may be reused.
    std::unordered_map<std::uint32_t, std::unique_ptr<Connection>> connections_;
    Connection* latest_ = nullptr; ///< the last to be looked up
    std::size_t dropped_count_ = 0;
    std::size_t work_of_destroyed_ = 0; ///< requests whose completions may still be queued
};

/// What a channel puts in one message. It takes up to `max_payload` from any peer.
std::size_t rc_payload(const Device& device, ibv_mtu path_mtu) noexcept;

/// Ports that reach each peer through queue pairs of its own. `has_ud` if the context may use UD
/// instead.
PortConfig rc_config(const Device& device, DeviceMemory& memory, bool has_ud);

} // namespace weft::verbs
