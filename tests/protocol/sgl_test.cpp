// Puts and gets with scatter-gather lists between two processes, against a plain copy of the
// target.

#include "tests/protocol/support/output.hpp"
#include "tests/protocol/support/process.hpp"
#include "tests/protocol/support/region.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/module.hpp"

#include <algorithm>
#include <cstring>
#include <random>

using namespace weft::test;

namespace sgl {
namespace {

struct Path {
    std::string name;
    Settings settings;
};

std::vector<Path> paths() {
    if (const Settings module = module_under_test(); !module.empty())
        return {{"a module", module}};
    if (!rdma_under_test().empty())
        return {{"RDMA", over_rdma(rdma_under_test())}};
    return {{"single copy", {}}, {"messages", {{"TLS", "posix"}}}, {"TCP", over_tcp()}};
}

#define FOR_EACH_SGL_PATH                                                                          \
    const Path path = GENERATE(from_range(paths()));                                               \
    INFO("through " << path.name)

constexpr std::size_t region_size = MiB;
constexpr std::array owners{Owner::caller, Owner::library, Owner::caller};
constexpr std::size_t total_size = owners.size() * region_size;

/// Offsets count through all the regions, as if they were adjacent.
struct Element {
    std::size_t offset;
    std::size_t length;
};
using Elements = std::vector<Element>;
using Bytes = std::vector<unsigned char>;

std::string digest(const unsigned char* region) {
    return std::to_string(
        std::hash<std::string_view>{}({reinterpret_cast<const char*>(region), region_size}));
}

Bytes random_bytes(std::mt19937_64& random) {
    Bytes bytes(total_size);
    for (std::size_t at = 0; at < total_size; at += sizeof(std::uint64_t)) {
        const std::uint64_t word = random();
        std::memcpy(&bytes[at], &word, sizeof word);
    }
    return bytes;
}

/// Disjoint elements in random order. Most have up to `longest` bytes, and a few go alone.
Elements random_elements(std::mt19937_64& random, std::size_t longest) {
    Elements elements;
    for (std::size_t start = 0; start < total_size; start += region_size)
        for (std::size_t at = 0, count = 0; count < 2500; ++count) {
            const std::size_t length = count % 1000 == 9 ? 70'000 : random() % (longest + 1);
            at += random() % 3 * 7;
            if (at + length > region_size)
                break;
            elements.push_back({start + at, length});
            at += length;
        }
    std::ranges::shuffle(elements, random);
    return elements;
}

void apply(const Elements& elements, const Bytes& from, Bytes& to) {
    for (const Element& each : elements)
        std::memcpy(to.data() + each.offset, from.data() + each.offset, each.length);
}

/// The arrays of one call, and the parameters that name them.
struct Lists {
    Lists() = default;
    Lists(const Lists&) = delete;
    Lists& operator=(const Lists&) = delete;

    void add(void* buffer, std::size_t length, std::uint64_t address, ucp_rkey_h key) {
        buffers.push_back(buffer);
        lengths.push_back(length);
        addresses.push_back(address);
        keys.push_back(key);
        local = {UCP_DT_LOCAL_SGL_FIELD_BUFFERS | UCP_DT_LOCAL_SGL_FIELD_LENGTHS, buffers.data(),
                 lengths.data()};
        remote = {UCP_DT_REMOTE_SGL_FIELD_REMOTE_ADDRS | UCP_DT_REMOTE_SGL_FIELD_LENGTHS |
                      UCP_DT_REMOTE_SGL_FIELD_RKEYS,
                  addresses.data(), lengths.data(), keys.data()};
        remote_count = buffers.size();
    }

    Operation post(const Endpoint& endpoint, bool put, Options options = {}) {
        return {endpoint.worker(),
                Operation::Kind::send,
                {&local, 0, ucp_dt_make_sgl()},
                options,
                [&](const ucp_request_param_t* given) {
                    ucp_request_param_t param = *given;
                    param.op_attr_mask |= UCP_OP_ATTR_FIELD_REMOTE |
                                          UCP_OP_ATTR_FIELD_REMOTE_COUNT |
                                          UCP_OP_ATTR_FIELD_REMOTE_DATATYPE;
                    param.remote_datatype = ucp_dt_make_sgl();
                    param.remote = &remote;
                    param.remote_count = remote_count;
                    return put ? ucp_put_nbx(endpoint, &local, buffers.size(),
                                             UCP_REMOTE_ADDR_INVALID, UCP_RKEY_INVALID, &param)
                               : ucp_get_nbx(endpoint, &local, buffers.size(),
                                             UCP_REMOTE_ADDR_INVALID, UCP_RKEY_INVALID, &param);
                }};
    }

    std::vector<void*> buffers;
    std::vector<std::size_t> lengths;
    std::vector<std::uint64_t> addresses;
    std::vector<ucp_rkey_h> keys;
    ucp_dt_local_sgl_t local{};
    ucp_dt_remote_sgl_t remote{};
    std::size_t remote_count = 0;
};

/// A process that exposes the regions, and an endpoint to it.
class Target {
public:
    explicit Target(const Settings& settings)
        : child_([&](const SideChannel& test) { serve(test, settings); }), rank(child_, settings) {
        for (auto& region : regions_)
            region.emplace(rank.endpoint, child_.hear());
    }

    void list(Lists& lists, const Elements& elements, Bytes& local) const {
        for (const Element& each : elements) {
            const RemoteMemory& region = *regions_[each.offset / region_size];
            lists.add(local.data() + each.offset, each.length,
                      region.address + each.offset % region_size, region.key);
        }
    }

    /// The lists are gone when these return.
    Operation put(const Elements& elements, Bytes& from) const {
        return post(elements, from, true);
    }
    Operation get(const Elements& elements, Bytes& to) const { return post(elements, to, false); }

    void fence() const { expect_ok(ucp_worker_fence(rank.worker)); }

    std::string command(const std::string& text) const {
        child_.tell(text);
        return child_.hear();
    }

    /// Whether the target itself sees these bytes.
    bool holds(const Bytes& bytes) const {
        std::string expected;
        for (std::size_t start = 0; start < total_size; start += region_size)
            expected += digest(&bytes[start]);
        return command("digest") == expected;
    }

private:
    Operation post(const Elements& elements, Bytes& local, bool put) const {
        Lists lists;
        list(lists, elements, local);
        return lists.post(rank.endpoint, put);
    }

    static void serve(const SideChannel& test, const Settings& settings) {
        const Rank self(test, settings, {.context = polling_params()});
        std::array<std::optional<MappedMemory>, owners.size()> regions;
        for (std::size_t i = 0; i < owners.size(); ++i)
            test.tell(regions[i].emplace(self.context, owners[i], region_size).pack());
        for (bool computing = false;;) {
            if (!computing)
                self.until([&] { return test.has_news(); });
            const std::string text = test.hear();
            // Takes the worker's lock, which orders what follows behind the progress thread.
            expect_ok(ucp_worker_fence(self.worker));
            std::string answer;
            if (text == "compute")
                computing = true;
            else if (text == "unmap")
                regions[0]->unmap();
            else
                for (const auto& region : regions)
                    answer += digest(region->data());
            expect_ok(ucp_worker_fence(self.worker));
            test.tell(answer);
        }
    }

    Child child_;

public:
    const Rank rank;

private:
    std::array<std::optional<RemoteMemory>, owners.size()> regions_;
};

/// Puts one list and gets another, and says whether exactly their bytes have moved.
bool moves_listed_bytes(const Target& target, Bytes& model, std::uint64_t seed,
                        std::size_t longest) {
    std::mt19937_64 random(seed);
    Bytes source = random_bytes(random);
    const Elements written = random_elements(random, longest);
    expect_ok(target.rank.finish(target.put(written, source)));
    apply(written, source, model);
    std::ranges::fill(source, 0);
    expect_ok(target.rank.finish(flush(target.rank.endpoint)));
    if (!target.holds(model))
        return false;

    const Elements read = random_elements(random, longest);
    Bytes expected(total_size);
    apply(read, model, expected);
    expect_ok(target.rank.finish(target.get(read, source)));
    return source == expected;
}

} // namespace

TEST_CASE("An SGL moves exactly its elements, whether the target polls or computes") {
    FOR_EACH_SGL_PATH;
    const Target target(path.settings);
    Bytes model(total_size);
    std::uint64_t seed = Catch::rngSeed();
    for (const std::size_t longest : {1, 40, 700, 9000}) {
        CAPTURE(seed, longest);
        CHECK(moves_listed_bytes(target, model, seed++, longest));
    }
    target.command("compute");
    CHECK(moves_listed_bytes(target, model, seed, 700));
}

TEST_CASE("An SGL goes on as messages when single copy is denied") {
    Child origin([](const SideChannel& /*test*/) {
        const Target target({});
        Bytes model(total_size);
        expect(moves_listed_bytes(target, model, 1, 700), "the first list to move");
        deny_single_copy();
        stderr_of([&] { expect(moves_listed_bytes(target, model, 2, 700), "the second to move"); });
    });
    CHECK(origin.succeeded());
}

TEST_CASE("Fences order SGLs, and a flush waits for them") {
    FOR_EACH_SGL_PATH;
    const Target target(path.settings);
    std::mt19937_64 random(Catch::rngSeed());
    constexpr std::size_t rounds = 3;
    Bytes model(total_size);
    std::vector<Bytes> sources;
    std::vector<Bytes> got(rounds, Bytes(total_size));
    std::vector<Bytes> expected = got;
    Operations operations;
    for (std::size_t round = 0; round < rounds; ++round) {
        // Long and short elements take different paths, which could overtake one another.
        const Elements written = random_elements(random, round % 2 == 0 ? 600 : 90'000);
        operations.push_back(target.put(written, sources.emplace_back(random_bytes(random))));
        apply(written, sources.back(), model);
        target.fence();
        const Elements read = random_elements(random, 600);
        operations.push_back(target.get(read, got[round]));
        apply(read, model, expected[round]);
        target.fence();
    }
    const Elements last = random_elements(random, 600);
    operations.push_back(target.put(last, sources.front()));
    apply(last, sources.front(), model);

    REQUIRE(target.rank.finish(flush(target.rank.endpoint)) == UCS_OK);
    CHECK(target.holds(model));
    CHECK((got == expected));
    CHECK(target.rank.finish(operations) == UCS_OK);
}

TEST_CASE("A put does not overtake an SGL's get of the same bytes") {
    FOR_EACH_SGL_PATH;
    const Target target(path.settings);
    std::mt19937_64 random(Catch::rngSeed());
    Bytes source = random_bytes(random);
    Bytes got = source;
    Elements elements;
    for (std::size_t at = 0; at < region_size; at += 512)
        elements.push_back({at, 500});
    Bytes expected = got;
    apply(elements, Bytes(total_size), expected);
    Operations operations;
    operations.push_back(target.get(elements, got));
    operations.push_back(target.put({elements.back()}, source));
    REQUIRE(target.rank.finish(operations) == UCS_OK);
    CHECK((got == expected));
}

TEST_CASE("An SGL fails on memory that has been unmapped") {
    FOR_EACH_SGL_PATH;
    const Target target(path.settings);
    Bytes local(total_size, 1);
    Elements elements;
    for (std::size_t at = 0; at < region_size; at += 100)
        elements.push_back({at, 50});
    target.command("unmap");
    CHECK(quietly([&] {
              const ucs_status_t status = target.rank.finish(target.put(elements, local));
              return status != UCS_OK ? status : target.rank.finish(flush(target.rank.endpoint));
          }) == UCS_ERR_INVALID_ADDR);
    CHECK(quietly([&] { return target.rank.finish(target.get(elements, local)); }) ==
          UCS_ERR_INVALID_ADDR);
    CHECK(target.holds(Bytes(total_size)));
    CHECK((local == Bytes(total_size, 1)));
}

TEST_CASE("A faulty SGL gets one message, and none of it moves") {
    const Target target({});
    Bytes local(total_size, 1);
    Lists lists;
    target.list(lists, {{region_size, 8}, {0, 8}, {16, 8}}, local);
    const std::array<std::size_t, 3> other_lengths{8, 8, 9};
    ucs_status_t expected = UCS_ERR_INVALID_PARAM;
    std::string cause;
    SECTION("the counts differ") {
        lists.remote_count = 2;
        cause = "counts agree";
    }
    SECTION("the lengths differ") {
        lists.remote.lengths = other_lengths.data();
        cause = "element 2";
    }
    SECTION("a null buffer") {
        lists.buffers[2] = nullptr;
        cause = "null pointer";
    }
    SECTION("a null key") {
        lists.keys[2] = nullptr;
        cause = "null key";
    }
    SECTION("no lengths") {
        lists.local.field_mask = UCP_DT_LOCAL_SGL_FIELD_BUFFERS;
        cause = "lacks its buffers or lengths";
    }
    SECTION("no keys") {
        lists.remote.rkeys = nullptr;
        cause = "lacks its remote_addrs or rkeys";
    }
    SECTION("strides") {
        lists.local.field_mask |= UCP_DT_LOCAL_SGL_FIELD_STRIDES;
        expected = UCS_ERR_UNSUPPORTED;
        cause = "list each block";
    }
    SECTION("past the key's end") {
        lists.addresses[2] += region_size - 20;
        expected = UCS_ERR_OUT_OF_RANGE;
        cause = "outside its key";
    }
    for (const bool put : {true, false}) {
        const std::string log =
            stderr_of([&] { CHECK(lists.post(target.rank.endpoint, put).status() == expected); });
        CHECK(is_one_message(log, {cause}));
    }
    CHECK(target.rank.finish(flush(target.rank.endpoint)) == UCS_OK);
    CHECK(target.holds(Bytes(total_size)));
    CHECK((local == Bytes(total_size, 1)));
}

TEST_CASE("An SGL ends inside the call if it is empty or all in mapped memory") {
    const Target target({});
    Bytes local(total_size, 1);
    Bytes model(total_size);
    constexpr Options at_once{.attributes = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL};
    Lists lists;
    CHECK(lists.post(target.rank.endpoint, true, at_once).status() == UCS_OK);

    const Elements mapped{{region_size, 8}, {region_size + 100, 70'000}};
    target.list(lists, mapped, local);
    lists.add(nullptr, 0, 0, nullptr);
    CHECK(lists.post(target.rank.endpoint, true, at_once).status() == UCS_OK);
    apply(mapped, local, model);

    std::ranges::fill(local, 2);
    target.list(lists, {{0, 8}}, local);
    CHECK(lists.post(target.rank.endpoint, true, at_once).status() == UCS_ERR_NO_RESOURCE);
    CHECK(target.holds(model));
}

} // namespace sgl
