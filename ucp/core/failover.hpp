#pragma once

#include "ucp/route/resync.hpp"
#include "ucs/arbiter.hpp"

namespace weft::ucp {

class Peer;
struct Watched;

/// Keeps a peer going while its paths fail and return. That peer's `Lane` owns it. It decides
/// which channel to abandon, where to connect, which channel becomes the lane and when to give the
/// peer up. `Resync` makes up for what was lost.
///
/// A silent channel is abandoned only once another has answered, so with one path the transport's
/// own limits hold. A channel that breaks is connected again, and a refusal then shows that the
/// peer is gone.
///
/// It is on its worker's list of watched peers while anything is outstanding, and on the backlog
/// during a failover. It runs no client code, so the progress thread may drive it too.
class Failover final : public ucs::Arbiter::Group,
                       public ucs::ListHook<Watched>,
                       public Journal::Watcher {
public:
    explicit Failover(Peer& peer) noexcept : peer_(peer) {}
    ~Failover() { ucs::ListHook<Watched>::unlink(); }

    Peer& peer() const noexcept { return peer_; }

    /// The peer's address, if a hello has had one and the routes have not needed it. Throws
    /// `std::bad_alloc`.
    std::optional<Address> heard_address() const;

    /// A hello has come through one of the peer's channels. All three throw `std::bad_alloc`, and
    /// can then be called again.
    void on_hello(uct::Channel& from, const wire::Greeting& greeting, ucs::Bytes address);
    void on_lost(uct::Channel& from, const wire::Lost& lost);
    void on_received(uct::Channel& from, const wire::Received& received);

    /// One of those channels has failed, and is still among the paths. True if the peer goes on
    /// without it, and then `go_on` follows once it has left them.
    bool absorb(uct::Channel& channel, ucs::Status status) noexcept;
    void go_on() noexcept;

    /// Has the next lane send messages that make up for a failed channel's remote accesses. False
    /// if there is no memory.
    bool send_again(MessageLog& messages) noexcept;

    /// A request is about to end, and to give its buffer back.
    void end_loans(const void* lender) noexcept;

    /// About every `uct::Port::tick_interval` while the peer is watched.
    void tick(ucs::Time now, bool by_owner) noexcept;

    /// Whether a worker that sleeps has to wake for that.
    bool needs_ticks() noexcept;

    /// Why the peer has to be given up, if no path is left and none is coming.
    struct Defeat {
        ucs::Status status;
        std::string_view reason; ///< empty if the peer has merely gone
    };
    std::optional<Defeat> defeat() const noexcept;

    ucs::Arbiter::Step serve() noexcept override;
    void on_outstanding() noexcept override;

private:
    using Path = Paths::Path;

    /// All that only a peer that has had a failover needs.
    struct Recovery {
        explicit Recovery(Paths& paths) noexcept : resync(paths) {}

        Resync resync;
        bool lane_lost = false;
        bool refused = false; ///< Since the search began, the peer's host has refused an attempt.
        ucs::Status status = UCS_ERR_CONNECTION_RESET; ///< of the last channel that broke
        std::string reason;
    };

    Paths& paths() const noexcept;
    ucs::Duration timeout() const noexcept;
    Recovery& recovery();
    template <class Step>
    void or_condemn(Step&& step);

    void abandon(Path& path, std::string_view reason);
    bool advance();
    void update_hold() noexcept;
    void choose_lane();
    void report_losses() noexcept;

    bool measure_silence(ucs::Duration step) noexcept;
    bool is_suspect(const Path& path) const noexcept;
    bool has_hopeful_path() const noexcept;
    bool is_stranded() const noexcept;
    void search(ucs::Time now);
    void leave_silent_paths();
    void move_to_better_path();

    Peer& peer_;
    std::unique_ptr<Recovery> recovery_;
    std::vector<std::byte> address_; ///< the peer's, from its hello, until the routes are needed
    ucs::Time last_tick_{};
    ucs::Duration searched_for_{}; ///< since any path or attempt was last answered
    bool peer_fails_over_ = true;  ///< until a hello says otherwise
};

} // namespace weft::ucp
