#include "tests/protocol/support/link.hpp"

#include <sched.h>

#include <algorithm>

namespace weft::test {

bool Driver::step() const {
    unsigned events = 0;
    for (const Worker* worker : workers_)
        if (worker->alive())
            events += ucp_worker_progress(*worker);
    return events > 0;
}

void Driver::until(const std::function<bool()>& condition, const char* file, int line) const {
    const auto deadline = std::chrono::steady_clock::now() + time_limit;
    for (unsigned idle_steps = 0; !condition();) {
        expect(std::chrono::steady_clock::now() < deadline, "this wait to end", file, line);
        if (!step() && ++idle_steps % 256 == 0)
            ::sched_yield(); // The peer may be waiting for this CPU.
    }
}

void Driver::settle() const {
    const auto deadline = std::chrono::steady_clock::now() + time_limit;
    auto now = std::chrono::steady_clock::now();
    auto last_event = now;
    for (int idle_steps = 0; idle_steps < 200 || now - last_event < quiet_time; ++idle_steps) {
        expect(now < deadline, "progress to run out of work");
        now = std::chrono::steady_clock::now();
        if (step()) {
            idle_steps = 0;
            last_event = std::chrono::steady_clock::now();
        }
    }
}

ucs_status_t Driver::finish(const Operation& operation, const char* file, int line) const {
    until([&] { return operation.done(); }, file, line);
    return operation.status();
}

ucs_status_t Driver::finish(const Operations& operations, const char* file, int line) const {
    ucs_status_t first_error = UCS_OK;
    for (const Operation& operation : operations) {
        const ucs_status_t status = finish(operation, file, line);
        if (first_error == UCS_OK)
            first_error = status;
    }
    return first_error;
}

ucs_status_t Driver::finish(ucs_status_ptr_t result, const char* file, int line) const {
    if (!UCS_PTR_IS_PTR(result))
        return UCS_PTR_STATUS(result);
    until([&] { return ucp_request_is_completed(result) != 0; }, file, line);
    const ucs_status_t status = ucp_request_check_status(result);
    ucp_request_free(result);
    return status;
}

Link::Link(const Variant& variant, const Params& params)
    : Driver({}), context(variant.settings, params.context, params.prefix),
      sender(context, params.worker),
      receiver(variant.to_self ? sender : other_.emplace(context, params.worker)),
      endpoint(sender, receiver.address(), params.errors) {
    Driver::operator=(variant.to_self ? Driver{&sender} : Driver{&sender, &receiver});
    if (!variant.is_network())
        return;
    quiet_time = std::chrono::milliseconds(variant.is_rdma() ? 60 : 5);
    expect(carries(0), "a connection");
}

void Link::await_arrival(ucp_tag_t tag) const {
    until([&] { return probe(receiver, tag).has_value(); });
}

bool Link::carries(std::size_t size) const {
    constexpr ucp_tag_t tag = 0xc4ec'c4ec'c4ec'c4ec;
    const Buffer out = Buffer::pattern(size, size);
    const Buffer in = Buffer::blank(size);
    const Operation receiving = receive(receiver, in, tag);
    const Operation sending = send(endpoint, out, tag);
    return finish(sending) == UCS_OK && finish(receiving) == UCS_OK && receiving.length() == size &&
           in.holds(size);
}

bool Link::works() const {
    return std::ranges::all_of(typical_sizes, [&](std::size_t size) { return carries(size); });
}

Operations congest(const Endpoint& endpoint, const Buffer& message, std::size_t count) {
    Operations sends;
    for (std::size_t waiting = 0; waiting < count;) {
        expect(sends.size() < 100'000, "the transport to fill up");
        waiting = sends.emplace_back(send(endpoint, message, 0)).done() ? 0 : waiting + 1;
    }
    return sends;
}

} // namespace weft::test
