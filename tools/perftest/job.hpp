#pragma once

#include <nlohmann/json.hpp>
#include <ucp/api/ucp.h>

#include <string>
#include <vector>

/// `weft_perftest`. It uses only the public API, so that it runs on UCX too. Everything here throws
/// `std::runtime_error`, with a message for the user.
namespace weft::perftest {

using Json = nlohmann::ordered_json;

enum class Operation {
    // Of a pair.
    tag,
    tag_sync,
    am,
    stream,
    put,
    get,
    add,
    fadd,
    swap,
    cswap,
    // Of a group of any size.
    exchange,
    alltoall,
    allreduce,
    bcast,
    barrier,
};
enum class Datatype { contig, iov, strided, generic };

constexpr std::size_t largest_size = std::size_t{4} << 30;
constexpr std::size_t largest_window = 65536;
constexpr unsigned most_processes = 1024;

struct Test {
    /// Also accepts `ucx_perftest`'s names for the tests.
    static Test named(const std::string& name);
    static std::vector<Test> of_pair();
    static std::vector<Test> of_group();

    std::string name() const;
    bool is_of_group() const noexcept { return operation >= Operation::exchange; }
    bool is_one_sided() const noexcept { return operation >= Operation::put && !is_of_group(); }
    bool is_atomic() const noexcept { return operation >= Operation::add && !is_of_group(); }
    bool takes(std::size_t size) const noexcept;

    Operation operation;
    bool is_latency; ///< one operation at a time, and not a window of them
};

Datatype datatype_named(const std::string& name);
std::string name_of(Datatype datatype);

ucs_memory_type_t memory_type_named(const std::string& name);
std::string name_of(ucs_memory_type_t type);

/// Sizes and ranges between commas, such as `8,1K:4M`. A range doubles, and with `between` also has
/// the sizes halfway.
std::vector<std::size_t> parse_sizes(const std::string& text, bool between);

/// The options that all processes use for every row. The leader sends them to the followers.
struct Job {
    static Job from(const Json& json);
    Json to_json() const;

    /// Throws if the options contradict each other, or are out of range.
    void validate() const;

    bool uses_device() const noexcept {
        return source_memory != UCS_MEMORY_TYPE_HOST || target_memory != UCS_MEMORY_TYPE_HOST;
    }

    std::string transports;
    unsigned processes = 2;
    ucs_memory_type_t source_memory = UCS_MEMORY_TYPE_HOST; ///< of a send, and an access's origin
    ucs_memory_type_t target_memory =
        UCS_MEMORY_TYPE_HOST; ///< of a receive, and an access's target
    Datatype datatype = Datatype::contig;
    std::size_t block = 256; ///< of a datatype with gaps
    std::size_t window = 32;
    bool check = false;
    bool both_ways = false;
    bool guarded = false;
    bool by_messages = false; ///< Collectives are not left to the library.
};

} // namespace weft::perftest
