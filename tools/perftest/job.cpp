#include "tools/perftest/job.hpp"

#include <CLI/CLI.hpp>

#include <array>
#include <span>

namespace weft::perftest {

namespace {

constexpr std::array<std::string_view, 15> operation_names{
    "tag",  "tag_sync", "am",       "stream",   "put",       "get",   "add",    "fadd",
    "swap", "cswap",    "exchange", "alltoall", "allreduce", "bcast", "barrier"};
constexpr auto first_of_group = static_cast<std::size_t>(Operation::exchange);
constexpr std::array<std::string_view, 3> memory_names{"host", "cuda", "cuda-managed"};
static_assert(UCS_MEMORY_TYPE_HOST == 0 && UCS_MEMORY_TYPE_CUDA == 1 &&
              UCS_MEMORY_TYPE_CUDA_MANAGED == 2);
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

std::vector<Test> Test::of_pair() {
    std::vector<Test> tests;
    for (std::size_t i = 0; i < first_of_group; ++i)
        for (const bool is_latency : {true, false})
            tests.push_back({static_cast<Operation>(i), is_latency});
    return tests;
}

std::vector<Test> Test::of_group() {
    std::vector<Test> tests;
    for (std::size_t i = first_of_group; i < operation_names.size(); ++i)
        tests.push_back({static_cast<Operation>(i), true});
    return tests;
}

std::string Test::name() const {
    return std::string(operation_names[static_cast<std::size_t>(operation)]) + (is_of_group() ? ""
                                                                                : is_latency
                                                                                    ? "_lat"
                                                                                    : "_bw");
}

Test Test::named(const std::string& name) {
    std::string wanted = in_plain_spelling(name);
    for (const Test& test : of_group())
        if (test.name() == wanted || test.name() + "_lat" == wanted)
            return test;
    if (wanted.starts_with("ucp_"))
        wanted.erase(0, 4);
    if (wanted.ends_with("_rate"))
        wanted.replace(wanted.size() - 4, 4, "bw");
    if (!wanted.ends_with("_lat") && !wanted.ends_with("_bw"))
        wanted += wanted == "add" ? "_bw" : "_lat";
    for (const Test& test : of_pair())
        if (test.name() == wanted)
            return test;
    const std::span names(operation_names);
    throw std::runtime_error(
        "there is no test " + in_quotes(name) + "; there are " +
        CLI::detail::join(names.subspan(first_of_group), ", ") + ", and each of " +
        CLI::detail::join(names.first(first_of_group), ", ") + " with _lat or _bw");
}

bool Test::takes(std::size_t size) const noexcept {
    if (operation == Operation::allreduce)
        return size % sizeof(std::uint32_t) == 0;
    if (operation == Operation::barrier)
        return size == 0;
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

ucs_memory_type_t memory_type_named(const std::string& name) {
    const auto* found = std::ranges::find(memory_names, in_plain_spelling(name), [](auto known) {
        return in_plain_spelling(std::string(known));
    });
    if (found == memory_names.end())
        throw std::runtime_error("there is no memory type " + in_quotes(name) + "; there are " +
                                 CLI::detail::join(memory_names, ", "));
    return static_cast<ucs_memory_type_t>(found - memory_names.begin());
}

std::string name_of(ucs_memory_type_t type) {
    return std::string(memory_names.at(type));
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
    return {{"transports", transports},
            {"processes", processes},
            {"source_memory", name_of(source_memory)},
            {"target_memory", name_of(target_memory)},
            {"datatype", name_of(datatype)},
            {"block", block},
            {"window", window},
            {"check", check},
            {"both_ways", both_ways},
            {"guarded", guarded},
            {"by_messages", by_messages}};
}

Job Job::from(const Json& json) {
    Job job{json.at("transports"),
            json.at("processes"),
            memory_type_named(json.at("source_memory")),
            memory_type_named(json.at("target_memory")),
            datatype_named(json.at("datatype")),
            json.at("block"),
            json.at("window"),
            json.at("check"),
            json.at("both_ways"),
            json.at("guarded"),
            json.at("by_messages")};
    job.validate();
    return job;
}

void Job::validate() const {
    if (block == 0 || window == 0 || window > largest_window || processes < 2 ||
        processes > most_processes)
        throw std::runtime_error(
            "the block, the window or the number of processes is out of range");
    if (uses_device() && datatype == Datatype::generic)
        throw std::runtime_error("a generic datatype is packed by the CPU; use -m host, or -D iov");
}

} // namespace weft::perftest
