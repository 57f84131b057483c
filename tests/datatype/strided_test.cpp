#include "tests/datatype/exposed.hpp"
#include "tests/protocol/support/output.hpp"
#include "tests/protocol/support/process.hpp"
#include "tests/protocol/support/region.hpp"
#include "tests/support/catch.hpp"
#include "ucp/datatype/layout.hpp"

#include <sys/mman.h>

#include <numeric>
#include <set>

using namespace weft::test;

namespace {

constexpr std::ptrdiff_t far = PTRDIFF_MAX;

weft::ucp::Layout layout_of(std::size_t element, const Levels& levels) {
    const std::optional<weft::ucp::Layout> layout = weft::ucp::Layout::make(element, levels);
    if (!layout)
        throw std::runtime_error("expected a layout");
    return *layout;
}

std::size_t packed_size(ucp_datatype_t datatype, std::size_t count) {
    ucp_datatype_attr_t attr{.field_mask = UCP_DATATYPE_ATTR_FIELD_PACKED_SIZE |
                                           UCP_DATATYPE_ATTR_FIELD_COUNT,
                             .count = count};
    expect_ok(ucp_dt_query(datatype, &attr));
    return attr.packed_size;
}

/// Checks that a call fails with `status` and one message that has `words`.
void check_refusal(ucs_status_t status, const std::vector<std::string>& words,
                   const std::function<ucs_status_t()>& call) {
    ucs_status_t given = UCS_OK;
    const std::string text = stderr_of([&] { given = call(); });
    CAPTURE(text);
    CHECK(given == status);
    CHECK(is_one_message(text, words));
}

} // namespace

TEST_CASE("Levels that continue one another are merged") {
    CHECK(layout_of(8, {{4, 8}, {3, 32}, {2, 96}}).is_contiguous());
    CHECK(layout_of(8, {{4, 8}, {1, 999}, {3, 32}, {5, 200}}).block() == 96);
    const auto same = [](const weft::ucp::Layout& first, const weft::ucp::Layout& second) {
        return std::ranges::equal(first.encoded(), second.encoded());
    };
    CHECK(same(layout_of(8, {{256, 2048}, {256, 256L * 2048}}), layout_of(8, {{65536, 2048}})));
    CHECK(same(layout_of(2, {{3, -4}, {5, -12}}), layout_of(2, {{15, -4}})));
    CHECK_FALSE(same(layout_of(2, {{3, 4}, {5, -12}}), layout_of(2, {{15, 4}})));
}

TEST_CASE("A layout overlaps exactly if a plain loop meets a byte twice") {
    Random random(1);
    int interleaved = 0;
    for (int round = 0; round < 20'000; ++round) {
        const std::size_t element = pick(random, 1, 3);
        Levels levels(pick(random, 1, 4));
        for (weft_dt_level_t& level : levels)
            level = {pick(random, 1, 4), static_cast<std::ptrdiff_t>(pick(random, 0, 80)) - 40};
        const std::vector<std::ptrdiff_t> offsets = offsets_of(element, levels);
        const std::set distinct(offsets.begin(), offsets.end());
        const weft::ucp::Layout layout = layout_of(element, levels);
        INFO("round " << round);
        REQUIRE(layout.overlaps() == (distinct.size() != offsets.size()));
        REQUIRE(-static_cast<std::ptrdiff_t>(layout.before()) == *distinct.begin());
        REQUIRE(static_cast<std::ptrdiff_t>(layout.reach() - layout.before()) ==
                *distinct.rbegin() + 1);
        interleaved += !layout.overlaps() && levels.size() == 4 ? 1 : 0;
    }
    CHECK(interleaved > 1000);
}

TEST_CASE("The kernels touch no gap, at any width and pitch") {
    // The rows end at a page that faults.
    constexpr std::size_t room = 64 * KiB;
    auto* pages = static_cast<std::byte*>(
        ::mmap(nullptr, 2 * room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    REQUIRE(::mprotect(pages + room, room, PROT_NONE) == 0);
    Random random(2);
    for (std::size_t width = 1; width <= 34; ++width) {
        for (std::size_t pitch = width; pitch <= width + 17 || pitch == 300;
             pitch = pitch == width + 17 ? 300 : pitch + 1) {
            const std::size_t count = pick(random, 128, 200);
            const std::size_t reach = (count - 1) * pitch + width;
            const weft::ucs::Rows rows{pages + room - reach, width, count,
                                       static_cast<std::ptrdiff_t>(pitch)};
            std::vector<std::byte> packed(rows.size());
            std::ranges::generate(packed, [&] { return static_cast<std::byte>(random() | 1); });
            std::vector<std::byte> expected(reach);
            for (std::size_t i = 0; i < packed.size(); ++i)
                expected[i / width * pitch + i % width] = packed[i];
            std::fill_n(rows.first, reach, std::byte{});
            weft::ucs::scatter(packed.data(), rows);
            std::vector<std::byte> again(rows.size());
            weft::ucs::gather(again.data(), rows);
            INFO(count << " rows of " << width << " by " << pitch);
            REQUIRE(std::equal(expected.begin(), expected.end(), rows.first));
            REQUIRE((again == packed));
        }
    }
    ::munmap(pages, 2 * room);
}

TEST_CASE("A call's count multiplies the outermost level") {
    CHECK(packed_size(Strided(8, {{1, 800}}), 100) == 800);
    CHECK(packed_size(Strided(4, {{3, 8}, {5, 100}}), 2) == 120);
    CHECK(packed_size(Strided(4, {}), 7) == 28);
    CHECK(packed_size(Strided(4, {{0, 8}, {5, far}}), 2) == 0);
    CHECK(packed_size(Strided(4, {{3, 8}}), 0) == 0);
}

TEST_CASE("A datatype that is too large or too deep is refused") {
    const auto create = [](std::size_t element, const Levels& levels) {
        return [=] {
            ucp_datatype_t datatype = 0;
            return weft_dt_create_strided(element, levels.data(), levels.size(), &datatype);
        };
    };
    for (const auto& call :
         {create(SIZE_MAX, {}), create(8, {{SIZE_MAX / 4, 8}}), create(8, {{SIZE_MAX / 4, 0}}),
          create(1, {{3, far}}), create(1, {{2, far}}), create(1, {{2, -far - 1}}),
          create(1, {{2, far / 2}, {2, -far / 2 - 9}}),
          create(1, {{1UL << 32, 0}, {1UL << 32, 0}})})
        check_refusal(UCS_ERR_INVALID_PARAM, {"larger than memory"}, call);
    check_refusal(UCS_ERR_INVALID_PARAM, {"9 levels", "8"}, create(1, Levels(9, {2, 2})));
    check_refusal(UCS_ERR_INVALID_PARAM, {"levels is a null"}, [] {
        ucp_datatype_t datatype = 0;
        return weft_dt_create_strided(1, nullptr, 1, &datatype);
    });
}

TEST_CASE("A buffer that can't be is refused in the call") {
    const Link link;
    std::array<char, 64> bytes{};
    const auto sent = [&](void* base, std::size_t count, ucp_datatype_t datatype) {
        return [&link, view = View{base, count, datatype}] {
            return send(link.endpoint, view, 1).status();
        };
    };
    check_refusal(UCS_ERR_INVALID_PARAM, {"don't fit"},
                  sent(bytes.data(), SIZE_MAX / 2, Strided(1, {{1, 4}})));
    check_refusal(UCS_ERR_INVALID_PARAM, {"don't fit"},
                  sent(bytes.data(), 1, Strided(1, {{2, -far / 2}})));
    check_refusal(UCS_ERR_INVALID_PARAM, {"null pointer"}, sent(nullptr, 1, Strided(1, {{2, 4}})));
    check_refusal(UCS_ERR_UNSUPPORTED, {"weft_dt_create_strided"},
                  sent(bytes.data(), 1, UCP_DATATYPE_STRIDED));
    CHECK(link.finish(send(link.endpoint, {nullptr, 0, Strided(1, {{2, 4}})}, 2)) == UCS_OK);
}

TEST_CASE("What overlaps can be sent but not received, and the message waits") {
    const Link link;
    std::array<char, 8> out{1, 2, 3, 4, 5, 6, 7, 8};
    std::array<char, 8> in{};
    const Strided twice(4, {{1, 0}});
    REQUIRE(link.finish(send(link.endpoint, {out.data(), 2, twice}, 1)) == UCS_OK);
    link.await_arrival(1);
    check_refusal(UCS_ERR_INVALID_PARAM, {"overlap"}, [&] {
        return receive(link.receiver, {in.data(), 2, twice}, 1).status();
    });
    REQUIRE(link.finish(receive(link.receiver, {in.data(), in.size()}, 1)) == UCS_OK);
    CHECK(in == std::array<char, 8>{1, 2, 3, 4, 1, 2, 3, 4});
}

TEST_CASE("A datatype may be destroyed while operations use it") {
    const Link link(Variant{"", {{"TLS", "posix,self"}}});
    constexpr std::size_t count = 200'000;
    std::vector<int> out(2 * count);
    std::iota(out.begin(), out.end(), 0);
    std::vector<int> in(3 * count);
    const Storage target(Place::host, 8 * count);
    const Exposed exposed(link, target);
    Operations operations;
    operations.push_back(send(link.endpoint, {out.data(), count, Strided(4, {{1, 8}})}, 1));
    operations.push_back(receive(link.receiver, {in.data(), count, Strided(4, {{1, 12}})}, 1));
    operations.push_back(
        exposed.put({out.data(), 4 * count}, {target.address(), count, Strided(4, {{1, 8}})}));
    operations.push_back(flush(link.endpoint));
    REQUIRE(link.finish(operations) == UCS_OK);
    CHECK(in[3 * (count - 1)] == 2 * (count - 1));
    CHECK(reinterpret_cast<int*>(target.address())[2 * (count - 1)] == count - 1);
}

TEST_CASE("A stream receive that need not fill takes whole elements") {
    const Link link;
    const Endpoint partner(link.receiver, link.sender.address());
    std::string out = "abcdefghij";
    std::string in(16, '.');
    REQUIRE(link.finish(send_bytes(link.endpoint, {out.data(), out.size()})) == UCS_OK);
    const Operation taking = receive_bytes(partner, {in.data(), 3, Strided(4, {{1, 5}})});
    REQUIRE(link.finish(taking) == UCS_OK);
    CHECK(taking.length() == 8);
    CHECK(in == "abcd.efgh.......");
}

TEST_CASE("Large blocks move by single copy, and need nothing from a target") {
    if (!single_copy_allowed()) {
        WARN("skipped: this machine forbids single copy");
        return;
    }
    constexpr std::size_t block = 64 * KiB;
    constexpr std::size_t count = 64;
    const Strided blocks(block, {{count, block + 100}});
    const Storage source(Place::host, count * (block + 100));
    const Storage target(Place::host, count * (block + 100));
    source.fill(1);
    const View from{source.address(), 1, blocks};
    const View to{target.address(), 1, blocks};
    Child peer([&](const SideChannel& parent) {
        const Rank rank(parent, {});
        const MappedMemory memory(rank.context, Owner::caller, target.size());
        parent.tell(memory.pack());
        parent.hear();
        expect(std::count(memory.data(), memory.data() + target.size(), 1) == count * block,
               "the put to have landed");
        expect_ok(rank.finish(send(rank.endpoint, {memory.data(), 1, blocks}, 1)));
    });
    const std::string text = stderr_of([&] {
        const Rank rank(peer, {{"PROTO_INFO", "y"}, {"RNDV_SCHEME", "get_zcopy"}});
        const RemoteMemory remote(rank.endpoint, peer.hear());
        const ucp_request_param_t param{.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE,
                                        .datatype = blocks};
        expect_ok(rank.finish(weft_put_strided_nbx(rank.endpoint, from.data, 1, remote.address, 1,
                                                   blocks, remote.key, &param)));
        expect_ok(rank.finish(flush(rank.endpoint)));
        expect_ok(rank.finish(weft_get_strided_nbx(rank.endpoint, to.data, 1, remote.address, 1,
                                                   blocks, remote.key, &param)));
        peer.tell();
        expect_ok(rank.finish(receive(rank.worker, from, 1)));
    });
    CAPTURE(text);
    CHECK(peer.succeeded());
    CHECK(traffic_of(text, "cma").bytes == 3 * count * block);
    CHECK(std::ranges::count(target.read(), 1) == count * block);
}

TEST_CASE("A strided target in allocated memory is reached inside the call") {
    const Link link;
    const Exposed exposed(link, Exposed::allocation(4000, UCS_MEMORY_TYPE_HOST));
    auto* there = static_cast<int*>(exposed.attributes.address);
    std::array<int, 6> out{1, 2, 3, 4, 5, 6};
    const Strided backwards(4, {{1, -40}});
    REQUIRE(
        exposed.put({out.data(), 3, Strided(4, {{1, 8}})}, {there + 20, 3, backwards}).status() ==
        UCS_OK);
    CHECK(std::array{there[20], there[10], there[0]} == std::array{1, 3, 5});
    REQUIRE(exposed.get({out.data(), 12}, {there, 3, Strided(4, {{1, 40}})}).status() == UCS_OK);
    CHECK(out == std::array{5, 3, 1, 4, 5, 6});
}

TEST_CASE("A strided put or get that doesn't fit its target is refused, and touches nothing") {
    FOR_EACH_OF(transports());
    const Link link(variant);
    const Storage target(Place::host, 100);
    Exposed exposed(link, target);
    std::array<char, 20> bytes{1};
    const View here{bytes.data(), bytes.size()};
    const auto put = [&](std::ptrdiff_t offset, std::size_t count, ucp_datatype_t datatype) {
        return [&, there = View{target.address() + offset, count, datatype}] {
            return exposed.put_and_flush(here, there);
        };
    };
    check_refusal(UCS_ERR_OUT_OF_RANGE, {"outside"}, put(9, 10, Strided(2, {{1, 10}})));
    check_refusal(UCS_ERR_OUT_OF_RANGE, {"outside"}, put(89, 10, Strided(2, {{1, -10}})));
    check_refusal(UCS_ERR_INVALID_PARAM, {"20", "18"}, put(0, 9, Strided(2, {{1, 10}})));
    check_refusal(UCS_ERR_INVALID_PARAM, {"20", "19"}, put(0, 19, byte_type));
    check_refusal(UCS_ERR_INVALID_PARAM, {"overlap"}, put(0, 10, Strided(2, {{1, 1}})));
    check_refusal(UCS_ERR_INVALID_PARAM, {"can't describe"}, put(0, 1, ucp_dt_make_iov()));
    check_refusal(UCS_ERR_INVALID_PARAM, {"larger than"}, put(0, SIZE_MAX, ucp_dt_make_contig(4)));
    exposed.unmap();
    const Strided fitting(2, {{1, 10}});
    check_refusal(UCS_ERR_INVALID_ADDR, {"unmapped"}, put(8, 10, fitting));
    check_refusal(UCS_ERR_INVALID_ADDR, {"unmapped"}, [&] {
        return link.finish(exposed.get(here, {target.address(), 10, fitting}));
    });
    CHECK(std::ranges::count(target.read(), 0) == 100);
}

TEST_CASE("A fence orders strided puts, whichever way each goes") {
    FOR_EACH_OF(transports());
    const Link link(variant.with({{"PROGRESS_THREAD", GENERATE("n", "auto")}}));
    constexpr std::size_t size = 128 * KiB;
    const Storage target(Place::host, 2 * size);
    const Exposed exposed(link, target);
    std::vector<Message> rounds;
    Operations puts;
    for (const std::size_t block : {8UL, 16 * KiB, 64UL, 4 * KiB}) {
        Message& out = rounds.emplace_back(size, rounds.size() + 1);
        const Strided halves(block, {{1, static_cast<std::ptrdiff_t>(2 * block)}});
        puts.push_back(exposed.put({out.data(), size}, {target.address(), size / block, halves}));
        expect_ok(ucp_worker_fence(link.sender));
    }
    puts.push_back(flush(link.endpoint));
    REQUIRE(link.finish(puts) == UCS_OK);
    CHECK(std::ranges::count(target.read(), 4) == size);
    CHECK(std::ranges::count(target.read(), 3) == size / 2);
    CHECK(std::ranges::count(target.read(), 2) == size / 4);
}
