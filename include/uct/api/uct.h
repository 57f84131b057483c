/*
 * The entry to UCX's transport API. Weft's transports are reached only through UCP, so a program
 * that looks for UCT components finds none, and can go on to something else.
 */
#ifndef WEFT_UCT_API_UCT_H
#define WEFT_UCT_API_UCT_H

#include <ucs/type/status.h>

BEGIN_C_DECLS

/** A family of transports. */
typedef struct uct_component* uct_component_h;

/** Gives an empty list and UCS_OK. Pass the list to uct_release_component_list(). */
ucs_status_t uct_query_components(uct_component_h** components_p, unsigned* num_components_p);

/** Releases what uct_query_components() gave. */
void uct_release_component_list(uct_component_h* components);

END_C_DECLS

#endif
