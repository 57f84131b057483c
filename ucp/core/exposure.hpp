#pragma once

#include "uct/channel.hpp"

#include <cassert>

namespace weft::ucp {

/// A buffer of ours that one channel has opened to the peer. Its owner closes it before the buffer
/// is reused, and before the channel goes.
class Exposure {
public:
    bool is_open() const noexcept { return channel_ != nullptr; }
    bool is_on(const uct::Channel& channel) const noexcept { return channel_ == &channel; }

    /// Both only while it is open.
    const uct::RemoteBuffer& buffer() const noexcept { return buffer_; }
    uct::RemoteAccess& access() const noexcept { return *channel_->remote_access(); }

    /// False if the channel can't expose it.
    bool open(uct::Channel& channel, const uct::Region& region) noexcept {
        assert(!is_open());
        uct::RemoteAccess* access = channel.remote_access();
        if (const auto exposed = access != nullptr ? access->expose(region) : std::nullopt) {
            channel_ = &channel;
            buffer_ = *exposed;
        }
        return is_open();
    }

    /// For a transfer that ends with `status`. After an error the peer may still be reading.
    void close(ucs::Status status) noexcept {
        if (!is_open())
            return;
        status == UCS_OK ? access().release(buffer_) : access().withdraw(buffer_);
        channel_ = nullptr;
    }

    void close_if_on(const uct::Channel& channel) noexcept {
        if (is_on(channel))
            close(UCS_ERR_CONNECTION_RESET);
    }

private:
    uct::Channel* channel_ = nullptr;
    uct::RemoteBuffer buffer_{};
};

} // namespace weft::ucp
