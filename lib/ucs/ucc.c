/*
 * The parts of UCX's service library that only UCC, the collectives library, uses.
 *
 * Open MPI 5 links UCC and binds every symbol at start-up. So these must exist where UCC's own
 * libucc is loaded in place of Weft's, even though it is off by default. Running it would take
 * UCX's own structure layouts. So each function fails, and the first one called tells the user why.
 *
 * A function declares its arguments only up to the last one that it uses, which the C calling
 * conventions allow: the caller removes what it passed.
 */
#include <ucs/type/status.h>

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

static void refuse(void) {
    static atomic_flag told = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&told)) {
        fputs("weft: UCC's own library can't run on Weft; start the job with weft_run, or add "
              "Weft's libucc.so.1 to LD_PRELOAD\n",
              stderr);
    }
}

/* Callers print their buffer without checking for failure, so it must hold a string. */
static char* refuse_text(char* buffer, size_t size) {
    refuse();
    if (buffer != NULL && size > 0) {
        buffer[0] = '\0';
    }
    return buffer;
}

#define REFUSE_STATUS(name)                                                                        \
    ucs_status_t name(void) {                                                                      \
        refuse();                                                                                  \
        return UCS_ERR_UNSUPPORTED;                                                                \
    }

typedef void* pointer;

#define REFUSE_POINTER(name)                                                                       \
    pointer name(void) {                                                                           \
        refuse();                                                                                  \
        return NULL;                                                                               \
    }

/* Parsers and formatters return 0 for failure. */
#define REFUSE_PARSE(name)                                                                         \
    int name(void) {                                                                               \
        refuse();                                                                                  \
        return 0;                                                                                  \
    }

#define REFUSE_FORMAT(name)                                                                        \
    int name(char* buffer, size_t size) {                                                          \
        refuse_text(buffer, size);                                                                 \
        return 0;                                                                                  \
    }

#define REFUSE_HELP(name)                                                                          \
    void name(char* buffer, size_t size) {                                                         \
        refuse_text(buffer, size);                                                                 \
    }

#define REFUSE_VOID(name)                                                                          \
    void name(void) {                                                                              \
        refuse();                                                                                  \
    }

REFUSE_STATUS(ucs_config_clone_allow_list)
REFUSE_STATUS(ucs_config_clone_array)
REFUSE_STATUS(ucs_config_clone_int)
REFUSE_STATUS(ucs_config_clone_log_comp)
REFUSE_STATUS(ucs_config_clone_string)
REFUSE_STATUS(ucs_config_clone_table)
REFUSE_STATUS(ucs_config_clone_uint)
REFUSE_STATUS(ucs_config_clone_ulong)
REFUSE_STATUS(ucs_config_parser_fill_opts)
REFUSE_STATUS(ucs_config_parser_set_value)
REFUSE_STATUS(ucs_mpool_hugetlb_malloc)
REFUSE_STATUS(ucs_mpool_init)
REFUSE_STATUS(ucs_pgtable_init)
REFUSE_STATUS(ucs_pgtable_insert)
REFUSE_STATUS(ucs_pgtable_remove)
REFUSE_STATUS(ucs_profile_init)
REFUSE_STATUS(ucs_str_to_memunits)

REFUSE_POINTER(ucs_class_malloc)
REFUSE_POINTER(ucs_mpool_get)
REFUSE_POINTER(ucs_pgtable_lookup)

REFUSE_PARSE(ucs_config_sscanf_allow_list)
REFUSE_PARSE(ucs_config_sscanf_array)
REFUSE_PARSE(ucs_config_sscanf_bitmap)
REFUSE_PARSE(ucs_config_sscanf_bool)
REFUSE_PARSE(ucs_config_sscanf_enum)
REFUSE_PARSE(ucs_config_sscanf_memunits)
REFUSE_PARSE(ucs_config_sscanf_on_off_auto)
REFUSE_PARSE(ucs_config_sscanf_string)
REFUSE_PARSE(ucs_config_sscanf_table)
REFUSE_PARSE(ucs_config_sscanf_ternary)
REFUSE_PARSE(ucs_config_sscanf_uint)
REFUSE_PARSE(ucs_config_sscanf_ulong)
REFUSE_PARSE(ucs_config_sscanf_ulunits)

REFUSE_FORMAT(ucs_config_sprintf_allow_list)
REFUSE_FORMAT(ucs_config_sprintf_array)
REFUSE_FORMAT(ucs_config_sprintf_bitmap)
REFUSE_FORMAT(ucs_config_sprintf_bool)
REFUSE_FORMAT(ucs_config_sprintf_enum)
REFUSE_FORMAT(ucs_config_sprintf_memunits)
REFUSE_FORMAT(ucs_config_sprintf_on_off_auto)
REFUSE_FORMAT(ucs_config_sprintf_string)
REFUSE_FORMAT(ucs_config_sprintf_ternary_auto)
REFUSE_FORMAT(ucs_config_sprintf_uint)
REFUSE_FORMAT(ucs_config_sprintf_ulong)
REFUSE_FORMAT(ucs_config_sprintf_ulunits)

REFUSE_HELP(ucs_config_help_allow_list)
REFUSE_HELP(ucs_config_help_array)
REFUSE_HELP(ucs_config_help_bitmap)
REFUSE_HELP(ucs_config_help_enum)
REFUSE_HELP(ucs_config_help_generic)
REFUSE_HELP(ucs_config_help_table)

REFUSE_VOID(ucs_class_call_cleanup_chain)
REFUSE_VOID(ucs_class_check_new_func_result)
REFUSE_VOID(ucs_class_free)
REFUSE_VOID(ucs_config_doc_nop)
REFUSE_VOID(ucs_config_parser_print_opts)
REFUSE_VOID(ucs_config_parser_release_opts)
REFUSE_VOID(ucs_config_release_allow_list)
REFUSE_VOID(ucs_config_release_array)
REFUSE_VOID(ucs_config_release_nop)
REFUSE_VOID(ucs_config_release_string)
REFUSE_VOID(ucs_config_release_table)
REFUSE_VOID(ucs_mpool_cleanup)
REFUSE_VOID(ucs_mpool_hugetlb_free)
REFUSE_VOID(ucs_mpool_params_reset)
REFUSE_VOID(ucs_mpool_put)
REFUSE_VOID(ucs_pgtable_cleanup)
REFUSE_VOID(ucs_pgtable_purge)
REFUSE_VOID(ucs_pgtable_search_range)
REFUSE_VOID(ucs_profile_cleanup)
REFUSE_VOID(ucs_recursive_spinlock_destroy)
REFUSE_VOID(ucs_spinlock_destroy)

uint64_t ucs_get_system_id(void) {
    refuse();
    return 0;
}

char* ucs_memunits_range_str(size_t first, size_t last, char* buffer, size_t size) {
    (void)first;
    (void)last;
    return refuse_text(buffer, size);
}

char* ucs_memunits_to_str(size_t value, char* buffer, size_t size) {
    (void)value;
    return refuse_text(buffer, size);
}

char* ucs_strncpy_safe(char* buffer, const char* source, size_t size) {
    (void)source;
    return refuse_text(buffer, size);
}

/* Data, at the sizes of UCX 1.22: the loader copies that much into a program that refers to it. */

/* UCC hands these two to the functions above, and does not look inside. */
void* ucs_config_array_string[8];
void* void_class[5];

/* UCC indexes this itself. A NULL ends the list. */
const char* ucs_profile_mode_names[3] = {"accum", "log", NULL};
