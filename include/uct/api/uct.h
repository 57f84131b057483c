/*
 * The queries of UCX's transport API, by which a program lists transports and devices. Weft has one
 * component with one memory domain, both named "weft", and that lists everything. Data moves only
 * through UCP.
 */
#ifndef WEFT_UCT_API_UCT_H
#define WEFT_UCT_API_UCT_H

#include <ucs/type/status.h>

BEGIN_C_DECLS

/** The sizes of names, with their final zero. */
#define UCT_COMPONENT_NAME_MAX 16
#define UCT_MD_NAME_MAX 16
#define UCT_TL_NAME_MAX 10
#define UCT_DEVICE_NAME_MAX 32

typedef struct uct_component* uct_component_h; /**< A family of transports. */
typedef struct uct_md* uct_md_h;               /**< An open memory domain. */
typedef struct uct_md_config uct_md_config_t;  /**< The settings to open one with. */

typedef struct uct_md_resource_desc {
    char md_name[UCT_MD_NAME_MAX];
} uct_md_resource_desc_t;

enum uct_component_attr_field {
    UCT_COMPONENT_ATTR_FIELD_NAME = UCS_BIT(0),
    UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT = UCS_BIT(1),
    UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES = UCS_BIT(2),
    UCT_COMPONENT_ATTR_FIELD_FLAGS = UCS_BIT(3)
};

typedef struct uct_component_attr {
    uint64_t field_mask; /**< Bits of enum uct_component_attr_field. */
    char name[UCT_COMPONENT_NAME_MAX];
    unsigned md_resource_count;
    uct_md_resource_desc_t* md_resources; /**< The caller's array of that many, to be filled. */
    uint64_t flags;                       /**< Always 0. */
} uct_component_attr_t;

typedef enum {
    UCT_DEVICE_TYPE_NET = 0,  /**< Reaches other hosts. */
    UCT_DEVICE_TYPE_SHM = 1,  /**< Reaches this host's processes. */
    UCT_DEVICE_TYPE_ACC = 2,  /**< An accelerator. */
    UCT_DEVICE_TYPE_SELF = 3, /**< Reaches this process. */
    UCT_DEVICE_TYPE_LAST = 4
} uct_device_type_t;

/** An index into UCX's table of devices on the system's buses. */
typedef uint8_t ucs_sys_device_t;

/** A transport on a device. The names are those that WEFT_TLS and WEFT_NET_DEVICES take. */
typedef struct uct_tl_resource_desc {
    char tl_name[UCT_TL_NAME_MAX];
    char dev_name[UCT_DEVICE_NAME_MAX];
    uct_device_type_t dev_type;
    ucs_sys_device_t sys_device; /**< Always 255, for unknown. */
} uct_tl_resource_desc_t;

/** Lists the components. Pass the list to uct_release_component_list(). */
ucs_status_t uct_query_components(uct_component_h** components_p, unsigned* num_components_p);
void uct_release_component_list(uct_component_h* components);

/** Fills the fields that the mask names. */
ucs_status_t uct_component_query(uct_component_h component, uct_component_attr_t* component_attr);

/** Reads the settings, as ucp_config_read() does. Pass them to uct_config_release(). */
ucs_status_t uct_md_config_read(uct_component_h component, const char* env_prefix,
                                const char* filename, uct_md_config_t** config_p);
void uct_config_release(void* config);

/** Opens the devices that the settings allow. The settings may be released afterwards. */
ucs_status_t uct_md_open(uct_component_h component, const char* md_name,
                         const uct_md_config_t* config, uct_md_h* md_p);
void uct_md_close(uct_md_h md);

/** Lists each transport on each device. Pass the list to uct_release_tl_resource_list(). */
ucs_status_t uct_md_query_tl_resources(uct_md_h md, uct_tl_resource_desc_t** resources_p,
                                       unsigned* num_resources_p);
void uct_release_tl_resource_list(uct_tl_resource_desc_t* resources);

END_C_DECLS

#endif
