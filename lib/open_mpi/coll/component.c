/* What Open MPI loads, and the life of each communicator's module. */
#include "module.h"

#include <ompi/mca/pml/base/base.h>
#include <opal/util/proc.h>

#include <string.h>

static int priority = 40; /* above `tuned`, and below the components that wrap another */
static weft_engine_h engine;

static void construct(Module* module) {
    memset((char*)module + sizeof module->super, 0, sizeof *module - sizeof module->super);
}

static void destruct(Module* module) {
    if (module->communicator == NULL)
        return;
    weft_communicator_destroy(module->communicator);
    OBJ_RELEASE(module->below.reduce_module);
    OBJ_RELEASE(module->below.allreduce_module);
    OBJ_RELEASE(module->below.reduce_scatter_module);
    OBJ_RELEASE(module->below.reduce_scatter_block_module);
}

static OBJ_CLASS_INSTANCE(Module, mca_coll_base_module_t, construct, destruct);

#define KEEP(name)                                                                                 \
    do {                                                                                           \
        module->below.name = below->coll_##name;                                                   \
        module->below.name##_module = below->coll_##name##_module;                                 \
        OBJ_RETAIN(module->below.name##_module);                                                   \
    } while (0)

static int enable(mca_coll_base_module_t* base, ompi_communicator_t* comm) {
    Module* module = (Module*)base;
    const mca_coll_base_comm_coll_t* below = comm->c_coll;
    if (!below->coll_reduce || !below->coll_allreduce || !below->coll_reduce_scatter ||
        !below->coll_reduce_scatter_block)
        return OMPI_ERR_NOT_FOUND;
    module->comm = comm;
    if (weft_communicator_create(engine, ompi_comm_rank(comm), ompi_comm_size(comm), &pml_messenger,
                                 module, &module->communicator) != UCS_OK)
        return OMPI_ERR_OUT_OF_RESOURCE;
    KEEP(reduce);
    KEEP(allreduce);
    KEEP(reduce_scatter);
    KEEP(reduce_scatter_block);
    return OMPI_SUCCESS;
}

static mca_coll_base_module_t* query_communicator(ompi_communicator_t* comm, int* bid) {
    if (OMPI_COMM_IS_INTER(comm) || ompi_comm_size(comm) < 2 || priority < 0)
        return NULL;
    Module* module = OBJ_NEW(Module);
    if (module == NULL)
        return NULL;
    module->super.coll_module_enable = enable;
    offer_copies(&module->super);
    offer_reductions(&module->super);
    *bid = priority;
    return &module->super;
}

/* Only on the UCX layer is it sure that every rank that can be reached has Weft too. */
static int query_process(bool progress_threads, bool mpi_threads) {
    (void)progress_threads, (void)mpi_threads;
    ucp_config_t* config = NULL;
    if (strcmp(mca_pml_base_selected_component.pmlm_version.mca_component_name, "ucx") != 0 ||
        ucp_config_read("MPI", NULL, &config) != UCS_OK)
        return OMPI_ERR_NOT_AVAILABLE;
    const ucs_status_t status =
        weft_engine_create(config, opal_process_info.num_local_peers + 1, &engine);
    ucp_config_release(config);
    return status == UCS_OK ? OMPI_SUCCESS : OMPI_ERROR;
}

static int close_component(void) {
    weft_engine_destroy(engine);
    engine = NULL;
    return OMPI_SUCCESS;
}

static int register_parameters(void);

__attribute__((visibility("default"))) mca_coll_base_component_t mca_coll_weft_component = {
    .collm_version = {MCA_COLL_BASE_VERSION_2_0_0, .mca_component_name = "weft",
                      MCA_BASE_MAKE_VERSION(component, OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION,
                                            OMPI_RELEASE_VERSION),
                      .mca_close_component = close_component,
                      .mca_register_component_params = register_parameters},
    .collm_init_query = query_process,
    .collm_comm_query = query_communicator,
};

static int register_parameters(void) {
    mca_base_component_var_register(&mca_coll_weft_component.collm_version, "priority",
                                    "Priority of Weft's collectives", MCA_BASE_VAR_TYPE_INT, NULL,
                                    0, 0, OPAL_INFO_LVL_6, MCA_BASE_VAR_SCOPE_ALL_EQ, &priority);
    return OMPI_SUCCESS;
}
