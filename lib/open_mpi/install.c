#include "install.h"

#include <opal_config.h>

#include <mpi.h>
#include <opal/mca/base/mca_base_component_repository.h>

#include <dlfcn.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>

bool is_build_of_headers(void) {
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length = 0;
    return PMPI_Get_library_version(version, &length) == MPI_SUCCESS &&
           strstr(version, "package: " OPAL_PACKAGE_STRING ", ident: " OPAL_IDENT_STRING ",") !=
               NULL;
}

bool weft_install_coll(void) {
    static const char in_this_library = 0;
    Dl_info place;
    if (!is_build_of_headers() || dladdr(&in_this_library, &place) == 0)
        return false;
    char* path = strdup(place.dli_fname);
    const bool added = path != NULL && mca_base_component_repository_add(dirname(path)) == 0;
    free(path);
    return added;
}
