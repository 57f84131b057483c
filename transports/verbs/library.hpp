#pragma once

#include "transports/verbs/module.h"
#include "ucs/host.hpp"

#include <memory>

namespace weft::verbs {

/// Loads the module, for good. Throws `ucs::Error`.
void load_library();

/// libibverbs, once it has been loaded.
const weft_verbs& ibv() noexcept;

template <auto Destroy>
struct Destroyer {
    template <class Object>
    void operator()(Object* object) const noexcept {
        (ibv().*Destroy)(object);
    }
};

struct WindowDestroyer {
    void operator()(ibv_mw* window) const noexcept { ibv_dealloc_mw(window); }
};

using ContextHandle = std::unique_ptr<ibv_context, Destroyer<&weft_verbs::close_device>>;
using PdHandle = std::unique_ptr<ibv_pd, Destroyer<&weft_verbs::dealloc_pd>>;
using MrHandle = std::unique_ptr<ibv_mr, Destroyer<&weft_verbs::dereg_mr>>;
using MwHandle = std::unique_ptr<ibv_mw, WindowDestroyer>;
using AhHandle = std::unique_ptr<ibv_ah, Destroyer<&weft_verbs::destroy_ah>>;
using CqHandle = std::unique_ptr<ibv_cq, Destroyer<&weft_verbs::destroy_cq>>;
using QpHandle = std::unique_ptr<ibv_qp, Destroyer<&weft_verbs::destroy_qp>>;
using SrqHandle = std::unique_ptr<ibv_srq, Destroyer<&weft_verbs::destroy_srq>>;
using EventsHandle =
    std::unique_ptr<ibv_comp_channel, Destroyer<&weft_verbs::destroy_comp_channel>>;

/// The error for a call that has failed, naming the limit that is the likely cause.
ucs::Error call_error(const char* call, int error);

/// Takes what a call has just made, or throws that error.
template <class Handle>
Handle checked(const char* call, typename Handle::pointer object) {
    if (object == nullptr)
        throw call_error(call, errno);
    return Handle(object);
}

/// The same for a call that returns an `errno`.
inline void check(const char* call, int error) {
    if (error != 0)
        throw call_error(call, error);
}

/// Makes a descriptor of events safe to read without cause. Throws `ucs::Error`.
void never_block_on(int fd);

} // namespace weft::verbs
