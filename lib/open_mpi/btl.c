/*
 * A byte transfer layer (BTL) for Open MPI 4.1, through which its `rdma` window component reaches
 * the ranks of the same host. It carries puts and gets, and no messages.
 *
 * It declines every atomic operation. The component then does each accumulate as a get and a put
 * under its own lock, which is right for every type and needs nothing from the target.
 */
#include "install.h"
#include "transfers.h"

#include <opal_config.h>

#include <mpi.h>
#include <ompi/mca/pml/base/base.h>
#include <opal/class/opal_bitmap.h>
#include <opal/mca/btl/base/base.h>
#include <opal/mca/btl/btl.h>
#include <opal/mca/pmix/pmix.h>
#include <opal/runtime/opal_progress.h>
#include <opal/util/proc.h>

#include <sys/stat.h>

typedef struct mca_btl_base_endpoint_t Endpoint;
typedef struct mca_btl_base_registration_handle_t Handle;

static mca_btl_base_component_t component = {.btl_version = {MCA_BTL_DEFAULT_VERSION("weft")}};

/* Ranks that publish the same number under this key can share memory. */
#define NAMESPACE_KEY "btl.weft.ipc"

static uint64_t ipc_namespace(void) {
    struct stat link;
    return stat("/proc/self/ns/ipc", &link) == 0 ? link.st_ino : 0;
}

static bool can_reach(opal_proc_t* proc) {
    /* Another messaging layer would take this BTL for its own long messages. */
    if (strcmp(mca_pml_base_selected_component.pmlm_version.mca_component_name, "ucx") != 0)
        return false;
    if (proc == opal_proc_local_get())
        return true;
    if (!OPAL_PROC_ON_LOCAL_NODE(proc->proc_flags) ||
        proc->proc_name.jobid != OPAL_PROC_MY_NAME.jobid)
        return false;
    uint64_t theirs = 0;
    uint64_t* place = &theirs;
    int status = OPAL_SUCCESS;
    OPAL_MODEX_RECV_VALUE_IMMEDIATE(status, NAMESPACE_KEY, &proc->proc_name, &place, OPAL_UINT64);
    return status == OPAL_SUCCESS && theirs == ipc_namespace();
}

static int add_procs(mca_btl_base_module_t* btl, size_t count, opal_proc_t** procs,
                     Endpoint** endpoints, opal_bitmap_t* reachable) {
    (void)btl;
    for (size_t i = 0; i < count; ++i) {
        endpoints[i] = can_reach(procs[i]) ? (Endpoint*)target_create() : NULL;
        if (endpoints[i] != NULL && reachable != NULL)
            opal_bitmap_set_bit(reachable, (int)i);
    }
    return OPAL_SUCCESS;
}

static int del_procs(mca_btl_base_module_t* btl, size_t count, opal_proc_t** procs,
                     Endpoint** endpoints) {
    (void)btl, (void)procs;
    for (size_t i = 0; i < count; ++i)
        target_destroy((Target*)endpoints[i]);
    return OPAL_SUCCESS;
}

static int finalize(mca_btl_base_module_t* btl) {
    (void)btl;
    opal_progress_unregister(transfers_progress);
    transfers_stop();
    return OPAL_SUCCESS;
}

/* A job that makes no window starts no worker, and polls none. */
static Handle* register_mem(mca_btl_base_module_t* btl, Endpoint* endpoint, void* base, size_t size,
                            uint32_t flags) {
    (void)btl, (void)endpoint, (void)flags;
    Region* region = region_map(base, size);
    if (region != NULL)
        opal_progress_register(transfers_progress);
    return (Handle*)region;
}

static int deregister_mem(mca_btl_base_module_t* btl, Handle* handle) {
    (void)btl;
    region_unmap((Region*)handle);
    return OPAL_SUCCESS;
}

/* The component releases its accumulate lock in the callback. So the put is complete at the target
 * by then, and the callback doesn't wait for a later call. */
static int put(mca_btl_base_module_t* btl, Endpoint* endpoint, void* local, uint64_t address,
               Handle* local_handle, Handle* handle, size_t size, int flags, int order,
               mca_btl_base_rdma_completion_fn_t done, void* context, void* data) {
    (void)flags, (void)order;
    target_put((Target*)endpoint, (const RegionKey*)handle, address, local, size);
    if (done != NULL) {
        target_flush((Target*)endpoint);
        done(btl, endpoint, local, local_handle, context, data, OPAL_SUCCESS);
    }
    return OPAL_SUCCESS;
}

static int get(mca_btl_base_module_t* btl, Endpoint* endpoint, void* local, uint64_t address,
               Handle* local_handle, Handle* handle, size_t size, int flags, int order,
               mca_btl_base_rdma_completion_fn_t done, void* context, void* data) {
    (void)flags, (void)order;
    target_get((Target*)endpoint, (const RegionKey*)handle, address, local, size);
    if (done != NULL)
        done(btl, endpoint, local, local_handle, context, data, OPAL_SUCCESS);
    return OPAL_SUCCESS;
}

/* Programs count on a flush to keep their messages moving too. */
static int flush(mca_btl_base_module_t* btl, Endpoint* endpoint) {
    (void)btl, (void)endpoint;
    transfers_flush();
    opal_progress();
    return OPAL_SUCCESS;
}

static int decline_fetch(mca_btl_base_module_t* btl, Endpoint* endpoint, void* local,
                         uint64_t address, Handle* local_handle, Handle* handle,
                         mca_btl_base_atomic_op_t op, uint64_t operand, int flags, int order,
                         mca_btl_base_rdma_completion_fn_t done, void* context, void* data) {
    (void)btl, (void)endpoint, (void)local, (void)address, (void)local_handle, (void)handle;
    (void)op, (void)operand, (void)flags, (void)order, (void)done, (void)context, (void)data;
    return OPAL_ERR_NOT_SUPPORTED;
}

static int decline_swap(mca_btl_base_module_t* btl, Endpoint* endpoint, void* local,
                        uint64_t address, Handle* local_handle, Handle* handle, uint64_t expected,
                        uint64_t value, int flags, int order,
                        mca_btl_base_rdma_completion_fn_t done, void* context, void* data) {
    (void)btl, (void)endpoint, (void)local, (void)address, (void)local_handle, (void)handle;
    (void)expected, (void)value, (void)flags, (void)order, (void)done, (void)context, (void)data;
    return OPAL_ERR_NOT_SUPPORTED;
}

/* The component takes the BTL of lowest latency among those that claim these atomics. */
static mca_btl_base_module_t module = {
    .btl_component = &component,
    .btl_latency = 0,
    .btl_flags = MCA_BTL_FLAGS_RDMA | MCA_BTL_FLAGS_ATOMIC_FOPS,
    .btl_atomic_flags = MCA_BTL_ATOMIC_SUPPORTS_ADD | MCA_BTL_ATOMIC_SUPPORTS_CSWAP,
    .btl_registration_handle_size = sizeof(RegionKey),
    .btl_get_limit = SIZE_MAX,
    .btl_put_limit = SIZE_MAX,
    .btl_get_local_registration_threshold = SIZE_MAX,
    .btl_put_local_registration_threshold = SIZE_MAX,
    .btl_add_procs = add_procs,
    .btl_del_procs = del_procs,
    .btl_finalize = finalize,
    .btl_put = put,
    .btl_get = get,
    .btl_atomic_fop = decline_fetch,
    .btl_atomic_cswap = decline_swap,
    .btl_register_mem = register_mem,
    .btl_deregister_mem = deregister_mem,
    .btl_flush = flush,
};

bool weft_install_btl(void) {
    if (!is_build_of_headers() || !mca_base_framework_is_open(&opal_btl_base_framework))
        return false;
    if (opal_using_threads())
        transfers_allow_threads();
    uint64_t own = ipc_namespace();
    int status = OPAL_SUCCESS;
    OPAL_MODEX_SEND_VALUE(status, OPAL_PMIX_LOCAL, NAMESPACE_KEY, &own, OPAL_UINT64);
    mca_btl_base_selected_module_t* selected =
        status == OPAL_SUCCESS ? OBJ_NEW(mca_btl_base_selected_module_t) : NULL;
    if (selected == NULL)
        return false;
    selected->btl_component = &component;
    selected->btl_module = &module;
    opal_list_append(&mca_btl_base_modules_initialized, &selected->super);
    return true;
}
