#pragma once

#include <ucp/api/ucp.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace weft::ucp {

/// Which statuses of failed sends, receives, puts, gets and atomics a client passes on to its
/// program. Each value passes on fewer than the one before.
enum class StatusChecks : std::uint8_t {
    error_handling, ///< It has asked for error handling, and is told of each peer's failure.
    all,            ///< any that it is given
    polled,         ///< what a call returns or a request shows, but not what a callback is given
    none,
};

/// Where an MPI library keeps the parts of its envelope in a tag.
struct TagLayout {
    struct Field {
        unsigned shift = 0;
        unsigned bits = 0; ///< zero if the client is no MPI library
    };

    Field tag;
    Field source;
    Field communicator;
};

/// What depends on which client is calling.
struct ClientTraits {
    StatusChecks status_checks = StatusChecks::all;

    /// MPI lets no program touch the target of a put before the put is flushed.
    bool tolerates_repeated_puts = false;
    TagLayout tags{};

    /// The client looks at the request of each get, so none ends inside its call.
    bool queries_gets = false;

    /// The client may sleep on a worker that has nothing left to do, so it is woken this often.
    std::optional<std::chrono::seconds> longest_sleep;
};

/// Tells the client by how it starts UCP. `prefix` is the one that it has read its configuration
/// with.
ClientTraits traits_of(std::string_view prefix, const ucp_params_t& params) noexcept;

/// The client's estimate, or else its launcher's word, or else one.
std::size_t processes_on_host(const ucp_params_t& params) noexcept;

} // namespace weft::ucp
