/*
 * A sample transport, over Unix sockets. Build it apart from Weft, and select it by name:
 *
 *     cc -shared -fPIC $(pkg-config --cflags weft) unix.c unix_memory.c -o unix.so
 *     WEFT_TRANSPORT_PATH=$PWD WEFT_TLS=unix,self weft_run mpirun -n 2 ./app
 *
 * A port listens on a random abstract name. A channel has a socket for each direction, so calls
 * that cross need no arbitration, and each socket's first message is the address of its caller.
 * Remote memory, which a module may do without, is in unix_memory.c.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "unix_memory.h"

#include <weft/transport.h>

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { MAX_MESSAGE = 16384, MESSAGES_PER_POLL = 16 };

typedef struct channel {
    weft_channel_t base; /* first, so that a cast leads from one to the other */
    weft_port_t* port;
    struct channel* next;
    uint64_t peer; /* zero for a caller that has yet to say who it is */
    int out, in;   /* -1 without one */
    pid_t process; /* zero if it is in a PID namespace that this one can't see */
} channel_t;

struct weft_port {
    uint64_t address;
    int listener;
    int events; /* an epoll set of all sockets, so it is readable while there is work */
    channel_t* channels;
    unix_copies_t copies;
    char outgoing[MAX_MESSAGE];
    char incoming[MAX_MESSAGE];
};

static int new_socket(void) {
    return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static struct sockaddr_un name_of(uint64_t address) {
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "weft-unix-%016" PRIx64, address);
    return name;
}

/* The kernel translates the ids to this process's namespaces. */
static struct ucred peer_of(int fd) {
    struct ucred peer = {.pid = 0, .uid = (uid_t)-1};
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer;
}

/* An abstract name has no permissions. */
static bool is_same_user(int fd) {
    return peer_of(fd).uid == geteuid();
}

static bool watch(weft_port_t* port, int fd, uint32_t events) {
    return epoll_ctl(port->events, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = events}) == 0;
}

/* Gives those of `events` that hold now, and POLLHUP once the other end is closed. */
static int state_of(int fd, short events) {
    struct pollfd entry = {fd, events, 0};
    return poll(&entry, 1, 0) == 1 ? entry.revents : 0;
}

/* A forked child may share the socket, and then closing alone would leave it in the set. */
static void drop_socket(weft_port_t* port, int fd) {
    if (fd < 0)
        return;
    epoll_ctl(port->events, EPOLL_CTL_DEL, fd, NULL);
    close(fd);
}

static channel_t* add_channel(weft_port_t* port, uint64_t peer, int out, int in) {
    channel_t* channel = malloc(sizeof *channel);
    if (channel != NULL) {
        const pid_t process = peer_of(out >= 0 ? out : in).pid;
        *channel = (channel_t){{NULL}, port, port->channels, peer, out, in, process};
        port->channels = channel;
    }
    return channel;
}

static void remove_channel(channel_t* channel) {
    channel_t** link = &channel->port->channels;
    while (*link != channel)
        link = &(*link)->next;
    *link = channel->next;
    drop_socket(channel->port, channel->out);
    drop_socket(channel->port, channel->in);
    free(channel);
}

static channel_t* find_channel(weft_port_t* port, uint64_t peer) {
    channel_t* channel = port->channels;
    while (channel != NULL && channel->peer != peer)
        channel = channel->next;
    return channel;
}

/* The kernel queues the call and its messages, so the peer need not be polling. */
static int call(weft_port_t* port, uint64_t peer) {
    const struct sockaddr_un name = name_of(peer);
    const int fd = new_socket();
    if (fd >= 0 && connect(fd, (const struct sockaddr*)&name, sizeof name) == 0 &&
        is_same_user(fd) && send(fd, &port->address, sizeof port->address, MSG_NOSIGNAL) > 0 &&
        watch(port, fd, 0))
        return fd;
    drop_socket(port, fd);
    return -1;
}

static void unix_close(weft_port_t* port) {
    while (port->channels != NULL)
        remove_channel(port->channels);
    drop_socket(port, port->listener);
    if (port->events >= 0)
        close(port->events);
    free(port);
}

static ucs_status_t unix_open(weft_port_t** opened, void* address, const char** reason) {
    weft_port_t* port = calloc(1, sizeof *port);
    if (port == NULL)
        return UCS_ERR_NO_MEMORY;
    port->listener = new_socket();
    port->events = epoll_create1(EPOLL_CLOEXEC);
    const bool named = getentropy(&port->address, sizeof port->address) == 0;
    port->address |= 1;
    const struct sockaddr_un name = name_of(port->address);
    if (port->listener < 0 || port->events < 0 || !named ||
        bind(port->listener, (const struct sockaddr*)&name, sizeof name) != 0 ||
        listen(port->listener, SOMAXCONN) != 0 || !watch(port, port->listener, EPOLLIN)) {
        *reason = strerror(errno);
        unix_close(port);
        return UCS_ERR_IO_ERROR;
    }
    memcpy(address, &port->address, sizeof port->address);
    *opened = port;
    return UCS_OK;
}

static ucs_status_t unix_connect(weft_port_t* port, const void* address, weft_channel_t** found,
                                 const char** reason) {
    uint64_t peer;
    memcpy(&peer, address, sizeof peer);
    channel_t* channel = peer != 0 ? find_channel(port, peer) : NULL;
    if (channel == NULL) {
        const int out = call(port, peer);
        if (out < 0) {
            *reason = "the peer is gone, another user's, or in another network namespace";
            return UCS_ERR_UNREACHABLE;
        }
        if ((channel = add_channel(port, peer, out, -1)) == NULL) {
            drop_socket(port, out);
            return UCS_ERR_NO_MEMORY;
        }
    }
    *found = &channel->base;
    return UCS_OK;
}

/* A socket that is writable takes one whole message, and nobody else writes to this one. */
static void* unix_reserve(weft_channel_t* base, size_t size) {
    (void)size;
    channel_t* channel = (channel_t*)base;
    return state_of(channel->out, POLLOUT) == POLLOUT ? channel->port->outgoing : NULL;
}

static void unix_commit(weft_channel_t* base, size_t size) {
    channel_t* channel = (channel_t*)base;
    /* No later message may overtake a lost one. Progress reports the failure. */
    if (send(channel->out, channel->port->outgoing, size, MSG_NOSIGNAL) < 0)
        shutdown(channel->out, SHUT_RDWR);
}

static void accept_callers(weft_port_t* port) {
    for (int fd; (fd = accept4(port->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0;)
        if (!is_same_user(fd) || !watch(port, fd, EPOLLIN) || !add_channel(port, 0, -1, fd))
            drop_socket(port, fd);
}

/* Joins a caller's socket to the channel that we have to it, or calls it back. */
static void identify(channel_t* caller) {
    uint64_t peer = 0;
    const ssize_t size = recv(caller->in, &peer, sizeof peer, 0);
    if (size < 0 && errno == EAGAIN)
        return;
    channel_t* known = size == sizeof peer ? find_channel(caller->port, peer) : caller;
    if (known == NULL) {
        caller->peer = peer;
        caller->out = call(caller->port, peer);
        return;
    }
    if (known->in < 0) {
        known->in = caller->in;
        caller->in = -1;
    }
    remove_channel(caller);
}

static void meet_callers(weft_port_t* port) {
    accept_callers(port);
    for (channel_t *channel = port->channels, *next; channel != NULL; channel = next) {
        next = channel->next;
        if (channel->peer == 0)
            identify(channel);
    }
}

/* A message stays in the socket until Weft has taken it. `drained` says that none is left. */
static unsigned deliver(channel_t* channel, const weft_receiver_t* receiver, bool* drained) {
    char* message = channel->port->incoming;
    unsigned count = 0;
    for (; count < MESSAGES_PER_POLL; ++count) {
        const ssize_t size = recv(channel->in, message, MAX_MESSAGE, MSG_PEEK);
        *drained = size <= 0;
        if (*drained || !receiver->on_message(receiver->context, &channel->base, message, size))
            break;
        recv(channel->in, message, 1, 0);
    }
    return count;
}

static int unix_arm(weft_port_t* port) {
    return port->copies.first == NULL && state_of(port->events, POLLIN) == 0;
}

static unsigned unix_progress(weft_port_t* port, const weft_receiver_t* receiver) {
    unsigned events = unix_progress_copies(&port->copies, receiver);
    if (state_of(port->events, POLLIN) == 0)
        return events;
    meet_callers(port);
    for (channel_t *channel = port->channels, *next; channel != NULL; channel = next) {
        next = channel->next;
        if (channel->peer == 0)
            continue;
        /* Asked first: whatever a peer sent before it left is then there to be read. */
        const bool left = channel->out < 0 ||
                          ((state_of(channel->out, 0) | state_of(channel->in, 0)) & POLLHUP) != 0;
        /* Its socket may still be waiting at the listener. */
        if (left && channel->in < 0) {
            meet_callers(port);
            next = channel->next;
        }
        bool drained = true;
        if (channel->in >= 0)
            events += deliver(channel, receiver, &drained);
        if (left && drained &&
            receiver->on_failure(receiver->context, &channel->base, UCS_ERR_CONNECTION_RESET)) {
            remove_channel(channel);
            ++events;
        }
    }
    return events;
}

static int unix_event_fd(weft_port_t* port) {
    return port->events;
}

static ucs_status_t unix_transfer(weft_channel_t* base, weft_transfer_t* transfer) {
    channel_t* channel = (channel_t*)base;
    return unix_start_copy(&channel->port->copies, channel->process, transfer);
}

static void unix_cancel(weft_channel_t* base, weft_transfer_t* transfer) {
    unix_cancel_copy(&((channel_t*)base)->port->copies, transfer);
}

const weft_transport_t* weft_transport_load(const char** reason) {
    (void)reason;
    static const weft_transport_t transport = {
        .version = WEFT_TRANSPORT_VERSION,
        .on_host = 1,
        .latency = 4e-6,
        .bandwidth = 2e9,
        .max_message = MAX_MESSAGE,
        .address_size = sizeof(uint64_t),
        .open = unix_open,
        .close = unix_close,
        .connect = unix_connect,
        .reserve = unix_reserve,
        .commit = unix_commit,
        .progress = unix_progress,
        .event_fd = unix_event_fd,
        .arm = unix_arm,
        .read_from = 65536,
        .register_memory = unix_register_memory,
        .deregister_memory = unix_deregister_memory,
        .transfer = unix_transfer,
        .cancel = unix_cancel,
    };
    return &transport;
}
