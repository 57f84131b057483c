/* Tagged messages (UCP_FEATURE_TAG). */
#ifndef WEFT_UCP_API_UCP_TAG_H
#define WEFT_UCP_API_UCP_TAG_H

#include <ucp/api/ucp_request.h>

BEGIN_C_DECLS

/*
 * A message matches a receive when their tags agree in every bit that is set in the receive's
 * mask. One endpoint's messages match in the order sent, whatever their sizes, and receives match
 * in the order posted, whatever their masks.
 */

/** Sends a message. Completion means that the buffer may be reused, not that it was received. */
ucs_status_ptr_t ucp_tag_send_nbx(ucp_ep_h ep, const void* buffer, size_t count, ucp_tag_t tag,
                                  const ucp_request_param_t* param);

/** Sends a message, and completes only after a receive has matched it. */
ucs_status_ptr_t ucp_tag_send_sync_nbx(ucp_ep_h ep, const void* buffer, size_t count, ucp_tag_t tag,
                                       const ucp_request_param_t* param);

/**
 * Receives a matching message from any peer. One that is too long ends the receive with
 * UCS_ERR_MESSAGE_TRUNCATED and its full length; nothing is copied, and the send succeeds.
 * A caller-owned request holds the status, tag and length even if the call completes at once.
 */
ucs_status_ptr_t ucp_tag_recv_nbx(ucp_worker_h worker, void* buffer, size_t count, ucp_tag_t tag,
                                  ucp_tag_t tag_mask, const ucp_request_param_t* param);

/**
 * Looks for a matching message that has arrived, and describes it in `info`. Returns NULL if
 * there is none. Makes no progress.
 *
 * With `remove` non-zero, no other receive can match the message, and the handle stays valid
 * until it is passed to ucp_tag_msg_recv_nbx(). Otherwise the handle only means "found".
 */
ucp_tag_message_h ucp_tag_probe_nb(ucp_worker_h worker, ucp_tag_t tag, ucp_tag_t tag_mask,
                                   int remove, ucp_tag_recv_info_t* info);

/** Receives a message that a probe removed, and consumes its handle. */
ucs_status_ptr_t ucp_tag_msg_recv_nbx(ucp_worker_h worker, void* buffer, size_t count,
                                      ucp_tag_message_h message, const ucp_request_param_t* param);

/** ucp_request_check_status() for a tagged receive. Fills in `info` once it has ended. */
ucs_status_t ucp_tag_recv_request_test(void* request, ucp_tag_recv_info_t* info);

END_C_DECLS

#endif
