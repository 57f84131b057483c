// A failure either reaches the program or ends its process.

#include "tests/protocol/support/output.hpp"
#include "tests/protocol/support/process.hpp"
#include "tests/protocol/support/region.hpp"
#include "tests/support/catch.hpp"

using namespace weft::test;

namespace {

/// Each asks what the client of that name does.
Link::Params posing_as(const std::string& client) {
    Link::Params params{.context = polling_params()};
    if (client == "MPICH") {
        params.context.field_mask |=
            UCP_PARAM_FIELD_ESTIMATED_NUM_EPS | UCP_PARAM_FIELD_REQUEST_INIT;
        params.context.estimated_num_eps = 2;
        params.context.request_init = [](void*) {};
    }
    params.prefix = client == "Open MPI" ? "MPI" : client == "OpenSHMEM" ? "OSHMEM" : nullptr;
    return params;
}

/// Posts something that needs a peer which has offered a message with tag 1 and exposed `target`.
using Post = std::function<ucs_status_ptr_t(const Rank& rank, const RemoteMemory& target,
                                            void* bytes, ucp_request_param_t param)>;

enum class Interest { callback, polls, lets_go };

struct Fate {
    bool survived;
    std::string log;
};

/// Runs a process whose peer is killed while `post`'s operation waits for it.
Fate lose_peer_during(const Post& post, Interest interest, const Link::Params& params,
                      const std::function<void(Rank&)>& before_loss = {}) {
    const Settings settings{{"TLS", "posix"}, {"PROGRESS_THREAD", "n"}};
    const auto run = [&](const SideChannel& /*test*/) {
        Child peer([&](const SideChannel& parent) {
            const Rank rank(parent, settings);
            const MappedMemory memory(rank.context, Owner::caller, MiB);
            const Operation offer = send(rank.endpoint, {memory.data(), MiB}, 1);
            parent.tell(memory.pack());
            parent.tell(rank.worker.address());
            parent.hear();
        });
        Rank rank(peer, settings, params);
        const RemoteMemory target(rank.endpoint, peer.hear());
        const Endpoint witness(rank.worker, peer.hear());
        rank.until([&] { return probe(rank.worker, 1).has_value(); });
        std::vector<char> bytes(MiB);
        ucp_request_param_t param{.cb = {.send = [](void*, ucs_status_t, void*) {}}};
        param.op_attr_mask = interest == Interest::callback ? UCP_OP_ATTR_FIELD_CALLBACK : 0;
        void* request = post(rank, target, bytes.data(), param);
        expect(UCS_PTR_IS_PTR(request), "a request");
        if (interest == Interest::lets_go)
            ucp_request_free(request);
        if (before_loss)
            before_loss(rank);
        peer.kill();
        if (interest != Interest::lets_go)
            expect(UCS_STATUS_IS_ERR(rank.finish(request)), "an error");
        rank.until([&] { return rank.finish(flush(witness)) != UCS_OK; });
    };
    Fate fate{};
    fate.log = stderr_of([&] { fate.survived = Child(run).succeeded(); });
    return fate;
}

const Post a_receive = [](const Rank& rank, const RemoteMemory&, void* bytes,
                          ucp_request_param_t param) {
    param.cb.recv = [](void*, ucs_status_t, const ucp_tag_recv_info_t*, void*) {};
    return ucp_tag_recv_nbx(rank.worker, bytes, MiB, 1, exact, &param);
};

const Post a_send = [](const Rank& rank, const RemoteMemory&, void* bytes,
                       ucp_request_param_t param) {
    return ucp_tag_send_sync_nbx(rank.endpoint, bytes, MiB, 2, &param);
};

const Post a_get = [](const Rank& rank, const RemoteMemory& target, void* bytes,
                      ucp_request_param_t param) {
    return ucp_get_nbx(rank.endpoint, bytes, MiB, target.address, target.key, &param);
};

const Post an_atomic = [](const Rank& rank, const RemoteMemory& target, void* bytes,
                          ucp_request_param_t param) {
    param.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER;
    param.datatype = ucp_dt_make_contig(8);
    param.reply_buffer = bytes;
    return ucp_atomic_op_nbx(rank.endpoint, UCP_ATOMIC_OP_ADD, bytes, 1, target.address, target.key,
                             &param);
};

} // namespace

TEST_CASE(
    "A lost operation ends the process exactly where its status would not reach the program") {
    struct Row {
        const char* client;
        const char* operation;
        const Post& post;
        Interest interest;
        bool survives;
    };
    const Row rows[] = {
        {"a program", "receive", a_receive, Interest::callback, true},
        {"a program", "receive", a_receive, Interest::lets_go, false},
        {"a program", "send", a_send, Interest::lets_go, true},
        {"a program", "get", a_get, Interest::lets_go, true},
        {"MPICH", "receive", a_receive, Interest::callback, false},
        {"MPICH", "send", a_send, Interest::callback, false},
        {"MPICH", "get", a_get, Interest::callback, false},
        {"Open MPI", "receive", a_receive, Interest::polls, true},
        {"Open MPI", "send", a_send, Interest::lets_go, false},
        {"Open MPI", "atomic", an_atomic, Interest::callback, false},
        {"OpenSHMEM", "get", a_get, Interest::polls, false},
        {"OpenSHMEM", "atomic", an_atomic, Interest::polls, false},
    };
    for (const Row& row : rows) {
        const Fate fate = lose_peer_during(row.post, row.interest, posing_as(row.client));
        INFO(row.client << "'s " << row.operation << ", and the log: " << fate.log);
        CHECK(fate.survived == row.survives);
        if (!row.survives)
            CHECK(is_one_message(fate.log, {"fatal", "process", "no error handling"}));
    }
}

TEST_CASE("A client that asks for error handling is never ended") {
    Link::Params params = posing_as("MPICH");
    SECTION("by the mode") {
        params.errors = UCP_ERR_HANDLING_MODE_PEER;
        CHECK(lose_peer_during(a_receive, Interest::callback, params).survived);
    }
    SECTION("by a handler alone") {
        CHECK(lose_peer_during(a_receive, Interest::lets_go, params, [](Rank& rank) {
                  const ucp_ep_params_t change{
                      .field_mask = UCP_EP_PARAM_FIELD_ERR_HANDLER,
                      .err_handler = {[](void*, ucp_ep_h, ucs_status_t) {}, nullptr}};
                  expect(ucp_ep_modify_nb(rank.endpoint, &change) == nullptr, "a handler");
              }).survived);
    }
}

TEST_CASE("A send that was left on a closed endpoint may be lost") {
    CHECK(lose_peer_during(a_send, Interest::lets_go, posing_as("MPICH"), [](Rank& rank) {
              expect_ok(rank.finish(close(rank.endpoint)));
          }).survived);
}

TEST_CASE("An MPI library, which drops some flushes' statuses, hears of a lost write from each") {
    const Link link(Variant{{}, {{"TLS", "posix"}, {"LOG_LEVEL", "fatal"}}}, posing_as("Open MPI"));
    const Context stranger({{"TLS", "self"}, {"LOG_LEVEL", "fatal"}});
    const MappedMemory elsewhere(stranger, Owner::caller, 8);
    const RemoteMemory unknown(link.endpoint, elsewhere.pack());
    REQUIRE(link.finish(unknown.atomic(UCP_ATOMIC_OP_ADD, 1, 8, nullptr)) == UCS_OK);
    for (int i = 0; i < 2; ++i)
        CHECK(link.finish(flush(link.sender)) == UCS_ERR_INVALID_ADDR);
}

TEST_CASE("OpenSHMEM, which drops what a call returns, does not go on after a refused get") {
    bool survived = true;
    const std::string log = stderr_of([&] {
        survived = Child([](const SideChannel&) {
                       const Link link({}, posing_as("OpenSHMEM"));
                       const MappedMemory memory(link.context, Owner::caller, 8);
                       RemoteMemory(link.endpoint, memory.pack()).get(Buffer::blank(16));
                   }).succeeded();
    });
    CHECK(!survived);
    CHECK((mentions(log, "outside its key") && mentions(log, "no error handling")));
}
