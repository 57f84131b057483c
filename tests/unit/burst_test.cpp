#include "tests/support/catch.hpp"
#include "transports/tcp/burst.hpp"

#include <vector>

using weft::tcp::Burst;

namespace {

/// The frames of a burst of this length, from 1, with which it was expected to end.
std::vector<unsigned> expected_ends(Burst& burst, unsigned length) {
    std::vector<unsigned> ends;
    burst.start();
    for (unsigned frame = 1; frame <= length; ++frame)
        if (burst.count_frame())
            ends.push_back(frame);
    return ends;
}

} // namespace

TEST_CASE("a burst is expected to end where the last two have waited for the timer") {
    Burst burst;
    CHECK(expected_ends(burst, 6).empty());
    burst.note_held_until(Burst::End::timer);
    CHECK(expected_ends(burst, 6) == std::vector{6U});
    CHECK(expected_ends(burst, 20) == std::vector{6U});
    burst.note_held_until(Burst::End::timer);
    CHECK(expected_ends(burst, 100) == std::vector{6U, 20U});
    burst.note_held_until(Burst::End::poll);
    CHECK(expected_ends(burst, 100).empty());
}
