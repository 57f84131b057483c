/* Two processes, each on a CPU of its own, with a side channel between them. */

#pragma once

#include "stopwatch.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) check(condition, "pass the check " #condition)

static int rank; /* 0 in the parent, and 1 in the child */
static pid_t peer_pid;
static int side_channel;
static void (*while_waiting)(void); /* keeps a library progressing in `trade` */

static inline void check(int condition, const char* what) {
    if (!condition) {
        fprintf(stderr, "%s: failed to %s\n", program_invocation_short_name, what);
        exit(1);
    }
}

static inline void pin_to_nth_cpu(int n) {
    cpu_set_t allowed;
    check(sched_getaffinity(0, sizeof allowed, &allowed) == 0 && CPU_COUNT(&allowed) >= 2,
          "find two CPUs");
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu)
        if (CPU_ISSET(cpu, &allowed) && n-- != 0)
            CPU_CLR(cpu, &allowed);
    check(sched_setaffinity(0, sizeof allowed, &allowed) == 0, "pin the process");
}

/* Returns in both processes. */
static inline void fork_pair(void) {
    int pair[2];
    check(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair) == 0, "make a socket pair");
    const pid_t parent = getpid();
    const pid_t child = fork();
    check(child >= 0, "fork");
    rank = child == 0;
    peer_pid = rank ? parent : child;
    side_channel = pair[rank];
    close(pair[!rank]);
    if (rank)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    else
        prctl(PR_SET_PTRACER, child);
    pin_to_nth_cpu(rank);
}

/* This process's exit status. The parent waits for the child. */
static inline int join_pair(void) {
    int status = 0;
    return rank == 0 && (waitpid(peer_pid, &status, 0) != peer_pid || status != 0);
}

static inline void trade(const void* mine, size_t size, void* theirs, size_t capacity) {
    ssize_t received = 0;
    check(send(side_channel, mine, size, 0) == (ssize_t)size, "reach the other process");
    while ((received = recv(side_channel, theirs, capacity, MSG_DONTWAIT)) < 0 && errno == EAGAIN)
        if (while_waiting != NULL)
            while_waiting();
    check(received > 0, "hear from the other process");
}

/* For `seconds_per`. */
static inline double parents_time(double own) {
    double theirs = 0;
    trade(&own, sizeof own, &theirs, sizeof theirs);
    return rank ? theirs : own;
}

static inline void report(const char* name, double value, const char* unit) {
    if (rank == 0)
        print_figure(name, value, unit);
}
