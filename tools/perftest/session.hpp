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

    /// As the library names them. Empty if it doesn't.
    std::string transports() const;

    /// Throws if the other side ends meanwhile.
    template <class Condition>
    void poll_until(Condition&& condition) {
        while (!condition())
            if (ucp_worker_progress(worker()) == 0 && ++idle_polls_ % idle_polls_per_look == 0)
                look_around();
    }

    /// Waits for whatever a call has returned, and frees it.
    void finish(ucs_status_ptr_t request, const char* what);

    /// `Control::hear`, with progress meanwhile.
    Json hear();

    /// Each side gets what the other has given.
    Json exchange(const Json& ours);

    /// Waits for the other side, with nothing in flight. It makes no progress, which would take
    /// the messages of a side that has started as unexpected ones.
    void line_up();

    /// Both sides call it, once they have nothing in flight.
    void close();

    const Control& control;
    const Job job;

private:
    static constexpr unsigned idle_polls_per_look = 1 << 14;

    void look_around() const;

    std::unique_ptr<ucp_context, decltype(&ucp_cleanup)> context_{nullptr, ucp_cleanup};
    std::unique_ptr<ucp_worker, decltype(&ucp_worker_destroy)> worker_{nullptr, ucp_worker_destroy};
    ucp_ep_h endpoint_ = nullptr;
    unsigned idle_polls_ = 0;
};

/// Memory that the other side accesses, and the key to the other side's. Both sides make one at
/// once.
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
