#pragma once

/*
 * Gives Open MPI 4 Weft's `coll` component, and gives its `rdma` window component the settings that
 * it needs, unless the user has set them. `weft_run` can't: it knows neither the version nor the
 * rank. This has effect only before Open MPI opens those components, and none in any other program.
 */
void configure_open_mpi_4(void);
