/* The sample transport's remote memory. weft/transport.h says what these calls promise. */
#ifndef UNIX_MEMORY_H
#define UNIX_MEMORY_H

#include <weft/transport.h>

#include <sys/types.h>

ucs_status_t unix_register_memory(void* base, size_t length, unsigned access,
                                  weft_memory_key_t* key);
void unix_deregister_memory(const weft_memory_key_t* key);

/* A port's transfers that are in progress, in the order of their next turns. Zeroed, it is empty.
 */
typedef struct unix_copies {
    struct copy* first;
} unix_copies_t;

/* Gives UCS_ERR_UNREACHABLE if the kernel shields that process. */
ucs_status_t unix_start_copy(unix_copies_t* copies, pid_t process, weft_transfer_t* transfer);
void unix_cancel_copy(unix_copies_t* copies, weft_transfer_t* transfer);

/* Gives one transfer its turn. Returns zero if there is none. */
unsigned unix_progress_copies(unix_copies_t* copies, const weft_receiver_t* receiver);

#endif
