#include "transfers.h"

#include <ucp/api/ucp.h>

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A dynamic window has at most this many regions, unless Open MPI is told otherwise. */
enum { CACHED_KEYS = 64 };

struct Region {
    RegionKey key;
    ucp_mem_h memory;
};

struct Target {
    ucp_ep_h endpoint;
    struct {
        uint64_t serial;
        ucp_rkey_h key;
    } keys[CACHED_KEYS]; /* by the serial's remainder */
};

/* Guards the rest, and every call on the worker, if there are threads. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static bool has_threads;
static ucp_context_h context;
static ucp_worker_h worker;
static uint64_t last_serial;
static uint64_t puts_posted;
static uint64_t puts_flushed; /* at least this many of them are complete */

static const ucp_request_param_t plain;

static void lock(void) {
    if (has_threads)
        pthread_mutex_lock(&mutex);
}

static void unlock(void) {
    if (has_threads)
        pthread_mutex_unlock(&mutex);
}

static void insist(ucs_status_t status, const char* what) {
    if (status == UCS_OK || status == UCS_INPROGRESS)
        return;
    fprintf(stderr, "weft: %s on an MPI window failed: %s; see the target rank's log\n", what,
            ucs_status_string(status));
    abort();
}

/* With the lock, which other threads get their turn at meanwhile. */
static void finish(ucs_status_ptr_t request, const char* what) {
    ucs_status_t status = UCS_PTR_STATUS(request);
    while (status == UCS_INPROGRESS) {
        unlock();
        lock();
        ucp_worker_progress(worker);
        status = ucp_request_check_status(request);
    }
    if (UCS_PTR_IS_PTR(request))
        ucp_request_free(request);
    insist(status, what);
}

/* Only ranks of this host are reached, so the job's choice of networks doesn't apply. Loopback is
 * for a host that has run out of shared memory. */
static ucs_status_t start_context(void) {
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features = UCP_FEATURE_RMA};
    ucp_config_t* config = NULL;
    ucs_status_t status = ucp_config_read("MPI", NULL, &config);
    if (status != UCS_OK)
        return status;
    ucp_config_modify(config, "TLS", "self,sm,tcp");
    ucp_config_modify(config, "NET_DEVICES", "lo");
    ucp_config_modify(config, "TCP_PORT_RANGE", "0");
    status = ucp_init(&params, config, &context);
    ucp_config_release(config);
    return status;
}

static ucs_status_t start(void) {
    const ucp_worker_params_t params = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                        .thread_mode = UCS_THREAD_MODE_SERIALIZED};
    if (worker != NULL)
        return UCS_OK;
    const ucs_status_t status = context != NULL ? UCS_OK : start_context();
    return status == UCS_OK ? ucp_worker_create(context, &params, &worker) : status;
}

static ucs_status_t describe(Region* region) {
    ucp_address_t* address = NULL;
    void* key = NULL;
    size_t address_size = 0;
    size_t key_size = 0;
    ucs_status_t status = ucp_worker_get_address(worker, &address, &address_size);
    if (status != UCS_OK)
        return status;
    status = ucp_rkey_pack(context, region->memory, &key, &key_size);
    if (status == UCS_OK) {
        region->key.serial = ++last_serial;
        region->key.address_size = address_size;
        if (address_size + key_size <= sizeof region->key.bytes) {
            memcpy(region->key.bytes, address, address_size);
            memcpy(region->key.bytes + address_size, key, key_size);
        } else {
            status = UCS_ERR_BUFFER_TOO_SMALL;
        }
        ucp_rkey_buffer_release(key);
    }
    ucp_worker_release_address(worker, address);
    return status;
}

Region* region_map(void* base, size_t size) {
    const ucp_mem_map_params_t params = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                       UCP_MEM_MAP_PARAM_FIELD_LENGTH,
                                         .address = base,
                                         .length = size};
    Region* region = calloc(1, sizeof *region);
    lock();
    ucs_status_t status = region != NULL ? start() : UCS_ERR_NO_MEMORY;
    if (status == UCS_OK)
        status = ucp_mem_map(context, &params, &region->memory);
    if (status == UCS_OK)
        status = describe(region);
    unlock();
    if (status == UCS_OK)
        return region;
    fprintf(stderr, "weft: can't open %zu bytes of an MPI window to other ranks: %s\n", size,
            ucs_status_string(status));
    region_unmap(region);
    return NULL;
}

void region_unmap(Region* region) {
    lock();
    if (region != NULL && region->memory != NULL && context != NULL)
        ucp_mem_unmap(context, region->memory);
    unlock();
    free(region);
}

Target* target_create(void) {
    return calloc(1, sizeof(Target));
}

/* The endpoint goes with the worker. */
void target_destroy(Target* target) {
    for (size_t i = 0; target != NULL && i < CACHED_KEYS; ++i)
        if (target->keys[i].serial != 0)
            ucp_rkey_destroy(target->keys[i].key);
    free(target);
}

static void unpack_key(Target* target, const RegionKey* key, size_t slot) {
    const ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                    .address = (const ucp_address_t*)key->bytes};
    insist(start(), "a transfer");
    if (target->endpoint == NULL)
        insist(ucp_ep_create(worker, &params, &target->endpoint), "a transfer");
    if (target->keys[slot].serial != 0)
        ucp_rkey_destroy(target->keys[slot].key);
    insist(ucp_ep_rkey_unpack(target->endpoint, key->bytes + key->address_size,
                              &target->keys[slot].key),
           "a transfer");
    target->keys[slot].serial = key->serial;
}

static ucp_rkey_h find_key(Target* target, const RegionKey* key) {
    const size_t slot = key->serial % CACHED_KEYS;
    if (target->keys[slot].serial != key->serial)
        unpack_key(target, key, slot);
    return target->keys[slot].key;
}

void target_put(Target* target, const RegionKey* key, uint64_t address, const void* source,
                size_t size) {
    lock();
    ucp_rkey_h unpacked = find_key(target, key);
    insist(ucp_put_nbi(target->endpoint, source, size, address, unpacked), "a put");
    ++puts_posted;
    unlock();
}

void target_get(Target* target, const RegionKey* key, uint64_t address, void* result, size_t size) {
    lock();
    ucp_rkey_h unpacked = find_key(target, key);
    finish(ucp_get_nbx(target->endpoint, result, size, address, unpacked, &plain), "a get");
    unlock();
}

void target_flush(Target* target) {
    lock();
    finish(ucp_ep_flush_nbx(target->endpoint, &plain), "a put");
    unlock();
}

void transfers_flush(void) {
    lock();
    const uint64_t posted = puts_posted;
    if (puts_flushed != posted) {
        finish(ucp_worker_flush_nbx(worker, &plain), "a put");
        puts_flushed = posted;
    }
    unlock();
}

void transfers_allow_threads(void) {
    has_threads = true;
}

int transfers_progress(void) {
    lock();
    const unsigned events = worker != NULL ? ucp_worker_progress(worker) : 0;
    unlock();
    return (int)events;
}

void transfers_stop(void) {
    if (worker != NULL)
        ucp_worker_destroy(worker);
    if (context != NULL)
        ucp_cleanup(context);
    worker = NULL;
    context = NULL;
}
