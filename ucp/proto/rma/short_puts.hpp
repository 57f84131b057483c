#pragma once

#include "ucp/route/message_log.hpp"

namespace weft::ucp::rma {

/// Copies of the puts that a device has taken with no completion, until it has done them. If its
/// channel is lost they go as messages, though some may have landed already.
class ShortPuts {
public:
    /// `position` is the queue's, behind this put.
    void keep(uct::TransmitQueue& queue, std::uint64_t position, const wire::Put& put,
              const uct::Slice& data) noexcept;

    void drop_done(uct::TransmitQueue& queue) noexcept;
    void drop_all() noexcept;

    /// Appends each as a `wire::Put`. False if memory has run out, now or when one was kept.
    bool move_to(MessageLog& messages) noexcept;

private:
    struct Header {
        std::uint64_t position;
        wire::Put put;
    };

    MessageLog log_;
    bool is_whole_ = true;
};

} // namespace weft::ucp::rma
