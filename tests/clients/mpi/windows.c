/* MPI windows of every flavour, in every mode of synchronisation. */

#include "harness.h"

#include <stdlib.h>
#include <string.h>

enum { SIZE = 96 * KIB, SUMS = 600, ROUNDS = 20 };

typedef struct {
    int64_t counter;
    int64_t owner;
    int64_t guarded;
    int sums[SUMS];
    uint8_t data[SIZE];
} Exposed;

typedef struct {
    MPI_Win window;
    Exposed* mine;
    const MPI_Aint* bases; /* each rank's displacement of its Exposed */
    bool dynamic;
} Window;

#define AT(w, target, member) ((w)->bases[target] + (MPI_Aint)offsetof(Exposed, member))

/* Open MPI names a window after the component that serves it. */
static bool is_served_by(const Window* w, const char* component) {
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Win_get_name(w->window, name, &length);
    return strncmp(name, component, strlen(component)) == 0;
}

/* Open MPI 4's UCX component looks up the wrong address for requests on a dynamic window. */
static bool takes_requests(const Window* w) {
    return !(w->dynamic && is_served_by(w, "ucx"));
}

static bool goes_through_ucp(const Window* w) {
#ifdef OMPI_MAJOR_VERSION
    return is_served_by(w, "ucx");
#else
    (void)w;
    return true;
#endif
}

static int serial;

static void put_right(const Window* w, const uint8_t* out, int size) {
    MPI_Put(out, size, MPI_BYTE, right, AT(w, right, data), size, MPI_BYTE, w->window);
}

static void with_fence(const Window* w, int size) {
    uint8_t* out = message_new(size, ++serial);
    uint8_t* in = buffer_new(size);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, w->window);
    put_right(w, out, size);
    MPI_Win_fence(0, w->window);
    check_pattern(w->mine->data, size, left, serial);
    MPI_Get(in, size, MPI_BYTE, right, AT(w, right, data), size, MPI_BYTE, w->window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, w->window);
    check_pattern(in, size, rank, serial);
    buffer_free(in, size);
    message_free(out, size, serial);
}

static void with_post_and_start(const Window* w, int size) {
    MPI_Group all, origin, target;
    MPI_Comm_group(MPI_COMM_WORLD, &all);
    MPI_Group_incl(all, 1, &left, &origin);
    MPI_Group_incl(all, 1, &right, &target);
    uint8_t* out = message_new(size, ++serial);
    MPI_Win_post(origin, 0, w->window);
    MPI_Win_start(target, 0, w->window);
    put_right(w, out, size);
    MPI_Win_complete(w->window);
    MPI_Win_wait(w->window);
    check_pattern(w->mine->data, size, left, serial);
    message_free(out, size, serial);
    MPI_Group_free(&origin);
    MPI_Group_free(&target);
    MPI_Group_free(&all);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void with_requests(const Window* w, int size) {
    uint8_t* out = message_new(size, ++serial);
    uint8_t* in = buffer_new(size);
    MPI_Request request;
    MPI_Win_lock_all(0, w->window);
    MPI_Rput(out, size, MPI_BYTE, right, AT(w, right, data), size, MPI_BYTE, w->window, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Win_flush(right, w->window);
    MPI_Rget(in, size, MPI_BYTE, right, AT(w, right, data), size, MPI_BYTE, w->window, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_pattern(in, size, rank, serial);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_sync(w->window);
    check_pattern(w->mine->data, size, left, serial);
    MPI_Win_unlock_all(w->window);
    MPI_Barrier(MPI_COMM_WORLD);
    buffer_free(in, size);
    message_free(out, size, serial);
}

/* A read, then a write, that lose counts unless the lock really excludes. */
static void with_exclusive_lock(const Window* w) {
    for (int round = 0; round < ROUNDS; ++round) {
        int64_t value;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w->window);
        MPI_Get(&value, 1, MPI_INT64_T, 0, AT(w, 0, guarded), 1, MPI_INT64_T, w->window);
        MPI_Win_flush(0, w->window);
        ++value;
        MPI_Put(&value, 1, MPI_INT64_T, 0, AT(w, 0, guarded), 1, MPI_INT64_T, w->window);
        MPI_Win_unlock(0, w->window);
    }
}

static void accumulate(const Window* w) {
    int terms[SUMS / 2];
    for (int i = 0; i < SUMS / 2; ++i)
        terms[i] = i + 1;
    MPI_Datatype even;
    MPI_Type_vector(SUMS / 2, 1, 2, MPI_INT, &even);
    MPI_Type_commit(&even);
    const int64_t one = 1, nobody = 0, me = rank + 1;
    int64_t tickets = 0, ticket, previous_owner;

    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, w->window);
    MPI_Accumulate(terms, SUMS / 2, MPI_INT, 0, AT(w, 0, sums), 1, even, MPI_SUM, w->window);
    for (int round = 0; round < ROUNDS; ++round) {
        MPI_Fetch_and_op(&one, &ticket, MPI_INT64_T, 0, AT(w, 0, counter), MPI_SUM, w->window);
        MPI_Win_flush(0, w->window);
        tickets += ticket;
    }
    MPI_Compare_and_swap(&me, &nobody, &previous_owner, MPI_INT64_T, 0, AT(w, 0, owner), w->window);
    MPI_Win_unlock(0, w->window);
    MPI_Type_free(&even);

    int64_t totals[] = {tickets, previous_owner == nobody};
    MPI_Allreduce(MPI_IN_PLACE, totals, 2, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    const int64_t drawn = (int64_t)ranks * ROUNDS;
    CHECK(totals[0] == drawn * (drawn - 1) / 2);
    CHECK(totals[1] == 1);

    int sums[SUMS];
    int64_t guarded;
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, w->window);
    MPI_Get_accumulate(NULL, 0, MPI_INT, sums, SUMS, MPI_INT, 0, AT(w, 0, sums), SUMS, MPI_INT,
                       MPI_NO_OP, w->window);
    MPI_Get(&guarded, 1, MPI_INT64_T, 0, AT(w, 0, guarded), 1, MPI_INT64_T, w->window);
    MPI_Win_unlock(0, w->window);
    for (int i = 0; i < SUMS; ++i)
        CHECK(sums[i] == (i % 2 == 0 ? ranks * (i / 2 + 1) : 0));
    CHECK(guarded == drawn);
}

static void use_window(const Window* w, const char* flavour) {
    memset(w->mine, 0, sizeof *w->mine);
    MPI_Barrier(MPI_COMM_WORLD);
    const int sizes[] = {1, 3000, SIZE};
    for (int i = 0; i < LENGTH(sizes); ++i) {
        describe("%s, %d bytes", flavour, sizes[i]);
        with_fence(w, sizes[i]);
        with_post_and_start(w, sizes[i]);
        if (takes_requests(w))
            with_requests(w, sizes[i]);
    }
    describe("%s, locks and accumulation", flavour);
    with_exclusive_lock(w);
    accumulate(w);
    MPI_Barrier(MPI_COMM_WORLD);
}

/* Three sizes, each put at least twice and got at least once. */
static void count_window_traffic(const Window* w, bool all) {
    CHECK(!all || goes_through_ucp(w));
    if (goes_through_ucp(w))
        count_bytes(left, (size_t)3 * (1 + 3000 + SIZE));
}

/* An argument says that all windows go through UCP, and that there are no shared ones. A second one
 * asks for MPI_THREAD_MULTIPLE. */
int main(int argc, char** argv) {
    (void)argv;
    const bool all = argc > 1;
    test_begin(argc > 2 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    MPI_Aint bases[ranks];
    memset(bases, 0, sizeof bases);
    Window w = {.bases = bases};

    MPI_Win_allocate(sizeof(Exposed), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &w.mine, &w.window);
    use_window(&w, "MPI_Win_allocate");
    if (all)
        count_window_traffic(&w, all);
    MPI_Win_free(&w.window);
    if (!all) {
        MPI_Win_allocate_shared(sizeof(Exposed), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &w.mine,
                                &w.window);
        use_window(&w, "MPI_Win_allocate_shared");
        MPI_Win_free(&w.window);
    }

    w.mine = malloc(sizeof(Exposed));
    CHECK(w.mine != NULL);
    MPI_Win_create(w.mine, sizeof(Exposed), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &w.window);
    use_window(&w, "MPI_Win_create");
    count_window_traffic(&w, all);
    MPI_Win_free(&w.window);

    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &w.window);
    w.dynamic = true;
    MPI_Win_attach(w.window, w.mine, sizeof(Exposed));
    MPI_Aint address;
    MPI_Get_address(w.mine, &address);
    MPI_Allgather(&address, 1, MPI_AINT, bases, 1, MPI_AINT, MPI_COMM_WORLD);
    use_window(&w, "MPI_Win_create_dynamic");
    MPI_Win_detach(w.window, w.mine);
    count_window_traffic(&w, all);
    MPI_Win_free(&w.window);
    free(w.mine);
    return test_end();
}
