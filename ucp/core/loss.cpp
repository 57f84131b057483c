#include "ucp/core/loss.hpp"

#include "ucp/core/worker_core.hpp"

#include <cstdio>
#include <cstdlib>

namespace weft::ucp::loss {

namespace {

[[noreturn]] void end_process(const char* what, std::string_view whom, Status status) noexcept {
    WEFT_LOG(
        fatal,
        "{}{} failed with \"{}\". The program has asked for no error handling and would go on "
        "without that data, so this process ends; see the other processes' output for the cause",
        what, whom, ucs_status_string(status));
    // Exit handlers could call back into this worker, or wait for the peer.
    std::fflush(stdout);
    std::_Exit(EXIT_FAILURE);
}

bool is_heard(const Request& request, StatusChecks checks) noexcept {
    const bool has_callback = request.callback.shape != Callback::Shape::none;
    switch (checks) {
    case StatusChecks::error_handling: return true;
    // A flush reports on sends and one-sided operations that the client has let go of.
    case StatusChecks::all:
        return has_callback || !request.released || request.stake != Stake::receive;
    case StatusChecks::polled: return !has_callback && !request.released;
    case StatusChecks::none: break;
    }
    return false;
}

} // namespace

void check_request(const Request& request, Status status) noexcept {
    // Every client knows these two, which the program itself brings about.
    if (status == UCS_ERR_CANCELED || status == UCS_ERR_MESSAGE_TRUNCATED ||
        request.stake >= Stake::detached_send ||
        is_heard(request, request.pool->worker().status_checks))
        return;
    if (request.peer == nullptr)
        end_process("a transfer", "", status);
    end_process(request.stake == Stake::receive ? "a receive from " : "a transfer with ",
                request.peer->describe(), status);
}

void check_peer(const Peer& peer) noexcept {
    const Status status = peer.status();
    // One that has gone or fallen silent may be of another job, which this one has parted from.
    const bool has_gone = status == UCS_ERR_CONNECTION_RESET || status == UCS_ERR_CANCELED ||
                          status == UCS_ERR_ENDPOINT_TIMEOUT;
    if (peer.worker().status_checks >= StatusChecks::polled && !has_gone)
        end_process("the connection to ", peer.describe(), status);
}

Status report_to_flush(const WorkerCore& worker, Status& unreported) noexcept {
    // Open MPI 5 drops the status of some flushes, so each of its flushes gets the error.
    return worker.status_checks >= StatusChecks::polled ? unreported
                                                        : std::exchange(unreported, UCS_OK);
}

void check_refusal(const WorkerCore& worker, Status status, StatusChecks dropped_from) noexcept {
    if (worker.status_checks >= dropped_from && status != UCS_ERR_NO_RESOURCE)
        end_process("a put, get or atomic", "", status);
}

} // namespace weft::ucp::loss
