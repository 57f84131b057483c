#include "tests/protocol/support/output.hpp"

#include "tests/protocol/support/expect.hpp"
#include "tests/support/capture.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <sstream>

namespace weft::test {

std::string stderr_of(const std::function<void()>& action) {
    const Capture capture;
    action();
    return capture.text();
}

ucs_status_t quietly(const std::function<ucs_status_t()>& call) {
    ucs_status_t status = UCS_INPROGRESS;
    stderr_of([&] { status = call(); });
    return status;
}

std::string printed_by(const std::function<void(FILE*)>& print) {
    char* bytes = nullptr;
    std::size_t length = 0;
    FILE* stream = ::open_memstream(&bytes, &length);
    expect(stream != nullptr, "a stream");
    print(stream);
    std::fclose(stream);
    std::string text(bytes, length);
    std::free(bytes);
    return text;
}

std::vector<std::string> lines_of(const std::string& text) {
    std::vector<std::string> lines;
    std::istringstream in(text);
    for (std::string line; std::getline(in, line);)
        lines.push_back(line);
    return lines;
}

bool mentions(const std::string& text, const std::string& word) {
    return ::strcasestr(text.c_str(), word.c_str()) != nullptr;
}

bool is_one_message(const std::string& text, const std::vector<std::string>& words) {
    return lines_of(text).size() == 1 &&
           std::ranges::all_of(words, [&](const auto& word) { return mentions(text, word); });
}

Traffic traffic_of(const std::string& text, const std::string& transport) {
    const std::string start =
        "weft[" + std::to_string(::getpid()) + "]: traffic " + transport + ' ';
    Traffic traffic;
    int found = 0;
    for (const std::string& line : lines_of(text)) {
        if (!line.starts_with(start))
            continue;
        std::string unit;
        std::istringstream(line.substr(start.size())) >> traffic.messages >> unit >> traffic.bytes;
        expect(line == start + std::to_string(traffic.messages) + " messages " +
                           std::to_string(traffic.bytes) + " bytes",
               "a well-formed line, but got: " + line);
        expect(++found == 1, "one line for " + transport);
    }
    return traffic;
}

} // namespace weft::test
