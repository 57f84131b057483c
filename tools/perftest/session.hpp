#pragma once

#include "tools/perftest/control.hpp"

#include <ucp/api/ucp.h>

namespace weft::perftest {

void require_ok(ucs_status_t status, const char* what);

/// One side's worker, with its endpoint to the other side.
class Session {
public:
    Session(const Control& socket, const Job& agreed, const std::string& devices);

    ucp_context_h context() const noexcept { return context_.get(); }
    ucp_worker_h worker() const noexcept { return worker_.get(); }
    ucp_ep_h endpoint() const noexcept { return endpoint_; }

    /// The endpoint's transports, as the library names them. Empty if the library doesn't report
    /// them.
    std::string transports() const;

    /// Progresses the worker until the condition holds. Throws if the other side ends meanwhile.
    template <class Condition>
    void poll_until(Condition&& condition) {
        while (!condition())
            if (ucp_worker_progress(worker()) == 0 && ++idle_polls_ % idle_polls_per_check == 0)
                check_peer_and_yield();
    }

    /// Waits for whatever a call has returned, and frees it.
    void finish(ucs_status_ptr_t request, const char* what);

    /// `Control::receive`, with progress meanwhile.
    Json receive();

    /// Sends a message and returns the other side's.
    Json exchange(const Json& ours);

    /// Waits for the other side; nothing may be in flight. It does not progress the worker, or the
    /// first messages of a side that has started already would be queued as unexpected.
    void barrier();

    /// Closes the endpoint. Both sides call it once they have nothing in flight.
    void close();

    const Control& control;
    const Job job;

private:
    static constexpr unsigned idle_polls_per_check = 1 << 14;

    void check_peer_and_yield() const;

    std::unique_ptr<ucp_context, decltype(&ucp_cleanup)> context_{nullptr, ucp_cleanup};
    std::unique_ptr<ucp_worker, decltype(&ucp_worker_destroy)> worker_{nullptr, ucp_worker_destroy};
    ucp_ep_h endpoint_ = nullptr;
    unsigned idle_polls_ = 0;
};

/// Owns the mapping that the other side accesses, and the key to the other side's. Both sides
/// construct one at the same time.
class Target {
public:
    /// Without `memory`, the library allocates it.
    Target(Session& session, void* memory, std::size_t size);

    std::byte* data = nullptr;
    std::uint64_t remote_address = 0;
    ucp_rkey_h key() const noexcept { return key_.get(); }

private:
    struct Unmap {
        void operator()(ucp_mem_h mapping) const noexcept { ucp_mem_unmap(context, mapping); }
        ucp_context_h context;
    };

    std::unique_ptr<ucp_mem, Unmap> mapping_;
    std::unique_ptr<ucp_rkey, decltype(&ucp_rkey_destroy)> key_{nullptr, ucp_rkey_destroy};
};

} // namespace weft::perftest
