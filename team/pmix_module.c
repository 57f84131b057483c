#include "team/pmix_module.h"

#include <pmix.h>

#include <errno.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static pmix_proc_t self;
static pid_t started_in;

static const char* failure(pmix_status_t status) {
    return status == PMIX_SUCCESS ? NULL : PMIx_Error_string(status);
}

/* Launchers take an exit without it for a failure. PMIx counts its users, so MPI may be one too. */
static void finish(void) {
    if (getpid() == started_in)
        PMIx_Finalize(NULL, 0);
}

static pmix_status_t get(pmix_rank_t rank, const char* key, pmix_data_type_t type,
                         pmix_value_t** value) {
    pmix_proc_t process = self;
    process.rank = rank;
    const pmix_status_t status = PMIx_Get(&process, key, NULL, 0, value);
    if (status != PMIX_SUCCESS || (*value)->type == type)
        return status;
    PMIX_VALUE_RELEASE(*value);
    return PMIX_ERR_TYPE_MISMATCH;
}

static pmix_status_t get_count(const char* key, uint32_t* count) {
    pmix_value_t* value = NULL;
    const pmix_status_t status = get(PMIX_RANK_WILDCARD, key, PMIX_UINT32, &value);
    if (status == PMIX_SUCCESS) {
        *count = value->data.uint32;
        PMIX_VALUE_RELEASE(value);
    }
    return status;
}

static const char* start(struct weft_job* job) {
    if (started_in == 0) {
        const pmix_status_t status = PMIx_Init(&self, NULL, 0);
        if (status != PMIX_SUCCESS)
            return failure(status);
        started_in = getpid();
        atexit(finish);
    }
    job->rank = self.rank;
    if (get_count(PMIX_LOCAL_SIZE, &job->on_this_host) != PMIX_SUCCESS)
        job->on_this_host = 1;
    return failure(get_count(PMIX_JOB_SIZE, &job->size));
}

struct waiter {
    sem_t ended;
    pmix_status_t status;
};

static void on_fence(pmix_status_t status, void* data) {
    struct waiter* waiter = data;
    waiter->status = status;
    sem_post(&waiter->ended);
}

/* A server times only the ranks of its own host. It gets a second more, to answer first. */
static pmix_status_t fence(const pmix_info_t* how, size_t count, int seconds) {
    struct waiter* waiter = malloc(sizeof *waiter);
    if (waiter == NULL)
        return PMIX_ERR_NOMEM;
    sem_init(&waiter->ended, 0, 0);
    struct timespec end;
    clock_gettime(CLOCK_REALTIME, &end);
    end.tv_sec += (time_t)seconds + 1;
    pmix_status_t status = PMIx_Fence_nb(NULL, 0, how, count, on_fence, waiter);
    if (status == PMIX_SUCCESS) {
        while (sem_timedwait(&waiter->ended, &end) != 0)
            if (errno != EINTR)
                return PMIX_ERR_TIMEOUT; /* The callback may still come, so `waiter` stays. */
        status = waiter->status;
    }
    sem_destroy(&waiter->ended);
    free(waiter);
    return status == PMIX_OPERATION_SUCCEEDED ? PMIX_SUCCESS : status;
}

static const char* publish(const char* key, const void* bytes, size_t size, int seconds) {
    pmix_value_t value = {.type = PMIX_BYTE_OBJECT, .data.bo = {(char*)bytes, size}};
    pmix_info_t how[2] = {{.value = {.type = PMIX_BOOL, .data.flag = true}},
                          {.value = {.type = PMIX_INT, .data.integer = seconds}}};
    strcpy(how[0].key, PMIX_COLLECT_DATA);
    strcpy(how[1].key, PMIX_TIMEOUT);
    pmix_status_t status = PMIx_Put(PMIX_GLOBAL, key, &value);
    if (status == PMIX_SUCCESS)
        status = PMIx_Commit();
    return failure(status == PMIX_SUCCESS ? fence(how, 2, seconds) : status);
}

static const char* fetch(const char* key, uint32_t rank, void* bytes, size_t* size) {
    pmix_value_t* value = NULL;
    const pmix_status_t status = get(rank, key, PMIX_BYTE_OBJECT, &value);
    if (status == PMIX_SUCCESS) {
        *size = value->data.bo.size < *size ? value->data.bo.size : *size;
        memcpy(bytes, value->data.bo.bytes, *size);
        PMIX_VALUE_RELEASE(value);
    }
    return failure(status);
}

__attribute__((visibility("default")))
const struct weft_pmix weft_pmix_table = {start, publish, fetch};
