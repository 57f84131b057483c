#include "ucp/route/message_log.hpp"

#include "tests/support/catch.hpp"

#include <numeric>
#include <random>

namespace weft::test {
namespace {

using ucp::MessageLog;
namespace wire = ucp::wire;

// One stream of bytes is logged as messages that name their place in it, so any front can be
// checked.
TEST_CASE("a log gives back, from any position, exactly what was appended from there on") {
    std::mt19937 random(GENERATE(range(0U, 30U)));
    std::vector<std::uint32_t> words(100'000);
    std::iota(words.begin(), words.end(), 0);
    const std::vector<std::uint32_t> original = words;
    const std::span<std::byte> stream = std::as_writable_bytes(std::span(words));
    constexpr auto kind = static_cast<uct::Kind>(wire::More::kind);

    MessageLog log;
    std::size_t acknowledged = 0;
    for (std::size_t at = 0; at < stream.size();) {
        const std::size_t size =
            std::min(stream.size() - at, 1 + random() % (2UL << random() % 14));
        const wire::More header{at};
        if (!log.has_room(MessageLog::size_for(sizeof header, size)))
            log.drop_blocks({.bytes = (1 + sizeof header) * (at - acknowledged)});
        REQUIRE(log.make_room(MessageLog::size_for(sizeof header, size)));
        if (random() % 4 == 0)
            log.append_loan(kind, ucs::bytes_of(header),
                            {{stream.data(), 0, stream.size()}, at, size}, &words);
        else
            log.append(kind, ucs::bytes_of(header), stream.subspan(at, size));
        at += size;
        if (random() % 50 == 0)
            acknowledged = at;
        REQUIRE(log.end() == at);
        REQUIRE(log.begin() <= acknowledged);
    }
    log.end_loans(&words);
    std::ranges::fill(words, 0);

    std::size_t at = acknowledged + random() % (stream.size() - acknowledged + 1);
    log.drop_until(at);
    MessageLog replay;
    replay.prepend(log);
    while (!replay.empty()) {
        auto [front_kind, header, payload] = replay.front();
        REQUIRE(ucs::read_as<wire::More>(header)->offset == at);
        payload.length = std::min<std::size_t>(payload.length, 1000);
        std::vector<std::byte> bytes(payload.length);
        payload.copy_to(bytes.data());
        REQUIRE(std::ranges::equal(bytes,
                                   std::as_bytes(std::span(original)).subspan(at, bytes.size())));
        replay.drop_front(bytes.size());
        at += bytes.size();
    }
    CHECK(at == stream.size());
}

} // namespace
} // namespace weft::test
