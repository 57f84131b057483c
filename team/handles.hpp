#pragma once

#include "ucs/bytes.hpp"
#include "ucs/error.hpp"

#include <weft/runtime.h>

#include <array>
#include <memory>
#include <vector>

/// Owners of UCP's handles, and the calls that make them. All that can fail throw `ucs::Error`.
namespace weft::team {

using ucs::Status;

/// A UCP call has failed and has logged why, so the team's API logs nothing more.
class UcpError : public ucs::Error {
public:
    explicit UcpError(Status status) : Error(status, "{}", ucs_status_string(status)) {}
};

inline void check(Status status) {
    if (status != UCS_OK)
        throw UcpError(status);
}

template <auto Release>
struct Releaser {
    void operator()(auto* handle) const noexcept { Release(handle); }
};

template <class Handle, auto Release>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Releaser<Release>>;

using OwnedConfig = Owned<ucp_config_t*, ucp_config_release>;
using OwnedContext = Owned<ucp_context_h, ucp_cleanup>;
using OwnedWorker = Owned<ucp_worker_h, ucp_worker_destroy>;
using OwnedKey = Owned<ucp_rkey_h, ucp_rkey_destroy>;

/// Frees the request that a posting call has returned, if any. The operation goes on.
inline void free_request(ucs_status_ptr_t posted) noexcept {
    if (UCS_PTR_IS_PTR(posted))
        ucp_request_free(posted);
}

std::vector<std::byte> address_of_worker(ucp_worker_h worker);

/// A worker address that came from another process. It is padded with zeros, since UCP reads it
/// without a length.
class PaddedAddress {
public:
    explicit PaddedAddress(ucs::Bytes address) noexcept;

    ucp_address_t* get() noexcept { return reinterpret_cast<ucp_address_t*>(bytes_.data()); }
    std::uint64_t worker_id();

private:
    std::array<std::byte, WEFT_MAX_ADDRESS_SIZE> bytes_{};
};

/// A remote key on the wire, padded with zeros for the same reason.
using PackedKey = std::array<std::byte, WEFT_MAX_RKEY_SIZE>;

/// Memory that is mapped in a context, which must outlive it.
class MappedMemory {
public:
    /// Allocates if `address` is null. `protection` has `UCP_MEM_MAP_PROT_` bits.
    MappedMemory(ucp_context_h context, void* address, std::size_t size, unsigned protection);
    ~MappedMemory();
    MappedMemory(const MappedMemory&) = delete;
    MappedMemory& operator=(const MappedMemory&) = delete;

    void* address() const;
    PackedKey key() const;
    bool is_shared() const noexcept { return weft_mem_is_shared(handle_) != 0; }

private:
    ucp_context_h context_;
    ucp_mem_h handle_ = nullptr;
};

} // namespace weft::team
