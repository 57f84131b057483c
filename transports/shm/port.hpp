#pragma once

#include "transports/shm/channel.hpp"
#include "transports/shm/liveness_monitor.hpp"
#include "transports/shm/settings.hpp"
#include "uct/port.hpp"

#include <unordered_map>
#include <vector>

namespace weft::shm {

/// The receiving side: one shared queue, and a bounded set of rings for the peers that are busy.
/// Polling and shared memory therefore cost the same however many idle peers there are.
class ShmPort final : public uct::Port {
public:
    /// `registry` is the id of the domain's `MemoryRegistry`.
    ShmPort(const Settings& settings, const uct::Attributes& attributes, std::uint64_t registry,
            uct::Receiver& receiver, const uct::PortOptions& options);

    ucs::Bytes address() const noexcept override { return ucs::bytes_of(shared_.address); }
    uct::Channel& connect(ucs::Bytes address) override;
    unsigned progress() noexcept override;
    unsigned deliver(uct::Receiver& receiver) noexcept override;
    bool needs_polling(bool others_busy) noexcept override;
    void tick(ucs::Time now) noexcept override;
    int event_fd() const noexcept override { return shared_.doorbell.fd(); }
    uct::Status arm() noexcept override;
    bool crowded() const noexcept override { return crowded_; }

private:
    struct OpenRing {
        local::RingReader reader;
        ShmChannel* from;
        RecallLock* recall_lock;
        std::uint32_t index;
        bool expects_doubled = false; ///< the last lone message took two cells
    };

    /// A peer known to be gone, whose last messages may still be in the queue before `mark`.
    struct Departure {
        ucs::SysvId token;
        std::uint32_t mark;
    };

    ShmChannel& add_channel(std::unique_ptr<ShmChannel> channel);
    void count_process(const PortCard& card, int change);

    bool has_other_work() const noexcept;
    bool deliver_plain(OpenRing& ring, const uct::Message& message) noexcept;
    unsigned take_lone_message(OpenRing& ring) noexcept;
    unsigned prepare_to_send() noexcept;
    unsigned work() noexcept;
    unsigned take_one_of_each() noexcept;
    unsigned drain_all(unsigned limit) noexcept;
    unsigned drain(OpenRing& ring, unsigned limit) noexcept;
    unsigned drain_mixed(OpenRing& ring, unsigned limit) noexcept;
    unsigned drain_queue() noexcept;
    bool on_queue_message(ucs::SysvId writer, const uct::Message& message);
    void on_introduction(ucs::SysvId writer, ucs::Bytes header);
    void open_ring(ShmChannel& from, ucs::Bytes header) noexcept;
    bool close_ring(ShmChannel& from) noexcept;
    void free_left_rings(const ShmChannel* departed = nullptr) noexcept;

    void sweep(unsigned every) noexcept;
    void check_liveness(ShmChannel& channel);
    unsigned report_departures() noexcept;

    uct::Receiver* receiver_;     ///< the owner's, except inside `deliver`
    std::vector<OpenRing> rings_; ///< never reallocated
    std::vector<Departure> departures_;
    unsigned busy_polls_ = 0; ///< in a row, that found something or had departures; it saturates
    std::uint64_t cookie_;
    ucs::LifeToken token_;
    Segment segment_;
    SharedQueueReader queue_;
    PortShared shared_;
    std::unordered_map<ucs::SysvId, std::unique_ptr<ShmChannel>> channels_; ///< by the peer's token

    std::array<const ShmChannel*, most_rings> left_rings_{}; ///< the last writer, until it is free
    std::unordered_map<std::uint64_t, int> ports_by_process_;
    cpu_set_t cpus_{};
    bool crowded_ = false;

    ucs::Time last_tick_{};
    unsigned ticks_ = 0;
    std::uint32_t sleeps_ = 0;
    std::optional<LivenessMonitor> liveness_; ///< only if the owner may sleep
};

} // namespace weft::shm
