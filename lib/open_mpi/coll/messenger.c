#include "module.h"

#include <ompi/mca/coll/base/coll_tags.h>
#include <ompi/mca/pml/pml.h>
#include <ompi/request/request.h>
#include <opal/runtime/opal_progress.h>

/* No other component runs a barrier on a communicator that has this one. */
enum { TAG = MCA_COLL_BASE_TAG_BARRIER };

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
    ompi_request_t* request = handle;
    if (!REQUEST_COMPLETE(request))
        return ((Module*)module)->has_failed ? UCS_ERR_CANCELED : UCS_INPROGRESS;
    opal_atomic_rmb();
    const int error = request->req_status.MPI_ERROR;
    ompi_request_free(&request);
    return error == MPI_SUCCESS        ? UCS_OK
           : error == MPI_ERR_TRUNCATE ? UCS_ERR_MESSAGE_TRUNCATED
                                       : UCS_ERR_IO_ERROR;
}

static void cancel_request(void* module, void* request) {
    ((Module*)module)->has_failed = true;
    ompi_request_cancel(request);
}

static void poll_all(void* module) {
    (void)module;
    opal_progress();
}

const weft_messenger_t pml_messenger = {.send = post_send,
                                        .receive = post_receive,
                                        .test = test_request,
                                        .cancel = cancel_request,
                                        .progress = poll_all};
