#pragma once

#include "ucp/route/message_log.hpp"
#include "ucs/clock.hpp"

namespace weft::ucp {

/// The `outlet` of a channel that has `uct::Recovery`. It passes each message on, and logs it until
/// the peer's host has acknowledged it. The `Path` of that channel owns it.
/// It also has the rest of that path's state for a failover.
class Journal final : public uct::Channel {
public:
    class Watcher {
    public:
        /// A journal that was at rest has something outstanding. It may be called inside a send.
        virtual void on_outstanding() noexcept = 0;

    protected:
        ~Watcher() = default;
    };

    Journal(uct::Channel& channel, Watcher& watcher) noexcept
        : channel_(channel), open_channel_(&channel), watcher_(watcher) {}

    /// Null if the channel has none.
    static Journal* of(const uct::Channel& channel) noexcept {
        return channel.outlet != &channel ? static_cast<Journal*>(channel.outlet) : nullptr;
    }

    const uct::Attributes& attributes() const noexcept override { return channel_.attributes(); }
    std::string describe_peer() const override { return channel_.describe_peer(); }
    uct::Reservation reserve(std::size_t header_size, std::size_t payload_size) noexcept override;
    void commit(uct::Kind kind, std::size_t header_size,
                std::size_t payload_size) noexcept override;
    bool send_copy(uct::Kind kind, ucs::Bytes header, ucs::Bytes payload) noexcept override;
    bool send(uct::Kind kind, std::uint64_t header, ucs::Bytes payload) noexcept override;
    bool take_over(const uct::Message& message) noexcept override;
    uct::Status flush(uct::Completion& completion) noexcept override {
        return channel_.flush(completion);
    }

    /// As `uct::Gather::send_from`. The payload stays where it is until `end_loans` for its lender.
    /// Without a lender it is copied at once.
    std::size_t send_from(uct::Kind kind, ucs::Bytes header, const uct::Slice& payload,
                          const void* lender) noexcept;
    void end_loans(const void* lender) noexcept;

    /// A remote access has been posted on the channel, which has to be watched for it.
    void note_access() noexcept;

    /// For the watcher, at each tick: drops what has been acknowledged, and is true if anything may
    /// still be outstanding. If not, the journal frees its memory and is at rest.
    bool review() noexcept;

    /// The same question, which leaves the journal watched.
    bool has_outstanding() noexcept;

    /// Takes no more messages, and drops none that the peer's host has not acknowledged by now.
    void freeze() noexcept;

    Watcher& watcher() const noexcept { return watcher_; }

    /// Whether some remote access on the channel is not known to have ended.
    bool has_open_access() const noexcept { return has_open_access_; }

    MessageLog log;

    // `Resync` keeps these.
    bool is_in_doubt = false;  ///< Abandoned with accesses that can be redone only once it is gone.
    bool heard = false;        ///< The peer has been heard on it since the failover began.
    std::uint32_t told = 0;    ///< the last edition of the notices that it has taken
    std::uint64_t awaited = 0; ///< once abandoned: as in `wire::Lost`
    std::uint64_t sever_at = wire::Received::unknown; ///< when so much has been received

    // `Failover` keeps these.
    ucs::Duration silence{};     ///< for which the peer's host has owed an answer
    std::uint64_t probe_end = 0; ///< the position behind a probe; zero if there is none

private:
    bool make_room(std::size_t size) noexcept;
    void record(uct::Kind kind, ucs::Bytes header, ucs::Bytes payload) noexcept;
    void record_slowly(uct::Kind kind, ucs::Bytes header, ucs::Bytes payload) noexcept;
    void record_long(uct::Kind kind, std::uint64_t header, ucs::Bytes payload) noexcept;
    void drop_acknowledged() noexcept;

    uct::Channel& channel_;
    uct::Channel* open_channel_; ///< `no_channel()` once frozen
    Watcher& watcher_;
    uct::Reservation reserved_;
    bool has_open_access_ = false;
};

} // namespace weft::ucp
