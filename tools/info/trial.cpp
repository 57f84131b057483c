#include "tools/info/trial.hpp"

#include "ucp/worker/worker.hpp"

#include <sched.h>
#include <sys/socket.h>

#include <numeric>

namespace weft::info {

namespace {

constexpr ucs::Duration measuring_time = std::chrono::milliseconds(50);
constexpr std::size_t words_of_long_message = 4 * ucs::MiB / sizeof(std::uint64_t);

ucp::Settings trial_settings(const ucs::config::Source& source) {
    ucp::Settings settings = ucp::Settings::read(source);
    settings.proto_info = false;
    // So that a bulk copy is tried, whatever the size of this machine's caches.
    if (settings.scheme == ucp::Scheme::automatic)
        settings.scheme = ucp::Scheme::assisted;
    return settings;
}

uct::Inventory only_domain(const ucs::config::Source& source, const std::string& label) {
    uct::Inventory inventory = uct::take_inventory(source);
    std::erase_if(inventory.domains,
                  [&](const auto& domain) { return domain->attributes().label() != label; });
    inventory.refusals.clear();
    return inventory;
}

class Trial {
public:
    Trial(const ucs::config::Source& source, const std::string& label, int socket, bool leads)
        : context_({.features = UCP_FEATURE_TAG}, trial_settings(source),
                   only_domain(source, label)),
          socket_(socket), leads_(leads),
          endpoint_(worker_.peers.open(swap_addresses(), {.guarded = dials()})) {}

    Json run() {
        const double latency = seconds_per_message(1);
        const double long_time = seconds_per_message(words_of_long_message);
        const ucp::Plan& plan = endpoint_.plan();
        const bool by_bulk = plan.bulk && worker_.traffic[plan.attributes.bulk_label()].bytes != 0;
        const double bytes = words_of_long_message * sizeof(std::uint64_t);
        Json found{{"latency_ns", std::lround(latency * 1e9)},
                   {"bandwidth_mb_s", std::lround(bytes / long_time / 1e6)},
                   {"bulk", by_bulk ? Json(plan.attributes.bulk) : Json()}};
        ::shutdown(socket_, SHUT_WR);
        while (!other_side_is_done())
            poll();
        return found;
    }

private:
    /// Such a lane gives up sooner with peer error handling, and then both sides call.
    bool dials() const noexcept { return worker_.ports.attributes(0).needs_handshake(); }

    ucp::Address swap_addresses() const {
        const std::vector<std::byte> ours = worker_.address(false).pack();
        std::array<std::byte, ucp::Address::max_size> theirs{};
        if (::send(socket_, ours.data(), ours.size(), MSG_NOSIGNAL) < 0 ||
            ::recv(socket_, theirs.data(), theirs.size(), 0) <= 0)
            throw other_side_failed();
        return ucp::Address::unpack(theirs.data());
    }

    static ucs::Error other_side_failed() {
        return {UCS_ERR_CONNECTION_RESET, "the other process has failed"};
    }

    bool other_side_is_done() const noexcept {
        char unused = 0;
        return ::recv(socket_, &unused, 1, MSG_DONTWAIT) == 0;
    }

    void poll() noexcept {
        // The two processes may share a CPU.
        if (worker_.progress() == 0 && ++idle_polls_ % 256 == 0)
            ::sched_yield();
    }

    void await(ucs_status_ptr_t request) {
        ucs_status_t status = UCS_PTR_STATUS(request);
        if (UCS_PTR_IS_PTR(request)) {
            while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS &&
                   endpoint_.status() == UCS_OK)
                poll();
            ucp_request_free(request);
        }
        if (status != UCS_OK)
            throw ucs::Error(UCS_ERR_IO_ERROR, "a message failed with \"{}\"",
                             ucs_status_string(status < 0 ? status : endpoint_.status()));
    }

    /// Times a ping-pong. A message's first word says whether another round trip follows. The first
    /// round trip is not timed.
    double seconds_per_message(std::size_t words) {
        const ucp_request_param_t plain{};
        const std::size_t size = words * sizeof(std::uint64_t);
        out_.resize(words);
        in_.assign(words, 0);
        std::iota(out_.begin(), out_.end(), 1);
        ucs::Time start = ucs::now();
        int trips = -1;
        for (; trips < 1 || out_[0] != 0; ++trips) {
            if (trips == 0)
                start = ucs::now();
            if (leads_) {
                out_[0] = trips < 1 || ucs::now() - start < measuring_time ? 1 : 0;
                await(ucp_tag_send_nbx(endpoint_.handle(), out_.data(), size, 0, &plain));
            }
            await(ucp_tag_recv_nbx(worker_.handle(), in_.data(), size, 0, 0, &plain));
            if (!leads_) {
                out_[0] = in_[0];
                await(ucp_tag_send_nbx(endpoint_.handle(), out_.data(), size, 0, &plain));
            }
        }
        const std::chrono::duration<double> time = ucs::now() - start;
        if (in_ != out_)
            throw ucs::Error(UCS_ERR_IO_ERROR, "a message of {} bytes arrived changed", size);
        return time.count() / trips / 2;
    }

    std::vector<std::uint64_t> out_; // Both outlive what the worker has in flight.
    std::vector<std::uint64_t> in_;
    ucp::Context context_;
    ucp::Worker worker_{context_, {}};
    int socket_;
    bool leads_;
    unsigned idle_polls_ = 0;
    ucp::Endpoint& endpoint_;
};

} // namespace

Json run_trial(const ucs::config::Source& source, const std::string& label, int socket,
               bool leads) {
    return Trial(source, label, socket, leads).run();
}

} // namespace weft::info
