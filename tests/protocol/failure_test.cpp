// Peers that go away.

#include "tests/protocol/support/output.hpp"
#include "tests/protocol/support/process.hpp"
#include "tests/protocol/support/region.hpp"
#include "tests/support/catch.hpp"

#include <unistd.h>

#include <algorithm>

using namespace weft::test;

namespace {

constexpr auto handled = UCP_ERR_HANDLING_MODE_PEER;

bool all_failed(const Operations& operations) {
    return std::ranges::all_of(operations, [](const Operation& operation) {
        return UCS_STATUS_IS_ERR(operation.status());
    });
}

/// No kernel says that a process on an RDMA device has died, so that takes a time-out. A provider
/// of libfabric may tell, if it was sending.
bool tells_of_death(const Variant& variant, ucs_status_t status) {
    return status == (variant.is_rdma() ? UCS_ERR_ENDPOINT_TIMEOUT : UCS_ERR_CONNECTION_RESET) ||
           (variant.transport() == "ofi" && status == UCS_ERR_CONNECTION_RESET);
}

/// On an RDMA device, only such an endpoint's sends wait for their acknowledgements.
ucp_err_handling_mode_t mode_of_doomed_sender(const Variant& variant) {
    return variant.is_rdma() ? handled : UCP_ERR_HANDLING_MODE_NONE;
}

/// Leaves at once, without closing or destroying anything.
[[noreturn]] void vanish() {
    ::_exit(0);
}

} // namespace

TEST_CASE("When a peer goes, requests to it fail, its handler runs once, and other peers go on") {
    FOR_EACH_OF(remote(transports()));
    const std::string fate = GENERATE("killed", "exits", "destroys its worker and lives on");
    CAPTURE(fate);
    Child peer([&](const SideChannel& parent) {
        Rank rank(parent, variant.settings);
        rank.barrier();
        parent.tell();
        parent.hear();
        if (fate == "exits")
            vanish();
        rank.worker.destroy();
        parent.hear();
    });
    Rank rank(peer, variant.settings, handled);
    const Worker bystander(rank.context);
    const Endpoint to_bystander(rank.worker, bystander.address(), handled);
    const Buffer small = Buffer::pattern(KiB, 1);
    const Buffer large = Buffer::pattern(MiB, 1);
    const Buffer in = Buffer::blank(MiB);

    Operations doomed;
    doomed.push_back(send(rank.endpoint, large, 1));
    doomed.push_back(send_sync(rank.endpoint, small, 1));
    rank.finish(flush(rank.endpoint)); // A peer that goes before they have met is unreachable.
    rank.barrier();
    peer.hear(); // It makes no progress from here on.
    doomed.push_back(send_am(rank.endpoint, 0, "", large));
    const Operations queued = congest(rank.endpoint, small, 2000);
    doomed.push_back(send(rank.endpoint, small, 1));
    doomed.push_back(flush(rank.endpoint));
    const Operation unrelated_send = send(to_bystander, large, 1);
    const Operation unrelated_receive = receive(rank.worker, {}, 0, 0);

    if (fate == "killed")
        peer.kill();
    else
        peer.tell();
    rank.finish(doomed);
    rank.finish(queued);
    // A closing socket is read empty, so what only waited for room in it may yet leave.
    if (variant.is_network() && fate.starts_with("destroys"))
        doomed.erase(doomed.end() - 2, doomed.end());
    CHECK(all_failed(doomed));
    rank.until([&] { return !rank.endpoint.errors().empty(); });

    const Driver survivors{&rank.worker, &bystander};
    CHECK(UCS_STATUS_IS_ERR(rank.finish(send(rank.endpoint, small, 1))));
    CHECK(UCS_STATUS_IS_ERR(rank.finish(send_am(rank.endpoint, 0, "", large))));
    CHECK(survivors.finish(receive(bystander, in, 1)) == UCS_OK);
    CHECK(survivors.finish(unrelated_send) == UCS_OK);
    CHECK(in.holds(1));
    CHECK_FALSE(unrelated_receive.done());
    CHECK(to_bystander.errors().empty());

    rank.finish(close(rank.endpoint));
    rank.settle();
    REQUIRE(rank.endpoint.errors().size() == 1);
    const ucs_status_t status = rank.endpoint.errors().front();
    CAPTURE(status);
    CHECK((fate.starts_with("destroys") ? status == UCS_ERR_CONNECTION_RESET
                                        : tells_of_death(variant, status)));
}

TEST_CASE("An idle peer's death reaches each endpoint's handler, which may close it") {
    Child peer([&](const SideChannel& parent) {
        const Context context;
        const Worker worker(context);
        parent.tell(worker.address());
        parent.hear();
    });
    const Context context;
    const Worker worker(context);
    const Address address = peer.hear();
    Endpoint first(worker, address, handled);
    Endpoint second(worker, address, handled);
    Operations closing;
    for (Endpoint* endpoint : {&first, &second})
        endpoint->on_error([&, endpoint] { closing.push_back(force_close(*endpoint)); });

    peer.kill();
    const Driver driver{&worker};
    driver.until([&] { return closing.size() == 2; });
    driver.finish(closing);
    driver.settle();
    CHECK(first.errors() == std::vector{UCS_ERR_CONNECTION_RESET});
    CHECK(second.errors() == std::vector{UCS_ERR_CONNECTION_RESET});
}

TEST_CASE("A receive fails when its sender is killed before or during the transfer") {
    FOR_EACH_OF(remote(variants()));
    const std::size_t size = (variant.transport() == "tcp" ? 128 : 16) * MiB;
    Child peer([&](const SideChannel& parent) {
        const Rank rank(parent, variant.settings);
        const Buffer out = Buffer::pattern(size, 1);
        const Operation waiting = send(rank.endpoint, out, 1);
        const Operation moving = send(rank.endpoint, out, 2);
        while (parent.hear() == "step") {
            rank.step();
            parent.tell();
        }
    });
    const Rank rank(peer, variant.settings, handled);
    const Buffer in = Buffer::blank(size);
    const Buffer late_in = Buffer::blank(size);
    const Operation moving = receive(rank.worker, in, 2);
    rank.until([&] {
        peer.tell("step");
        peer.hear();
        return is_pattern(in.data(), 8, 1);
    });
    REQUIRE_FALSE(moving.done());

    peer.kill();
    // A device reads on while this thread waits for its turn, and may have got to the end.
    const ucs_status_t ending = rank.finish(moving);
    CAPTURE(ending);
    CHECK((tells_of_death(variant, ending) ||
           (variant.is_rdma() && ending == UCS_OK && in.holds(1))));
    // The first message may have come whole, be known as broken, or have been withdrawn.
    if (probe(rank.worker, 1)) {
        const ucs_status_t status = rank.finish(receive(rank.worker, late_in, 1));
        CAPTURE(status);
        CHECK((status == UCS_OK ? late_in.holds(1) : tells_of_death(variant, status)));
    }
    rank.until([&] { return !rank.endpoint.errors().empty(); });
    CHECK(rank.endpoint.errors().size() == 1);
}

TEST_CASE("A send that was reported complete arrives, although its sender is killed") {
    FOR_EACH_OF(remote(transports()));
    const std::array<std::size_t, 4> sizes{0, 8, 1500, 20'000};
    Child peer([&](const SideChannel& parent) {
        const Rank rank(parent, variant.settings, mode_of_doomed_sender(variant));
        for (const std::size_t size : sizes) {
            const Buffer out = Buffer::pattern(size, size);
            expect_ok(rank.finish(send(rank.endpoint, out, 1)));
        }
        parent.tell();
        parent.hear();
    });
    const Rank rank(peer, variant.settings, handled);
    peer.hear();
    peer.kill();
    rank.until([&] { return !rank.endpoint.errors().empty(); });

    for (const std::size_t size : sizes) {
        const Buffer in = Buffer::blank(size);
        CHECK(rank.finish(receive(rank.worker, in, 1)) == UCS_OK);
        CHECK(in.holds(size));
    }
}

TEST_CASE("That holds for a flood that the receiver has not read, and has written to") {
    FOR_EACH_OF(remote(transports()));
    const std::size_t size = GENERATE(8, 1000, 30'000);
    CAPTURE(size);
    Child peer([&](const SideChannel& parent) {
        const Rank rank(parent, variant.settings, mode_of_doomed_sender(variant));
        const Buffer out = Buffer::pattern(size, 1);
        expect_ok(rank.finish(send_sync(rank.endpoint, {}, 1)));
        parent.hear();
        Operations sends;
        while (sends.size() * (size + 256) < 2 * MiB)
            sends.push_back(send(rank.endpoint, out, 0));
        expect_ok(rank.finish(sends.front()));
        rank.settle();
        parent.tell(std::to_string(count_with(sends, UCS_OK)));
        parent.hear();
    });
    const Rank rank(peer, variant.settings, handled);
    REQUIRE(rank.finish(receive(rank.worker, {}, 1)) == UCS_OK);
    peer.tell();
    const std::size_t completed = std::stoul(peer.hear());
    // A socket that is closed with this unread is reset, and loses what it has not sent.
    const Operation unread = send(rank.endpoint, {}, 2);
    peer.kill();

    CHECK(completed > 0);
    const Buffer in = Buffer::blank(size);
    for (std::size_t i = 0; i < completed; ++i)
        REQUIRE(rank.finish(receive(rank.worker, in, 0)) == UCS_OK);
    CHECK(in.holds(1));
}

TEST_CASE("Without an error handler too, nothing waits for ever on a dead peer") {
    Child peer([&](const SideChannel& parent) {
        const Rank rank(parent, {});
        parent.hear();
    });
    Rank rank(peer, {});
    const Buffer out = Buffer::pattern(KiB, 1);
    const Operation sending = send_sync(rank.endpoint, out, 1);
    const Operations queued = congest(rank.endpoint, out, 2000);
    peer.kill();

    stderr_of([&] { ucp_ep_destroy(rank.endpoint.release()); });
    CHECK(UCS_STATUS_IS_ERR(rank.finish(sending)));
    CHECK(UCS_STATUS_IS_ERR(rank.finish(queued)));
}

TEST_CASE("An endpoint to a worker that is already gone fails") {
    const Context context;
    const Worker worker(context);
    const Address stale = Worker(context).address();
    const Worker successor(context); // It may have been given the same resources.

    ucs_status_t status = UCS_OK;
    const std::string text = stderr_of([&] {
        ucp_ep_h endpoint = nullptr;
        status = try_connect(worker, stale.data(), &endpoint);
        if (status == UCS_OK)
            status = Driver{&worker, &successor}.finish(
                ucp_tag_send_sync_nb(endpoint, nullptr, 0, ucp_dt_make_contig(1), 1, nullptr));
    });
    CHECK(UCS_STATUS_IS_ERR(status));
    CHECK_FALSE(text.empty());
    CHECK_FALSE(probe(successor, 0, 0));
}

TEST_CASE("A stopped peer is not taken for a dead one") {
    const auto serve = [](const SideChannel& parent) {
        const Rank rank(parent, {});
        expect_ok(rank.finish(receive(rank.worker, {}, 1)));
        rank.barrier();
    };
    Child stopped(serve);
    Child killed(serve);
    const Rank rank(stopped, {}, handled);
    const Endpoint to_killed(rank.worker, killed.hear(), handled);
    stopped.stop();
    const Operation sending = send_sync(rank.endpoint, {}, 1);

    // Once the other's death has been noticed, this one has been looked at too.
    killed.kill();
    rank.until([&] { return !to_killed.errors().empty(); });
    rank.settle();
    CHECK(rank.endpoint.errors().empty());

    stopped.resume();
    CHECK(rank.finish(sending) == UCS_OK);
    rank.barrier();
    CHECK(stopped.succeeded());
}

TEST_CASE("An access to a peer that has unmapped and left fails with the loss of the peer") {
    Link link({}, {.errors = UCP_ERR_HANDLING_MODE_PEER});
    MappedMemory memory(link.context, Owner::caller, 64);
    const RemoteMemory remote(link.endpoint, memory.pack());
    const Buffer local = Buffer::blank(8);
    memory.unmap();
    link.receiver.destroy();

    CHECK(stderr_of([&] {
              CHECK(remote.put(local).status() == UCS_ERR_CONNECTION_RESET);
              link.until([&] { return !link.endpoint.errors().empty(); });
              CHECK(remote.get(local).status() == UCS_ERR_CONNECTION_RESET);
          }).empty());
}
