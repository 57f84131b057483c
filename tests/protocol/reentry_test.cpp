// The functions of a generic datatype may call the library, at any point of a transfer.

#include "tests/protocol/support/link.hpp"
#include "tests/protocol/support/region.hpp"
#include "tests/support/catch.hpp"

using namespace weft::test;

namespace {

struct Moment {
    const char* call;
    std::size_t earlier;
    std::size_t size; ///< of the message
};

std::ostream& operator<<(std::ostream& out, const Moment& moment) {
    return out << moment.call << " after " << moment.earlier << ", with " << moment.size
               << " bytes";
}

/// In a message of one fragment, of several, and by rendezvous.
std::vector<Moment> moments_of(const char* start, const char* move) {
    return {{start, 0, 1000},  {"packed_size", 0, 1000}, {move, 0, 1000},    {move, 0, 20'000},
            {move, 1, 20'000}, {move, 2, 700'000},       {"finish", 0, 1000}};
}

/// Makes a generic buffer take several calls on every transport.
Buffer packed_in_pieces(std::size_t size, std::uint64_t seed) {
    Buffer buffer = Buffer::pattern(size, seed, Layout::generic);
    buffer.generic().pack_at_most(8000);
    return buffer;
}

} // namespace

TEST_CASE("A datatype that is packing may send to and receive from the same peer") {
    FOR_EACH_OF(transports());
    const Link link(variant);
    const Endpoint back(link.receiver, link.sender.address());
    for (const Moment& moment : moments_of("start_pack", "pack")) {
        INFO("inside " << moment);
        const Buffer offered = Buffer::pattern(700'000, 1);
        const Buffer synchronous = Buffer::pattern(500, 2);
        Operations all;
        all.push_back(send(back, offered, 11));
        all.push_back(send_sync(back, synchronous, 12));
        link.until([&] { return probe(link.sender, 12).has_value(); });

        const std::array out{packed_in_pieces(moment.size, 3), Buffer::pattern(8, 4),
                             packed_in_pieces(9000, 5)};
        const std::array in{Buffer::blank(700'000), Buffer::blank(500), Buffer::blank(moment.size),
                            Buffer::blank(8), Buffer::blank(9000)};
        Operations inner;
        out[0].generic().inside(moment.call, moment.earlier, [&] {
            inner.push_back(receive(link.sender, in[0], 11));
            inner.push_back(receive(link.sender, in[1], 12));
            inner.push_back(send(link.endpoint, out[1], 14));
            inner.push_back(send(link.endpoint, out[2], 15));
            inner.push_back(flush(link.endpoint));
            ucp_worker_progress(link.sender);
        });
        all.push_back(send(link.endpoint, out[0], 13));
        for (ucp_tag_t tag = 13; tag <= 15; ++tag)
            all.push_back(receive(link.receiver, in[tag - 11], tag));

        REQUIRE(link.finish(all) == UCS_OK);
        REQUIRE(inner.size() == 5);
        REQUIRE(link.finish(inner) == UCS_OK);
        for (std::size_t i = 0; i < in.size(); ++i)
            CHECK(in[i].holds(i + 1));
        CHECK(out[0].generic().covered(moment.size));
    }
}

TEST_CASE("A datatype that is unpacking may receive with the same tag, and call progress") {
    FOR_EACH_OF(transports());
    const bool arrived = GENERATE(false, true);
    const Link link(variant);
    for (const Moment& moment : moments_of("start_unpack", "unpack")) {
        INFO("inside " << moment << (arrived ? " that have begun to arrive" : ""));
        const std::array out{packed_in_pieces(moment.size, 1), packed_in_pieces(moment.size, 2)};
        const Buffer outer = Buffer::blank(moment.size, Layout::generic);
        const Buffer inner = Buffer::blank(moment.size);
        Operations all;
        Operations posted_inside;
        // Bytes that have been held are unpacked in one call.
        const std::size_t earlier = arrived && moment.size < 700'000 ? 0 : moment.earlier;
        outer.generic().inside(moment.call, earlier, [&] {
            posted_inside.push_back(receive(link.receiver, inner, 7));
            for (int i = 0; i < 100; ++i)
                ucp_worker_progress(link.receiver);
        });
        for (const Buffer& message : out)
            all.push_back(send(link.endpoint, message, 7));
        if (arrived)
            link.await_arrival(7);
        all.push_back(receive(link.receiver, outer, 7));

        REQUIRE(link.finish(all) == UCS_OK);
        REQUIRE(posted_inside.size() == 1);
        REQUIRE(link.finish(posted_inside) == UCS_OK);
        CHECK(((outer.holds(1) && inner.holds(2)) || (outer.holds(2) && inner.holds(1))));
    }
}

TEST_CASE("A datatype that is unpacking a stream may post and cancel the next receives") {
    FOR_EACH_OF(remote(transports()));
    const bool arrived = GENERATE(false, true);
    const Link link(variant);
    const Endpoint reader(link.receiver, link.sender.address());
    const std::array out{Buffer::pattern(3000, 1), Buffer::pattern(2000, 2)};
    const Buffer outer = Buffer::blank(3000, Layout::generic);
    const Buffer inner = Buffer::blank(2000);
    Operations all;
    Operations posted_inside;
    outer.generic().inside("unpack", 0, [&] {
        posted_inside.push_back(receive_bytes(reader, inner, wait_all));
        posted_inside.back().cancel();
        posted_inside.push_back(receive_bytes(reader, inner, wait_all));
    });
    for (const Buffer& bytes : out)
        all.push_back(send_bytes(link.endpoint, bytes));
    if (arrived)
        link.settle();
    all.push_back(receive_bytes(reader, outer, wait_all));

    REQUIRE(link.finish(all) == UCS_OK);
    CHECK(posted_inside.at(0).status() == UCS_ERR_CANCELED);
    REQUIRE(link.finish(posted_inside.at(1)) == UCS_OK);
    CHECK((outer.holds(1) && inner.holds(2)));
}

TEST_CASE("A datatype may close the endpoint that it is packing for") {
    FOR_EACH_OF(remote(transports()));
    const bool force = GENERATE(false, true);
    const Link link(variant);
    ucp_tag_t tag = 0;
    for (const Moment& moment : moments_of("start_pack", "pack")) {
        INFO((force ? "by force, inside " : "inside ") << moment);
        Endpoint endpoint(link.sender, link.receiver.address());
        const Buffer out = packed_in_pieces(moment.size, 1);
        const Buffer in = Buffer::blank(moment.size);
        Operations closing;
        out.generic().inside(moment.call, moment.earlier, [&] {
            closing.push_back(force ? force_close(endpoint) : close(endpoint));
        });
        const Operation receiving = receive(link.receiver, in, ++tag);
        const ucs_status_t sent = link.finish(send(endpoint, out, tag));
        REQUIRE(closing.size() == 1);
        CHECK(link.finish(closing) == UCS_OK);
        CHECK(out.generic().finishes() == 1);
        if (sent == UCS_OK) {
            CHECK((link.finish(receiving) == UCS_OK && in.holds(1)));
        } else {
            CHECK((force && sent == UCS_ERR_CANCELED));
            link.settle();
            receiving.cancel();
            // A network may have taken all of it.
            CHECK((link.finish(receiving) != UCS_OK || in.holds(1)));
        }
    }
    CHECK(link.works());
}

TEST_CASE("A datatype that is packing a put may put too") {
    FOR_EACH_OF(remote(transports()));
    const Link link(variant);
    const MappedMemory memory(link.context, Owner::caller, 64 * KiB);
    const RemoteMemory target(link.endpoint, memory.pack());
    const Buffer outer = packed_in_pieces(20'000, 1);
    const Buffer inner = Buffer::pattern(100, 2);
    Operations all;
    outer.generic().inside("pack", 1, [&] { all.push_back(target.put(inner, 32 * KiB)); });
    REQUIRE(link.finish(target.put(outer)) == UCS_OK);
    all.push_back(flush(link.endpoint));
    REQUIRE(link.finish(all) == UCS_OK);
    CHECK(is_pattern(memory.data(), 20'000, 1));
    CHECK(is_pattern(memory.data() + 32 * KiB, 100, 2));
}
