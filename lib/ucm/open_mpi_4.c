/*
 * Gives Open MPI 4 Weft's collectives, and sets up its windows.
 *
 * Within a host, Open MPI 4's windows go to its `rdma` component, since its UCX component gives
 * wrong results. This gives `rdma` a way through Weft, and keeps it from crashing in the calls that
 * work on the UCX component.
 */
#include "open_mpi_4.h"

#include "../loaded.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

/* Calls a function of ../open_mpi/install.h. Its library lies beside this one, if it was built, and
 * stays loaded. */
static bool install(const char* name) {
    void* module = dlopen("$ORIGIN/libweft_open_mpi.so", RTLD_NOW);
    const union {
        void* object;
        bool (*function)(void);
    } found = {module != NULL ? dlsym(module, name) : NULL};
    return found.object != NULL && found.function();
}

static void configure_windows(void) {
    /* Below `sm` (100) and above `ucx` (60). On allocated windows `rdma` crashes in an 8-byte
     * MPI_Compare_and_swap. */
    setenv("OMPI_MCA_osc_rdma_priority", "90", 0);
    /* That BTL declines atomics, and `rdma` leaks memory each time that it has tried one in vain.
     */
    if (install("weft_install_btl"))
        setenv("OMPI_MCA_osc_rdma_network_max_amo", "0", 0);
    /* It names a window's file after the communicator's id, which disjoint communicators share. So
     * each rank gets a folder of its own, in the session folder that its daemon removes. */
    const char* variable = "OMPI_MCA_osc_rdma_backing_directory";
    const char* session = getenv("OMPI_FILE_LOCATION");
    char* folder = NULL;
    if (getenv(variable) != NULL || session == NULL ||
        asprintf(&folder, "%s/windows.XXXXXX", session) < 0)
        return;
    if (mkdtemp(folder) != NULL)
        setenv(variable, folder, 1);
    free(folder);
}

void configure_open_mpi_4(void) {
    static bool done;
    /* ORTE is the runtime of the versions before 5. */
    if (done || find_loaded("libmpi.so.40", "orte_process_info") == NULL)
        return;
    done = true;
    install("weft_install_coll");
    configure_windows();
}

/* From version 3.1 of Open MPI's BTL interface. Only Open MPI 4 and earlier have a `vader`. */
enum { BTL_ATOMIC_FLAG_32BIT = 1, OPAL_SUCCESS = 0, OPAL_ERROR = -1 };
typedef void BtlCompletion(void* btl, void* endpoint, void* result, void* result_handle,
                           void* context, void* data, int status);
typedef int BtlCompareAndSwap(void* btl, void* endpoint, void* result, uint64_t address,
                              void* result_handle, void* handle, uint64_t expected, uint64_t value,
                              int flags, int order, BtlCompletion* done, void* context, void* data);

/* `btl` lies in the same library, which is outside the global scope. */
static BtlCompareAndSwap* vaders_own(void* btl) {
    static BtlCompareAndSwap* _Atomic known;
    Dl_info place;
    if (known == NULL && dladdr(btl, &place) != 0) {
        const union {
            void* object;
            BtlCompareAndSwap* function;
        } found = {find_loaded(place.dli_fname, "mca_btl_vader_emu_acswap")};
        known = found.function;
    }
    return known;
}

/*
 * Stands in front of the function of that name. Before 4.1.5, `rdma` calls it for a rank's own
 * memory too, with no endpoint, which it would dereference. Peers' swaps are done by this process's
 * CPU as well, so the two kinds exclude each other.
 */
__attribute__((visibility("default"))) BtlCompareAndSwap mca_btl_vader_emu_acswap;
int mca_btl_vader_emu_acswap(void* btl, void* endpoint, void* result, uint64_t address,
                             void* result_handle, void* handle, uint64_t expected, uint64_t value,
                             int flags, int order, BtlCompletion* done, void* context, void* data) {
    if (endpoint != NULL) {
        BtlCompareAndSwap* own = vaders_own(btl);
        return own == NULL ? OPAL_ERROR
                           : own(btl, endpoint, result, address, result_handle, handle, expected,
                                 value, flags, order, done, context, data);
    }
    if (flags & BTL_ATOMIC_FLAG_32BIT)
        *(uint32_t*)result =
            __sync_val_compare_and_swap((uint32_t*)address, (uint32_t)expected, (uint32_t)value);
    else
        *(uint64_t*)result = __sync_val_compare_and_swap((uint64_t*)address, expected, value);
    done(btl, endpoint, result, result_handle, context, data, OPAL_SUCCESS);
    return OPAL_SUCCESS;
}
