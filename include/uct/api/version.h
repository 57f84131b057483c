/* Open MPI's configure takes a prefix for UCX's only if it has this header. */
#ifndef WEFT_UCT_API_VERSION_H
#define WEFT_UCT_API_VERSION_H

/*
 * Weft has no UCT API to speak of. Open MPI leaves out its layer on that if the major version is
 * under 1 or, in older releases, if the minor one is too high.
 */
#define UCT_VERNO_MAJOR 0
#define UCT_VERNO_MINOR 99
#define UCT_VERNO_PATCH 0

#endif
