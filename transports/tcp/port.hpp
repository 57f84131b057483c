#pragma once

#include "transports/tcp/channel.hpp"
#include "transports/tcp/linger.hpp"
#include "ucs/events.hpp"
#include "ucs/mapping.hpp"
#include "uct/alert.hpp"

namespace weft::tcp {

/// One worker's sockets on one interface. Only the owner reads them and touches the channels; the
/// service thread works in the connector, the flusher, the dead host detector and the alert, each
/// behind its own lock.
class TcpPort final : public uct::Port {
public:
    TcpPort(const Device& interface, const Settings& settings, Lingerer& closer,
            uct::Receiver& receiver, const uct::PortOptions& options);
    ~TcpPort() override;

    ucs::Bytes address() const noexcept override { return connector.address().packed(); }
    uct::Reach reach(ucs::Bytes address) const noexcept override;
    uct::Channel& connect(ucs::Bytes address) override;
    uct::Channel* adopt(ucs::Fd socket) override;
    unsigned progress() noexcept override;
    unsigned deliver(uct::Receiver& receiver) noexcept override;
    bool needs_polling(bool others_busy) noexcept override;
    int event_fd() const noexcept override { return alert_.fd() >= 0 ? sockets_.fd() : -1; }
    uct::Status arm() noexcept override;

    // For its channels.

    PortId id() const noexcept { return connector.address().id; }
    const ucs::EventSet& sockets() const noexcept { return sockets_; }
    std::byte* buffer() const noexcept { return memory_.base(); }
    std::byte* stage() const noexcept { return memory_.base() + Reader::buffer_size; }
    SpareBuffer spare{Reader::buffer_size};

    /// Gives the connector's outcomes to their channels. It calls nobody, so a send may do it.
    unsigned take_connections() noexcept;

    /// An equal copy that lasts as long as the port. Throws `std::bad_alloc`.
    const uct::Attributes& share(const uct::Attributes& attributes);

    void add_connection(TcpChannel& channel) noexcept;
    void remove_connection(const TcpChannel& channel, int socket) noexcept;

    /// The channel has something for the next poll, which no socket will announce.
    void schedule_poll(TcpChannel& channel) noexcept;
    void note_blocked(TcpChannel& channel) noexcept { blocked_.push_back(channel); }

    /// Keeps the port polled, since an answer is likely to follow.
    void on_send() noexcept {
        quiet_polls_ = 0;
        if (resting_) [[unlikely]]
            alert_.call_attention();
    }

    const Device& device;
    Lingerer& lingerer;
    uct::Receiver& owner;
    Flusher flusher;
    DeadHostDetector dead_host_detector;

private:
    unsigned poll_sockets(uct::Receiver& receiver) noexcept;
    unsigned poll(TcpChannel& channel, uct::Receiver& receiver) noexcept;
    void set_aside(TcpChannel& channel) noexcept;
    unsigned report_failures() noexcept;

    ucs::Mapping memory_{Reader::buffer_size + ucs::cache_line + Frame::max_payload};
    ucs::EventSet sockets_;
    uct::Alert alert_;

    ucs::Duration keepalive_;
    std::size_t connections_ = 0;
    TcpChannel* latest_ = nullptr; ///< the last channel that had input
    unsigned streak_ = 0;          ///< how many times in a row it was that channel
    unsigned direct_polls_ = 0;    ///< since the set was last asked
    ucs::Time set_polled_at_{};
    unsigned quiet_polls_ = 0;
    bool resting_ = false;   ///< The worker has stopped polling this port.
    bool alert_set_ = false; ///< The service thread is watching the sockets.

    ucs::List<TcpChannel, Urgent> urgent_;
    ucs::List<TcpChannel, Blocked> blocked_;
    std::list<Connector::Outcome> arrivals_;
    std::list<uct::Attributes> attributes_; ///< one for each speed that a channel has had
    std::unordered_map<PortId, TcpChannel> channels_;

public:
    Connector connector;
};

} // namespace weft::tcp
