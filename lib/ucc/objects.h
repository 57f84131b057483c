/* UCC's objects. A context's lock guards it, its teams and their requests. */
#pragma once

#include <ucc/api/ucc.h>
#include <weft/communicator.h>

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#pragma GCC visibility push(hidden)

/* Who calls, as the prefix of its configuration tells. */
typedef enum Client { ANY_CLIENT, OPEN_MPI, OPENSHMEM } Client;

struct ucc_lib_info {
    Client client;
    ucc_thread_mode_t thread_mode;
};

struct ucc_context_config {
    size_t processes_on_host;
};

/* Another process of the context. */
typedef struct Peer {
    ucp_ep_h endpoint; /* null until its first message */
    ucs_status_t status;
} Peer;

struct ucc_context {
    struct ucc_lib_info lib;
    pthread_mutex_t mutex;
    unsigned references; /* the client's, and one for each team */
    ucp_context_h ucp;
    ucp_worker_h worker; /* null once the client has destroyed the context */
    weft_engine_h engine;

    uint32_t self;
    uint32_t size;
    size_t address_size;
    char* addresses;
    Peer* peers;

    struct ucc_team* _Atomic active; /* the list of teams that have a request under way */
    atomic_uint idle_polls;
};

typedef struct Request {
    ucc_coll_req_t visible; /* first, as its address is the handle */
    struct ucc_team* team;
    struct Request* next;
    ucc_coll_callback_t callback;
    weft_collective_t collective;
    size_t* arrays; /* the collective's counts and offsets */
    bool has_begun;
    ucs_status_t result;
} Request;

/* What a team's processes tell one another, if they have no map. */
typedef struct TeamRecord {
    uint64_t process;
    uint64_t id;
} TeamRecord;

struct ucc_team {
    enum {
        TEAM_FORMING,   /* The client's allgather is under way. To either of the last two. */
        TEAM_UNCHECKED, /* It may have processes of another job. To either of the last two. */
        TEAM_READY,
        TEAM_UNUSABLE /* Every rank refuses every collective. */
    } state;
    struct ucc_context* context;
    uint32_t rank;
    uint32_t size;
    uint32_t* processes; /* each rank's number in the context */
    uint64_t key;        /* tells its messages from other teams' */
    weft_communicator_h communicator;

    ucc_oob_coll_t oob;
    void* oob_request;
    TeamRecord* records; /* all ranks', and then this one's again */
    void* mpi_comm;

    Request* first; /* posted and not ended, oldest first */
    Request* last;
    Request* spare;
    struct ucc_team* next_active;
};

static inline void lock_context(struct ucc_context* context) {
    if (context->lib.thread_mode == UCC_THREAD_MULTIPLE)
        pthread_mutex_lock(&context->mutex);
}

static inline void unlock_context(struct ucc_context* context) {
    if (context->lib.thread_mode == UCC_THREAD_MULTIPLE)
        pthread_mutex_unlock(&context->mutex);
}

/* library.c */

ucc_status_t ucc_status_of(ucs_status_t status);

/* Writes one message, and gives the status. */
ucc_status_t refuse(ucc_status_t status, const char* function, const char* why);

/* context.c */

/* With the lock. Null if the process is lost, and then its status says why. */
ucp_ep_h endpoint_to(struct ucc_context* context, uint32_t process);

/* Without the lock. It frees the context with the last reference. */
void release_context(struct ucc_context* context);

/* team.c */

/* Whether the team can run collectives. All its ranks get the same answer. */
bool is_usable(struct ucc_team* team);

/* arguments.c */

/* Fills in the request's collective and arrays. */
ucc_status_t translate_arguments(Request* request, const ucc_coll_args_t* args);

/* open_mpi_5.c */

/* Whether an MPI_Comm has a process from outside MPI_COMM_WORLD. `pairs` is the product of their
 * sizes. */
bool spans_jobs(void* mpi_comm, uint64_t pairs);

#pragma GCC visibility pop
