#pragma once

#include "tools/perftest/memory.hpp"
#include "tools/perftest/session.hpp"

namespace weft::perftest {

/// Owns the mapping that the other side accesses, and the key to the other side's. Both sides
/// construct one at the same time.
class Target {
public:
    /// With `library_memory`, the library allocates the memory if that is the host's.
    Target(Session& session, std::size_t size, bool library_memory);

    const Memory& memory() const noexcept { return memory_; }
    ucp_rkey_h key() const noexcept { return key_.get(); }
    std::uint64_t remote_address = 0;

private:
    struct Unmap {
        void operator()(ucp_mem_h mapping) const noexcept { ucp_mem_unmap(context, mapping); }
        ucp_context_h context;
    };

    Memory memory_{std::span<std::byte>()};
    std::unique_ptr<ucp_mem, Unmap> mapping_;
    std::unique_ptr<ucp_rkey, decltype(&ucp_rkey_destroy)> key_{nullptr, ucp_rkey_destroy};
};

} // namespace weft::perftest
