#pragma once

#include "tools/perftest/control.hpp"

#include <span>

namespace weft::perftest {

void require_ok(ucs_status_t status, const char* what);

/// An address or a key, as a part of a control message and back.
Json as_binary(const void* data, std::size_t size);
std::vector<std::uint8_t> padded(const Json& binary);

/// Where a process stands in its job.
struct Place {
    unsigned rank = 0; ///< The leader's is zero.
    unsigned rank_on_host = 0;
    unsigned processes_on_host = 1;
};

/// One process's worker, with its endpoints to the others.
class Session {
public:
    /// The leader has a control to each follower, in the order of their ranks. A follower has one.
    Session(std::span<const Control> controls, const Job& agreed, Place own,
            const std::string& devices);

    bool leads() const noexcept { return place.rank == 0; }
    const ucp_config_t* config() const noexcept { return config_.get(); }
    ucp_context_h context() const noexcept { return context_.get(); }
    ucp_worker_h worker() const noexcept { return worker_.get(); }

    /// To the next rank, which in a pair is the other side.
    ucp_ep_h endpoint() const noexcept { return next_; }

    /// Any rank's endpoint, this one's included, exists after `connect_all`.
    void connect_all();
    ucp_ep_h endpoint(unsigned rank) const noexcept { return endpoints_[rank]; }

    /// The endpoints' transports to other processes, as the library names them. Empty if the
    /// library doesn't report them.
    std::string transports() const;

    /// Progresses the worker until the condition holds. Throws if another process ends meanwhile.
    template <class Condition>
    void poll_until(Condition&& condition) {
        while (!condition())
            if (ucp_worker_progress(worker()) == 0 && ++idle_polls_ % idle_polls_per_check == 0)
                check_peers_and_yield();
    }

    /// Whether `check_peers` would throw.
    bool has_lost_peer() const noexcept;
    void check_peers() const;

    /// Waits for whatever a call has returned, and frees it.
    void finish(ucs_status_ptr_t request, const char* what);

    /// The leader's message goes to every follower, and a follower's to the leader.
    void tell(const Json& message) const;

    /// The next message of the leader, or of the first follower, with progress meanwhile.
    Json receive() { return receive(controls_.front()); }

    /// In a pair: sends a message and returns the other side's.
    Json exchange(const Json& ours);

    /// The greatest of all processes' times, with progress meanwhile.
    double longest(double seconds);

    /// Waits for the others; nothing may be in flight. It does not progress the worker, or the
    /// first messages of a process that has started already would be queued as unexpected.
    void barrier() const;

    /// Closes the endpoints. All processes call it once they have nothing in flight.
    void close();

    const Job job;
    const Place place;

private:
    static constexpr unsigned idle_polls_per_check = 1 << 14;

    void start_library(const std::string& devices);
    void gather_addresses();
    void connect(unsigned rank);
    Json receive(const Control& control);
    void check_peers_and_yield() const;

    std::span<const Control> controls_;
    std::unique_ptr<ucp_config_t, decltype(&ucp_config_release)> config_{nullptr,
                                                                         ucp_config_release};
    std::unique_ptr<ucp_context, decltype(&ucp_cleanup)> context_{nullptr, ucp_cleanup};
    std::unique_ptr<ucp_worker, decltype(&ucp_worker_destroy)> worker_{nullptr, ucp_worker_destroy};
    std::vector<Json> addresses_;     ///< by rank
    std::vector<ucp_ep_h> endpoints_; ///< by rank
    ucp_ep_h next_ = nullptr;
    unsigned idle_polls_ = 0;
};

} // namespace weft::perftest
