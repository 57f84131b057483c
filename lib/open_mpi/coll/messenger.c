#include "module.h"

#include <ompi/mca/coll/base/coll_tags.h>
#include <ompi/mca/pml/pml.h>
#include <ompi/request/request.h>
#include <opal/runtime/opal_progress.h>

#include <weft/runtime.h>

/* Open MPI's own algorithms for the reductions that it keeps use neither of these. */
enum { TAG = MCA_COLL_BASE_TAG_BARRIER, REVOCATION_TAG = MCA_COLL_BASE_TAG_GATHERV };

static ucs_status_ptr_t post_send(void* module, uint32_t rank, const void* data, size_t size) {
    ompi_request_t* request = NULL;
    const int error =
        MCA_PML_CALL(isend(data, size, MPI_BYTE, (int)rank, TAG, MCA_PML_BASE_SEND_STANDARD,
                           ((Module*)module)->comm, &request));
    return error == OMPI_SUCCESS ? request : UCS_STATUS_PTR(UCS_ERR_IO_ERROR);
}

static ucs_status_ptr_t post_receive(void* module, uint32_t rank, void* data, size_t capacity) {
    ompi_request_t* request = NULL;
    const int error = MCA_PML_CALL(
        irecv(data, capacity, MPI_BYTE, (int)rank, TAG, ((Module*)module)->comm, &request));
    return error == OMPI_SUCCESS ? request : UCS_STATUS_PTR(UCS_ERR_IO_ERROR);
}

static ucs_status_t test_request(void* module, void* handle) {
    (void)module;
    ompi_request_t* request = handle;
    if (!REQUEST_COMPLETE(request))
        return UCS_INPROGRESS;
    opal_atomic_rmb();
    const int error = request->req_status.MPI_ERROR;
    ompi_request_free(&request);
    return error == MPI_SUCCESS        ? UCS_OK
           : error == MPI_ERR_TRUNCATE ? UCS_ERR_MESSAGE_TRUNCATED
                                       : UCS_ERR_IO_ERROR;
}

/* On the UCX layer, a request that has not ended is UCP's own. Open MPI itself can't cancel a send.
 */
static void cancel_request(void* module, void* request) {
    (void)module;
    if (!REQUEST_COMPLETE((ompi_request_t*)request))
        weft_request_abort(request);
}

static ucs_status_t check_process(Comm* comm, uint32_t rank) {
    ompi_proc_t* process = ompi_comm_peer_lookup(comm, (int)rank);
    void** endpoint = &process->proc_endpoints[OMPI_PROC_ENDPOINT_TAG_PML];
    if (*endpoint == NULL && MCA_PML_CALL(add_procs(&process, 1)) != OMPI_SUCCESS)
        return UCS_ERR_UNREACHABLE;
    return weft_ep_check(*endpoint);
}

static ucs_status_t check_rank(void* module, uint32_t rank) {
    Comm* comm = ((Module*)module)->comm;
    int is_revoked = 0;
    MCA_PML_CALL(iprobe(MPI_ANY_SOURCE, REVOCATION_TAG, comm, &is_revoked, MPI_STATUS_IGNORE));
    return is_revoked ? UCS_ERR_CONNECTION_RESET : check_process(comm, rank);
}

static void revoke_communicator(void* module, ucs_status_t status) {
    (void)status;
    Comm* comm = ((Module*)module)->comm;
    for (int rank = 0; rank < ompi_comm_size(comm); ++rank) {
        ompi_request_t* request = NULL;
        if (check_process(comm, rank) == UCS_OK &&
            MCA_PML_CALL(isend(NULL, 0, MPI_BYTE, rank, REVOCATION_TAG, MCA_PML_BASE_SEND_STANDARD,
                               comm, &request)) == OMPI_SUCCESS)
            ompi_request_free(&request);
    }
}

static void poll_all(void* module) {
    (void)module;
    opal_progress();
}

const weft_messenger_t pml_messenger = {.send = post_send,
                                        .receive = post_receive,
                                        .test = test_request,
                                        .cancel = cancel_request,
                                        .progress = poll_all,
                                        .check = check_rank,
                                        .revoke = revoke_communicator};
