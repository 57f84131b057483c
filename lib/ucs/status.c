#include <ucs/type/status.h>

const char* ucs_status_string(ucs_status_t status) {
    /* No default, so that the compiler reports a status that has no words. */
    switch (status) {
    case UCS_OK: return "OK";
    case UCS_INPROGRESS: return "Not finished yet";
    case UCS_ERR_NO_MESSAGE: return "Nothing has arrived";
    case UCS_ERR_NO_RESOURCE: return "Out of resources for now";
    case UCS_ERR_IO_ERROR: return "I/O failed";
    case UCS_ERR_NO_MEMORY: return "Not enough memory";
    case UCS_ERR_INVALID_PARAM: return "Bad argument or setting";
    case UCS_ERR_UNREACHABLE: return "No transport reaches the peer";
    case UCS_ERR_INVALID_ADDR: return "Bad address";
    case UCS_ERR_NOT_IMPLEMENTED: return "No implementation";
    case UCS_ERR_MESSAGE_TRUNCATED: return "Message longer than the receive buffer";
    case UCS_ERR_NO_PROGRESS: return "Nothing advanced";
    case UCS_ERR_BUFFER_TOO_SMALL: return "Result does not fit the buffer";
    case UCS_ERR_NO_ELEM: return "Not found";
    case UCS_ERR_SOME_CONNECTS_FAILED: return "Only some connections were made";
    case UCS_ERR_NO_DEVICE: return "No usable device";
    case UCS_ERR_BUSY: return "Busy";
    case UCS_ERR_CANCELED: return "Cancelled";
    case UCS_ERR_SHMEM_SEGMENT: return "Shared memory unavailable";
    case UCS_ERR_ALREADY_EXISTS: return "Exists already";
    case UCS_ERR_OUT_OF_RANGE: return "Out of bounds";
    case UCS_ERR_TIMED_OUT: return "Timed out";
    case UCS_ERR_EXCEEDS_LIMIT: return "Limit reached";
    case UCS_ERR_UNSUPPORTED: return "Not supported";
    case UCS_ERR_REJECTED: return "Turned down by the peer";
    case UCS_ERR_NOT_CONNECTED: return "No connection to the peer";
    case UCS_ERR_CONNECTION_RESET: return "Peer closed the connection or went away";
    case UCS_ERR_ENDPOINT_TIMEOUT: return "Peer stopped answering";
    case UCS_ERR_FIRST_LINK_FAILURE:
    case UCS_ERR_LAST_LINK_FAILURE:
    case UCS_ERR_FIRST_ENDPOINT_FAILURE:
    case UCS_ERR_LAST_ENDPOINT_FAILURE:
    case UCS_ERR_LAST: break;
    }
    if (UCS_IS_LINK_ERROR(status)) {
        return "Link failed";
    }
    return UCS_IS_ENDPOINT_ERROR(status) ? "Endpoint failed" : "Unknown status";
}
