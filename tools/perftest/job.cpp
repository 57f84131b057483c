#include "tools/perftest/job.hpp"

#include <CLI/CLI.hpp>

#include <array>

namespace weft::perftest {

namespace {

constexpr std::array<std::string_view, 10> operation_names{
    "tag", "tag_sync", "am", "stream", "put", "get", "add", "fadd", "swap", "cswap"};
constexpr std::array<std::string_view, 4> datatype_names{"contig", "iov", "strided", "generic"};

std::string in_quotes(const std::string& text) {
    return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string in_plain_spelling(std::string name) {
    name = CLI::detail::to_lower(CLI::detail::trim(name));
    std::ranges::replace(name, '-', '_');
    return name;
}

std::size_t parse_size(const std::string& text) {
    std::string bytes = text;
    try {
        // CLI11 would wrap a negative number around.
        if (text.find('-') == std::string::npos && CLI::AsSizeValue(false)(bytes).empty() &&
            std::stoull(bytes) <= largest_size)
            return std::stoull(bytes);
    } catch (const CLI::Error&) {
        // The error is reported below, in our own words.
    }
    throw std::runtime_error(in_quotes(text) + " is no size from 0 to 4G; write 8, 64K or 1:4M");
}

void add_range(std::vector<std::size_t>& sizes, std::size_t first, std::size_t last, bool between) {
    if (first > last)
        throw std::runtime_error("a range of sizes ends before it starts; write 1:4M");
    for (std::size_t size = first; size < last; size = std::max<std::size_t>(2 * size, 1)) {
        sizes.push_back(size);
        if (between && size >= 2 && size + size / 2 < last)
            sizes.push_back(size + size / 2);
    }
    sizes.push_back(last);
}

} // namespace

std::vector<Test> Test::all() {
    std::vector<Test> tests;
    for (std::size_t i = 0; i < operation_names.size(); ++i)
        for (const bool is_latency : {true, false})
            tests.push_back({static_cast<Operation>(i), is_latency});
    return tests;
}

std::string Test::name() const {
    return std::string(operation_names[static_cast<std::size_t>(operation)]) +
           (is_latency ? "_lat" : "_bw");
}

Test Test::named(const std::string& name) {
    std::string wanted = in_plain_spelling(name);
    if (wanted.starts_with("ucp_"))
        wanted.erase(0, 4);
    if (wanted.ends_with("_rate"))
        wanted.replace(wanted.size() - 4, 4, "bw");
    if (!wanted.ends_with("_lat") && !wanted.ends_with("_bw"))
        wanted += wanted == "add" ? "_bw" : "_lat";
    for (const Test& test : all())
        if (test.name() == wanted)
            return test;
    throw std::runtime_error("there is no test " + in_quotes(name) + "; each of " +
                             CLI::detail::join(operation_names, ", ") + " has _lat and _bw");
}

bool Test::takes(std::size_t size) const noexcept {
    return is_atomic() ? size == 4 || size == 8 : size != 0 || operation != Operation::stream;
}

Datatype datatype_named(const std::string& name) {
    const std::string wanted = in_plain_spelling(name);
    const auto* found =
        std::ranges::find(datatype_names, wanted == "contiguous" ? "contig" : wanted);
    if (found == datatype_names.end())
        throw std::runtime_error("there is no datatype " + in_quotes(name) + "; there are " +
                                 CLI::detail::join(datatype_names, ", "));
    return static_cast<Datatype>(found - datatype_names.begin());
}

std::string name_of(Datatype datatype) {
    return std::string(datatype_names[static_cast<std::size_t>(datatype)]);
}

std::vector<std::size_t> parse_sizes(const std::string& text, bool between) {
    std::vector<std::size_t> sizes;
    for (const std::string& item : CLI::detail::split(text, ',')) {
        const std::size_t colon = item.find(':');
        if (colon == std::string::npos)
            sizes.push_back(parse_size(item));
        else
            add_range(sizes, parse_size(item.substr(0, colon)), parse_size(item.substr(colon + 1)),
                      between);
    }
    return sizes;
}

Json Job::to_json() const {
    return {{"transports", transports}, {"datatype", name_of(datatype)},
            {"block", block},           {"window", window},
            {"check", check},           {"both_ways", both_ways},
            {"guarded", guarded}};
}

Job Job::from(const Json& json) {
    Job job{json.at("transports"), datatype_named(json.at("datatype")),
            json.at("block"),      json.at("window"),
            json.at("check"),      json.at("both_ways"),
            json.at("guarded")};
    if (job.block == 0 || job.window == 0 || job.window > largest_window)
        throw std::runtime_error("the client's block or window is out of range");
    return job;
}

} // namespace weft::perftest
