#pragma once

#include "transports/verbs/queue_pair.hpp"

namespace weft::verbs {

/// A work request for a short message with a header of one word. It is kept from one message to the
/// next, so that only what differs is written. The provider copies the payload from where it lies.
class InlineSend {
public:
    InlineSend() = default;
    InlineSend(const InlineSend&) = delete;
    InlineSend& operator=(const InlineSend&) = delete;

    /// Shorter payloads can go this way on that queue pair.
    static std::size_t payload_limit(const QueuePair& queue_pair) noexcept {
        return queue_pair.max_pieces(IBV_WR_SEND) >= 2 && queue_pair.max_inline() >= sizeof(Head)
                   ? queue_pair.max_inline() - sizeof(Head) + 1
                   : 0;
    }

    void fill(const Frame& frame, std::uint64_t header, ucs::Bytes payload) noexcept {
        head_.frame.note = frame.note;
        head_.frame.delivered = frame.delivered;
        head_.frame.kind = frame.kind;
        head_.header = header;
        pieces_[1].addr = ucs::address_of(payload.data());
        pieces_[1].length = static_cast<std::uint32_t>(payload.size());
    }

    /// Posts it with the id that it was last labelled with, which only a failure brings back.
    bool post(const QueuePair& queue_pair) noexcept {
        return ibv_post_send(queue_pair.get(), &request, &refused_) == 0;
    }

private:
    struct Head {
        Frame frame{.header_size = sizeof(std::uint64_t)};
        std::uint64_t header = 0;
    };

    Head head_;
    std::array<ibv_sge, 2> pieces_{inline_piece_of(ucs::bytes_of(head_))};
    ibv_send_wr* refused_ = nullptr;

public:
    ibv_send_wr request{.sg_list = pieces_.data(),
                        .num_sge = 2,
                        .opcode = IBV_WR_SEND,
                        .send_flags = IBV_SEND_INLINE};
};

} // namespace weft::verbs
