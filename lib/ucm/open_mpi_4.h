#pragma once

/*
 * Has Open MPI 4 give allocated windows within a host to its `sm` component, as version 5 does.
 * `rdma` is slower there, and before 4.1.5 crashes in an 8-byte MPI_Compare_and_swap. `weft_run`
 * can't do this: it does not know the version, and the same value would upset version 5's order.
 * It has effect only before Open MPI opens those components, and none in any other program.
 */
void prefer_sm_for_allocated_windows(void);
