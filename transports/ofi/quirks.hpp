#pragma once

#include "transports/ofi/environment.hpp"
#include "transports/ofi/providers.hpp"
#include "transports/ofi/wire.hpp"
#include "ucs/bytes.hpp"

#include <rdma/fi_endpoint.h>

#include <optional>

/// What the providers of real fabrics need beyond what their `fi_info` says. The numbers are those
/// of `fi_ext.h` and `fi_cxi_ext.h`, which older releases lack.
namespace weft::ofi::quirks {

/// Throws `ucs::Error` for a provider that would fail later, or crash as it opens.
inline void check_usable(const Offer& offer) {
    if (offer.core() != "opx")
        return;
    if (fi().version() < FI_VERSION(1, 16))
        throw ucs::Error(UCS_ERR_NO_DEVICE,
                         "this release reaches one peer only; install libfabric 1.16 or later");
    if (fi().version() >= FI_VERSION(1, 18) && std::getenv("FI_MR_CACHE_MONITOR") == nullptr &&
        !allows_userfaultfd())
        throw ucs::Error(UCS_ERR_NO_DEVICE,
                         "it needs a memory monitor, and userfaultfd is denied; allow that, or set "
                         "FI_MR_CACHE_MONITOR=memhooks");
}

/// To hold while a domain or an endpoint is opened, as these two providers read variables then.
inline std::optional<ProviderDefaults> defaults_for_opening(const Offer& offer) {
    if (offer.core() == "verbs" || offer.core() == "opx")
        return std::optional<ProviderDefaults>(std::in_place);
    return std::nullopt;
}

/// Whether the name of an endpoint is the address of a listening TCP socket.
inline bool listens_on_tcp(const Offer& offer) noexcept {
    return offer.core() == "tcp" || offer.core() == "net" || offer.core() == "sockets";
}

inline bool uses_sockets(const Offer& offer) noexcept {
    return listens_on_tcp(offer) || offer.core() == "udp";
}

/// What peers may be given keys to. A key can be used just after it was closed, and the memory's
/// owner has to survive that.
enum class Keys {
    none,
    exposures, ///< and only where `has_safe_reads`
    all,
};

/// Makes a new domain's keys safe, as far as they can be.
inline Keys secure_keys(const Offer& offer, fid_domain& domain) noexcept {
    // `opx` crashes the target of a closed key, and doesn't lock its table of keys.
    if (offer.core() == "opx")
        return Keys::none;
    // `efa` crashes it too in what it emulates: all atomics and, on some devices, writes.
    if (offer.core() == "efa")
        return Keys::exposures;
    if (offer.core() != "cxi" || (offer.info->domain_attr->mr_mode & FI_MR_PROV_KEY) == 0)
        return Keys::all;
    // A cached key opens all registered memory for good, and an optimized one is soon used again.
    constexpr int set_optimized_mrs = -(0xccc << 16) + 5;
    constexpr int set_prov_key_cache = -(0xccc << 16) + 7;
    bool wanted = false;
    return fi_control(&domain.fid, set_prov_key_cache, &wanted) == 0 &&
                   fi_control(&domain.fid, set_optimized_mrs, &wanted) == 0
               ? Keys::all
               : Keys::none;
}

/// Whether a read of a closed key leaves its target unharmed. On `efa` that holds only if the
/// device does the reads, on both sides.
inline bool has_safe_reads(const Offer& offer, fid_ep& endpoint) noexcept {
    constexpr int emulated_read = -(0xefa << 16) + 1;
    bool emulated = true;
    std::size_t size = sizeof emulated;
    return offer.core() != "efa" ||
           (fi_getopt(&endpoint.fid, FI_OPT_ENDPOINT, emulated_read, &emulated, &size) == 0 &&
            !emulated);
}

/// Peers need the same length, whatever their release.
inline std::size_t longest_datagram(const Offer& offer) noexcept {
    // `efa` before 2.3.1 reports a failure once for each packet, so a frame has to fit one.
    if (offer.core() == "efa")
        return 8 * ucs::KiB;
    // `shm` takes a system call for each longer message.
    if (offer.is_shared_memory())
        return 4 * ucs::KiB;
    // These pay for each message, and send any length eagerly.
    if (offer.provider() == "net" || offer.provider() == "tcp" || offer.provider() == "udp;ofi_rxd")
        return 32 * ucs::KiB + datagram_overhead;
    // With the provider's own header it stays under 16 KiB, up to which the others send eagerly.
    return 16 * ucs::KiB - 128;
}

/// From this size, a read repays registering its buffers, and over sockets its three more trips
/// through the kernel. `efa` starts to read its own messages at 1 MiB
/// (`FI_EFA_INTER_MIN_READ_MESSAGE_SIZE`).
inline std::size_t least_read(const Offer& offer) noexcept {
    if (offer.core() == "efa")
        return ucs::MiB;
    if (offer.is_shared_memory())
        return 16 * ucs::KiB;
    return uses_sockets(offer) ? 256 * ucs::KiB : 64 * ucs::KiB;
}

/// Without an event queue, `efa` aborts when it can't answer a peer.
inline bool needs_event_queue(const Offer& offer) noexcept {
    return offer.core() == "efa";
}

/// Without `FI_CXI_CNTR_CACHED`, each read of a counter waits for the device. Before 2.0 it
/// doesn't, and the flag is refused.
inline std::uint64_t counter_flags(const Offer& offer) noexcept {
    return offer.core() == "cxi" ? std::uint64_t{1} << 32 : 0;
}

} // namespace weft::ofi::quirks
