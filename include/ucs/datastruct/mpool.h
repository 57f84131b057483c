/*
 * UCX's memory pools are no part of Weft's API. Charm++ includes this header and uses no pool: it
 * needs only what the header brings in.
 */
#ifndef WEFT_UCS_DATASTRUCT_MPOOL_H
#define WEFT_UCS_DATASTRUCT_MPOOL_H

#include <ucs/sys/compiler_def.h>
#include <ucs/type/status.h>

#include <stddef.h>

#endif
