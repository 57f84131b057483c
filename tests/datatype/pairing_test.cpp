// Random layouts, in every pairing of the four datatypes in host and device memory.

#include "tests/datatype/exposed.hpp"
#include "tests/protocol/support/inbox.hpp"
#include "tests/scripted/cluster.hpp"
#include "tests/support/catch.hpp"

using namespace weft::test;

namespace {

using Use = Sample::Use;

// Past two stages, and past every threshold between protocols.
constexpr std::size_t longest_sample = 1200 * KiB;

/// Gives `transfer` a source and a target of each shape, `rounds` times. The target may be longer.
void for_each_pairing(std::uint64_t seed, int rounds, std::size_t longest,
                      const std::function<void(Random&, const Sample&, const Sample&)>& transfer) {
    Random random(seed);
    for (int round = 0; round < rounds; ++round) {
        for (const Shape from : all_shapes()) {
            for (const Shape to : all_shapes()) {
                const std::size_t length = random_length(random, longest);
                const Sample source(random, from, length, Use::read);
                const Sample target(random, to, length * (random() % 4 == 0 ? 2 : 1), Use::written);
                const Message sent = source.message();
                INFO(length << " bytes from " << source.describe() << " to " << target.describe());
                transfer(random, source, target);
                REQUIRE(target.has_taken(sent));
                REQUIRE(source.has_taken({}));
            }
        }
    }
}

weft::ucp::Buffer buffer_of(View view) {
    return {view.data, view.count, view.datatype, UCS_MEMORY_TYPE_UNKNOWN};
}

ucp_request_param_t param_of(View view) {
    return {.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE, .datatype = view.datatype};
}

/// Each variant and case gets other samples.
std::uint64_t seed_for(const Variant& variant, std::uint64_t number) {
    for (const char letter : variant.name)
        number = number * 31 + static_cast<unsigned char>(letter);
    return number;
}

/// The emulated machine is slow.
std::size_t longest_on(const Variant& variant) {
    return variant.is_rdma() ? longest_sample / 4 : longest_sample;
}

} // namespace

TEST_CASE("Cursors may be cut at any byte") {
    using weft::ucp::Cursor;
    weft::ucp::start_finding_memory_types();
    for_each_pairing(
        1, 40, 64 * KiB, [](Random& random, const Sample& source, const Sample& target) {
            Cursor from;
            Cursor to;
            expect_ok(from.open(buffer_of(source), Cursor::Use::pack));
            expect_ok(to.open(buffer_of(target), Cursor::Use::unpack));
            const std::size_t longest = pick(random, 1, from.length() >> pick(random, 0, 8) | 1);
            while (from.remaining() != 0) {
                // Of the exact size, so that the sanitizers see an overrun.
                std::vector<std::byte> fragment(
                    std::min(pick(random, 1, longest), from.remaining()));
                const std::span packed(fragment.data(),
                                       from.pack(fragment.data(), fragment.size()));
                const std::size_t cut = pick(random, 0, packed.size());
                expect(!packed.empty(), "bytes to be packed");
                expect_ok(to.unpack(packed.first(cut)));
                expect_ok(to.unpack(packed.subspan(cut)));
            }
            expect_ok(from.close(UCS_OK));
            expect_ok(to.close(UCS_OK));
        });
}

TEST_CASE("Any pairing arrives over a transport that cuts at random, and is busy and faulty") {
    const std::uint64_t seed = GENERATE(range(0, 12));
    INFO("seed " << seed);
    Random random(seed);
    const Script script{.seed = seed,
                        .copy_fault = 0.2,
                        .bulk = seed % 2 == 0,
                        .max_payload = pick(random, weft::uct::least_max_payload, 5000)};
    Cluster cluster(script, 2);
    ucp_ep_h endpoint = cluster.connect(0, 1);
    for_each_pairing(seed, 1, 200 * KiB, [&](Random&, const View& source, const View& target) {
        const ucp_request_param_t sending = param_of(source);
        const ucp_request_param_t receiving = param_of(target);
        for (void* request : {ucp_tag_send_nbx(endpoint, source.data, source.count, 1, &sending),
                              ucp_tag_recv_nbx(cluster.worker(1), target.data, target.count, 1,
                                               exact, &receiving)}) {
            if (!UCS_PTR_IS_PTR(request)) {
                expect_ok(UCS_PTR_STATUS(request));
                continue;
            }
            while (ucp_request_check_status(request) == UCS_INPROGRESS)
                cluster.progress();
            expect_ok(ucp_request_check_status(request));
            ucp_request_free(request);
        }
    });
}

TEST_CASE("Any pairing arrives as a tagged message") {
    FOR_EACH_OF(variants());
    const Link link(variant);
    for_each_pairing(seed_for(variant, 1), 1, longest_on(variant),
                     [&](Random& random, const Sample& source, const Sample& target) {
                         const Operation sending = send(link.endpoint, source, 1);
                         if (random() % 2 == 0)
                             link.await_arrival(1);
                         expect_ok(link.finish(receive(link.receiver, target, 1)));
                         expect_ok(link.finish(sending));
                     });
}

TEST_CASE("Any pairing arrives on a stream") {
    FOR_EACH_OF(remote(transports()));
    const Link link(variant);
    const Endpoint partner(link.receiver, link.sender.address());
    for_each_pairing(
        seed_for(variant, 2), 1, longest_on(variant) / 2,
        [&](Random& random, const Sample& source, const Sample& target) {
            // A longer target takes the rest of its own bytes.
            Message rest = target.message();
            const auto length = static_cast<std::ptrdiff_t>(source.message().size());
            rest.erase(rest.begin(), rest.begin() + length);
            Operations operations;
            operations.push_back(send_bytes(link.endpoint, source));
            operations.push_back(send_bytes(link.endpoint, {rest.data(), rest.size()}));
            if (random() % 2 == 0)
                link.step();
            operations.push_back(receive_bytes(partner, target, wait_all));
            expect_ok(link.finish(operations));
        });
}

TEST_CASE("Any pairing arrives as an active message") {
    FOR_EACH_OF(transports());
    const Link link(variant);
    for_each_pairing(seed_for(variant, 3), 1, longest_on(variant) / 2,
                     [&](Random& random, const Sample& source, const Sample& target) {
                         std::optional<Operation> fetch;
                         const Handler handler(link.receiver, 1, [&](const Arrival& arrival) {
                             fetch = receive_payload(link.receiver, arrival.data, target);
                             return UCS_OK;
                         });
                         const Options protocol{.flags = random() % 2 == 0 ? UCP_AM_SEND_FLAG_EAGER
                                                                           : UCP_AM_SEND_FLAG_RNDV};
                         expect_ok(link.finish(send_am(link.endpoint, 1, "", source, protocol)));
                         link.until([&] { return fetch && fetch->done(); });
                         expect_ok(fetch->status());
                     });
}

TEST_CASE("Any layout is put into and got from a strided or contiguous target") {
    FOR_EACH_OF(transports());
    const Link link(variant);
    Random random(seed_for(variant, 4));
    for (const Shape here : all_shapes()) {
        for (const Shape there :
             {Shape{Form::strided, Place::host}, Shape{Form::strided, Place::host},
              Shape{Form::strided, far_place}, Shape{Form::contiguous, Place::host},
              Shape{Form::contiguous, far_place}}) {
            const std::size_t length = random_length(random, longest_on(variant) / 2);
            const Sample source(random, here, length, Use::read);
            const Sample target(random, there, length, Use::written);
            INFO("put from " << source.describe() << " to " << target.describe());
            REQUIRE(Exposed(link, target.storage()).put_and_flush(source, target) == UCS_OK);
            REQUIRE(target.has_taken(source.message()));

            const Sample remote(random, there, length, Use::read);
            const Sample local(random, here, length, Use::written);
            INFO("get from " << remote.describe() << " to " << local.describe());
            const Exposed exposed(link, remote.storage());
            REQUIRE(link.finish(exposed.get(local, remote)) == UCS_OK);
            REQUIRE(local.has_taken(remote.message()));
            REQUIRE(remote.has_taken({}));
        }
    }
}
