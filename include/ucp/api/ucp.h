/*
 * The UCP API, binary compatible with UCX 1.22. Include this header, which brings in the rest.
 *
 * A program creates a context, a worker in it, and an endpoint for each peer whose worker address
 * it has obtained. It starts operations on those, and calls ucp_worker_progress() until they end.
 * ucp_request.h has the rules for completion.
 *
 * A structure with a `field_mask` is read or written only in the fields that the mask names, so
 * the others need no initialisation. Bits that the library does not know are ignored.
 */
#ifndef WEFT_UCP_API_UCP_H
#define WEFT_UCP_API_UCP_H

#include <ucp/api/ucp_am.h>
#include <ucp/api/ucp_compat.h>
#include <ucp/api/ucp_context.h>
#include <ucp/api/ucp_datatype.h>
#include <ucp/api/ucp_def.h>
#include <ucp/api/ucp_endpoint.h>
#include <ucp/api/ucp_listener.h>
#include <ucp/api/ucp_memory.h>
#include <ucp/api/ucp_request.h>
#include <ucp/api/ucp_rma.h>
#include <ucp/api/ucp_stream.h>
#include <ucp/api/ucp_tag.h>
#include <ucp/api/ucp_version.h>
#include <ucp/api/ucp_worker.h>

#endif
