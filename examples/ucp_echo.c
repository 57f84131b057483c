/*
 * Client and server: the server sends each client's bytes back, and both sleep between messages.
 *
 *     cc ucp_echo.c -o ucp_echo -lucp -lucs
 *     weft_run ./ucp_echo server 127.0.0.1 5000 1 &       # ends after one client
 *     weft_run ./ucp_echo client 127.0.0.1 5000 one two   # a word every half second
 */

#include <ucp/api/ucp.h>

#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static const ucp_request_param_t defaults;
static ucp_worker_h worker;
static long clients_left;

static void check(ucs_status_t status) {
    if (status != UCS_OK) {
        fprintf(stderr, "ucp_echo: %s\n", ucs_status_string(status));
        exit(1);
    }
}

/* Sleeps unless there is something to do. */
static void step(void) {
    if (ucp_worker_progress(worker) == 0)
        check(ucp_worker_wait(worker));
}

static ucs_status_t finish(ucs_status_ptr_t request) {
    ucs_status_t status = UCS_PTR_STATUS(request);
    if (UCS_PTR_IS_PTR(request)) {
        while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS)
            step();
        ucp_request_free(request);
    }
    return status;
}

/* A callback must not wait, so the server's loop closes the endpoints of clients that have left. */
struct client {
    ucp_ep_h ep;
    struct client* next_gone;
};
static struct client* gone;

static void on_gone(void* arg, ucp_ep_h ep, ucs_status_t status) {
    (void)ep, (void)status;
    struct client* client = arg;
    client->next_gone = gone;
    gone = client;
}

static void on_request(ucp_conn_request_h request, void* arg) {
    (void)arg;
    struct client* client = malloc(sizeof *client);
    check(client ? UCS_OK : UCS_ERR_NO_MEMORY);
    const ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST |
                                                  UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                                                  UCP_EP_PARAM_FIELD_ERR_HANDLER,
                                    .conn_request = request,
                                    .err_mode = UCP_ERR_HANDLING_MODE_PEER,
                                    .err_handler = {on_gone, client}};
    check(ucp_ep_create(worker, &params, &client->ep));
}

static void echo(ucp_ep_h ep) {
    size_t length = 0;
    for (void* data; data = ucp_stream_recv_data_nb(ep, &length), UCS_PTR_IS_PTR(data);) {
        finish(ucp_stream_send_nbx(ep, data, length, &defaults)); /* on_gone hears of an error. */
        ucp_stream_data_release(ep, data);
    }
}

static void serve(ucs_sock_addr_t address) {
    const ucp_listener_params_t params = {.field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR |
                                                        UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
                                          .sockaddr = address,
                                          .conn_handler = {on_request, NULL}};
    ucp_listener_h listener;
    check(ucp_listener_create(worker, &params, &listener));
    puts("listening");
    fflush(stdout);

    while (clients_left > 0) {
        ucp_stream_poll_ep_t ready;
        if (ucp_stream_worker_poll(worker, &ready, 1, 0) == 1) {
            echo(ready.ep);
        } else if (gone) {
            struct client* client = gone;
            gone = client->next_gone;
            finish(ucp_ep_close_nbx(client->ep, &defaults));
            free(client);
            --clients_left;
        } else {
            step();
        }
    }
    ucp_listener_destroy(listener);
}

static void talk(ucs_sock_addr_t address, char** words) {
    const ucp_ep_params_t params = {.field_mask =
                                        UCP_EP_PARAM_FIELD_SOCK_ADDR | UCP_EP_PARAM_FIELD_FLAGS,
                                    .flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER,
                                    .sockaddr = address};
    const ucp_request_param_t whole = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                       .flags = UCP_STREAM_RECV_FLAG_WAITALL};
    ucp_ep_h ep;
    check(ucp_ep_create(worker, &params, &ep));
    for (; *words; ++words) {
        size_t length = strlen(*words) + 1;
        check(finish(ucp_stream_send_nbx(ep, *words, length, &defaults)));
        memset(*words, 0, length);
        check(finish(ucp_stream_recv_nbx(ep, *words, length, &length, &whole)));
        printf("the server says: %s\n", *words);
        if (words[1])
            nanosleep(&(struct timespec){.tv_nsec = 500000000}, NULL);
    }
    check(finish(ucp_ep_close_nbx(ep, &defaults)));
}

int main(int argc, char** argv) {
    const int is_server = argc == 5 && strcmp(argv[1], "server") == 0;
    if (!is_server && (argc < 5 || strcmp(argv[1], "client") != 0)) {
        fputs("usage: ucp_echo server HOST PORT CLIENTS | client HOST PORT WORD...\n", stderr);
        return 2;
    }
    struct addrinfo* found;
    const int error = getaddrinfo(argv[2], argv[3], NULL, &found);
    if (error != 0) {
        fprintf(stderr, "ucp_echo: %s port %s: %s\n", argv[2], argv[3], gai_strerror(error));
        return 1;
    }
    const ucs_sock_addr_t address = {found->ai_addr, found->ai_addrlen};

    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features = UCP_FEATURE_STREAM | UCP_FEATURE_WAKEUP};
    const ucp_worker_params_t worker_params = {0};
    ucp_context_h context;
    check(ucp_init(&params, NULL, &context));
    check(ucp_worker_create(context, &worker_params, &worker));
    if (is_server) {
        clients_left = strtol(argv[4], NULL, 10);
        serve(address);
    } else {
        talk(address, argv + 4);
    }
    ucp_worker_destroy(worker);
    ucp_cleanup(context);
    freeaddrinfo(found);
    return 0;
}
