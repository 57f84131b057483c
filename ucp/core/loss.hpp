#pragma once

#include "ucp/clients/identify.hpp"
#include "ucs/error.hpp"

namespace weft::ucp {

class Peer;
class WorkerCore;
struct Request;

/// A program must not go on with missing data. Each check ends the process, with one message, if
/// a failure would not reach the program.
namespace loss {

/// For a request that is about to be announced with an error.
[[gnu::cold]] void check_request(const Request& request, ucs::Status status) noexcept;

/// For a peer that has failed. Unless it has merely gone, it may have sent what never arrives.
[[gnu::cold]] void check_peer(const Peer& peer) noexcept;

/// Gives a flush the error of operations that had no request to report it through.
ucs::Status report_to_flush(const WorkerCore& worker, ucs::Status& unreported) noexcept;

/// For a call's error, which clients from `dropped_from` on don't look at.
[[gnu::cold]] void check_refusal(const WorkerCore& worker, ucs::Status status,
                                 StatusChecks dropped_from) noexcept;

/// For what a put or a get returns, which is passed through.
inline ucs_status_ptr_t check_copy(const WorkerCore& worker, ucs_status_ptr_t result) noexcept {
    if (UCS_PTR_IS_ERR(result)) [[unlikely]]
        check_refusal(worker, UCS_PTR_RAW_STATUS(result), StatusChecks::none);
    return result;
}

/// The same for an atomic. Open MPI 4 takes its errors for success too, and MPICH has none.
inline ucs_status_ptr_t check_atomic(const WorkerCore& worker, ucs_status_ptr_t result) noexcept {
    if (UCS_PTR_IS_ERR(result)) [[unlikely]]
        check_refusal(worker, UCS_PTR_RAW_STATUS(result), StatusChecks::polled);
    return result;
}

} // namespace loss

} // namespace weft::ucp
