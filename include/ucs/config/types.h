/* Small types shared by the configuration, logging and connection calls. */
#ifndef WEFT_UCS_CONFIG_TYPES_H
#define WEFT_UCS_CONFIG_TYPES_H

#include <ucs/sys/compiler_def.h>

#include <sys/socket.h>

/** What ucp_config_print() writes. */
typedef enum {
    UCS_CONFIG_PRINT_CONFIG = UCS_BIT(0),         /**< Each setting and its value. */
    UCS_CONFIG_PRINT_HEADER = UCS_BIT(1),         /**< The title. */
    UCS_CONFIG_PRINT_DOC = UCS_BIT(2),            /**< Each setting's help text. */
    UCS_CONFIG_PRINT_HIDDEN = UCS_BIT(3),         /**< Also settings that are usually left out. */
    UCS_CONFIG_PRINT_COMMENT_DEFAULT = UCS_BIT(4) /**< Comment out settings at their default. */
} ucs_config_print_flags_t;

/** How serious a log message is. A level includes those that are listed before it. */
typedef enum {
    UCS_LOG_LEVEL_FATAL = 0,
    UCS_LOG_LEVEL_ERROR = 1,
    UCS_LOG_LEVEL_WARN = 2,
    UCS_LOG_LEVEL_DIAG = 3, /**< Something was worked around. */
    UCS_LOG_LEVEL_INFO = 4,
    UCS_LOG_LEVEL_DEBUG = 5,
    UCS_LOG_LEVEL_TRACE = 6,
    UCS_LOG_LEVEL_TRACE_REQ = 7,  /**< Each request. */
    UCS_LOG_LEVEL_TRACE_DATA = 8, /**< Each transfer. Weft's own messages go no further. */
    UCS_LOG_LEVEL_TRACE_ASYNC = 9,
    UCS_LOG_LEVEL_TRACE_FUNC = 10,
    UCS_LOG_LEVEL_TRACE_POLL = 11,
    UCS_LOG_LEVEL_LAST = 12,
    UCS_LOG_LEVEL_PRINT = 13 /**< Plain output, outside the order. */
} ucs_log_level_t;

/** A borrowed socket address and its length in bytes. */
typedef struct ucs_sock_addr {
    const struct sockaddr* addr;
    socklen_t addrlen;
} ucs_sock_addr_t;

#endif
