#pragma once

#include <cstdlib>
#include <string>
#include <utility>
#include <vector>

namespace weft::test {

/// `rc`, `ud` or `ofi` when tests/rdma/run_job runs a suite, and otherwise empty. The suite's cases
/// then run on that transport in place of the others.
inline std::string rdma_under_test() {
    const char* name = std::getenv("WEFT_TEST_RDMA");
    return name != nullptr ? name : "";
}

/// With `ofi`, its provider.
inline std::string provider_under_test() {
    const char* name = std::getenv("WEFT_TEST_PROVIDER");
    return name != nullptr ? name : "";
}

/// WEFT_TEST_DEVICE, or else the Soft-RoCE machine's first device.
inline std::string device_under_test() {
    const char* name = std::getenv("WEFT_TEST_DEVICE");
    return name != nullptr ? name : "rxe0";
}

inline bool device_has_atomics() {
    return provider_under_test() != "net" && provider_under_test() != "tcp" &&
           !provider_under_test().ends_with("ofi_rxd");
}

/// The emulated machine is slow, so by default each case runs there in one variant only.
inline bool wants_all_variants() {
    return std::getenv("WEFT_TEST_ALL_VARIANTS") != nullptr;
}

/// With times that suit a test: deaths are noticed, and lost packets repeated, sooner.
inline std::vector<std::pair<std::string, std::string>> over_rdma(const std::string& transport) {
    if (transport == "ofi")
        return {{"TLS", transport},
                {"NET_DEVICES", "lo," + device_under_test()},
                {"OFI_PROVIDER", provider_under_test()},
                {"OFI_KEEPALIVE", "250ms"},
                {"OFI_TIMEOUT", "2s"}};
    return {{"TLS", transport},
            {"NET_DEVICES", device_under_test()},
            {"IB_KEEPALIVE", "250ms"},
            {"UD_TIMEOUT", "2s"},
            {"RC_TIMEOUT", "8ms"}};
}

} // namespace weft::test
