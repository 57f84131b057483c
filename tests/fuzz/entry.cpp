// What libFuzzer calls.

#include "tests/fuzz/input.hpp"

using namespace weft;

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
    // Messages are still formatted, since they quote what is being fuzzed.
    ucs::config::Source source;
    source.set("LOG_FILE", "/dev/null");
    source.set("LOG_LEVEL", "diag");
    ucs::log::configure(source);
    fuzz::set_up();
    return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    fuzz::Input input(data, size);
    fuzz::fuzz(input);
    return 0;
}
