#pragma once

#include "transports/ofi/quirks.hpp"
#include "transports/ofi/wire.hpp"
#include "ucs/net/socket_address.hpp"
#include "uct/port.hpp"

#include <rdma/fi_domain.h>

namespace weft::ofi {

/// One open domain of a provider, and what the provider asks of its users. Any thread may use it.
class Fabric {
public:
    /// Throws `ucs::Error`.
    Fabric(const Offer& offered, Settings settings);

    const Offer& offer() const noexcept { return offer_; }
    const fi_info& info() const noexcept { return *offer_.info; }
    const Settings& settings() const noexcept { return settings_; }
    const uct::Attributes& attributes() const noexcept { return attributes_; }
    fid_fabric* fabric() const noexcept { return fabric_.get(); }
    fid_domain* domain() const noexcept { return domain_.get(); }

    /// Whether it has any of these `FI_MR_` bits.
    bool demands(int modes) const noexcept { return (info().domain_attr->mr_mode & modes) != 0; }

    /// Whether registering locks pages, and so is slow and counts against `ulimit -l`.
    bool pins_pages() const noexcept { return demands(FI_MR_LOCAL | FI_MR_ALLOCATED); }

    quirks::Keys keys() const noexcept { return keys_; }
    std::size_t inject_size() const noexcept { return inject_size_; }
    std::size_t frame_size() const noexcept { return attributes_.max_payload + datagram_overhead; }

    /// A key to ask for, where the provider doesn't choose them.
    std::uint64_t next_key() const noexcept;

    /// Without the port's id and name.
    const PortAddress& address() const noexcept { return address_; }
    uct::Reach reach(const Remote& remote) const noexcept;

    /// Where the endpoint of that name listens, if the provider runs over TCP.
    std::optional<ucs::net::SocketAddress> listener_of(std::string_view name) const noexcept;

    /// The provider's name for an endpoint, for people.
    std::string describe(std::string_view name) const;

    mutable std::atomic<std::uint64_t> cache_hits = 0;
    mutable std::atomic<std::uint64_t> cache_misses = 0;
    mutable std::atomic<std::uint64_t> counted_writes = 0;

private:
    bool has_atomics() const noexcept;
    bool has_socket_addresses() const noexcept;
    bool is_on_host() const noexcept;
    double latency() const noexcept;

    Offer offer_;
    Settings settings_;
    Handle<fid_fabric> fabric_;
    Handle<fid_domain> domain_;
    quirks::Keys keys_;
    std::size_t inject_size_;
    PortAddress address_{};
    uct::Attributes attributes_;
    mutable std::atomic<std::uint64_t> last_key_;
};

/// Nothing if it is malformed. Throws `std::bad_alloc`.
std::optional<Remote> read_remote(ucs::Bytes address);

} // namespace weft::ofi
