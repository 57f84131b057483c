#pragma once

#include <ucs/type/status.h>

#include <cstdio>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace weft::test {

/// What `action` writes to stderr.
std::string stderr_of(const std::function<void()>& action);
/// The status of a call that is expected to log.
ucs_status_t quietly(const std::function<ucs_status_t()>& call);
/// What `print` writes to the stream that it is given.
std::string printed_by(const std::function<void(FILE*)>& print);

std::vector<std::string> lines_of(const std::string& text);
/// Ignores case.
bool mentions(const std::string& text, const std::string& word);
/// Whether `text` is a single line that mentions all of `words`.
bool is_one_message(const std::string& text, const std::vector<std::string>& words);

struct Traffic {
    std::size_t messages = 0;
    std::size_t bytes = 0;
};

/// Reads this process's line for `transport` out of what PROTO_INFO printed. Zero without one.
Traffic traffic_of(const std::string& text, const std::string& transport);

} // namespace weft::test
