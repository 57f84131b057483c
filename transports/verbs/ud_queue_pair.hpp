#pragma once

#include "transports/verbs/buffers.hpp"

namespace weft::verbs {

/// A port's one UD queue pair. Each datagram goes inline, or in a buffer that is free again as soon
/// as the device has sent it, so a slow peer holds nothing that others need.
class UdQueuePair {
public:
    struct Destination {
        ibv_ah* path = nullptr;
        std::uint32_t queue_pair = 0;
        std::uint32_t queue_key = 0;
    };

    /// The most requests that it has posted at a time. Its completion queue needs room for all.
    struct Depths {
        std::size_t sends;
        std::size_t receives;
    };

    /// It starts with only enough buffers to hear a connect request. Throws `ucs::Error`.
    UdQueuePair(const Device& device, ibv_cq* completions, std::size_t max_size, Depths depths);

    /// Gets ready to send, and to receive from this many peers. Throws `ucs::Error`.
    void prepare_for(std::size_t peers);

    std::uint32_t number() const noexcept { return queue_pair_->qp_num; }
    std::uint32_t key() const noexcept { return key_; }

    /// False if there is no room. It goes with the next `flush`, or when a batch is full.
    bool send(const Destination& to, const DatagramHeader& header, ucs::Bytes body) noexcept;

    /// Posts a whole datagram at once, which then needs no buffer.
    bool can_send_inline(std::size_t size) const noexcept {
        return size <= max_inline_ && staged_ == 0 && has_room();
    }
    void send_inline(const Destination& to, ucs::Bytes datagram) noexcept;

    std::size_t staged() const noexcept { return staged_; }
    void flush() noexcept {
        if (staged_ != 0)
            post(std::exchange(staged_, 0));
    }

    /// Takes one of its completions, and gives the datagram that has arrived, if any.
    Buffer* complete(const ibv_wc& completion) noexcept;
    const ReceiveBuffers& receive_buffers() const noexcept { return receive_buffers_; }
    void replenish() noexcept;

    /// An error stops the whole queue pair. It is reset; then, once no completion is left from
    /// before, restarted under the same number. The links repeat what was lost.
    void note_error() noexcept { broken_ = true; }
    bool is_broken() const noexcept { return broken_; }
    void reset();
    void restart();

    /// Ends it for good, which completes its receives. False if the device refuses.
    bool stop() noexcept;

private:
    static constexpr std::size_t batch = 16;

    bool has_room() const noexcept {
        return !broken_ && static_cast<std::uint16_t>(sent_ - retired_) < depths_.sends;
    }
    void describe(std::size_t index, const Destination& to, unsigned flags) noexcept;
    void post(std::size_t count) noexcept;

    const Device& device_;
    Depths depths_;
    std::uint32_t key_;
    std::uint32_t max_inline_ = 0;
    bool broken_ = false;
    BufferPool send_buffers_;
    ReceiveBuffers receive_buffers_;
    Buffers in_flight_;
    std::uint16_t sent_ = 0;
    std::uint16_t retired_ = 0;
    std::size_t unsignalled_ = 0;
    std::size_t staged_ = 0;
    std::array<ibv_send_wr, batch> requests_{};
    std::array<ibv_sge, batch> pieces_{};
    ibv_send_wr* refused_ = nullptr;
    QpHandle queue_pair_;
};

} // namespace weft::verbs
