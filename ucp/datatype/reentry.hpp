#pragma once

#include <utility>

namespace weft::ucp {

/// What a client's callback has interrupted in a worker, and so what its own calls must leave
/// alone.
struct Reentry {
    bool blocks_progress = false; ///< progress or a datatype's function is on the stack
    bool in_datatype = false;     ///< an operation is half way through a step, and must not end
};

/// The span of a call to a function of a generic datatype. `state` is null if no worker is
/// involved.
class DatatypeCall {
public:
    explicit DatatypeCall(Reentry* state) noexcept : state_(state) {
        if (state_ != nullptr)
            before_ = std::exchange(*state_, {.blocks_progress = true, .in_datatype = true});
    }
    ~DatatypeCall() {
        if (state_ != nullptr)
            *state_ = before_;
    }
    DatatypeCall(const DatatypeCall&) = delete;
    DatatypeCall& operator=(const DatatypeCall&) = delete;

private:
    Reentry* state_;
    Reentry before_;
};

} // namespace weft::ucp
