/* Status codes, and pointers that carry either a request or a status. */
#ifndef WEFT_UCS_TYPE_STATUS_H
#define WEFT_UCS_TYPE_STATUS_H

#include <ucs/sys/compiler_def.h>

#include <stdint.h>

BEGIN_C_DECLS

/** The outcome of a call. Errors are negative. The type is one byte wide. */
typedef enum UCS_S_PACKED {
    UCS_OK = 0,
    UCS_INPROGRESS = 1, /**< Started, and will finish later. */

    UCS_ERR_NO_MESSAGE = -1,            /**< Nothing has arrived. */
    UCS_ERR_NO_RESOURCE = -2,           /**< Can't be done now; may succeed after progress. */
    UCS_ERR_IO_ERROR = -3,              /**< A system call or a device failed. */
    UCS_ERR_NO_MEMORY = -4,             /**< An allocation failed. */
    UCS_ERR_INVALID_PARAM = -5,         /**< An argument or setting is wrong or missing. */
    UCS_ERR_UNREACHABLE = -6,           /**< No transport reaches the peer. */
    UCS_ERR_INVALID_ADDR = -7,          /**< A memory or network address can't be used. */
    UCS_ERR_NOT_IMPLEMENTED = -8,       /**< The function has no implementation. */
    UCS_ERR_MESSAGE_TRUNCATED = -9,     /**< The message is longer than the receive buffer. */
    UCS_ERR_NO_PROGRESS = -10,          /**< Nothing advanced. */
    UCS_ERR_BUFFER_TOO_SMALL = -11,     /**< The result does not fit in the caller's buffer. */
    UCS_ERR_NO_ELEM = -12,              /**< The item asked for does not exist. */
    UCS_ERR_SOME_CONNECTS_FAILED = -13, /**< Only some of the connections were made. */
    UCS_ERR_NO_DEVICE = -14,            /**< There is no usable device. */
    UCS_ERR_BUSY = -15,                 /**< In use, or events are waiting to be handled. */
    UCS_ERR_CANCELED = -16,             /**< Ended by a cancel, a forced close or a destroy. */
    UCS_ERR_SHMEM_SEGMENT = -17,        /**< Shared memory could not be created or attached. */
    UCS_ERR_ALREADY_EXISTS = -18,       /**< The item is there already. */
    UCS_ERR_OUT_OF_RANGE = -19,         /**< An index or value is out of bounds. */
    UCS_ERR_TIMED_OUT = -20,            /**< A deadline passed. */
    UCS_ERR_EXCEEDS_LIMIT = -21,        /**< A configured or system limit was reached. */
    UCS_ERR_UNSUPPORTED = -22,          /**< Not available in this library or on this path. */
    UCS_ERR_REJECTED = -23,             /**< The server turned the connection down. */
    UCS_ERR_NOT_CONNECTED = -24,        /**< There is no connection to the peer. */
    UCS_ERR_CONNECTION_RESET = -25,     /**< The peer closed the connection or went away. */

    /* The range kept for failures of a network link. */
    UCS_ERR_FIRST_LINK_FAILURE = -40,
    UCS_ERR_LAST_LINK_FAILURE = -59,

    /* The range kept for failures of one endpoint. */
    UCS_ERR_FIRST_ENDPOINT_FAILURE = -60,
    UCS_ERR_ENDPOINT_TIMEOUT = -80, /**< The peer stopped answering. */
    UCS_ERR_LAST_ENDPOINT_FAILURE = -89,

    UCS_ERR_LAST = -100 /**< No status is lower. */
} ucs_status_t;

/**
 * What a non-blocking call returns: NULL (finished at once), an error status cast to a pointer,
 * or a real pointer, usually to a request. The UCS_PTR_ macros tell them apart.
 */
typedef void* ucs_status_ptr_t;

/** A short description of any status value. The string is static and never NULL. */
const char* ucs_status_string(ucs_status_t status);

/* Helpers that let the macros below evaluate their argument once. Not part of the API. */

static inline int weft_status_within(intptr_t value, intptr_t lowest, intptr_t highest) {
    return lowest <= value && value <= highest;
}

static inline ucs_status_t weft_status_of_pointer(intptr_t value) {
    return weft_status_within(value, UCS_ERR_LAST, UCS_OK) ? (ucs_status_t)value : UCS_INPROGRESS;
}

/** Whether a status is an error. UCS_INPROGRESS is not. */
#define UCS_STATUS_IS_ERR(status) (UCS_OK > (status))

/** Whether a status lies in the range of link failures. */
#define UCS_IS_LINK_ERROR(status)                                                                  \
    weft_status_within((status), UCS_ERR_LAST_LINK_FAILURE, UCS_ERR_FIRST_LINK_FAILURE)

/** Whether a status lies in the range of endpoint failures. */
#define UCS_IS_ENDPOINT_ERROR(status)                                                              \
    weft_status_within((status), UCS_ERR_LAST_ENDPOINT_FAILURE, UCS_ERR_FIRST_ENDPOINT_FAILURE)

/** A status as a ucs_status_ptr_t. UCS_OK becomes NULL. */
#define UCS_STATUS_PTR(status) ((ucs_status_ptr_t)(intptr_t)(status))

/** Whether a ucs_status_ptr_t holds an error. */
#define UCS_PTR_IS_ERR(pointer) weft_status_within((intptr_t)(pointer), UCS_ERR_LAST, -1)

/** Whether a ucs_status_ptr_t is a real pointer: neither NULL nor an error. */
#define UCS_PTR_IS_PTR(pointer) (!weft_status_within((intptr_t)(pointer), UCS_ERR_LAST, UCS_OK))

/** The status in a ucs_status_ptr_t, or UCS_INPROGRESS if it is a real pointer. */
#define UCS_PTR_STATUS(pointer) weft_status_of_pointer((intptr_t)(pointer))

/** The status in a ucs_status_ptr_t that is known not to be a real pointer. */
#define UCS_PTR_RAW_STATUS(pointer) ((ucs_status_t)(int8_t)(intptr_t)(pointer))

END_C_DECLS

#endif
