// The registration cache, with real mappings and a device that only counts.

#include "tests/support/catch.hpp"
#include "tests/support/sandbox.hpp"
#include "ucs/bytes.hpp"
#include "uct/registration_cache.hpp"

#include <sys/mman.h>

#include <cstring>
#include <fstream>
#include <thread>

using namespace weft;

namespace {

constexpr std::size_t span_size = 64 * ucs::KiB;

class CountingDevice final : public uct::Pinner {
public:
    ~CountingDevice() { cache.forget(*this); }

    std::shared_ptr<uct::Pin> pin(uct::Pages pages) noexcept override {
        std::erase_if(pins_, [](const auto& pin) { return pin.expired(); });
        errno = ENOMEM;
        if (pins_.size() >= capacity)
            return nullptr;
        std::memset(reinterpret_cast<void*>(pages.begin), 1, pages.size());
        auto pin = std::make_shared<uct::Pin>();
        pins_.push_back(pin);
        return pin;
    }

    bool hits_on(std::byte* start, std::size_t size = span_size) {
        const std::uint64_t before = hits;
        return cache.acquire(*this, {start, size}, limits) != nullptr && hits > before;
    }

    std::size_t pinned() const {
        return std::ranges::count_if(pins_, [](const auto& pin) { return !pin.expired(); });
    }

    uct::RegistrationCache& cache = uct::RegistrationCache::of_process();
    uct::CacheSettings limits{true, 100, ucs::GiB};
    std::size_t capacity = SIZE_MAX;

private:
    std::vector<std::weak_ptr<uct::Pin>> pins_;
};

std::byte* map_at(void* address, std::size_t size, int flags = MAP_PRIVATE) {
    return static_cast<std::byte*>(::mmap(address, size, PROT_READ | PROT_WRITE,
                                          flags | MAP_ANONYMOUS | (address ? MAP_FIXED : 0), -1,
                                          0));
}

struct Arena {
    ~Arena() { ::munmap(base, size); }
    std::byte* span(std::size_t index) const { return base + index * span_size; }

    std::size_t size = 400 * span_size;
    std::byte* base = map_at(nullptr, size);
};

bool can_cache() {
    const std::string problem = uct::RegistrationCache::of_process().problem();
    if (!problem.empty())
        WARN("skipped: " << problem);
    return problem.empty();
}

/// By the kernel's flags for the mapping that holds the address.
bool is_watched(const std::byte* address) {
    std::ifstream smaps("/proc/self/smaps");
    bool holds_it = false;
    for (std::string line; std::getline(smaps, line);) {
        char* dash = nullptr;
        if (const std::uintptr_t begin = std::strtoull(line.c_str(), &dash, 16); *dash == '-')
            holds_it = begin <= ucs::address_of(address) &&
                       ucs::address_of(address) < std::strtoull(dash + 1, nullptr, 16);
        if (holds_it && line.starts_with("VmFlags:"))
            return line.find(" uw") != std::string::npos;
    }
    return false;
}

} // namespace

TEST_CASE("A cached pin serves its bytes and any part of them, on its own device only") {
    if (!can_cache())
        return;
    const Arena arena;
    CountingDevice device;
    CountingDevice other;
    CHECK_FALSE(device.hits_on(arena.base + 100));
    CHECK(device.hits_on(arena.base + 100));
    CHECK(device.hits_on(arena.base + 9000, 10));
    CHECK_FALSE(other.hits_on(arena.base + 100));
    CHECK((other.hits_on(arena.base + 100) && device.hits_on(arena.base + 100)));

    // Neighbours share a page, and neither costs the other its place.
    CHECK_FALSE(device.hits_on(arena.span(1) + 100));
    CHECK((device.hits_on(arena.base + 100) && device.hits_on(arena.span(1) + 100)));
    CHECK_FALSE(device.hits_on(arena.base, 3 * span_size));
    CHECK(device.pinned() == 1);
}

TEST_CASE("No way of replacing a page leaves its pin in the cache") {
    if (!can_cache())
        return;
    const Arena arena;
    CountingDevice device;
    std::byte* page = arena.base + GENERATE(0, span_size / 2);
    const auto page_size = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
    device.hits_on(arena.base);
    device.hits_on(arena.span(2));
    SECTION("unmapping") {
        ::munmap(page, page_size);
        map_at(page, page_size);
    }
    SECTION("mapping over it") {
        map_at(page, page_size);
    }
    SECTION("discarding") {
        ::madvise(page, page_size, MADV_DONTNEED);
    }
    SECTION("moving") {
        ::mremap(page, page_size, page_size, MREMAP_MAYMOVE | MREMAP_FIXED, arena.span(5));
        map_at(page, page_size);
    }
    SECTION("in another thread") {
        std::thread([&] { map_at(page, page_size); }).join();
    }
    *page = std::byte{2};
    CHECK_FALSE(device.hits_on(arena.base));
    CHECK((device.hits_on(arena.base) && device.hits_on(arena.span(2))));
    CHECK(device.pinned() == 2);
}

TEST_CASE("A mapping can be grown as a whole, whatever parts of it are or were cached") {
    if (!can_cache())
        return;
    Arena arena;
    CountingDevice device;
    device.limits.max_regions = GENERATE(1, 100);
    for (const std::size_t index : {3, 7})
        device.hits_on(arena.span(index));
    REQUIRE(device.hits_on(arena.span(7)));

    void* grown = ::mremap(arena.base, arena.size, 2 * arena.size, MREMAP_MAYMOVE);
    REQUIRE(grown != MAP_FAILED);
    const bool has_moved = std::exchange(arena.base, static_cast<std::byte*>(grown)) != grown;
    arena.size *= 2;
    CHECK(device.hits_on(arena.span(7)) == !has_moved);
    CHECK(device.pinned() <= (has_moved ? 1 : 2));
}

TEST_CASE("A mapping is watched until its last cached part has gone") {
    if (!can_cache())
        return;
    const Arena arena;
    CountingDevice lasting;
    lasting.hits_on(arena.span(3));
    CountingDevice().hits_on(arena.span(7));
    CHECK((is_watched(arena.span(3)) && is_watched(arena.span(7))));
    CHECK(lasting.cache.clear());
    CHECK_FALSE((is_watched(arena.span(3)) || is_watched(arena.span(7))));
}

TEST_CASE("Memory is left unwatched for a GPU driver that has HMM") {
    const test::Sandbox host;
    const auto needs_it = [&] { return uct::gpu_needs_unwatched_memory(host.path(".")); };
    CHECK_FALSE(needs_it());
    host.write("proc/driver/nvidia/version",
               "NVRM version: NVIDIA UNIX x86_64 Kernel Module  550.54.15\n");
    CHECK_FALSE(needs_it());
    host.write("proc/driver/nvidia/version",
               "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  550.54.15\n");
    CHECK(needs_it());
    host.write("sys/module/nvidia_uvm/parameters/uvm_disable_hmm", "N\n");
    CHECK(needs_it());
    host.write("sys/module/nvidia_uvm/parameters/uvm_disable_hmm", "Y\n");
    CHECK_FALSE(needs_it());
}

TEST_CASE("More unmaps than the log holds are not lost") {
    if (!can_cache())
        return;
    const Arena arena;
    CountingDevice device;
    device.limits.max_regions = 400;
    for (std::size_t i = 0; i < 400; ++i)
        device.hits_on(arena.span(i), 1);
    for (std::size_t i = 0; i < 400; ++i)
        ::madvise(arena.span(i), span_size, MADV_DONTNEED);
    device.cache.sweep();
    CHECK(device.pinned() == 0);
}

TEST_CASE("Memory that others can change is pinned for each transfer") {
    std::byte* shared = map_at(nullptr, span_size, MAP_SHARED);
    CountingDevice device;
    CHECK_FALSE((device.hits_on(shared) || device.hits_on(shared)));
    CHECK(device.pinned() == 0);
    ::munmap(shared, span_size);
}

TEST_CASE("At any of its bounds, the cache drops what was used least recently") {
    if (!can_cache())
        return;
    const Arena arena;
    CountingDevice device;
    SECTION("regions") {
        device.limits.max_regions = 3;
    }
    SECTION("bytes") {
        device.limits.max_size = 3 * span_size;
    }
    for (const std::size_t index : {0, 1, 2, 0, 3})
        device.hits_on(arena.span(index));
    CHECK(device.pinned() == 3);
    CHECK((device.hits_on(arena.span(0)) && device.hits_on(arena.span(2))));
    CHECK_FALSE(device.hits_on(arena.span(1)));
}

TEST_CASE("The cache makes room when the device has none, and a held pin outlives its place") {
    if (!can_cache())
        return;
    const Arena arena;
    CountingDevice device;
    device.capacity = 2;
    const auto held = device.cache.acquire(device, {arena.base, span_size}, device.limits);
    device.hits_on(arena.span(1));
    CHECK(device.cache.acquire(device, {arena.span(2), span_size}, device.limits) != nullptr);
    CHECK(device.pinned() == 2);
}
