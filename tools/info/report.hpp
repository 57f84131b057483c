#pragma once

#include "ucs/config/source.hpp"
#include "ucs/format.hpp"

#include <nlohmann/json.hpp>

#include <cstdio>

/// What `weft_info` finds out. The text is printed from these values, so it can't differ from the
/// JSON.
namespace weft::info {

using Json = nlohmann::ordered_json;

Json version();
Json host();

/// Opens each transport, so that what is listed as usable really is.
Json transports(const ucs::config::Source& source);

Json providers();
Json memory_types();
Json settings(const ucs::config::Source& source);

/// Connects real endpoints within this process, and reports the plan or the error of each.
Json endpoints(const ucs::config::Source& source);

/// Tries each transport between two processes. Call it before anything has started a thread.
Json check(const ucs::config::Source& source);

/// Prints a line of the text, with any control characters of the arguments made harmless.
template <class... Args>
void line(ucs::FormatString<Args...> text, Args&&... args) {
    std::puts(ucs::printable(ucs::format(text, std::forward<Args>(args)...)).c_str());
}

void print_version(const Json& version);
void print_devices(const Json& host, const Json& memory_types, const Json& transports,
                   const Json& providers);
void print_endpoints(const Json& endpoints);
void print_check(const Json& check);
void print_profile(const Json& profile);

} // namespace weft::info
