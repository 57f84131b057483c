#pragma once

#include <stdbool.h>

/*
 * Open MPI's internal structures differ between builds, even of one version. So libucm calls these
 * inside MPI_Init, and each does nothing unless the running build is that of the headers.
 */

/* Adds the BTL to those that Open MPI has selected, and says whether it could. Open MPI has opened
 * its BTLs, and the ranks have yet to exchange their data. */
__attribute__((visibility("default"))) bool weft_install_btl(void);

/* Has Open MPI look for components beside this library too, before it opens those for collectives.
 */
__attribute__((visibility("default"))) bool weft_install_coll(void);

bool is_build_of_headers(void);
