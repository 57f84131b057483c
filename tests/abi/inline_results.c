/*
 * Prints what each function-like macro and inline function of the API gives for sample arguments,
 * as "name<TAB>arguments<TAB>result". It is built against our headers and against UCX's.
 */
#include <ucp/api/ucp.h>

#include <stdio.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

static void show(const char* name, long long input, long long result) {
    printf("%s\t%lld\t%lld\n", name, input, result);
}

#define SHOW(name, input) show(#name, (long long)(input), (long long)name(input))

static void show_pointer(ucs_status_ptr_t pointer) {
    SHOW(UCS_PTR_IS_ERR, pointer);
    SHOW(UCS_PTR_IS_PTR, pointer);
    SHOW(UCS_PTR_STATUS, pointer);
    SHOW(UCS_PTR_RAW_STATUS, pointer);
}

static void show_statuses(void) {
    for (intptr_t value = INT8_MIN; value <= INT8_MAX; ++value) {
        const ucs_status_t status = (ucs_status_t)value;
        SHOW(UCS_STATUS_IS_ERR, status);
        SHOW(UCS_IS_LINK_ERROR, status);
        SHOW(UCS_IS_ENDPOINT_ERROR, status);
        SHOW(UCS_STATUS_PTR, status);
        show_pointer((void*)value);
    }
    /* Real pointers, some of whose low bits look like a status. */
    const intptr_t addresses[] = {0x1000, 0x10ff, 0xffffffff, 0x100000000, INTPTR_MAX, INTPTR_MIN};
    for (size_t i = 0; i < COUNT(addresses); ++i) {
        show_pointer((void*)addresses[i]);
    }
}

static void show_bits(void) {
    UCS_STATIC_ASSERT(UCS_BIT(1) == 2);
    show("UCS_STATIC_ASSERT", 1, 1); /* It has no value, and only needs to compile. */
    for (int bit = 0; bit < 64; ++bit) {
        SHOW(UCS_BIT, bit);
        SHOW(UCS_MASK, bit);
        SHOW(ucs_likely, bit);
        SHOW(ucs_unlikely, bit);
#ifdef UCS_BIT_GET
        show("UCS_BIT_GET", bit, UCS_BIT_GET(0x8000000500000003, bit));
#endif
    }
#if UCP_API_MINOR >= 22 /* Undefined in older releases. */
    for (int width = 64; width < 67; ++width) {
        SHOW(UCS_MASK, width);
    }
#endif
}

static void show_datatypes(void) {
    const size_t sizes[] = {0, 1, 8, 1000, (size_t)1 << 40};
    for (size_t i = 0; i < COUNT(sizes); ++i) {
        SHOW(ucp_dt_make_contig, sizes[i]);
    }
    SHOW(ucp_dt_make_contig, INT32_MAX); /* Must widen before it shifts. */
    show("ucp_dt_make_iov", 0, (long long)ucp_dt_make_iov());
#ifdef ucp_dt_make_sgl
    show("ucp_dt_make_sgl", 0, (long long)ucp_dt_make_sgl());
#endif
}

static void show_memory_types(void) {
#ifdef ucs_memory_type_for_each
    ucs_memory_type_t type;
    unsigned long visited = 0;
    ucs_memory_type_for_each(type) {
        visited += UCS_BIT(type);
    }
    show("ucs_memory_type_for_each", 0, visited == UCS_MASK(UCS_MEMORY_TYPE_LAST));
#endif
}

static void show_set(const char* name, int input, const ucs_cpu_set_t* set) {
    printf("%s\t%d\t", name, input);
    for (size_t word = 0; word < COUNT(set->ucs_bits); ++word) {
        printf("%lx ", set->ucs_bits[word]);
    }
    printf("\n");
}

static void show_cpu(int cpu) {
    SHOW(UCS_CPUELT, cpu);
    SHOW(UCS_CPUMASK, cpu);

    ucs_cpu_set_t set;
    memset(&set, 0xff, sizeof(set));
    UCS_CPU_CLR(cpu, &set);
    show_set("UCS_CPU_CLR", cpu, &set);
    UCS_CPU_ZERO(&set);
    show_set("UCS_CPU_ZERO", cpu, &set);
    UCS_CPU_SET(cpu, &set);
    show_set("UCS_CPU_SET", cpu, &set);

    show("ucs_cpu_is_set", cpu, ucs_cpu_is_set(cpu, &set) + 2 * ucs_cpu_is_set(cpu + 1, &set));
#if UCP_API_MINOR >= 22
    show("ucs_cpu_set_is_empty", cpu, ucs_cpu_set_is_empty(&set));
#endif
    UCS_CPU_SET(2 * cpu + 1, &set);
    show("ucs_cpu_set_find_lcs", cpu, ucs_cpu_set_find_lcs(&set));
}

static const ucp_params_t init_params;
static ucp_context_h init_context;

/* Takes the library's place, to see what ucp_init() passes on. */
ucs_status_t ucp_init_version(unsigned api_major_version, unsigned api_minor_version,
                              const ucp_params_t* params, const ucp_config_t* config,
                              ucp_context_h* context_p) {
    const int same = api_major_version == UCP_API_MAJOR && api_minor_version == UCP_API_MINOR &&
                     params == &init_params && config == NULL && context_p == &init_context;
    return same ? UCS_ERR_BUSY : UCS_ERR_INVALID_PARAM;
}

/* Clients test versions in the preprocessor. */
#if UCP_API_VERSION < UCP_VERSION(1, 5)
#error "UCP_VERSION does not order releases"
#endif

int main(void) {
    show_statuses();
    show_bits();
    show_datatypes();
    show_memory_types();
    const int cpus[] = {0, 1, 31, 32, 63, 64, 65, 511, 1023, 1024, 5000};
    for (size_t i = 0; i < COUNT(cpus); ++i) {
        show_cpu(cpus[i]);
    }
    for (int number = 0; number < 100; number += 11) {
        show("UCP_VERSION", number, UCP_VERSION(number / 10, number + 1));
    }
    show("ucp_init", 0, ucp_init(&init_params, NULL, &init_context));
    return 0;
}
