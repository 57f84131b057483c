#include "tests/support/catch.hpp"
#include "ucs/arbiter.hpp"
#include "ucs/checksum.hpp"
#include "ucs/copy.hpp"
#include "ucs/pool.hpp"
#include "ucs/slot_map.hpp"

#include <algorithm>
#include <numeric>
#include <set>
#include <string>

using namespace weft::ucs;

namespace {

struct Queue final : Arbiter::Group {
    Queue(char queue_name, int units, std::string& log) : name(queue_name), left(units), out(log) {}

    Arbiter::Step serve() noexcept override {
        if (left == 0)
            return Arbiter::Step::idle;
        if (blocked)
            return Arbiter::Step::blocked;
        --left;
        out += name;
        if (on_work)
            on_work();
        return Arbiter::Step::worked;
    }

    char name;
    int left;
    std::string& out;
    bool blocked = false;
    std::function<void()> on_work;
};

} // namespace

TEST_CASE("a pool grows to its limit, and no further") {
    Pool pool(100, {.first_chunk = 2, .max_blocks = 11});
    std::set<void*> blocks;
    while (void* block = pool.get()) {
        REQUIRE(address_of(block) % Pool::alignment == 0);
        REQUIRE(pool.owns(block));
        std::memset(block, 0xff, 100);
        REQUIRE(blocks.insert(block).second);
    }
    CHECK(blocks.size() == 11);
    CHECK(!pool.owns(&blocks));
    pool.put(*blocks.begin());
    CHECK(pool.get() == *blocks.begin());
    CHECK(pool.get() == nullptr);
}

TEST_CASE("a pool sets each block up once, and keeps its contents across reuse") {
    int set_up = 0;
    Pool pool(64, {}, [&](void* block) { static_cast<long*>(block)[1] = ++set_up; });
    void* first = pool.get();
    static_cast<long*>(first)[1] = 42;
    pool.put(first);
    CHECK(static_cast<long*>(pool.get())[1] == 42);
    CHECK(static_cast<long*>(pool.get())[1] == 2);
    int visited = 0;
    pool.for_each_block([&](void*) { ++visited; });
    CHECK(visited == 2);
}

TEST_CASE("the arbiter serves each group up to the quota, in turn") {
    std::string log;
    Queue large('L', 7, log);
    Queue small('s', 1, log);
    Queue medium('m', 3, log);
    Arbiter arbiter;
    for (Queue* queue : {&large, &small, &medium, &large})
        arbiter.schedule(*queue);
    CHECK(arbiter.dispatch(2) == 5);
    while (!arbiter.empty())
        arbiter.dispatch(2);
    CHECK(log == "LLsmmLLmLLL");
}

TEST_CASE("a blocked group keeps its place, and one scheduled in a round waits for the next") {
    std::string log;
    Queue stuck('x', 1, log);
    Queue first('a', 1, log);
    Queue late('b', 1, log);
    Arbiter arbiter;
    stuck.blocked = true;
    first.on_work = [&] { arbiter.schedule(late); };
    arbiter.schedule(stuck);
    arbiter.schedule(first);
    arbiter.dispatch(4);
    CHECK(log == "a");
    stuck.blocked = false;
    arbiter.dispatch(4);
    CHECK(log == "axb");
    CHECK(arbiter.empty());
}

TEST_CASE("a stale or made-up slot id finds nothing") {
    int first = 0;
    int second = 0;
    SlotMap<int> map;
    CHECK(map.find(SlotId::none) == nullptr);
    const SlotId old = map.insert(first);
    map.erase(old);
    CHECK(map.find(old) == nullptr);
    const SlotId reused = map.insert(second);
    CHECK(map.find(reused) == &second);
    CHECK(map.find(old) == nullptr);
    CHECK(map.find(SlotId::none) == nullptr);
    CHECK(map.find(SlotId{~0UL}) == nullptr);
}

TEST_CASE("copy moves exactly its bytes, at every size and alignment") {
    std::vector<unsigned char> source(70'000);
    std::iota(source.begin(), source.end(), 1);
    std::vector<std::size_t> sizes(300);
    std::iota(sizes.begin(), sizes.end(), 0);
    sizes.insert(sizes.end(), {4095, 4096, 65'536, 65'537});
    std::size_t wrong = 0;
    for (const std::size_t size : sizes) {
        for (const std::size_t shift : {0, 1, 31, 63}) {
            std::vector<unsigned char> actual(size + 128);
            std::vector<unsigned char> expected(size + 128);
            weft::ucs::copy(&actual[shift], &source[3], size);
            std::memcpy(&expected[shift], &source[3], size);
            wrong += actual == expected ? 0 : 1;
        }
    }
    CHECK(wrong == 0);
}

TEST_CASE("the checksum is CRC-32C") {
    CHECK(checksum(std::as_bytes(std::span(std::string_view("123456789")))) == 0xe3069283);
}
