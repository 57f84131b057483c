#pragma once

#include "tests/protocol/support/operation.hpp"

#include <functional>
#include <optional>
#include <vector>

namespace weft::test {

/// Makes progress on some workers in turn, passing over those that have been destroyed.
class Driver {
public:
    Driver(std::initializer_list<const Worker*> workers) : workers_(workers) {}

    /// One progress call on each worker. Returns whether anything happened.
    bool step() const;
    /// Throws when the time limit passes.
    void until(const std::function<bool()>& condition, const char* file = __builtin_FILE(),
               int line = __builtin_LINE()) const;
    /// Goes on until nothing has happened for many steps, to show that something does not happen.
    void settle() const;

    ucs_status_t finish(const Operation& operation, const char* file = __builtin_FILE(),
                        int line = __builtin_LINE()) const;
    /// Returns the first error, if there is any.
    ucs_status_t finish(const Operations& operations, const char* file = __builtin_FILE(),
                        int line = __builtin_LINE()) const;
    /// Waits for whatever a call returned, and frees it.
    ucs_status_t finish(ucs_status_ptr_t result, const char* file = __builtin_FILE(),
                        int line = __builtin_LINE()) const;

protected:
    /// How long nothing must have happened for, besides.
    std::chrono::milliseconds quiet_time{};

private:
    std::vector<const Worker*> workers_;
};

/// A sender with an endpoint to a receiver in the same process, and a driver for both. Over a
/// network it starts out connected.
class Link : public Driver {
public:
    struct Params {
        ucp_params_t context = context_params();
        ucp_worker_params_t worker{};
        ucp_err_handling_mode_t errors = UCP_ERR_HANDLING_MODE_NONE;
        const char* prefix = nullptr; ///< of the configuration
    };

    explicit Link(const Variant& variant = {}) : Link(variant, Params()) {}
    Link(const Variant& variant, const Params& params);

    /// Waits until a message with this tag can be probed.
    void await_arrival(ucp_tag_t tag) const;
    /// Passes one message and returns whether it came intact. After that the link is connected.
    bool carries(std::size_t size) const;
    /// Whether it carries a message of each protocol.
    bool works() const;

    Context context;
    Worker sender;

private:
    std::optional<Worker> other_;

public:
    /// The sender itself in a variant that is `to_self`.
    Worker& receiver;
    Endpoint endpoint;
};

/// Sends `message` with tag 0 until `count` sends are waiting for room in the transport.
Operations congest(const Endpoint& endpoint, const Buffer& message, std::size_t count = 8);

} // namespace weft::test
