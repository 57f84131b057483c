/*
 * The rest of UCT that Open MPI links. Weft's transports are reached only through UCP, so these
 * exist to let it load. They ignore their arguments and so declare none, which the C calling
 * conventions allow: the caller removes what it passed.
 */
#include <ucs/type/status.h>

#define UNSUPPORTED(name)                                                                          \
    ucs_status_t name(void) {                                                                      \
        return UCS_ERR_UNSUPPORTED;                                                                \
    }

#define DOES_NOTHING(name)                                                                         \
    void name(void) {}

UNSUPPORTED(uct_ep_connect_to_ep)
UNSUPPORTED(uct_ep_create)
UNSUPPORTED(uct_ep_get_address)
UNSUPPORTED(uct_iface_get_address)
UNSUPPORTED(uct_iface_get_device_address)
UNSUPPORTED(uct_iface_open)
UNSUPPORTED(uct_iface_query)
UNSUPPORTED(uct_iface_set_am_handler)
UNSUPPORTED(uct_md_iface_config_read)
UNSUPPORTED(uct_md_mem_dereg)
UNSUPPORTED(uct_md_mem_reg)
UNSUPPORTED(uct_md_mkey_pack)
UNSUPPORTED(uct_md_query)
UNSUPPORTED(uct_rkey_release)
UNSUPPORTED(uct_rkey_unpack)
UNSUPPORTED(uct_worker_create)

DOES_NOTHING(uct_ep_destroy)
DOES_NOTHING(uct_iface_close)
DOES_NOTHING(uct_worker_destroy)
