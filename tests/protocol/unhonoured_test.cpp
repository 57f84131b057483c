// The flags and fields that docs/api.md lists as not honoured.

#include "tests/protocol/support/inbox.hpp"
#include "tests/protocol/support/link.hpp"
#include "tests/protocol/support/listener.hpp"
#include "tests/protocol/support/output.hpp"
#include "tests/protocol/support/process.hpp"
#include "tests/protocol/support/region.hpp"
#include "tests/support/catch.hpp"

#include <arpa/inet.h>
#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

using namespace weft::test;

// Named, because all the topics are one translation unit.
namespace unhonoured {
namespace {

constexpr Options at_once_only{.attributes = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL};

ucp_mem_map_params_t allocation_of(std::size_t length, unsigned more_flags = 0) {
    return {.field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_FLAGS,
            .length = length,
            .flags = UCP_MEM_MAP_ALLOCATE | more_flags};
}

ucp_mem_attr_t attributes_of(ucp_mem_h memory) {
    ucp_mem_attr_t attr{.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS | UCP_MEM_ATTR_FIELD_LENGTH |
                                      UCP_MEM_ATTR_FIELD_MEM_TYPE};
    expect_ok(ucp_mem_query(memory, &attr));
    return attr;
}

std::string name_of(const Worker& worker) {
    ucp_worker_attr_t attr{.field_mask = UCP_WORKER_ATTR_FIELD_NAME};
    expect_ok(ucp_worker_query(worker, &attr));
    return attr.name;
}

} // namespace

// Contexts and workers.

TEST_CASE("Messages and one-sided operations work whichever features were asked for") {
    const std::uint64_t features = GENERATE(UCP_FEATURE_DEVICE, UCP_FEATURE_EXPORTED_MEMH);
    const Link link({.to_self = true},
                    {.context = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = features}});
    ucp_context_attr_t attr{.field_mask = UCP_ATTR_FIELD_DEVICE_COUNTER_SIZE,
                            .device_counter_size = 99};
    CHECK(ucp_context_query(link.context, &attr) == UCS_OK);
    CHECK(attr.device_counter_size == 0);
    CHECK(link.works());

    const Buffer out = Buffer::pattern(8, 1);
    const Buffer in = Buffer::blank(8);
    Inbox inbox(link.receiver);
    inbox.listen(0);
    CHECK(link.finish(send_am(link.endpoint, 0, "", out)) == UCS_OK);
    link.until([&] { return inbox.has(1); });
    CHECK(inbox[0].payload.holds(1));
    CHECK(link.finish(send_bytes(link.endpoint, out)) == UCS_OK);
    CHECK(link.finish(receive_bytes(link.endpoint, in, wait_all)) == UCS_OK);
    CHECK(in.holds(1));

    const MappedMemory memory(link.context, Owner::caller, 64);
    const RemoteMemory target(link.endpoint, memory.pack());
    CHECK(link.finish(target.put(out, 8)) == UCS_OK);
    CHECK(link.finish(target.atomic(UCP_ATOMIC_OP_ADD, 3, 8, nullptr)) == UCS_OK);
    CHECK(link.finish(flush(link.endpoint)) == UCS_OK);
    CHECK(memory.first_word() == 3);
    CHECK(is_pattern(memory.data() + 8, 8, 1));
}

TEST_CASE("Hints to a context or worker change neither matching, affinity nor the thread mode") {
    Link::Params params;
    params.context.field_mask |= UCP_PARAM_FIELD_TAG_SENDER_MASK | UCP_PARAM_FIELD_NODE_LOCAL_ID |
                                 UCP_PARAM_FIELD_ESTIMATED_NUM_EPS |
                                 UCP_PARAM_FIELD_MT_WORKERS_SHARED;
    params.context.tag_sender_mask = exact;
    params.context.node_local_id = SIZE_MAX;
    params.context.estimated_num_eps = SIZE_MAX;
    params.context.mt_workers_shared = 0;
    params.worker.field_mask = UCP_WORKER_PARAM_FIELD_CPU_MASK;
    UCS_CPU_SET(0, &params.worker.cpu_mask);
    cpu_set_t before;
    cpu_set_t after;
    REQUIRE(::sched_getaffinity(0, sizeof before, &before) == 0);

    const Link link({}, params);
    const Operation receiving = receive(link.receiver, {}, 0, 0);
    CHECK(link.finish(send(link.endpoint, {}, 77)) == UCS_OK);
    CHECK(link.finish(receiving) == UCS_OK);
    CHECK(receiving.tag() == 77);

    REQUIRE(::sched_getaffinity(0, sizeof after, &after) == 0);
    CHECK(std::memcmp(&before, &after, sizeof before) == 0);
    ucp_context_attr_t attr{.field_mask = UCP_ATTR_FIELD_THREAD_MODE};
    CHECK(ucp_context_query(link.context, &attr) == UCS_OK);
    CHECK(attr.thread_mode == UCS_THREAD_MODE_MULTI);
}

TEST_CASE("Default names are not unique") {
    const Link link;
    ucp_context_attr_t context_attr{.field_mask = UCP_ATTR_FIELD_NAME};
    CHECK(ucp_context_query(link.context, &context_attr) == UCS_OK);
    CHECK(context_attr.name == std::string("ucp"));
    CHECK(name_of(link.sender).ends_with(':' + std::to_string(::getpid())));
    CHECK(name_of(link.sender) == name_of(link.receiver));
    ucp_ep_attr_t attr{.field_mask = UCP_EP_ATTR_FIELD_NAME};
    CHECK(ucp_ep_query(link.endpoint, &attr) == UCS_OK);
    CHECK(attr.name == name_of(link.receiver));
}

TEST_CASE("A leaked request is not reported, with or without IGNORE_REQUEST_LEAK") {
    const std::uint64_t flags = GENERATE(0, +UCP_WORKER_FLAG_IGNORE_REQUEST_LEAK);
    const Context context;
    Worker worker(context, {.field_mask = UCP_WORKER_PARAM_FIELD_FLAGS, .flags = flags});
    const ucp_request_param_t param{};
    void* leaked = ucp_tag_recv_nbx(worker, nullptr, 0, 1, exact, &param);
    REQUIRE(UCS_PTR_IS_PTR(leaked));
    CHECK(stderr_of([&] { worker.destroy(); }).empty());
}

TEST_CASE("A message wakes a worker that asked for other events only") {
    const unsigned events =
        GENERATE(UCP_WAKEUP_RMA, UCP_WAKEUP_AMO, UCP_WAKEUP_TAG_SEND, UCP_WAKEUP_TX);
    const Link link({},
                    {.worker = {.field_mask = UCP_WORKER_PARAM_FIELD_EVENTS, .events = events}});
    REQUIRE(link.carries(8));
    link.settle();
    pollfd entry{-1, POLLIN, 0};
    REQUIRE(ucp_worker_get_efd(link.receiver, &entry.fd) == UCS_OK);
    link.until([&] { return ucp_worker_arm(link.receiver) == UCS_OK; });
    CHECK(::poll(&entry, 1, 0) == 0);
    const Operation sending = send(link.endpoint, {}, 1);
    CHECK(::poll(&entry, 1, static_cast<int>(1000 * time_limit.count())) == 1);
}

TEST_CASE("Without the wake-up feature, nothing is reported to event_fd") {
    const int set = ::epoll_create1(EPOLL_CLOEXEC);
    REQUIRE(set >= 0);
    {
        const Link link(
            {}, {.context = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG},
                 .worker = {.field_mask = UCP_WORKER_PARAM_FIELD_EVENT_FD, .event_fd = set}});
        REQUIRE(link.carries(8));
        CHECK(quietly([&] { return ucp_worker_arm(link.receiver); }) == UCS_ERR_INVALID_PARAM);
        const Operation sending = send(link.endpoint, {}, 1);
        epoll_event event{};
        CHECK(::epoll_wait(set, &event, 1, 0) == 0);
    }
    ::close(set);
}

// Endpoints.

TEST_CASE("An error handler runs once in the modes NONE and FAILOVER, with the user data") {
    const ucp_err_handling_mode_t mode =
        GENERATE(UCP_ERR_HANDLING_MODE_NONE, UCP_ERR_HANDLING_MODE_FAILOVER);
    Child peer([](const SideChannel& parent) {
        const Rank other(parent, {});
        other.barrier();
        parent.tell();
        parent.hear();
    });
    std::vector<ucs_status_t> errors;
    std::vector<ucs_status_t> overridden;
    const Rank rank(peer, {}, mode);
    const ucp_err_handler_cb_t note = [](void* list, ucp_ep_h, ucs_status_t status) {
        static_cast<std::vector<ucs_status_t>*>(list)->push_back(status);
    };
    const ucp_ep_params_t params{.field_mask =
                                     UCP_EP_PARAM_FIELD_ERR_HANDLER | UCP_EP_PARAM_FIELD_USER_DATA,
                                 .err_handler = {note, &overridden},
                                 .user_data = &errors};
    REQUIRE(rank.finish(ucp_ep_modify_nb(rank.endpoint, &params)) == UCS_OK);
    const Operation sending = send_sync(rank.endpoint, {}, 1);
    REQUIRE(rank.finish(flush(rank.endpoint)) == UCS_OK);
    rank.barrier();
    peer.hear();
    peer.kill();

    CHECK(quietly([&] { return rank.finish(sending); }) == UCS_ERR_CONNECTION_RESET);
    rank.settle();
    REQUIRE(errors.size() == 1);
    CHECK(errors.front() == UCS_ERR_CONNECTION_RESET);
    CHECK(overridden.empty());
}

TEST_CASE("A socket address needs no CLIENT_SERVER flag, and is called from the local address") {
    const Context context;
    const Worker server(context);
    const Worker client(context);
    Listener listener(server);
    const Loopback there = listener.address();
    const sockaddr_in here{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK + 1)}};
    const ucp_ep_params_t params{
        .field_mask = UCP_EP_PARAM_FIELD_SOCK_ADDR | UCP_EP_PARAM_FIELD_LOCAL_SOCK_ADDR,
        .sockaddr = there,
        .local_sockaddr = {reinterpret_cast<const sockaddr*>(&here), sizeof here}};
    const Endpoint caller(client, params);

    const Driver both{&server, &client};
    ucp_conn_request_attr_t attr{.field_mask = UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ADDR};
    REQUIRE(ucp_conn_request_query(listener.next(both), &attr) == UCS_OK);
    sockaddr_in seen{};
    std::memcpy(&seen, &attr.client_address, sizeof seen);
    CHECK(seen.sin_addr.s_addr == here.sin_addr.s_addr);
}

TEST_CASE("An endpoint to a worker's address has no socket addresses, but fills the rest") {
    const Link link;
    ucp_ep_attr_t attr{.field_mask = UCP_EP_ATTR_FIELD_NAME};
    attr.field_mask |=
        GENERATE(UCP_EP_ATTR_FIELD_LOCAL_SOCKADDR, UCP_EP_ATTR_FIELD_REMOTE_SOCKADDR);
    attr.local_sockaddr.ss_family = attr.remote_sockaddr.ss_family = 99;
    CHECK(ucp_ep_query(link.endpoint, &attr) == UCS_ERR_NOT_CONNECTED);
    CHECK(attr.name == name_of(link.receiver));
    CHECK(attr.local_sockaddr.ss_family == 99);
    CHECK(attr.remote_sockaddr.ss_family == 99);
}

TEST_CASE("ucp_ep_modify_nb refuses a peer or a mode, and ignores a name") {
    const Link link;
    int data = 0;
    ucp_ep_params_t params{.user_data = &data, .name = "renamed"};
    const auto modify = [&] { return link.finish(ucp_ep_modify_nb(link.endpoint, &params)); };
    for (const auto field : {UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, UCP_EP_PARAM_FIELD_SOCK_ADDR,
                             UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE}) {
        params.field_mask = field | UCP_EP_PARAM_FIELD_USER_DATA;
        CHECK(quietly(modify) == UCS_ERR_INVALID_PARAM);
    }
    params.field_mask = UCP_EP_PARAM_FIELD_NAME | UCP_EP_PARAM_FIELD_FLAGS |
                        UCP_EP_PARAM_FIELD_CONN_REQUEST | UCP_EP_PARAM_FIELD_LOCAL_SOCK_ADDR;
    CHECK(modify() == UCS_OK);

    ucp_ep_attr_t attr{.field_mask = UCP_EP_ATTR_FIELD_NAME | UCP_EP_ATTR_FIELD_USER_DATA};
    CHECK(ucp_ep_query(link.endpoint, &attr) == UCS_OK);
    CHECK(attr.name == name_of(link.receiver));
    CHECK(attr.user_data == nullptr);
}

// Memory.

TEST_CASE("A handle can be neither exported nor imported") {
    const Context context;
    const MappedMemory memory(context, Owner::library, 64);
    const ucp_memh_pack_params_t exporting{UCP_MEMH_PACK_PARAM_FIELD_FLAGS,
                                           UCP_MEMH_PACK_FLAG_EXPORT};
    void* exported = nullptr;
    std::size_t size = 0;
    CHECK(quietly([&] { return ucp_memh_pack(memory.handle(), &exporting, &exported, &size); }) ==
          UCS_ERR_UNSUPPORTED);
    CHECK(exported == nullptr);

    const std::string key = memory.pack().substr(8);
    const ucp_mem_map_params_t importing{.field_mask = UCP_MEM_MAP_PARAM_FIELD_EXPORTED_MEMH_BUFFER,
                                         .exported_memh_buffer = key.data()};
    ucp_mem_h imported = nullptr;
    CHECK(quietly([&] { return ucp_mem_map(context, &importing, &imported); }) ==
          UCS_ERR_UNSUPPORTED);
    CHECK(imported == nullptr);
}

TEST_CASE("A null exported handle is no handle") {
    const Context context;
    ucp_mem_map_params_t params = allocation_of(64);
    params.field_mask |= UCP_MEM_MAP_PARAM_FIELD_EXPORTED_MEMH_BUFFER;
    ucp_mem_h memory = nullptr;
    REQUIRE(ucp_mem_map(context, &params, &memory) == UCS_OK);
    CHECK(attributes_of(memory).length == 64);
    CHECK(ucp_mem_unmap(context, memory) == UCS_OK);
}

TEST_CASE("No flag of a mapping makes its pages resident") {
    const unsigned flags = GENERATE(+UCP_MEM_MAP_LOCK, UCP_MEM_MAP_LOCK | UCP_MEM_MAP_NONBLOCK);
    const Context context(Settings{{"TLS", "self"}});
    const ucp_mem_map_params_t params = allocation_of(MiB, flags);
    ucp_mem_h memory = nullptr;
    REQUIRE(ucp_mem_map(context, &params, &memory) == UCS_OK);
    std::vector<unsigned char> resident(MiB / 4096);
    REQUIRE(::mincore(attributes_of(memory).address, MiB, resident.data()) == 0);
    CHECK(std::count(resident.begin(), resident.end(), 0) == std::ssize(resident));
    CHECK(ucp_mem_unmap(context, memory) == UCS_OK);
}

TEST_CASE("Symmetric keys for two peers compare unequal") {
    const Link link;
    const Worker third(link.context);
    const Endpoint to_third(link.sender, third.address());
    const ucp_mem_map_params_t params = allocation_of(64, UCP_MEM_MAP_SYMMETRIC_RKEY);
    ucp_mem_h memory = nullptr;
    REQUIRE(ucp_mem_map(link.context, &params, &memory) == UCS_OK);
    void* packed = nullptr;
    std::size_t size = 0;
    REQUIRE(ucp_rkey_pack(link.context, memory, &packed, &size) == UCS_OK);
    ucp_rkey_h keys[2] = {};
    REQUIRE(ucp_ep_rkey_unpack(link.endpoint, packed, &keys[0]) == UCS_OK);
    REQUIRE(ucp_ep_rkey_unpack(to_third, packed, &keys[1]) == UCS_OK);

    const ucp_rkey_compare_params_t comparing{};
    int order = 0;
    CHECK(ucp_rkey_compare(link.sender, keys[0], keys[1], &comparing, &order) == UCS_OK);
    CHECK(order != 0);
    std::ranges::for_each(keys, ucp_rkey_destroy);
    ucp_rkey_buffer_release(packed);
    CHECK(ucp_mem_unmap(link.context, memory) == UCS_OK);
}

TEST_CASE("An allocation that is not fixed ignores its address") {
    const Context context;
    // So low that the kernel would never choose it unasked.
    void* const hint = reinterpret_cast<void*>(std::uintptr_t{1} << 30);
    ucp_mem_map_params_t params = allocation_of(MiB);
    params.field_mask |= UCP_MEM_MAP_PARAM_FIELD_ADDRESS;
    params.address = hint;
    ucp_mem_h memory = nullptr;
    REQUIRE(ucp_mem_map(context, &params, &memory) == UCS_OK);
    auto* start = static_cast<char*>(attributes_of(memory).address);
    CHECK(static_cast<void*>(start) != hint);
    CHECK(++start[MiB - 1] == 1);
    CHECK(ucp_mem_unmap(context, memory) == UCS_OK);
}

TEST_CASE("Memory without local rights can be sent from and received into, with its handle") {
    FOR_EACH_OF(transports());
    const Link link(variant);
    const MappedMemory memory(link.context, GENERATE(Owner::caller, Owner::library), MiB,
                              UCP_MEM_MAP_PROT_REMOTE_READ);
    const ucp_request_param_t param{.op_attr_mask = UCP_OP_ATTR_FIELD_MEMH,
                                    .memh = memory.handle()};
    const Buffer out = Buffer::pattern(MiB, 2);
    const Buffer in = Buffer::blank(MiB);

    const Operation sending = send(link.endpoint, out, 1);
    CHECK(link.finish(ucp_tag_recv_nbx(link.receiver, memory.data(), MiB, 1, exact, &param)) ==
          UCS_OK);
    const Operation receiving = receive(link.receiver, in, 2);
    CHECK(link.finish(ucp_tag_send_nbx(link.endpoint, memory.data(), MiB, 2, &param)) == UCS_OK);
    CHECK(link.finish(sending) == UCS_OK);
    CHECK(link.finish(receiving) == UCS_OK);
    CHECK(in.holds(2));
}

TEST_CASE("Other vendors' memory types are refused, or taken for host memory") {
    const ucs_memory_type_t type =
        GENERATE(UCS_MEMORY_TYPE_ROCM, UCS_MEMORY_TYPE_ZE_DEVICE, UCS_MEMORY_TYPE_ROCM_MANAGED,
                 UCS_MEMORY_TYPE_RDMA, UCS_MEMORY_TYPE_ZE_HOST, UCS_MEMORY_TYPE_ZE_MANAGED,
                 UCS_MEMORY_TYPE_GAUDI);
    CAPTURE(type);
    const bool refused = type == UCS_MEMORY_TYPE_ROCM || type == UCS_MEMORY_TYPE_ZE_DEVICE;
    const ucs_status_t due = refused ? UCS_ERR_UNSUPPORTED : UCS_OK;
    const Link link;

    const ucp_request_param_t param{.op_attr_mask = UCP_OP_ATTR_FIELD_MEMORY_TYPE,
                                    .memory_type = type};
    const auto send_typed = [&] {
        return link.finish(ucp_tag_send_nbx(link.endpoint, "abc", 3, 1, &param));
    };
    CHECK(quietly(send_typed) == due);
    link.settle();
    CHECK(probe(link.receiver, 1).has_value() == !refused);

    ucp_mem_map_params_t params = allocation_of(64);
    params.field_mask |= UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE;
    params.memory_type = type;
    ucp_mem_h memory = nullptr;
    REQUIRE(quietly([&] { return ucp_mem_map(link.context, &params, &memory); }) == due);
    if (!refused) {
        CHECK(attributes_of(memory).mem_type == UCS_MEMORY_TYPE_HOST);
        CHECK(ucp_mem_unmap(link.context, memory) == UCS_OK);
    }
}

TEST_CASE("ucp_mem_print_info doesn't pass host memory off as a device's") {
    const Context context;
    std::string printed;
    const std::string text = stderr_of([&] {
        printed = printed_by([&](FILE* out) { ucp_mem_print_info("1m,cuda", context, out); });
    });
    CHECK(printed.empty());
    CHECK(is_one_message(text, {"host"}));
}

// Operations.

TEST_CASE("The SGL datatype is refused without a list for the target, and nothing moves") {
    const Link link;
    const MappedMemory memory(link.context, Owner::library, 64);
    const RemoteMemory target(link.endpoint, memory.pack());
    const Buffer out = Buffer::pattern(8, 1);
    void* const buffers[] = {out.data()};
    const std::size_t lengths[] = {8};
    ucp_dt_local_sgl_t list{UCP_DT_LOCAL_SGL_FIELD_BUFFERS | UCP_DT_LOCAL_SGL_FIELD_LENGTHS,
                            buffers, lengths};
    const View view{&list, 1, ucp_dt_make_sgl()};

    CHECK(quietly([&] { return target.put(view).status(); }) == UCS_ERR_UNSUPPORTED);
    CHECK(quietly([&] { return target.get(view).status(); }) == UCS_ERR_UNSUPPORTED);
    CHECK(quietly([&] { return send(link.endpoint, view, 1).status(); }) == UCS_ERR_UNSUPPORTED);
    ucp_datatype_attr_t attr{.field_mask = UCP_DATATYPE_ATTR_FIELD_PACKED_SIZE};
    CHECK(quietly([&] { return ucp_dt_query(view.datatype, &attr); }) == UCS_ERR_UNSUPPORTED);
    CHECK(link.finish(flush(link.endpoint)) == UCS_OK);
    link.settle();
    CHECK(memory.is_zero());
    CHECK(out.holds(1));
    CHECK_FALSE(probe(link.receiver, 1));
}

TEST_CASE("A put or get of plain bytes with a remote layout is refused, and touches nothing") {
    const std::uint32_t field = GENERATE(UCP_OP_ATTR_FIELD_REMOTE, UCP_OP_ATTR_FIELD_REMOTE_COUNT,
                                         UCP_OP_ATTR_FIELD_REMOTE_DATATYPE);
    CAPTURE(field);
    const Link link;
    const MappedMemory memory(link.context, Owner::library, 64);
    const RemoteMemory target(link.endpoint, memory.pack());
    const ucp_dt_remote_sgl_t list{};
    const ucp_request_param_t param{.op_attr_mask = field,
                                    .remote_datatype = ucp_dt_make_sgl(),
                                    .remote = &list,
                                    .remote_count = 1};
    const Buffer local = Buffer::pattern(8, 1);
    const auto put = [&] {
        return link.finish(
            ucp_put_nbx(link.endpoint, local.data(), 8, target.address, target.key, &param));
    };
    const auto get = [&] {
        return link.finish(
            ucp_get_nbx(link.endpoint, local.data(), 8, target.address + 8, target.key, &param));
    };
    CHECK(quietly(put) == UCS_ERR_UNSUPPORTED);
    CHECK(quietly(get) == UCS_ERR_UNSUPPORTED);
    CHECK(link.finish(flush(link.endpoint)) == UCS_OK);
    CHECK(memory.is_zero());
    CHECK(local.holds(1));
}

TEST_CASE("With FORCE_IMM_CMPL, packed sends and accesses by message are refused even when idle") {
    const Link link(Variant{"TCP", over_tcp()});
    const MappedMemory memory(link.context, Owner::caller, 64);
    const RemoteMemory target(link.endpoint, memory.pack());
    const Buffer plain = Buffer::pattern(8, 1);
    const Buffer packed = Buffer::pattern(8, 1, GENERATE(Layout::iov, Layout::generic));
    link.settle();

    CHECK(send(link.endpoint, packed, 1, at_once_only).status() == UCS_ERR_NO_RESOURCE);
    CHECK(target.put(plain, 0, at_once_only).status() == UCS_ERR_NO_RESOURCE);
    CHECK(target.get(plain, 0, at_once_only).status() == UCS_ERR_NO_RESOURCE);
    CHECK(target.atomic(UCP_ATOMIC_OP_ADD, 1, 8, nullptr, 0, at_once_only).status() ==
          UCS_ERR_NO_RESOURCE);
    CHECK(link.finish(flush(link.endpoint)) == UCS_OK);
    link.settle();
    CHECK(memory.is_zero());
    CHECK(plain.holds(1));
    CHECK_FALSE(probe(link.receiver, 1));
}

TEST_CASE("With FORCE_IMM_CMPL a flush or close that would have to wait has no effect") {
    Link link;
    REQUIRE(link.carries(8));
    const Buffer filler = Buffer::pattern(KiB, 1);
    const Operations queued = congest(link.endpoint, filler);
    CHECK(flush(link.endpoint, at_once_only).status() == UCS_ERR_NO_RESOURCE);
    CHECK(flush(link.sender, at_once_only).status() == UCS_ERR_NO_RESOURCE);

    const ucp_request_param_t param{.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL};
    const ucs_status_t closing = link.finish(ucp_ep_close_nbx(link.endpoint, &param));
    if (closing != UCS_ERR_NO_RESOURCE)
        link.endpoint.release();
    REQUIRE(closing == UCS_ERR_NO_RESOURCE);

    CHECK(link.finish(queued) == UCS_OK);
    CHECK(link.carries(8));
    CHECK(link.finish(flush(link.sender)) == UCS_OK);
    link.settle();
    CHECK(flush(link.endpoint, at_once_only).status() == UCS_OK);
    CHECK(flush(link.sender, at_once_only).status() == UCS_OK);
}

TEST_CASE("A rendezvous stays one with PERSISTENT_DATA, and an older handler gets its payload") {
    const Generation generation = GENERATE(Generation::older, Generation::newer);
    const Link link;
    const Buffer out = Buffer::pattern(100, 1);
    std::optional<Arrival> seen;
    bool intact = false;
    const auto look = [&](const Arrival& arrival) {
        seen = arrival;
        intact = !arrival.is_rendezvous() && is_pattern(arrival.data, arrival.length, 1);
        return UCS_OK;
    };
    const Handler handler(link.receiver, 0, look, UCP_AM_FLAG_PERSISTENT_DATA, generation);
    CHECK(link.finish(send_am(link.endpoint, 0, "header", out, {.flags = UCP_AM_SEND_FLAG_RNDV})) ==
          UCS_OK);
    link.until([&] { return seen.has_value(); });
    CHECK(seen->length == 100);
    CHECK(seen->may_be_kept() == (generation == Generation::older));
    CHECK(intact == (generation == Generation::older));
}

TEST_CASE("The older active message send makes a rendezvous when asked to") {
    const Link link;
    Inbox inbox(link.receiver);
    inbox.listen(0);
    const Buffer out = Buffer::pattern(100, 1);
    CHECK(link.finish(ucp_am_send_nb(link.endpoint, 0, out.data(), out.size(), byte_type, nullptr,
                                     UCP_AM_SEND_FLAG_RNDV)) == UCS_OK);
    link.until([&] { return inbox.has(1); });
    CHECK(inbox[0].fetch.has_value());
    CHECK(inbox[0].payload.holds(1));
}

TEST_CASE("A fetch that is refused still consumes its descriptor, and lets the sender go") {
    const Link link;
    void* descriptor = nullptr;
    const Handler handler(link.receiver, 0, [&](const Arrival& arrival) {
        descriptor = arrival.data;
        return UCS_INPROGRESS;
    });
    const Buffer out = Buffer::pattern(100, 1);
    const Operation sending = send_am(link.endpoint, 0, "", out, {.flags = UCP_AM_SEND_FLAG_RNDV});
    link.until([&] { return descriptor != nullptr; });

    const View nowhere{nullptr, 100};
    CHECK(quietly([&] { return receive_payload(link.receiver, descriptor, nowhere).status(); }) ==
          UCS_ERR_INVALID_PARAM);
    link.settle();
    CHECK(sending.status() == UCS_OK);
}

} // namespace unhonoured
