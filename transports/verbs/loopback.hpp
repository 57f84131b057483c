#pragma once

#include "transports/verbs/queue_pair.hpp"

namespace weft::verbs {

/// A queue pair that is connected to itself, for work that this process wants of its own device.
/// That depends on no peer and takes microseconds, so it is waited for.
class Loopback {
public:
    /// Throws `ucs::Error`.
    Loopback(const Device& device, std::uint32_t depth)
        : completions_(checked<CqHandle>(
              "ibv_create_cq",
              ibv().create_cq(device.context(), static_cast<int>(depth), nullptr, nullptr, 0))),
          queue_pair_(device, completions_.get(), nullptr, depth) {
        queue_pair_.connect(device.address(), queue_pair_.info());
    }

    // Both are false if the request is refused. At most `depth` may wait for `finish`.

    bool post(ibv_send_wr& request) noexcept {
        ibv_send_wr* refused = nullptr;
        request.send_flags |= IBV_SEND_SIGNALED;
        return count(ibv_post_send(queue_pair_.get(), &request, &refused));
    }

    bool bind(ibv_mw& window, const ibv_mw_bind_info& target) noexcept {
        ibv_mw_bind request{0, IBV_SEND_SIGNALED, target};
        return count(ibv_bind_mw(queue_pair_.get(), &window, &request));
    }

    /// Waits for all that is posted. After a failure it is of no more use.
    bool finish() noexcept {
        const ucs::Time deadline = ucs::later(ucs::coarse_now(), timeout);
        for (ibv_wc completion{}; pending_ != 0;) {
            // Before the poll, since this process may be stopped between the two.
            const bool is_late = ucs::coarse_now() >= deadline;
            const int polled = ibv_poll_cq(completions_.get(), 1, &completion);
            if (polled < 0 || (polled > 0 ? completion.status != IBV_WC_SUCCESS : is_late))
                return false;
            pending_ -= polled;
        }
        return true;
    }

private:
    /// A device that has failed takes requests, and completes none.
    static constexpr ucs::Duration timeout = std::chrono::seconds(5);

    bool count(int error) noexcept {
        pending_ += error == 0 ? 1 : 0;
        return error == 0;
    }

    CqHandle completions_;
    QueuePair queue_pair_;
    int pending_ = 0;
};

} // namespace weft::verbs
