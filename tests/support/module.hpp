#pragma once

#include <cstdlib>
#include <string>
#include <utility>
#include <vector>

namespace weft::test {

/// If WEFT_TEST_MODULE is the path of a transport module, the settings that select it. A suite's
/// cases then run on it in place of the others.
inline std::vector<std::pair<std::string, std::string>> module_under_test() {
    const char* variable = std::getenv("WEFT_TEST_MODULE");
    if (variable == nullptr)
        return {};
    const std::string path = variable;
    const std::size_t name = path.rfind('/') + 1;
    return {{"TLS", path.substr(name, path.rfind(".so") - name)},
            {"TRANSPORT_PATH", path.substr(0, name) + '.'}};
}

} // namespace weft::test
