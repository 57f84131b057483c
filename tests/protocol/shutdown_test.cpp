// Flushing, closing, and destroying a worker.

#include "tests/protocol/support/inbox.hpp"
#include "tests/protocol/support/output.hpp"
#include "tests/protocol/support/process.hpp"
#include "tests/support/catch.hpp"

#include <filesystem>
#include <fstream>
#include <map>

using namespace weft::test;

namespace {

/// Receives `count` messages with tag 0, and returns whether each was the first pattern.
bool drain(const Worker& worker, std::size_t count, std::size_t size) {
    Buffer in = Buffer::blank(size);
    for (std::size_t i = 0; i < count; ++i) {
        in.clear();
        if (Driver{&worker}.finish(receive(worker, in, 0)) != UCS_OK || !in.holds(1))
            return false;
    }
    return true;
}

/// Each call that delivers what an endpoint has queued, and how to wait for it.
const std::map<std::string, ucs_status_t (*)(Link&)>& ways_to_deliver() {
    static const std::map<std::string, ucs_status_t (*)(Link&)> ways{
        {"ucp_ep_flush_nbx", [](Link& link) { return link.finish(flush(link.endpoint)); }},
        {"ucp_worker_flush_nbx", [](Link& link) { return link.finish(flush(link.sender)); }},
        {"ucp_ep_close_nbx", [](Link& link) { return link.finish(close(link.endpoint)); }},
        {"ucp_ep_flush_nb",
         [](Link& link) { return link.finish(ucp_ep_flush_nb(link.endpoint, 0, nullptr)); }},
        {"ucp_worker_flush_nb",
         [](Link& link) { return link.finish(ucp_worker_flush_nb(link.sender, 0, nullptr)); }},
        {"ucp_disconnect_nb",
         [](Link& link) { return link.finish(ucp_disconnect_nb(link.endpoint.release())); }},
        {"ucp_ep_close_nb",
         [](Link& link) {
             return link.finish(ucp_ep_close_nb(link.endpoint.release(), UCP_EP_CLOSE_MODE_FLUSH));
         }},
    };
    return ways;
}

std::size_t open_descriptors() {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

std::size_t shared_mappings() {
    std::ifstream maps("/proc/self/maps");
    std::size_t count = 0;
    for (std::string line; std::getline(maps, line);)
        count += line.find(" rw-s ") != line.npos;
    return count;
}

} // namespace

TEST_CASE("After a flush or a close, the receiver needs nothing more from the sender") {
    FOR_EACH_OF(remote(transports()));
    for (const auto& [name, deliver] : ways_to_deliver()) {
        INFO(name);
        Link link(variant);
        const Buffer out = Buffer::pattern(KiB, 1);
        const Operations sends = congest(link.endpoint, out, 500);

        CHECK(deliver(link) == UCS_OK);
        CHECK(count_with(sends, UCS_OK) == sends.size());
        link.sender.destroy();
        CHECK(drain(link.receiver, sends.size(), out.size()));
    }
}

TEST_CASE("The blocking flushes and close make their own progress") {
    FOR_EACH_OF(remote(transports()));
    const std::string call = GENERATE("ucp_ep_flush", "ucp_worker_flush", "ucp_ep_destroy");
    CAPTURE(call);
    Child receiver([&](const SideChannel& parent) {
        const Rank rank(parent, variant.settings);
        expect(drain(rank.worker, std::stoul(parent.hear()), KiB), "every message");
        parent.hear();
    });
    Rank rank(receiver, variant.settings);
    const Buffer out = Buffer::pattern(KiB, 1);
    const Operations sends = congest(rank.endpoint, out, 500);
    receiver.tell(std::to_string(sends.size()));

    if (call == "ucp_ep_flush")
        CHECK(ucp_ep_flush(rank.endpoint) == UCS_OK);
    else if (call == "ucp_worker_flush")
        CHECK(ucp_worker_flush(rank.worker) == UCS_OK);
    else
        ucp_ep_destroy(rank.endpoint.release());
    CHECK(count_with(sends, UCS_OK) == sends.size());
    receiver.tell();
    CHECK(receiver.succeeded());
}

TEST_CASE("A flush waits for queued sends, on every endpoint if it is the worker's") {
    FOR_EACH_OF(remote(transports()));
    const Link link(variant);
    const Worker slow(link.context);
    const Endpoint to_slow(link.sender, slow.address());
    const Buffer out = Buffer::pattern(KiB, 1);
    const Operations sends = congest(link.endpoint, out, 2000);
    const Operations stuck = congest(to_slow, out, 2000);

    const Operation whole_worker = flush(link.sender);
    const Operation slow_endpoint = flush(to_slow);
    CHECK(link.finish(flush(link.endpoint)) == UCS_OK);
    link.settle();
    CHECK_FALSE(whole_worker.done());
    CHECK_FALSE(slow_endpoint.done());

    CHECK(Driver{&link.sender, &slow}.finish(whole_worker) == UCS_OK);
    CHECK(link.finish(slow_endpoint) == UCS_OK);
    CHECK(count_with(stuck, UCS_OK) == stuck.size());
}

TEST_CASE("Sends that keep coming after a flush don't hold it up") {
    FOR_EACH_OF(remote(transports()));
    const Link link(variant.with({{"RNDV_SCHEME", "am"}}));
    const Buffer large = Buffer::pattern(32 * MiB, 1);
    const Buffer large_in = Buffer::blank(large.size());
    const Buffer out = Buffer::pattern(30'000, 1);
    const Buffer in = Buffer::blank(out.size());
    const Operation receiving = receive(link.receiver, large_in, 1);
    const Operation sending = send(link.endpoint, large, 1);
    link.until([&] { return is_pattern(large_in.data(), 8, 1); });

    const Operation flushing = flush(link.endpoint);
    std::deque<Operation> stream;
    link.until([&] {
        while (!stream.empty() && stream.front().done())
            stream.pop_front();
        while (stream.size() < 400)
            stream.push_back(send(link.endpoint, out, 2));
        while (probe(link.receiver, 2))
            expect_ok(link.finish(receive(link.receiver, in, 2)));
        return flushing.done();
    });
    CHECK(link.finish(receiving) == UCS_OK);
}

TEST_CASE("Flush and close don't wait for an unmatched send, which goes on afterwards") {
    FOR_EACH_OF(variants());
    for (const auto& [name, deliver] : ways_to_deliver()) {
        INFO(name);
        Link link(variant);
        const Buffer out = Buffer::pattern(700 * KiB, 1);
        const Buffer in = Buffer::blank(out.size());
        const Operation large = send(link.endpoint, out, 1);
        const Operation synchronous = send_sync(link.endpoint, {}, 2);
        CHECK(deliver(link) == UCS_OK);

        CHECK(link.finish(receive(link.receiver, in, 1)) == UCS_OK);
        CHECK(link.finish(receive(link.receiver, {}, 2)) == UCS_OK);
        CHECK(in.holds(1));
        CHECK(link.finish(large) == UCS_OK);
        CHECK(link.finish(synchronous) == UCS_OK);
    }
}

TEST_CASE("Closing needs no answer from a peer that has stopped making progress") {
    FOR_EACH_OF(remote(transports()));
    const bool used = GENERATE(false, true);
    Link link(variant);
    if (used)
        REQUIRE(link.works());
    const Buffer out = Buffer::pattern(100, 1);
    const Operation sending = send(link.endpoint, out, 0);

    CHECK(Driver{&link.sender}.finish(close(link.endpoint)) == UCS_OK);
    link.sender.destroy();
    CHECK(drain(link.receiver, 1, out.size()));
}

TEST_CASE("The MPI libraries' shutdowns end in silence, whoever goes first") {
    FOR_EACH_OF(remote(transports()));
    const bool together = GENERATE(true, false);
    const auto job = [&](const SideChannel& channel, const std::function<void()>& before_closing) {
        Rank rank(channel, variant.settings);
        const Buffer out = Buffer::pattern(MiB, 1);
        const Buffer in = Buffer::blank(MiB);
        const Operation receiving = receive(rank.worker, in, 1);
        expect_ok(rank.finish(send(rank.endpoint, out, 1)));
        expect_ok(rank.finish(receiving));
        expect_ok(rank.finish(send(rank.endpoint, {}, 2))); // Never received.
        rank.barrier();
        before_closing();
        expect_ok(rank.finish(ucp_disconnect_nb(rank.endpoint.release())));
    };

    const std::string text = stderr_of([&] {
        Child peer([&](const SideChannel& parent) { job(parent, [] {}); });
        job(peer, [&] { expect(together || peer.succeeded(), "the peer to end well"); });
        expect(!together || peer.succeeded(), "the peer to end well");
    });
    CAPTURE(together, text);
    CHECK(text.empty());
}

TEST_CASE("A forced close cancels the endpoint's sends in the call, and leaves their buffers") {
    FOR_EACH_OF(variants());
    const std::size_t size = GENERATE(8, 40'000, 4 * MiB);
    const int steps_after_posting = GENERATE(-1, 0, 1, 2, 4);
    CAPTURE(size, steps_after_posting);
    Link link(variant);
    REQUIRE(link.carries(8));
    Buffer out = Buffer::pattern(size, 1);
    const Buffer in = Buffer::blank(size);
    const Operation sending = send_sync(link.endpoint, out, 1);
    link.await_arrival(1);
    Operations receiving;
    if (steps_after_posting >= 0)
        receiving.push_back(receive(link.receiver, in, 1));
    for (int step = 0; step < steps_after_posting; ++step)
        link.step();

    const ucs_status_t ending = sending.done() ? UCS_OK : UCS_ERR_CANCELED;
    const Operation closing = force_close(link.endpoint);
    CHECK(sending.status() == ending);
    out.fill(2);
    CHECK(link.finish(closing) == UCS_OK);

    if (receiving.empty())
        receiving.push_back(receive(link.receiver, in, 1));
    const ucs_status_t status = link.finish(receiving);
    CAPTURE(status);
    CHECK((status == UCS_OK ? in.holds(1) : status == UCS_ERR_CONNECTION_RESET));
    CHECK(out.holds(2));

    const Endpoint again(link.sender, link.receiver.address());
    const Operation next = send(again, out, 1);
    CHECK(link.finish(receive(link.receiver, in, 1)) == UCS_OK);
    CHECK(link.finish(next) == UCS_OK);
    CHECK(in.holds(2));
}

TEST_CASE("A forced close cancels queued sends and flushes, but not another endpoint's") {
    FOR_EACH_OF(remote(transports()));
    Link link(variant);
    const Endpoint sibling(link.sender, link.receiver.address());
    const Buffer out = Buffer::pattern(KiB, 1);
    const Operations sends = congest(link.endpoint, out);
    const Operation flushing = flush(link.endpoint);
    const Operation survivor = send(sibling, out, 1);
    const std::size_t delivered = count_with(sends, UCS_OK);

    CHECK(link.finish(ucp_ep_close_nb(link.endpoint.release(), UCP_EP_CLOSE_MODE_FORCE)) == UCS_OK);
    CHECK(count_with(sends, UCS_ERR_CANCELED) == sends.size() - delivered);
    CHECK(flushing.status() == UCS_ERR_CANCELED);

    CHECK(link.finish(survivor) == UCS_OK);
    link.await_arrival(1);
    CHECK(drain(link.receiver, delivered, out.size()));
    // A network has taken some whose end was not known yet.
    CHECK((variant.is_network() || !probe(link.receiver, 0)));
}

TEST_CASE("An endpoint can be closed in the callback of one of its sends") {
    FOR_EACH_OF(remote(transports()));
    const bool force = GENERATE(false, true);
    CAPTURE(force);
    Link link(variant);
    const Buffer out = Buffer::pattern(KiB, 1);
    const Operations sends = congest(link.endpoint, out);
    Operations closing;
    sends[sends.size() - 4].then(
        [&] { closing.push_back(force ? force_close(link.endpoint) : close(link.endpoint)); });

    CHECK(link.finish(sends) == (force ? UCS_ERR_CANCELED : UCS_OK));
    CHECK(link.finish(closing) == UCS_OK);
    CHECK(count_with(sends, UCS_ERR_CANCELED) == (force ? 3 : 0));
}

TEST_CASE("Destroying a worker cancels its sends") {
    FOR_EACH_OF(remote(variants()));
    Link link(variant);
    const Buffer out = Buffer::pattern(4 * MiB, 1);
    const Buffer generic = Buffer::pattern(4 * MiB, 1, Layout::generic);
    Operations sends;
    sends.push_back(send_sync(link.endpoint, {}, 1));
    sends.push_back(send(link.endpoint, out, 1));
    sends.push_back(send(link.endpoint, generic, 1));
    sends.push_back(send_am(link.endpoint, 0, "", out));

    link.sender.destroy();
    CHECK(count_with(sends, UCS_ERR_CANCELED) == sends.size());
    for (const Operation& sending : sends)
        CHECK(sending.callbacks() == 1);
    CHECK(generic.generic().finishes() == 1);
}

TEST_CASE("Destroying a worker cancels a receive in flight, and its buffer is then left alone") {
    FOR_EACH_OF(remote(variants()));
    Link link(variant);
    const Buffer out = Buffer::pattern(16 * MiB, 1);
    Buffer in = Buffer::blank(out.size());
    const Operation receiving = receive(link.receiver, in, 1);
    const Operation sending = send(link.endpoint, out, 1);
    link.until([&] { return is_pattern(in.data(), 8, 1); });
    REQUIRE_FALSE(receiving.done());

    link.receiver.destroy();
    CHECK(receiving.status() == UCS_ERR_CANCELED);
    CHECK(receiving.callbacks() == 1);
    in.clear();
    stderr_of([&] { link.settle(); });
    CHECK(in.untouched());
}

TEST_CASE("What a client leaves behind goes in silence, and none of its code runs") {
    FOR_EACH_OF(variants());
    const Buffer out = Buffer::pattern(700 * KiB, 1);
    const Buffer generic_out = Buffer::pattern(700 * KiB, 1, Layout::generic);
    const Buffer generic_in = Buffer::blank(8, Layout::generic);
    int callbacks = 0;

    const std::string text = stderr_of([&] {
        Link link(variant);
        const Handler keep(
            link.receiver, 0, [](const Arrival&) { return UCS_INPROGRESS; },
            UCP_AM_FLAG_PERSISTENT_DATA);
        Operations left;
        for (const std::size_t size : typical_sizes) {
            left.push_back(send(link.endpoint, {out.data(), size}, 1));
            left.push_back(send(link.endpoint, {out.data(), size}, 2));
            left.push_back(send_am(link.endpoint, 0, "", {out.data(), size}));
        }
        left.push_back(send_sync(link.endpoint, generic_out, 1));
        left.push_back(receive(link.receiver, generic_in, 3));
        link.settle();
        while (claim(link.receiver, 2)) {
        }
        ucp_request_alloc(link.sender);
        expect_ok(link.finish(close(link.endpoint)));

        for (const Operation& operation : left)
            operation.then([&] { ++callbacks; });
        link.sender.destroy();
        link.receiver.destroy();
    });
    CAPTURE(text);
    CHECK(text.empty());
    CHECK(callbacks == 0);
    CHECK(generic_out.generic().finishes() == 0);
    CHECK(generic_in.generic().finishes() == 0);
}

TEST_CASE("Messages keep their order across closing and connecting again") {
    FOR_EACH_OF(transports());
    const Link link(variant);
    constexpr ucp_tag_t rounds = 300;
    for (ucp_tag_t round = 0; round < rounds; ++round) {
        Endpoint endpoint(link.sender, link.receiver.address());
        const Operation sending = send(endpoint, {}, round);
        REQUIRE(link.finish(close(endpoint)) == UCS_OK);
    }
    for (ucp_tag_t round = 0; round < rounds; ++round) {
        const Operation receiving = receive(link.receiver, {}, 0, 0);
        REQUIRE(link.finish(receiving) == UCS_OK);
        REQUIRE(receiving.tag() == round);
    }
}

TEST_CASE("No descriptor or shared mapping outlives its context") {
    FOR_EACH_OF(transports());
    const auto use = [&] {
        const Link link(variant);
        int fd = -1;
        CHECK(ucp_worker_get_efd(link.receiver, &fd) == UCS_OK);
        CHECK(link.works());
    };
    use();
    const std::pair before(open_descriptors(), shared_mappings());
    use();
    CHECK(open_descriptors() == before.first);
    CHECK(shared_mappings() == before.second);
}
