/*
 * The transport interface, for modules that Weft finds at run time. A module needs this header
 * alone, and links nothing of Weft's.
 *
 * A port is one worker's presence on the transport. A channel joins two ports, or a port to itself,
 * both ways, reliably and in order. One thread uses a port and its channels at a time. No call may
 * wait for a peer, and each `reason` is a text for people that lasts until the next call.
 */
#ifndef WEFT_WEFT_TRANSPORT_H
#define WEFT_WEFT_TRANSPORT_H

#include <ucs/type/status.h>

#include <stddef.h>

BEGIN_C_DECLS

/** Later versions only add members at the ends of structs, and Weft goes on loading this one. */
#define WEFT_TRANSPORT_VERSION 1

#define WEFT_TRANSPORT_LEAST_MAX_MESSAGE 512
#define WEFT_TRANSPORT_MAX_ADDRESS 256

/** The module defines it. */
typedef struct weft_port weft_port_t;

/** The module embeds it, zeroed, in its own record of a channel, which its port owns. */
typedef struct weft_channel {
    void* owner; /**< Weft's. */
} weft_channel_t;

/**
 * What progress delivers to. Either call may connect, reserve and commit. If it returns zero, Weft
 * has not taken the event: offer it again in a later progress, before any other of that channel.
 */
typedef struct weft_receiver {
    void* context;

    /** `from` may be new, if the peer connected first. The bytes need to last only for the call. */
    int (*on_message)(void* context, weft_channel_t* from, const void* message, size_t size);

    /**
     * The remote port is gone, and all that it sent has been delivered. Once Weft has taken this,
     * free the channel. The status is UCS_ERR_CONNECTION_RESET, unless the module knows better.
     */
    int (*on_failure)(void* context, weft_channel_t* channel, ucs_status_t status);
} weft_receiver_t;

typedef struct weft_transport {
    unsigned version; /**< WEFT_TRANSPORT_VERSION. */
    int on_host;      /**< It reaches this host only. */

    /** A peer gets the transport of the lowest latency that reaches it. */
    double latency;   /**< In seconds, for a short message. */
    double bandwidth; /**< In bytes a second. */

    size_t max_message;  /**< At least WEFT_TRANSPORT_LEAST_MAX_MESSAGE. */
    size_t address_size; /**< From 1 to WEFT_TRANSPORT_MAX_ADDRESS. */

    /** Makes a port, and writes all that a peer needs to connect. Several threads may call it. */
    ucs_status_t (*open)(weft_port_t** port, void* address, const char** reason);

    /** Frees the port and its channels. Its peers then get a failure. */
    void (*close)(weft_port_t* port);

    /**
     * Gives the channel to a remote port: always the same one, whichever side connected first. It
     * fails if that port is out of reach, and Weft then tries its next transport.
     */
    ucs_status_t (*connect)(weft_port_t* port, const void* address, weft_channel_t** channel,
                            const char** reason);

    /**
     * Gives room for one message, or NULL while the channel is full or failing. It is committed,
     * perhaps shortened, before the port reserves again or progresses. From then on the message
     * arrives, even if this side never calls progress again, or exits.
     */
    void* (*reserve)(weft_channel_t* channel, size_t size);
    void (*commit)(weft_channel_t* channel, size_t size);

    /** Delivers a bounded number of events, and returns how many. Every ucp progress calls it. */
    unsigned (*progress)(weft_port_t* port, const weft_receiver_t* receiver);

    /**
     * For a worker that sleeps. `arm` returns zero if progress has something to deliver. Otherwise
     * the descriptor is quiet until it has.
     */
    int (*event_fd)(weft_port_t* port);
    int (*arm)(weft_port_t* port);
} weft_transport_t;

/**
 * The one function that a module exports. Weft calls it for each context, and the result must last
 * as long as the process. It returns NULL if the transport can't work on this host.
 */
__attribute__((visibility("default"))) const weft_transport_t*
weft_transport_load(const char** reason);

END_C_DECLS

#endif
