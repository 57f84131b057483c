// Clients and servers that meet through a socket address.

#include "tests/protocol/support/inbox.hpp"
#include "tests/protocol/support/listener.hpp"
#include "tests/protocol/support/output.hpp"
#include "tests/protocol/support/process.hpp"
#include "tests/protocol/support/region.hpp"
#include "tests/support/catch.hpp"

#include <future>

#include <weft/runtime.h>

using namespace weft::test;

namespace {

/// A server that listens, and a worker to call it from.
class Service : public Driver {
public:
    explicit Service(const Variant& variant = {}, int family = AF_INET)
        : Driver({}), context(variant.settings), server(context),
          client(
              variant.to_self
                  ? server
                  : other_.emplace(
                        context, ucp_worker_params_t{.field_mask = UCP_WORKER_PARAM_FIELD_CLIENT_ID,
                                                     .client_id = 77})),
          listener(server, Loopback(0, family)), address(listener.address()) {
        Driver::operator=(variant.to_self ? Driver{&server} : Driver{&server, &client});
        quiet_time = std::chrono::milliseconds(5);
    }

    ucs_status_t error_of(const Endpoint& endpoint) const {
        until([&] { return !endpoint.errors().empty(); });
        settle();
        expect(endpoint.errors().size() == 1, "one call of the handler");
        return endpoint.errors().front();
    }

    /// Whether bytes pass from one endpoint's stream to the other's.
    bool joins(const Endpoint& from, const Endpoint& to, std::size_t size = 100) const {
        const Buffer out = Buffer::pattern(size, size);
        const Buffer in = Buffer::blank(size);
        const Operation sending = send_bytes(from, out);
        return finish(receive_bytes(to, in, wait_all)) == UCS_OK && finish(sending) == UCS_OK &&
               in.holds(size);
    }

    Context context;
    Worker server;

private:
    std::optional<Worker> other_;

public:
    Worker& client;
    Listener listener;
    Loopback address;
};

std::string lane_of(const Endpoint& endpoint) {
    ucp_transport_entry_t entry{""};
    ucp_ep_attr_t attr{.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS,
                       .transports = {&entry, 1, sizeof entry}};
    expect_ok(ucp_ep_query(endpoint, &attr));
    return entry.transport_name;
}

std::pair<int, int> ports_of(const Endpoint& endpoint) {
    ucp_ep_attr_t attr{.field_mask =
                           UCP_EP_ATTR_FIELD_LOCAL_SOCKADDR | UCP_EP_ATTR_FIELD_REMOTE_SOCKADDR};
    expect_ok(ucp_ep_query(endpoint, &attr));
    return {Loopback(attr.local_sockaddr).port(), Loopback(attr.remote_sockaddr).port()};
}

} // namespace

TEST_CASE("Both ends take every kind of operation before they have met") {
    FOR_EACH_OF(transports());
    Service service(variant);
    Inbox inbox(service.server);
    inbox.listen(3);
    const MappedMemory memory(service.context, Owner::caller, KiB);
    const Buffer small = Buffer::pattern(KiB, 1);
    const Buffer large = Buffer::pattern(MiB, 2);
    const Buffer small_in = Buffer::blank(KiB);
    const Buffer large_in = Buffer::blank(MiB);
    const Buffer back_in = Buffer::blank(MiB);

    const Endpoint client(service.client, calling(service.address));
    const RemoteMemory remote(client, memory.pack());
    Operations all;
    all.push_back(send(client, large, 1));
    all.push_back(send_bytes(client, small));
    all.push_back(send_am(client, 3, "header", small, {.flags = UCP_AM_SEND_FLAG_REPLY}));
    all.push_back(remote.put(small));
    expect_ok(ucp_worker_fence(service.client));
    all.push_back(flush(client));
    all.push_back(flush(service.client));
    all.push_back(receive_bytes(client, back_in, wait_all));

    const Endpoint server(service.server, accepting(service.listener.next(service)));
    all.push_back(send_bytes(server, large));
    all.push_back(receive_bytes(server, small_in, wait_all));
    all.push_back(receive(service.server, large_in, 1));
    CHECK(service.finish(all) == UCS_OK);
    CHECK((small_in.holds(1) && large_in.holds(2) && back_in.holds(2)));
    CHECK(is_pattern(memory.data(), KiB, 1));
    service.until([&] { return inbox.has(1); });
    CHECK(inbox[0].reply_endpoint == server);

    // The socket only introduced them.
    const std::string lane = !variant.shares_memory() ? variant.transport()
                             : variant.to_self        ? "self"
                                                      : "shm";
    CHECK(lane_of(client) == lane);
    CHECK(lane_of(server) == lane);
    if (variant.shares_memory())
        service.until([] { return open_sockets().connected == 0; });
}

TEST_CASE("A request tells who is calling, and an endpoint both ends of its socket") {
    const int family = GENERATE(AF_INET, AF_INET6);
    const bool with_id = GENERATE(false, true);
    Service service({}, family);
    const Endpoint client(
        service.client, calling(service.address, with_id ? UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID : 0));
    ucp_conn_request_h request = service.listener.next(service);
    ucp_conn_request_attr_t attr{.field_mask = UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ADDR |
                                               UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ID};
    REQUIRE(ucp_conn_request_query(request, &attr) == UCS_OK);
    CHECK(attr.client_id == (with_id ? 77 : 0));
    CHECK(attr.client_address.ss_family == family);

    const Endpoint server(service.server, accepting(request));
    const int client_port = Loopback(attr.client_address).port();
    CHECK(ports_of(client) == std::pair<int, int>(client_port, service.address.port()));
    CHECK(ports_of(server) == std::pair<int, int>(service.address.port(), client_port));
    CHECK(service.joins(client, server));
}

TEST_CASE("Connections between two workers stay apart, in whatever order they are accepted") {
    FOR_EACH_OF(remote(transports()));
    Service service(variant);
    const Endpoint plain(service.client, service.server.address());
    const Endpoint first(service.client, calling(service.address));
    ucp_conn_request_h first_request = service.listener.next(service);
    const Endpoint second(service.client, calling(service.address));
    const Endpoint second_back(service.server, accepting(service.listener.next(service)));
    const Endpoint first_back(service.server, accepting(first_request));
    const Endpoint plain_back(service.server, service.client.address());
    CHECK(service.joins(second_back, second, 1));
    CHECK(service.joins(first, first_back, 2));
    CHECK(service.joins(plain, plain_back, 3));
}

TEST_CASE("Another worker, on another thread, may accept a request") {
    Service service;
    const Endpoint client(service.client, calling(service.address));
    ucp_conn_request_h request = service.listener.next(service);
    auto served = std::async(std::launch::async, [&] {
        const Worker helper(service.context);
        const Endpoint endpoint(helper, accepting(request));
        return Driver{&helper}.finish(send_sync(endpoint, {}, 5));
    });
    CHECK(service.finish(receive(service.client, {}, 5)) == UCS_OK);
    CHECK(served.get() == UCS_OK);
}

TEST_CASE("The older handler gets an endpoint, and may destroy its listener") {
    Service service;
    struct Seen {
        ucp_listener_h listener = nullptr;
        ucp_ep_h endpoint = nullptr;
    } seen;
    const Loopback anywhere;
    const ucp_listener_params_t params{
        .field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_ACCEPT_HANDLER,
        .sockaddr = anywhere,
        .accept_handler = {[](ucp_ep_h endpoint, void* argument) {
                               static_cast<Seen*>(argument)->endpoint = endpoint;
                               ucp_listener_destroy(static_cast<Seen*>(argument)->listener);
                           },
                           &seen}};
    REQUIRE(ucp_listener_create(service.server, &params, &seen.listener) == UCS_OK);
    ucp_listener_attr_t attr{.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR};
    REQUIRE(ucp_listener_query(seen.listener, &attr) == UCS_OK);

    const Endpoint client(service.client, calling(Loopback(attr.sockaddr)));
    service.until([&] { return seen.endpoint != nullptr; });
    CHECK(service.finish(ucp_tag_send_nb(seen.endpoint, nullptr, 0, byte_type, 1, nullptr)) ==
          UCS_OK);
    CHECK(service.finish(receive(service.client, {}, 1)) == UCS_OK);
}

TEST_CASE("A client that doesn't get through learns why, once") {
    Service service;
    std::optional<Endpoint> client;
    std::optional<Socket> impostor;
    ucs_status_t expected = UCS_ERR_REJECTED;
    const auto call = [&](const Loopback& address) {
        client.emplace(service.client, calling(address));
    };

    SECTION("it is rejected") {
        call(service.address);
        CHECK(ucp_listener_reject(service.listener, service.listener.next(service)) == UCS_OK);
    }
    SECTION("the listener is destroyed before deciding") {
        call(service.address);
        service.listener.next(service);
        service.listener.destroy();
    }
    SECTION("nothing listens") {
        service.listener.destroy();
        call(service.address);
        expected = UCS_ERR_NOT_CONNECTED;
    }
    SECTION("another program listens") {
        const Socket web = Socket::listening();
        call(web.address());
        impostor.emplace(web.accept()).write("HTTP/1.1 400 Bad Request\r\n\r\n");
        expected = UCS_ERR_UNREACHABLE;
    }
    SECTION("another version listens") {
        const Socket newer = Socket::listening();
        call(newer.address());
        impostor.emplace(newer.accept()).write({"WCON\x63\0\0\0", 8});
        expected = UCS_ERR_UNSUPPORTED;
    }
    const Operation sending = send(*client, {}, 1);
    const std::string text = stderr_of([&] { CHECK(service.error_of(*client) == expected); });
    CAPTURE(text);
    CHECK(sending.status() == expected);
    // A client that handles failures may be retrying, and is spared the two ordinary ones.
    CHECK(text.empty() == (expected == UCS_ERR_REJECTED || expected == UCS_ERR_NOT_CONNECTED));
    CHECK((expected != UCS_ERR_UNSUPPORTED || is_one_message(text, {"version 99", "speaks 7"})));
    CHECK(service.finish(close(*client)) == UCS_OK);
}

TEST_CASE("A flush waits for the server's decision") {
    Service service;
    const bool accepts = GENERATE(true, false);
    const Endpoint client(service.client, calling(service.address));
    void* flushing = GENERATE(true, false) ? ucp_ep_flush_nb(client, 0, nullptr)
                                           : ucp_worker_flush_nb(service.client, 0, nullptr);
    REQUIRE(UCS_PTR_IS_PTR(flushing));
    std::optional<Endpoint> server;
    if (accepts)
        server.emplace(service.server, accepting(service.listener.next(service)));
    else
        ucp_listener_reject(service.listener, service.listener.next(service));
    CHECK(service.finish(flushing) == (accepts ? UCS_OK : UCS_ERR_REJECTED));
}

TEST_CASE("An error handler's argument is the user data, if both are given") {
    Service service;
    service.listener.destroy();
    int argument = 0;
    int user_data = 0;
    ucp_ep_params_t params = calling(service.address);
    params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER |
                         UCP_EP_PARAM_FIELD_USER_DATA;
    params.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    params.err_handler = {[](void* calls, ucp_ep_h, ucs_status_t) { ++*static_cast<int*>(calls); },
                          &argument};
    params.user_data = &user_data;
    ucp_ep_h endpoint = nullptr;
    REQUIRE(ucp_ep_create(service.client, &params, &endpoint) == UCS_OK);
    service.until([&] { return argument + user_data != 0; });
    CHECK(user_data == 1);
}

TEST_CASE("A listener's bad parameters are refused by name") {
    const Service service;
    ucp_listener_params_t params{.field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR |
                                               UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
                                 .sockaddr = service.address,
                                 .conn_handler = {[](ucp_conn_request_h, void*) {}}};
    const auto refused = [&](ucs_status_t expected, const std::string& word) {
        ucp_listener_h listener = nullptr;
        ucs_status_t status = UCS_OK;
        const std::string text =
            stderr_of([&] { status = ucp_listener_create(service.server, &params, &listener); });
        return status == expected && is_one_message(text, {word});
    };
    CHECK(refused(UCS_ERR_BUSY, "in use"));
    params.sockaddr.addrlen = 3;
    CHECK(refused(UCS_ERR_INVALID_PARAM, "sockaddr"));
    params.sockaddr = service.address;
    params.conn_handler = {};
    CHECK(refused(UCS_ERR_INVALID_PARAM, "conn_handler"));
}

TEST_CASE("Closing one end tells the other, after its messages, and spares other connections") {
    FOR_EACH_OF(transports());
    const bool server_closes = GENERATE(false, true);
    Service service(variant);
    const Endpoint spare(service.client, calling(service.address));
    const Endpoint spare_back(service.server, accepting(service.listener.next(service)));
    Endpoint client(service.client, calling(service.address));
    Endpoint server(service.server, accepting(service.listener.next(service)));
    Endpoint& leaving = server_closes ? server : client;
    Endpoint& staying = server_closes ? client : server;

    const Buffer out = Buffer::pattern(6 * MiB, 1);
    const Buffer in = Buffer::blank(out.size() + 1);
    const Operation sending = send_bytes(leaving, out);
    const Operation receiving = receive_bytes(staying, in, wait_all);
    CHECK(service.finish(close(leaving)) == UCS_OK);
    CHECK(service.error_of(staying) == UCS_ERR_CONNECTION_RESET);
    CHECK(sending.status() == UCS_OK);
    CHECK(receiving.status() == UCS_ERR_CONNECTION_RESET);
    CHECK(in.holds(1, receiving.length()));
    CHECK(receiving.length() == out.size());

    CHECK(send(staying, {}, 1).status() == UCS_ERR_CONNECTION_RESET);
    CHECK(service.finish(close(staying)) == UCS_OK);
    CHECK(service.joins(spare, spare_back));
    CHECK(spare.errors().empty());
}

TEST_CASE("An end that gives up during the introduction fails the other") {
    Service service;
    Endpoint client(service.client, calling(service.address));
    Endpoint server(service.server, accepting(service.listener.next(service)));
    const bool server_gives_up = GENERATE(false, true);
    Endpoint& quitter = server_gives_up ? server : client;
    const Operation never_sent = send(quitter, {}, 1);
    CHECK(force_close(quitter).status() == UCS_OK);
    CHECK(never_sent.status() == UCS_ERR_CANCELED);
    CHECK(service.error_of(server_gives_up ? client : server) == UCS_ERR_CONNECTION_RESET);
}

TEST_CASE("A client may send and exit before the server has polled again") {
    FOR_EACH_OF(remote(transports()));
    Child client([&](const SideChannel& parent) {
        const Context context(variant.settings);
        const Worker worker(context);
        const Endpoint endpoint(worker, calling(Loopback(std::stoi(parent.hear()))));
        const Buffer out = Buffer::pattern(1000, 1);
        expect_ok(Driver{&worker}.finish(send_bytes(endpoint, out)));
    });
    Service service(variant);
    client.tell(std::to_string(service.address.port()));
    const Endpoint server(service.server, accepting(service.listener.next(service)));
    REQUIRE(client.succeeded());

    CHECK(service.error_of(server) == UCS_ERR_CONNECTION_RESET);
    const Buffer in = Buffer::blank(1000);
    CHECK(receive_bytes(server, in, wait_all).status() == UCS_OK);
    CHECK(in.holds(1));
}

TEST_CASE("A client that runs as another user takes TCP") {
    Child client([&](const SideChannel& parent) {
        parent.tell(::geteuid() == 0 && drop_privileges() ? "y" : "n");
        const Context context;
        const Worker worker(context);
        const Endpoint endpoint(worker, calling(Loopback(std::stoi(parent.hear()))));
        expect_ok(Driver{&worker}.finish(send_sync(endpoint, {}, 1)));
        parent.hear();
    });
    const bool differs = client.hear() == "y";
    Service service;
    client.tell(std::to_string(service.address.port()));
    const Endpoint server(service.server, accepting(service.listener.next(service)));
    CHECK(service.finish(receive(service.server, {}, 1)) == UCS_OK);
    CHECK(lane_of(server) == (differs ? "tcp" : "shm"));
}

TEST_CASE("A client of a server that its process has revoked gets an error") {
    Service service;
    const Worker neighbour(service.context);
    const Endpoint direct(neighbour, service.server.address());
    REQUIRE(weft_ep_revoke(direct) == UCS_OK);

    const Endpoint client(service.client, calling(service.address));
    const Operation sending = send(client, {}, 1);
    const Endpoint server(service.server, accepting(service.listener.next(service)));
    CHECK(service.error_of(client) == UCS_ERR_REJECTED);
    CHECK(service.finish(sending) == UCS_ERR_REJECTED);
}

TEST_CASE("Strangers at a listener are dropped, learn nothing, and keep no client out") {
    Service service;
    const Socket junk = Socket::connected_to(service.address);
    junk.write("GET /health HTTP/1.1\r\n\r\n");
    std::vector<Socket> silent;
    for (int i = 0; i < 300; ++i) {
        silent.push_back(Socket::connected_to(service.address));
        service.step();
    }
    const Endpoint client(service.client, calling(service.address));
    const Endpoint server(service.server, accepting(service.listener.next(service)));
    CHECK(service.joins(client, server));
    CHECK(service.listener.requests.empty());
    CHECK(junk.read_to_end().empty());
    CHECK(silent.front().read_to_end().empty());

    // One that knocks properly hears nothing until the application has decided.
    const Socket curious = Socket::connected_to(service.address);
    curious.write({"WCON\7\0\0\0\0\0\0\0\0\0\0\0", 16});
    ucp_conn_request_h request = service.listener.next(service);
    service.settle();
    CHECK_FALSE(curious.has_news());
    CHECK(ucp_listener_reject(service.listener, request) == UCS_OK);
    CHECK(curious.read_to_end().find("WEFT") == std::string::npos);
}

TEST_CASE("Destroying a worker ends its listeners and introductions") {
    const std::size_t before = open_sockets().listening.size();
    {
        Service service;
        const Endpoint client(service.client, calling(service.address));
        const Operation sending = send(client, {}, 1);
        const Endpoint server(service.server, accepting(service.listener.next(service)));
        service.client.destroy();
        service.server.destroy();
        CHECK(sending.status() == UCS_ERR_CANCELED);
    }
    CHECK(open_sockets().listening.size() == before);
    CHECK(open_sockets().connected == 0);
}
