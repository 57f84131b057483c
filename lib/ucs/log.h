/* What libucs offers libucp, so that the two have one log and one stack of handlers. */
#pragma once

#include <ucs/debug/log_def.h>

#include <stdbool.h>

BEGIN_C_DECLS

/* Shows one of Weft's own lines to the handlers. True if one of them has taken it. */
bool weft_log_offer(ucs_log_level_t level, const char* text);

/* Has clients' lines that no handler takes go to `writer`, and no longer to stderr. */
void weft_log_set_writer(void (*writer)(const char* text));

END_C_DECLS
