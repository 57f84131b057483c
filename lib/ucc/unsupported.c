/*
 * UCC's functions that Weft doesn't implement, and that Open MPI doesn't call. None reads its
 * arguments, so none declares them.
 */
#include "objects.h"

#define UNSUPPORTED(name, feature)                                                                 \
    ucc_status_t name(void);                                                                       \
    ucc_status_t name(void) {                                                                      \
        return refuse(UCC_ERR_NOT_SUPPORTED, #name, "Weft's UCC has no " feature);                 \
    }

UNSUPPORTED(ucc_dt_create_generic, "generic datatypes; pack the data first")
UNSUPPORTED(ucc_team_get_attr, "attributes of teams; keep what you passed to create it")
UNSUPPORTED(ucc_team_create_from_parent, "splitting; call ucc_team_create_post")
UNSUPPORTED(ucc_mem_map, "mapped memory; collectives need none")
UNSUPPORTED(ucc_mem_unmap, "mapped memory; collectives need none")

#define NO_ENGINES "execution engines; call ucc_collective_post"
UNSUPPORTED(ucc_ee_create, NO_ENGINES)
UNSUPPORTED(ucc_ee_destroy, NO_ENGINES)
UNSUPPORTED(ucc_ee_get_event, NO_ENGINES)
UNSUPPORTED(ucc_ee_ack_event, NO_ENGINES)
UNSUPPORTED(ucc_ee_set_event, NO_ENGINES)
UNSUPPORTED(ucc_ee_wait, NO_ENGINES)
UNSUPPORTED(ucc_collective_triggered_post, NO_ENGINES)

/* No datatype that it could destroy has ever been made. */
void ucc_dt_destroy(void);
void ucc_dt_destroy(void) {}
