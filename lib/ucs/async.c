/*
 * Open MPI links these for its UCT transport, and would call them only after finding a UCT
 * component. As in uct/unsupported.c, they ignore their arguments and so declare none.
 */
#include <ucs/type/status.h>

ucs_status_t ucs_async_context_create(void) {
    return UCS_ERR_UNSUPPORTED;
}

void ucs_async_context_destroy(void) {}
