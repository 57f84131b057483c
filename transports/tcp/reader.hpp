#pragma once

#include "transports/tcp/spare_buffer.hpp"
#include "transports/tcp/wire.hpp"
#include "uct/port.hpp"

#include <vector>

namespace weft::tcp {

/// Takes frames out of one socket, and delivers them.
///
/// Short frames pass through a buffer that all of a port's readers share; a reader owns only what
/// it could not deliver yet. A long payload goes straight to where the receiver says.
class Reader {
public:
    static constexpr std::size_t buffer_size = 64 * ucs::KiB;

    /// What one poll works with.
    struct PollContext {
        int socket;
        std::byte* buffer;  ///< of `buffer_size` bytes, aligned to a word
        SpareBuffer& spare; ///< of the same size
        uct::Channel& channel;
        uct::Receiver& receiver;
    };

    /// Delivers a bounded amount, and counts it. Bytes that arrive count too.
    unsigned poll(const PollContext& context) noexcept;

    /// Whether the receiver has refused a message, which the socket will not announce again.
    bool refused() const noexcept { return refused_; }

    /// Once nothing more will be delivered: the `errno`, or zero for an orderly end.
    std::optional<int> end() const noexcept { return refused_ ? std::nullopt : end_; }

private:
    /// The divisible frame that is being read.
    struct Long {
        ucs::Bytes header() const noexcept { return {bytes.data(), header_size}; }
        void advance(std::size_t size) noexcept;

        std::size_t remaining = 0;
        uct::Kind kind = 0;
        std::uint16_t header_size = 0;
        alignas(Frame::word) std::array<std::byte, uct::max_header> bytes{};
    };

    bool fill(const PollContext& context, std::size_t& held, unsigned& events) noexcept;
    void deliver_held(const PollContext& context, std::size_t& held, unsigned& events) noexcept;
    std::size_t deliver_frame(const PollContext& context, ucs::Bytes bytes) noexcept;
    std::size_t deliver_part(const PollContext& context, ucs::Bytes bytes) noexcept;

    std::vector<std::byte> kept_; ///< between polls
    Long long_;
    bool bulky_ = false; ///< long payloads have been coming, so reading far ahead would copy them
    bool refused_ = false;
    std::optional<int> end_;
};

} // namespace weft::tcp
