#pragma once

#include <cstddef>
#include <cstdint>

/// Everything that Weft does only because a client relies on it, beyond what UCP documents. Each
/// row gives its reason, from the client's source. The rows are harmless to other clients, so they
/// hold for all. identify.hpp has what depends on which client is calling.
namespace weft::ucp::quirks {

/// MPICH copies this much of an address whatever its length, and accepts no more.
constexpr std::size_t address_size = 4096;

/// Open MPI's dynamic windows have room for a key of this size.
constexpr std::size_t max_key_size = 1024;

/// MPICH leaks a datatype whose handle is negative as an `int`, so this bit of a handle is zero.
constexpr unsigned datatype_handle_zero_bit = 31;

/// MPICH 5 links a receive from MPI_ANY_SOURCE to its MPI request only after the posting call, and
/// hangs if the callback has run by then. So a receive with one of its two masks for that, with a
/// tag and without, takes its message only in the next progress.
constexpr bool defers_match(std::uint64_t tag_mask) noexcept {
    return tag_mask == 0xffff'0000'ffff'ffff || tag_mask == 0xffff'0000'e000'0000;
}

/// MPICH 4 waits for a count of active messages to equal a group's size, and hangs if one progress
/// takes it past that. So one progress gives handlers of the older API the messages of one peer.
constexpr bool legacy_handlers_take_turns = true;

/// UCP asks for a fence between a get and a write to the same bytes, but Open MPI 4's
/// `MPI_Get_accumulate` has none. So Weft adds that fence.
constexpr bool writes_wait_for_gets = true;

/// To cancel a send that it keeps to itself, MPICH 5 passes a pointer that is no request. So
/// `ucp_request_cancel` ignores what does not name the worker's pool.
constexpr bool cancels_foreign_pointers = true;

/// Open MPI 5 gives its network-only address to a job that it spawns, even on the same host. So a
/// worker with no network puts its ports for this host into that address.
constexpr bool network_address_is_never_empty = true;

/// UCXX looks for the first three of these words in the description of a stream receive, which has
/// no protocol of its own. By then another thread may have ended the receive.
constexpr const char* no_protocol_remark = "no debug info on its protocol";

} // namespace weft::ucp::quirks
