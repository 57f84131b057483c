/* Small types shared by the configuration and connection calls. */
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

/** A borrowed socket address and its length in bytes. */
typedef struct ucs_sock_addr {
    const struct sockaddr* addr;
    socklen_t addrlen;
} ucs_sock_addr_t;

#endif
