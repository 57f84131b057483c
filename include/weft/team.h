/*
 * Teams: members with stable ids, symmetric memory, collectives, and operations on many peers at
 * once. Any thread may make any call, but for weft_team_destroy(). docs/teams.md says who must call
 * what.
 */
#ifndef WEFT_WEFT_TEAM_H
#define WEFT_WEFT_TEAM_H

#include <ucp/api/ucp.h>
#include <weft/collective.h>

#include <stddef.h>
#include <stdint.h>

BEGIN_C_DECLS

typedef struct weft_team* weft_team_h;
typedef uint32_t weft_member_t;

/** No member has this id. It stands for any member, or for all of them. */
#define WEFT_ANY_MEMBER UINT32_MAX
#define WEFT_ALL_MEMBERS UINT32_MAX

/* Forming a team */

enum weft_team_flags {
    /** Enter a running team, whose members call weft_team_add(). Only our own entry of the table is
       read. */
    WEFT_TEAM_JOIN = UCS_BIT(0),
    /** Allow addresses beyond loopback without a secret. Whoever reaches them can then get in. */
    WEFT_TEAM_NO_SECRET = UCS_BIT(1),
    /** Have a thread poll, so that operations end and peers are served while the program computes.
     */
    WEFT_TEAM_COMPLETION_THREAD = UCS_BIT(2)
};

/** Zero is the default of every field. */
typedef struct weft_team_options {
    /**
     * Every member, as "0=alpha:7000, 1=beta:7000, 5=[2001:db8::5]:7000". Without one, the team is
     * the job that mpirun or srun has started, or else this process alone.
     */
    const char* table;
    weft_member_t id;   /**< Ours in the table. */
    uint32_t flags;     /**< Bits of enum weft_team_flags. */
    const char* secret; /**< The same for all members: long, and random. */
    double time_limit;  /**< Seconds for forming the team, and for each addition; 60 by default. */
    const char* transport; /**< As WEFT_TLS. */
    const char* provider;  /**< As WEFT_OFI_PROVIDER. Without a transport, it selects libfabric. */
    const char* domain;    /**< As WEFT_OFI_DOMAIN with a provider, and else as WEFT_NET_DEVICES. */
    uint64_t reserved[8];  /**< Must be zero. */
} weft_team_options_t;

/** Returns when every member has called it. `options` may be null. */
ucs_status_t weft_team_create(const weft_team_options_t* options, weft_team_h* team_p);

/**
 * Leaves the team, and frees its regions and pending work. It first delivers what has been posted,
 * waiting up to the time limit for members that have no room. To the others it is then as if this
 * one had died. No other thread may be using the team.
 */
void weft_team_destroy(weft_team_h team);

weft_member_t weft_team_self(weft_team_h team);
size_t weft_team_size(weft_team_h team);

/** Stores up to `capacity` ids in ascending order, and returns how many members there are. */
size_t weft_team_members(weft_team_h team, weft_member_t* ids, size_t capacity);

/** UCS_OK, why the member is lost, or UCS_ERR_NO_ELEM if there is none. It logs nothing. */
ucs_status_t weft_team_member_status(weft_team_h team, weft_member_t member);

/** A send or put of up to this many bytes of host memory is done with them when the call returns.
 */
size_t weft_team_inject_size(weft_team_h team);
size_t weft_team_max_message_size(weft_team_h team);

/* Changing it. All members make the same changes, in the same order among their collective calls.
 */

/** Admits a process that is creating its team with WEFT_TEAM_JOIN, at "host:port". */
ucs_status_t weft_team_add(weft_team_h team, weft_member_t member, const char* address);

/**
 * Forgets a member, alive or dead. Operations with it end with an error, its messages that nobody
 * has received are dropped, and it can begin no further access to our regions. The call doesn't
 * wait, except for up to a second for a live member that reaches them by RDMA.
 */
ucs_status_t weft_team_remove(weft_team_h team, weft_member_t member);

/*
 * Collective calls. `members` lists a subset in any order, with the caller in it; null stands for
 * the whole team. If one of them is lost, all the others get the same result.
 */

/** Also completes the caller's puts and atomics to those members, before any of them returns. */
ucs_status_t weft_team_barrier(weft_team_h team, const weft_member_t* members, size_t count);

/** A barrier of the caller and one member. */
ucs_status_t weft_team_sync(weft_team_h team, weft_member_t member);

/** Gives each member a zeroed region of the same size, at the start of a page. */
ucs_status_t weft_team_alloc(weft_team_h team, size_t size, const weft_member_t* members,
                             size_t count, void** base_p);

/** The same with the caller's own buffer. Other members may be allocating theirs. */
ucs_status_t weft_team_register(weft_team_h team, void* base, size_t size,
                                const weft_member_t* members, size_t count);

/**
 * Makes a region that exists the caller's part of a new allocation, so that newcomers, who allocate
 * or register, get to share it. `members` replaces the region's earlier ones.
 */
ucs_status_t weft_team_share(weft_team_h team, void* base, const weft_member_t* members,
                             size_t count);

/** Collective over the region's members. It is gone afterwards, even if one of them is lost. */
ucs_status_t weft_team_release(weft_team_h team, void* base);

/** From an address in one of our regions to the same place in a member's process, and back. */
ucs_status_t weft_team_translate(weft_team_h team, weft_member_t member, const void* local,
                                 uint64_t* remote_p);
ucs_status_t weft_team_translate_back(weft_team_h team, weft_member_t member, uint64_t remote,
                                      void** local_p);

/* How an operation ends */

typedef struct weft_pending* weft_pending_h;

typedef enum weft_mode {
    WEFT_BLOCKING = 0, /**< The call waits. */
    WEFT_REQUEST = 1,  /**< The call gives pending work, to test or await and then free. */
    WEFT_COUNTED = 2,  /**< weft_team_wait_counted() waits for it. */
    WEFT_QUEUED = 3    /**< Its completion goes to weft_team_next_completion(). */
} weft_mode_t;

/** The last parameter of each operation; null means blocking. */
typedef struct weft_how {
    weft_mode_t mode;
    uint64_t id;            /**< The caller's, for the completion. Entries have their own. */
    weft_pending_h pending; /**< Output, with WEFT_REQUEST. */
} weft_how_t;

typedef struct weft_completion {
    uint64_t id;
    size_t length; /**< In bytes. Of a receive, the message's, even if that didn't fit. */
    weft_member_t
        member; /**< The peer: of a receive from any, the sender, or the member that is lost. */
    ucs_status_t status;
} weft_completion_t;

/* Operations on one member. A remote place is named by the same place in the caller's own region.
 */

/** Ends when `source` may be reused. A flush or a barrier waits for it to arrive. */
ucs_status_t weft_team_put(weft_team_h team, weft_member_t member, void* target, const void* source,
                           size_t size, weft_how_t* how);
ucs_status_t weft_team_get(weft_team_h team, weft_member_t member, void* target, const void* source,
                           size_t size, weft_how_t* how);

/** The same at an offset from the `base` of a region. */
ucs_status_t weft_team_put_at(weft_team_h team, weft_member_t member, void* base, size_t offset,
                              const void* source, size_t size, weft_how_t* how);
ucs_status_t weft_team_get_at(weft_team_h team, weft_member_t member, void* target,
                              const void* base, size_t offset, size_t size, weft_how_t* how);

/**
 * On an aligned word of 4 or 8 bytes. UCP_ATOMIC_OP_CSWAP stores `value` if the word equals
 * `expected`, which the others ignore. `old`, of the same size, may be null.
 */
ucs_status_t weft_team_atomic(weft_team_h team, weft_member_t member, void* word, size_t size,
                              ucp_atomic_op_t op, uint64_t value, uint64_t expected, void* old,
                              weft_how_t* how);

typedef enum weft_signal_op { WEFT_SIGNAL_SET = 0, WEFT_SIGNAL_ADD = 1 } weft_signal_op_t;

/** A put, and then a change of the member's `signal`, which it never sees before the bytes. */
ucs_status_t weft_team_put_signal(weft_team_h team, weft_member_t member, void* target,
                                  const void* source, size_t size, uint64_t* signal,
                                  weft_signal_op_t op, uint64_t value, weft_how_t* how);

/** Waits until our own `signal` is at least `value`. Fails if `from`, or any member, is lost first.
 */
ucs_status_t weft_team_wait_signal(weft_team_h team, weft_member_t from, const uint64_t* signal,
                                   uint64_t value);

/** Messages from one member to another keep their order. A long one waits for its receive. */
ucs_status_t weft_team_send(weft_team_h team, weft_member_t member, const void* source, size_t size,
                            weft_how_t* how);

/**
 * A receive from any member fails, rather than wait, while a lost member has not been removed.
 * `received` may be null, and is filled only by a blocking call.
 */
ucs_status_t weft_team_receive(weft_team_h team, weft_member_t member, void* target,
                               size_t capacity, weft_completion_t* received, weft_how_t* how);

/** Waits until the earlier puts, gets and atomics are complete at that member, or at all of them.
 */
ucs_status_t weft_team_flush(weft_team_h team, weft_member_t member);

/** Waits for every counted operation, and gives the first error since the last call. */
ucs_status_t weft_team_wait_counted(weft_team_h team);

/** Polls once, for a program that waits in some way of its own. Nonzero if anything happened. */
unsigned weft_team_progress(weft_team_h team);

/* Operations on many members */

typedef struct weft_entry {
    weft_member_t member;
    void* place;               /**< Of a write or a read: where, in the caller's own region. */
    const ucp_dt_iov_t* parts; /**< The caller's bytes. The list itself is copied. */
    size_t part_count;
    uint64_t id;              /**< The caller's, for the completion. */
    weft_completion_t result; /**< Output of a blocking call. */
} weft_entry_t;

/*
 * Each posts all its entries without polling. One that fails ends with its error and the rest go
 * on. A blocking call gives the first such error, and the other modes report it with the entry.
 */
ucs_status_t weft_team_scatter_send(weft_team_h team, weft_entry_t* entries, size_t count,
                                    weft_how_t* how);
ucs_status_t weft_team_scatter_write(weft_team_h team, weft_entry_t* entries, size_t count,
                                     weft_how_t* how);
ucs_status_t weft_team_gather_receive(weft_team_h team, weft_entry_t* entries, size_t count,
                                      weft_how_t* how);
ucs_status_t weft_team_gather_read(weft_team_h team, weft_entry_t* entries, size_t count,
                                   weft_how_t* how);

/** Writes one buffer to each entry's `place`, or sends it where that is null. `parts` is not read.
 */
ucs_status_t weft_team_multicast(weft_team_h team, weft_entry_t* entries, size_t count,
                                 const void* source, size_t size, weft_how_t* how);

/*
 * Collectives that move or combine data. Ranks are the members in ascending order of id, and a root
 * is an id. Those of the same members run in the order of their calls. Unlike weft_team_barrier(),
 * they flush nothing, and a loss may fail some members and not others. After a failure those
 * members can run no more of them together, until one has been removed.
 */

/** Any collective, with `members` as for weft_team_barrier(). `collective` itself is copied. */
ucs_status_t weft_team_collective(weft_team_h team, const weft_collective_t* collective,
                                  const weft_member_t* members, size_t count, weft_how_t* how);

/* The common ones, on the whole team. `size` is the bytes of each block, and `count` its elements.
 */
ucs_status_t weft_team_broadcast(weft_team_h team, weft_member_t root, void* data, size_t size,
                                 weft_how_t* how);
ucs_status_t weft_team_gather(weft_team_h team, weft_member_t root, void* target,
                              const void* source, size_t size, weft_how_t* how);
ucs_status_t weft_team_scatter(weft_team_h team, weft_member_t root, void* target,
                               const void* source, size_t size, weft_how_t* how);
ucs_status_t weft_team_allgather(weft_team_h team, void* target, const void* source, size_t size,
                                 weft_how_t* how);
ucs_status_t weft_team_alltoall(weft_team_h team, void* target, const void* source, size_t size,
                                weft_how_t* how);
ucs_status_t weft_team_reduce(weft_team_h team, weft_member_t root, void* target,
                              const void* source, size_t count, weft_type_t type, weft_op_t op,
                              weft_how_t* how);
ucs_status_t weft_team_allreduce(weft_team_h team, void* target, const void* source, size_t count,
                                 weft_type_t type, weft_op_t op, weft_how_t* how);
ucs_status_t weft_team_reduce_scatter(weft_team_h team, void* target, const void* source,
                                      size_t count, weft_type_t type, weft_op_t op,
                                      weft_how_t* how);

/* Pending work and the queue */

/** For `entry` below: all of them, or whichever ends next of those not given that way yet. */
#define WEFT_ALL_ENTRIES SIZE_MAX
#define WEFT_NEXT_ENTRY (SIZE_MAX - 1)

/**
 * Both give an entry's status, or for all entries the first error, with that entry's completion.
 * A test gives UCS_INPROGRESS in place of waiting. UCS_ERR_NO_ELEM means that there is no next.
 * `completion` may be null.
 */
ucs_status_t weft_pending_test(weft_pending_h pending, size_t entry, weft_completion_t* completion);
ucs_status_t weft_pending_wait(weft_pending_h pending, size_t entry, weft_completion_t* completion);

/** Cancels its receives that no message has matched. Whatever else has not ended goes on. */
void weft_pending_free(weft_pending_h pending);

/**
 * Takes the oldest completion of a queued operation, waiting up to `seconds`, or without a limit if
 * that is negative. Gives UCS_OK whatever its status is, or UCS_ERR_TIMED_OUT.
 */
ucs_status_t weft_team_next_completion(weft_team_h team, double seconds,
                                       weft_completion_t* completion);

END_C_DECLS

#endif
