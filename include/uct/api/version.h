/* Open MPI's configure takes a prefix for UCX's only if it has this header. */
#ifndef WEFT_UCT_API_VERSION_H
#define WEFT_UCT_API_VERSION_H

#include <ucp/api/ucp_version.h>

#define UCT_VERNO_MAJOR UCP_API_MAJOR
#define UCT_VERNO_MINOR UCP_API_MINOR
#define UCT_VERNO_PATCH 0

#endif
