// Contiguous, IOV and generic buffers.

#include "tests/protocol/support/inbox.hpp"
#include "tests/protocol/support/link.hpp"
#include "tests/support/catch.hpp"

#include <algorithm>

using namespace weft::test;

namespace {

/// Passes one message, and checks that both of its operations succeed.
void transfer(const Link& link, View out, View in, bool expected = true) {
    const Operation sending = send(link.endpoint, out, 1);
    if (!expected)
        link.settle();
    REQUIRE(link.finish(receive(link.receiver, in, 1)) == UCS_OK);
    REQUIRE(link.finish(sending) == UCS_OK);
}

/// The calls of a generic datatype, without packs and unpacks of nothing.
std::string calls_of(const Buffer& buffer) {
    std::string calls = buffer.generic().calls();
    for (const std::string_view idle : {" pack ", " unpack "})
        if (const std::size_t at = calls.find(idle); buffer.size() == 0 && at != calls.npos)
            calls.replace(at, idle.size(), " ");
    return calls;
}

} // namespace

TEST_CASE("Any layout can be received into any other") {
    FOR_EACH_OF(variants());
    const Link link(variant);

    for (const Layout from : layouts)
        for (const std::size_t size : boundary_sizes()) {
            const Buffer out = Buffer::pattern(size, size, from);
            for (const Layout to : layouts)
                for (const bool expected : {true, false}) {
                    CAPTURE(from, to, size, expected);
                    const Buffer in = Buffer::blank(expected ? size : size + 10, to);
                    transfer(link, out, in, expected);
                    CHECK(in.holds(size, size));
                }
        }
}

TEST_CASE("Active messages go from any layout into any other") {
    FOR_EACH_OF(variants());
    const Layout from = GENERATE(from_range(layouts));
    const Link link(variant);
    std::optional<Arrival> arrival;
    const Handler keep(
        link.receiver, 0,
        [&](const Arrival& message) {
            arrival = message;
            return UCS_INPROGRESS;
        },
        UCP_AM_FLAG_PERSISTENT_DATA);

    for (const std::size_t size : typical_sizes)
        for (const Layout to : layouts) {
            CAPTURE(from, to, size);
            const Buffer out = Buffer::pattern(size, 1, from);
            const Buffer in = Buffer::blank(size + 10, to);
            arrival.reset();
            const Operation sending = send_am(link.endpoint, 0, "header", out);
            link.until([&] { return arrival.has_value(); });

            const Operation fetching = receive_payload(link.receiver, arrival.value().data, in);
            CHECK(link.finish(fetching) == UCS_OK);
            CHECK(fetching.length() == size);
            CHECK(in.holds(1, size));
            CHECK(link.finish(sending) == UCS_OK);
            for (const auto& [layout, buffer] : {std::pair(from, &out), std::pair(to, &in)})
                if (layout == Layout::generic)
                    CHECK(buffer->generic().finishes() == 1);
        }
}

TEST_CASE("Counts are in elements and lengths in bytes") {
    const Link link;
    const Buffer out = Buffer::pattern(240, 1);
    const Buffer in = Buffer::blank(300);
    const Operation receiving = receive(link.receiver, {in.data(), 100, ucp_dt_make_contig(3)}, 1);
    CHECK(link.finish(send(link.endpoint, {out.data(), 10, ucp_dt_make_contig(24)}, 1)) == UCS_OK);
    CHECK(link.finish(receiving) == UCS_OK);
    CHECK(receiving.length() == 240);
    CHECK(in.holds(1, 240));
}

TEST_CASE("An IOV may have no entries, and its empty entries no address") {
    FOR_EACH_OF(variants());
    const Link link(variant);
    transfer(link, {nullptr, 0, ucp_dt_make_iov()}, {nullptr, 0, ucp_dt_make_iov()});

    for (const std::size_t size : typical_sizes) {
        const Buffer out = Buffer::pattern(size, 1);
        const Buffer in = Buffer::blank(size);
        ucp_dt_iov_t from[] = {{}, {}, {out.data(), size}, {}};
        ucp_dt_iov_t to[] = {{}, {in.data(), size}, {}, {}};
        transfer(link, {from, 4, ucp_dt_make_iov()}, {to, 4, ucp_dt_make_iov()});
        CHECK(in.holds(1));
    }
}

TEST_CASE("An IOV of 100,000 entries, some of them empty, arrives whole") {
    FOR_EACH_OF(variants());
    const Link link(variant);
    Buffer::Pieces pieces(100'000);
    for (std::size_t i = 0; i < pieces.size(); ++i)
        pieces[i] = i % 7 == 0 ? 0 : i * i % 61;
    // A run of empty ones that is longer than any system call takes.
    std::fill_n(pieces.begin() + 40'000, 3000, 0);
    const Buffer scattered = Buffer::pattern(pieces, 1);
    const Buffer whole = Buffer::pattern(scattered.size(), 1);
    std::ranges::reverse(pieces);

    for (const auto& [out, in] : {std::pair(&scattered, Buffer::blank(pieces)),
                                  std::pair(&scattered, Buffer::blank(whole.size())),
                                  std::pair(&whole, Buffer::blank(pieces))}) {
        transfer(link, *out, in);
        CHECK(in.holds(1));
    }
}

TEST_CASE("A generic datatype is started and sized when posted, and finished once") {
    FOR_EACH_OF(variants());
    const bool expected = GENERATE(true, false);
    const Link link(variant);

    for (const std::size_t size : typical_sizes) {
        CAPTURE(expected, size);
        const Buffer out = Buffer::pattern(size, 1, Layout::generic);
        const Buffer in = Buffer::blank(size, Layout::generic);
        const Operation sending = send(link.endpoint, out, 1);
        CHECK(out.generic().calls().starts_with("start_pack packed_size"));
        if (!expected)
            link.await_arrival(1);
        const Operation receiving = receive(link.receiver, in, 1);
        CHECK(in.generic().calls().starts_with("start_unpack packed_size"));

        // A callback may free the datatype, so finish must come first.
        sending.then([&] { CHECK(out.generic().finishes() == 1); });
        receiving.then([&] { CHECK(in.generic().finishes() == 1); });
        CHECK(link.finish(sending) == UCS_OK);
        CHECK(link.finish(receiving) == UCS_OK);

        CHECK(calls_of(out) ==
              (size ? "start_pack packed_size pack finish" : "start_pack packed_size finish"));
        CHECK(calls_of(in) == (size ? "start_unpack packed_size unpack finish"
                                    : "start_unpack packed_size finish"));
        for (const Buffer* buffer : {&out, &in}) {
            CHECK(buffer->generic().covered(size));
            CHECK(buffer->generic().finishes() == 1);
        }
    }
}

TEST_CASE("Pack may give less than was offered, and unpack gets the same boundaries") {
    FOR_EACH_OF(variants());
    const bool expected = GENERATE(true, false);
    const std::size_t limit = GENERATE(24, 1000, SIZE_MAX);
    constexpr std::size_t element = 24;
    const Link link(variant);

    for (const std::size_t elements : {1, 2, 3, 100, 2000, 25'000}) {
        CAPTURE(expected, limit, elements);
        const Buffer out = Buffer::pattern(elements * element, 1, Layout::generic);
        const Buffer in = Buffer::blank(out.size(), Layout::generic);
        out.generic().pack_multiples_of(element);
        out.generic().pack_at_most(limit);
        transfer(link, out, in, expected);

        CHECK(in.holds(1));
        CHECK(out.generic().covered(out.size()));
        CHECK(in.generic().covered(out.size()));
        // Fragments may be joined, but one that splits an element is a truncation to MPICH.
        CHECK(std::ranges::all_of(in.generic().fragments(), [](const auto& fragment) {
            return fragment.length % element == 0;
        }));
    }
}

TEST_CASE("An active message is whole even if pack gives little at a time") {
    FOR_EACH_OF(variants());
    const Link link(variant);
    Inbox inbox(link.receiver);
    inbox.listen(0);

    for (std::size_t i = 0; i < typical_sizes.size(); ++i) {
        const Buffer out = Buffer::pattern(typical_sizes[i], i, Layout::generic);
        out.generic().pack_at_most(1 + out.size() / 100);
        CHECK(link.finish(send_am(link.endpoint, 0, "header", out)) == UCS_OK);
        link.until([&] { return inbox.has(i + 1); });
        CHECK(inbox[i].payload.holds(i, out.size()));
    }
}

TEST_CASE("A generic datatype is finished once however its operation ends") {
    FOR_EACH_OF(variants());
    const std::size_t size = GENERATE(100, 700'000);
    CAPTURE(size);
    Link link(variant);
    const Buffer out = Buffer::pattern(size + 1, 1, Layout::generic);
    const Buffer in = Buffer::blank(size, Layout::generic);

    SECTION("cancelled") {
        receive(link.receiver, in, 1).cancel();
        CHECK(in.generic().finishes() == 1);
    }
    SECTION("truncated") {
        const Operation sending = send(link.endpoint, out, 1);
        CHECK(link.finish(receive(link.receiver, in, 1)) == UCS_ERR_MESSAGE_TRUNCATED);
        CHECK(link.finish(sending) == UCS_OK);
        CHECK(in.untouched());
        CHECK(in.generic().finishes() == 1);
        CHECK(out.generic().finishes() == 1);
    }
    SECTION("refused by FORCE_IMM_CMPL") {
        const Options options{.attributes = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL};
        CHECK(receive(link.receiver, in, 1, exact, options).status() == UCS_ERR_NO_RESOURCE);
        CHECK(send_sync(link.endpoint, out, 1, options).status() == UCS_ERR_NO_RESOURCE);
        for (const Buffer* buffer : {&out, &in})
            CHECK(buffer->generic().finishes() == (buffer->generic().calls().empty() ? 0 : 1));
    }
    SECTION("closed by force") {
        const Operation sending = send_sync(link.endpoint, out, 1);
        CHECK(link.finish(force_close(link.endpoint)) == UCS_OK);
        CHECK(sending.status() == UCS_ERR_CANCELED);
        CHECK(out.generic().finishes() == 1);
    }
}

TEST_CASE("An error from unpack fails that receive and nothing else") {
    FOR_EACH_OF(variants());
    const bool expected = GENERATE(true, false);
    const Link link(variant);

    for (const std::size_t size : {8, 1500, 40'000, 700'000}) {
        CAPTURE(expected, size);
        const Buffer out = Buffer::pattern(size, 1);
        const Buffer in = Buffer::blank(size, Layout::generic);
        in.generic().fail_unpack_at(size / 2);
        const Operation sending = send(link.endpoint, out, 1);
        if (!expected)
            link.settle();

        CHECK(link.finish(receive(link.receiver, in, 1)) == UCS_ERR_IO_ERROR);
        CHECK(link.finish(sending) == UCS_OK);
        CHECK(link.carries(size));
        CHECK(in.generic().finishes() == 1);
    }
}

TEST_CASE("Datatype handles are what the MPI libraries take them for") {
    std::vector<Buffer> buffers;
    for (int i = 0; i < 1000; ++i) {
        const View view = buffers.emplace_back(Buffer::blank(100, Layout::generic));
        REQUIRE((view.datatype & UCP_DATATYPE_CLASS_MASK) == UCP_DATATYPE_GENERIC);
        // MPICH would never destroy one that is negative as an int.
        REQUIRE(static_cast<std::int32_t>(view.datatype) >= 0);
    }
    ucp_dt_destroy(ucp_dt_make_contig(8));
    ucp_dt_destroy(ucp_dt_make_iov());
}

TEST_CASE("ucp_dt_query gives the packed size") {
    const Layout layout = GENERATE(from_range(layouts));
    const Buffer buffer = Buffer::pattern(1234, 1, layout);
    const View view = buffer;
    ucp_datatype_attr_t attr{.field_mask = UCP_DATATYPE_ATTR_FIELD_PACKED_SIZE |
                                           UCP_DATATYPE_ATTR_FIELD_BUFFER |
                                           UCP_DATATYPE_ATTR_FIELD_COUNT,
                             .buffer = view.data,
                             .count = view.count};
    CHECK(ucp_dt_query(view.datatype, &attr) == UCS_OK);
    CHECK(attr.packed_size == 1234);
    if (layout == Layout::generic)
        CHECK(buffer.generic().calls() == "start_pack packed_size finish");

    attr.field_mask = UCP_DATATYPE_ATTR_FIELD_PACKED_SIZE;
    CHECK(ucp_dt_query(ucp_dt_make_contig(24), &attr) == UCS_OK);
    CHECK(attr.packed_size == 24);
}
