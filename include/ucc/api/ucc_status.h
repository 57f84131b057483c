/* UCC's status codes. */
#ifndef WEFT_UCC_API_UCC_STATUS_H
#define WEFT_UCC_API_UCC_STATUS_H

#include <ucs/sys/compiler_def.h>

BEGIN_C_DECLS

/** Errors are negative. */
typedef enum {
    UCC_OK = 0,
    UCC_INPROGRESS = 1,
    UCC_OPERATION_INITIALIZED = 2, /**< A request has yet to be posted. */
    UCC_ERR_NOT_SUPPORTED = -1,
    UCC_ERR_NOT_IMPLEMENTED = -2,
    UCC_ERR_INVALID_PARAM = -3,
    UCC_ERR_NO_MEMORY = -4,
    UCC_ERR_NO_RESOURCE = -5,
    UCC_ERR_NO_MESSAGE = -6,
    UCC_ERR_NOT_FOUND = -7,
    UCC_ERR_TIMED_OUT = -8,
    UCC_ERR_IO_ERROR = -9,
    UCC_ERR_LAST = -100
} ucc_status_t;

const char* ucc_status_string(ucc_status_t status);

END_C_DECLS

#endif
