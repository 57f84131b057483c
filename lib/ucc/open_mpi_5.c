/* What only Open MPI 5 needs. */
#include "../loaded.h"
#include "objects.h"

#include <stdlib.h>
#include <string.h>

/* The global scope comes first, since a program has its own copy of each object that it names. */
static void* in_libmpi(const char* symbol) {
    void* global = dlsym(RTLD_DEFAULT, symbol);
    return global != NULL ? global : find_loaded("libmpi.so.40", symbol);
}

/*
 * Turns on Open MPI's component for UCC, unless the user has chosen. libucm calls it inside
 * MPI_Init, if this library is loaded, before Open MPI opens that component.
 *
 * The component decides rank by rank whether to use UCC. So it gets only the collectives for which
 * MPI has all ranks give the same datatype, and MPI_IN_PLACE on all or none. It gets none that is
 * non-blocking: MPI_Comm_idup posts those from its progress, in no fixed order among the program's.
 */
void weft_offer_ucc(void);
void weft_offer_ucc(void) {
    /* The component needs MPI_COMM_WORLD, which a program that starts with a session lacks. */
    const int* world_state = in_libmpi("ompi_mpi_state");
    const char* layer = getenv("OMPI_MCA_pml");
    if (in_libmpi("ompi_instance_count") == NULL || world_state == NULL || *world_state == 0 ||
        layer == NULL || strcmp(layer, "ucx") != 0)
        return;
    setenv("OMPI_MCA_coll_ucc_enable", "1", 0);
    setenv("OMPI_MCA_coll_ucc_priority", "40", 0); /* above `han` and `tuned` */
    setenv("OMPI_MCA_coll_ucc_cts", "barrier,allreduce,reduce,reduce_scatter_block", 0);
}

/* Open MPI's handles are pointers. */
typedef union Function {
    void* object;
    int (*get)(void* handle, void* result);
    int (*subtract)(void* group, void* other, void** result);
    int (*release)(void** group);
} Function;

static Function function(const char* name) {
    return (Function){in_libmpi(name)};
}

bool spans_jobs(void* mpi_comm, uint64_t pairs) {
    /* Comparing groups takes a step for each pair. If that is long, Open MPI's count of the
     * communicators that span jobs may spare it. */
    const int* spanning = pairs > 65536 ? in_libmpi("ompi_comm_num_dyncomm") : NULL;
    if (spanning != NULL && *spanning == 0)
        return false;
    void* groups[3] = {NULL, NULL, NULL};
    int strangers = 1;
    function("PMPI_Comm_group").get(mpi_comm, &groups[0]);
    function("PMPI_Comm_group").get(in_libmpi("ompi_mpi_comm_world"), &groups[1]);
    function("PMPI_Group_difference").subtract(groups[0], groups[1], &groups[2]);
    function("PMPI_Group_size").get(groups[2], &strangers);
    for (int i = 0; i < 3; ++i)
        function("PMPI_Group_free").release(&groups[i]);
    return strangers != 0;
}
