/* Usage: open_alone PATH/TO/libucp.so.0
 *
 * Opens only that library, as Intel MPI does, and looks up a name of libucs through it. */
#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char** argv) {
    void* library = argc == 2 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
    if (library == NULL) {
        fprintf(stderr, "%s\n", argc == 2 ? dlerror() : "no library given");
        return 1;
    }
    Dl_info ucp, ucs;
    if (dladdr(dlsym(library, "ucp_init_version"), &ucp) == 0 ||
        dladdr(dlsym(library, "ucs_async_context_create"), &ucs) == 0) {
        fputs("a name is missing\n", stderr);
        return 1;
    }
    printf("%s brought in %s\n", ucp.dli_fname, ucs.dli_fname);
    char ucp_path[PATH_MAX], ucs_path[PATH_MAX];
    return realpath(ucp.dli_fname, ucp_path) == NULL || realpath(ucs.dli_fname, ucs_path) == NULL ||
           strcmp(dirname(ucp_path), dirname(ucs_path)) != 0;
}
