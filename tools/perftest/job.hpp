#pragma once

#include <nlohmann/json.hpp>

#include <string>
#include <vector>

/// `weft_perftest`. It uses only the public API, so that it runs on UCX too. Everything here throws
/// `std::runtime_error`, with a message for the user.
namespace weft::perftest {

using Json = nlohmann::ordered_json;

enum class Operation { tag, tag_sync, am, stream, put, get, add, fadd, swap, cswap };
enum class Datatype { contig, iov, strided, generic };

constexpr std::size_t largest_size = std::size_t{4} << 30;
constexpr std::size_t largest_window = 65536;

struct Test {
    /// Also accepts `ucx_perftest`'s names for the tests.
    static Test named(const std::string& name);
    static std::vector<Test> all();

    std::string name() const;
    bool is_one_sided() const noexcept { return operation >= Operation::put; }
    bool is_atomic() const noexcept { return operation >= Operation::add; }
    bool takes(std::size_t size) const noexcept;

    Operation operation;
    bool is_latency; ///< one operation at a time, and not a window of them
};

Datatype datatype_named(const std::string& name);
std::string name_of(Datatype datatype);

/// Sizes and ranges between commas, such as `8,1K:4M`. A range doubles, and with `between` also has
/// the sizes halfway.
std::vector<std::size_t> parse_sizes(const std::string& text, bool between);

/// The options that both sides use for every row. The leader sends them to the follower.
struct Job {
    static Job from(const Json& json);
    Json to_json() const;

    std::string transports;
    Datatype datatype = Datatype::contig;
    std::size_t block = 256; ///< of a datatype with gaps
    std::size_t window = 32;
    bool check = false;
    bool both_ways = false;
    bool guarded = false;
};

} // namespace weft::perftest
