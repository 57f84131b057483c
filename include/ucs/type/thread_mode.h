/* How many threads may use an object. */
#ifndef WEFT_UCS_TYPE_THREAD_MODE_H
#define WEFT_UCS_TYPE_THREAD_MODE_H

#include <ucs/sys/compiler_def.h>

BEGIN_C_DECLS

typedef enum {
    UCS_THREAD_MODE_SINGLE = 0,     /**< Only the thread that created it. */
    UCS_THREAD_MODE_SERIALIZED = 1, /**< Any thread, one at a time: the caller locks. */
    UCS_THREAD_MODE_MULTI = 2,      /**< Any threads at once: the library locks. */
    UCS_THREAD_MODE_LAST = 3
} ucs_thread_mode_t;

/** A name for each mode, indexed by ucs_thread_mode_t. */
extern const char* ucs_thread_mode_names[];

END_C_DECLS

#endif
