// Lengths that don't fit in 31 or 32 bits. Hidden, because the buffers take over 8 GiB.

#include "tests/protocol/support/link.hpp"
#include "tests/support/catch.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>

using namespace weft::test;

namespace {

std::size_t available_memory() {
    std::size_t available = 0;
    std::ifstream meminfo("/proc/meminfo");
    for (std::string word; meminfo >> word && word != "MemAvailable:";) {
    }
    meminfo >> available;
    available *= KiB;
    for (const char* path :
         {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"})
        if (std::size_t limit = 0; std::ifstream(path) >> limit)
            available = std::min(available, limit);
    return available;
}

/// Ends the program with the status that Meson takes for a skipped test.
void skip_without(std::size_t bytes) {
    const std::size_t available = available_memory();
    if (available >= bytes)
        return;
    std::printf("needs %zu MiB of memory, and %zu MiB are available\n", bytes / MiB,
                available / MiB);
    std::fflush(stdout);
    std::_Exit(77);
}

void check_arrives(const Variant& variant, View out, Buffer& in, std::size_t length) {
    INFO(length << " bytes over " << variant.name);
    in.clear();
    const Link link(variant);
    const Operation sending = send(link.endpoint, out, 1);
    link.await_arrival(1);
    CHECK(probe(link.receiver, 1).value().length == length);

    const Operation receiving = receive(link.receiver, in, 1);
    CHECK(link.finish(receiving) == UCS_OK);
    CHECK(link.finish(sending) == UCS_OK);
    CHECK(receiving.length() == length);
    CHECK(in.holds(1, length));
}

constexpr std::size_t past_2_gib = 2 * GiB + 11;
constexpr std::size_t past_4_gib = 4 * GiB + 64 * KiB + 11;

} // namespace

TEST_CASE("Messages past 2 GiB and past 4 GiB arrive whole", "[.]") {
    skip_without(2 * past_4_gib + GiB);
    const Buffer out = Buffer::pattern(past_4_gib, 1);
    Buffer in = Buffer::blank(past_4_gib);

    for (const Variant& variant : variants())
        check_arrives(variant, out, in, past_4_gib);
    // The kernel moves a little under 2 GiB in one call, which the largest segments come near.
    for (const Variant& variant : transports())
        check_arrives(variant.with({{"CMA_SEG_SIZE", "1G"}}), {out.data(), past_2_gib}, in,
                      past_2_gib);

    // Cut to 32 bits, this message would fit.
    const Link link;
    const Operation sending = send(link.endpoint, out, 1);
    const Operation receiving = receive(link.receiver, {in.data(), MiB}, 1);
    CHECK(link.finish(receiving) == UCS_ERR_MESSAGE_TRUNCATED);
    CHECK(receiving.length() == past_4_gib);
    CHECK(link.finish(sending) == UCS_OK);
}

TEST_CASE("IOV entries and generic offsets go past 4 GiB", "[.]") {
    skip_without(2 * past_4_gib + GiB);
    const Buffer::Pieces pieces{5, 0, past_4_gib - 12, 7};
    {
        const Buffer out = Buffer::pattern(pieces, 1);
        Buffer in = Buffer::blank(past_4_gib, Layout::generic);
        check_arrives({}, out, in, past_4_gib);
    }
    const Buffer out = Buffer::pattern(past_4_gib, 1, Layout::generic);
    Buffer in = Buffer::blank(pieces);
    check_arrives({}, out, in, past_4_gib);
}
