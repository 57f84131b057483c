/*
 * A `coll` component for Open MPI 4.1, which runs blocking collectives on Weft's engine.
 *
 * Ranks may give different datatypes for the same data, so no rank can tell whether another would
 * fall back. Hence the collectives that only move data never do. Reductions have the same type and
 * operation on all ranks, and go to the component below if the engine lacks those.
 */
#pragma once

#include <ompi_config.h>

#include <ompi/communicator/communicator.h>
#include <ompi/mca/coll/coll.h>

#include <weft/communicator.h>

typedef struct ompi_datatype_t Type;
typedef ompi_communicator_t Comm;
typedef mca_coll_base_module_t Base;

/* The component's part of one communicator. */
typedef struct Module {
    mca_coll_base_module_t super;
    ompi_communicator_t* comm;
    weft_communicator_h communicator;

    /* The reductions of the component below. This holds a reference to each module. */
    struct {
        mca_coll_base_module_reduce_fn_t reduce;
        mca_coll_base_module_allreduce_fn_t allreduce;
        mca_coll_base_module_reduce_scatter_fn_t reduce_scatter;
        mca_coll_base_module_reduce_scatter_block_fn_t reduce_scatter_block;
        mca_coll_base_module_t* reduce_module;
        mca_coll_base_module_t* allreduce_module;
        mca_coll_base_module_t* reduce_scatter_module;
        mca_coll_base_module_t* reduce_scatter_block_module;
    } below;
} Module;

/* Messages through Open MPI's messaging layer, and so through UCP. Its context is a Module. */
extern const weft_messenger_t pml_messenger;

/* Each sets the module's functions for its collectives. */
void offer_copies(mca_coll_base_module_t* module);
void offer_reductions(mca_coll_base_module_t* module);

/* Gives an MPI error code. */
static inline int run_collective(mca_coll_base_module_t* module,
                                 const weft_collective_t* collective) {
    switch (weft_communicator_run(((Module*)module)->communicator, collective)) {
    case UCS_OK: return MPI_SUCCESS;
    case UCS_ERR_MESSAGE_TRUNCATED: return MPI_ERR_TRUNCATE;
    case UCS_ERR_INVALID_PARAM: return MPI_ERR_ARG;
    case UCS_ERR_NO_MEMORY: return MPI_ERR_NO_MEM;
    default: return MPI_ERR_OTHER;
    }
}

/* In place of a collective for which this rank has no memory. The others then fail too. */
static inline int fail_for_memory(mca_coll_base_module_t* module) {
    weft_communicator_fail(((Module*)module)->communicator, UCS_ERR_NO_MEMORY);
    return MPI_ERR_NO_MEM;
}
