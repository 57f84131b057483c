/* Writing to Weft's log, and taking its messages into a log of the program's own. */
#ifndef WEFT_UCS_DEBUG_LOG_DEF_H
#define WEFT_UCS_DEBUG_LOG_DEF_H

#include <ucs/config/types.h>

#include <stdarg.h>
#include <stdint.h>

BEGIN_C_DECLS

/** A source of messages. Its owner compares a message's level with `log_level` before logging. */
typedef struct ucs_log_component_config {
    ucs_log_level_t log_level;
    char name[16];           /**< Printed with each message. Weft's own is "weft". */
    const char* file_filter; /**< Ignored. */
} ucs_log_component_config_t;

typedef enum {
    UCS_LOG_FUNC_RC_STOP = 0,    /**< The handler has dealt with the message. */
    UCS_LOG_FUNC_RC_CONTINUE = 1 /**< Pass it to the next older handler, and last to the log. */
} ucs_log_func_rc_t;

/**
 * Gets a message as a printf format and its arguments. It runs on whichever thread logs, which may
 * be one of Weft's own, and must not call UCP.
 */
typedef ucs_log_func_rc_t (*ucs_log_func_t)(const char* file, unsigned line, const char* function,
                                            ucs_log_level_t level,
                                            const ucs_log_component_config_t* comp_conf,
                                            const char* message, va_list ap);

/** A name for each level, indexed by ucs_log_level_t. That of UCS_LOG_LEVEL_LAST is NULL. */
extern const char* ucs_log_level_names[];

/** Logs one line, whatever WEFT_LOG_LEVEL is. The handlers see it first, from the newest. */
void ucs_log_dispatch(const char* file, unsigned line, const char* function, ucs_log_level_t level,
                      ucs_log_component_config_t* comp_conf, const char* format, ...)
    __attribute__((format(printf, 6, 7)));

/** Adds a handler for Weft's messages and those of ucs_log_dispatch(). Up to 32 are called. */
void ucs_log_push_handler(ucs_log_func_t handler);

/** Removes the newest handler, if there is one. */
void ucs_log_pop_handler(void);

END_C_DECLS

#endif
