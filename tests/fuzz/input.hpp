#pragma once

#include "ucs/bytes.hpp"
#include "ucs/config/source.hpp"
#include "ucs/log.hpp"

#include <fuzzer/FuzzedDataProvider.h>
#include <sched.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

/// What the fuzzers share. Each defines `set_up` and `fuzz`.
namespace weft::fuzz {

class Input : public FuzzedDataProvider {
public:
    using FuzzedDataProvider::FuzzedDataProvider;

    bool empty() { return remaining_bytes() == 0; }
    std::size_t below(std::size_t bound) {
        return ConsumeIntegralInRange<std::size_t>(0, bound - 1);
    }
    std::vector<std::byte> bytes(std::size_t most) {
        return ConsumeBytes<std::byte>(below(most + 1));
    }

    /// Mostly a number that could be real: small, or near one of these.
    std::uint64_t word(std::span<const std::uint64_t> likely) {
        switch (below(4)) {
        case 0: return below(256);
        case 1: return likely[below(likely.size())];
        case 2: return likely[below(likely.size())] + ConsumeIntegral<std::int16_t>();
        default: return ConsumeIntegral<std::uint64_t>();
        }
    }

    /// Some changes to bytes that are valid, which gets past ids and secrets that nobody can guess.
    std::vector<std::byte> damage(ucs::Bytes valid) {
        std::vector<std::byte> changed(valid.begin(), valid.end());
        for (std::size_t count = below(16); count > 0 && !changed.empty(); --count)
            changed[below(changed.size())] ^= static_cast<std::byte>(below(256));
        if (below(8) == 7)
            changed.resize(below(2 * changed.size() + 1));
        return changed;
    }
};

inline void insist(bool condition, const char* what) {
    if (condition)
        return;
    std::fprintf(stderr, "expected %s\n", what);
    std::abort();
}

/// Lets the sanitizer see whether all of them may be read.
inline void touch(ucs::Bytes bytes) {
    static std::vector<std::byte> copy;
    copy.assign(bytes.begin(), bytes.end());
}

/// Damaged addresses name other hosts and other programs' segments, so there must be none.
inline void insist_on_isolation() {
    insist(std::getenv("WEFT_TEST_ISOLATED") != nullptr, "to be run by scripts/fuzz");
}

inline ucs::config::Source on_loopback(std::string_view transports) {
    ucs::config::Source source;
    source.set("TLS", transports);
    source.set("NET_DEVICES", "lo");
    return source;
}

void set_up();
void fuzz(Input& input);

} // namespace weft::fuzz
