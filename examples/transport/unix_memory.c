/*
 * Remote memory by process_vm_readv and process_vm_writev.
 *
 * The kernel knows nothing of registrations, so the owner keeps a record of each, and a peer reads
 * that record before it copies. A key is the record's address and a random stamp, which the owner
 * erases when it deregisters. The stamp also tells the owner from a later process with its id.
 *
 * A short transfer ends inside its call. A long one is copied a segment in each progress, so that
 * it holds up nothing else.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "unix_memory.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/uio.h>

enum { KEY_RECORD, KEY_STAMP };
enum { SEGMENT = 256 * 1024 };

typedef struct record {
    uint64_t base, length, access;
    volatile uint64_t stamp; /* never zero while registered */
} record_t;

typedef struct copy {
    struct copy* next;
    pid_t process;
    weft_transfer_t* transfer;
    size_t done; /* bytes */
} copy_t;

ucs_status_t unix_register_memory(void* base, size_t length, unsigned access,
                                  weft_memory_key_t* key) {
    uint64_t stamp;
    if (getentropy(&stamp, sizeof stamp) != 0)
        return UCS_ERR_IO_ERROR;
    record_t* record = malloc(sizeof *record);
    if (record == NULL)
        return UCS_ERR_NO_MEMORY;
    *record = (record_t){(uintptr_t)base, length, access, stamp | 1};
    key->words[KEY_RECORD] = (uintptr_t)record;
    key->words[KEY_STAMP] = record->stamp;
    return UCS_OK;
}

void unix_deregister_memory(const weft_memory_key_t* key) {
    record_t* record = (record_t*)(uintptr_t)key->words[KEY_RECORD];
    record->stamp = 0;
    /* A reader that sees the memory's next contents must see the stamp erased. */
    atomic_thread_fence(memory_order_seq_cst);
    free(record);
}

static ssize_t copy_bytes(pid_t process, unsigned access, void* local, uint64_t address,
                          size_t length) {
    const struct iovec here = {local, length};
    const struct iovec there = {(void*)(uintptr_t)address, length};
    return access == WEFT_REMOTE_WRITE ? process_vm_writev(process, &here, 1, &there, 1, 0)
                                       : process_vm_readv(process, &here, 1, &there, 1, 0);
}

static ucs_status_t check_key(pid_t process, const weft_transfer_t* transfer) {
    record_t record = {0};
    if (copy_bytes(process, WEFT_REMOTE_READ, &record, transfer->key.words[KEY_RECORD],
                   sizeof record) < 0)
        return errno == EFAULT ? UCS_ERR_INVALID_ADDR : UCS_ERR_UNREACHABLE;
    const uint64_t offset = transfer->address - record.base;
    const bool allowed = record.stamp == transfer->key.words[KEY_STAMP] &&
                         (record.access & transfer->access) != 0 && offset <= record.length &&
                         transfer->length <= record.length - offset;
    return allowed ? UCS_OK : UCS_ERR_INVALID_ADDR;
}

/* Gives UCS_INPROGRESS if more segments follow. */
static ucs_status_t copy_segment(copy_t* copy) {
    const weft_transfer_t* transfer = copy->transfer;
    ucs_status_t status = check_key(copy->process, transfer);
    if (status != UCS_OK)
        return status;
    const size_t left = transfer->length - copy->done;
    const size_t length = left < SEGMENT ? left : SEGMENT;
    const ssize_t count =
        copy_bytes(copy->process, transfer->access, (char*)transfer->local + copy->done,
                   transfer->address + copy->done, length);
    atomic_thread_fence(memory_order_seq_cst);
    /* The owner may have reused the memory during a read. */
    if (transfer->access == WEFT_REMOTE_READ &&
        (status = check_key(copy->process, transfer)) != UCS_OK)
        return status;
    if (count != (ssize_t)length)
        return UCS_ERR_IO_ERROR;
    copy->done += length;
    return length < left ? UCS_INPROGRESS : UCS_OK;
}

/* The link that leads to `copy`, or for NULL the one at the end. */
static copy_t** link_to(unix_copies_t* copies, const copy_t* copy) {
    copy_t** link = &copies->first;
    while (*link != copy)
        link = &(*link)->next;
    return link;
}

/* The key is checked here too, as only an error from the call itself makes Weft use messages. */
static ucs_status_t queue_copy(unix_copies_t* copies, pid_t process, weft_transfer_t* transfer) {
    const ucs_status_t status = check_key(process, transfer);
    if (status != UCS_OK)
        return status;
    copy_t* copy = malloc(sizeof *copy);
    if (copy == NULL)
        return UCS_ERR_NO_MEMORY;
    *copy = (copy_t){NULL, process, transfer, 0};
    transfer->handle = *link_to(copies, NULL) = copy;
    return UCS_INPROGRESS;
}

ucs_status_t unix_start_copy(unix_copies_t* copies, pid_t process, weft_transfer_t* transfer) {
    return transfer->length <= SEGMENT ? copy_segment(&(copy_t){NULL, process, transfer, 0})
                                       : queue_copy(copies, process, transfer);
}

void unix_cancel_copy(unix_copies_t* copies, weft_transfer_t* transfer) {
    copy_t* copy = transfer->handle;
    *link_to(copies, copy) = copy->next;
    free(copy);
}

unsigned unix_progress_copies(unix_copies_t* copies, const weft_receiver_t* receiver) {
    copy_t* copy = copies->first;
    if (copy == NULL)
        return 0;
    copies->first = copy->next;
    copy->next = NULL;
    const ucs_status_t status = copy_segment(copy);
    if (status == UCS_INPROGRESS) {
        *link_to(copies, NULL) = copy;
    } else {
        receiver->on_completion(receiver->context, copy->transfer, status);
        free(copy);
    }
    return 1;
}
