// Mapping memory, and its keys.

#include "tests/protocol/support/link.hpp"
#include "tests/protocol/support/output.hpp"
#include "tests/protocol/support/region.hpp"
#include "tests/support/catch.hpp"

#include <sys/mman.h>

#include <algorithm>

using namespace weft::test;

namespace {

ucp_mem_map_params_t mapping_of(void* address, std::size_t length, unsigned flags) {
    return {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                          UCP_MEM_MAP_PARAM_FIELD_FLAGS,
            .address = address,
            .length = length,
            .flags = flags};
}

void* start_of(ucp_mem_h memory) {
    ucp_mem_attr_t attr{.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    expect_ok(ucp_mem_query(memory, &attr));
    return attr.address;
}

void* reserve_addresses(std::size_t size) {
    return ::mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

} // namespace

TEST_CASE("Mapping 16 GiB touches none of it") {
    const Context context(Settings{{"TLS", GENERATE("all", "self")}});
    constexpr std::size_t size = 16 * GiB;
    // Any access to the caller's memory would fault.
    void* reserved = reserve_addresses(size);
    const bool allocate = GENERATE(false, true);
    const auto params = mapping_of(allocate ? nullptr : reserved, size,
                                   allocate ? UCP_MEM_MAP_ALLOCATE | UCP_MEM_MAP_NONBLOCK : 0);
    ucp_mem_h memory = nullptr;
    REQUIRE(ucp_mem_map(context, &params, &memory) == UCS_OK);
    std::vector<unsigned char> resident(size / 4096);
    REQUIRE(::mincore(start_of(memory), size, resident.data()) == 0);
    CHECK(std::count(resident.begin(), resident.end(), 0) == std::ssize(resident));
    CHECK(ucp_mem_unmap(context, memory) == UCS_OK);
    ::munmap(reserved, size);
}

TEST_CASE("A fixed allocation replaces the reservation at its address") {
    const Context context(Settings{{"TLS", GENERATE("all", "self")}});
    void* reserved = reserve_addresses(MiB);
    const auto params = mapping_of(reserved, MiB, UCP_MEM_MAP_ALLOCATE | UCP_MEM_MAP_FIXED);
    ucp_mem_h memory = nullptr;
    REQUIRE(ucp_mem_map(context, &params, &memory) == UCS_OK);
    REQUIRE(start_of(memory) == reserved);
    CHECK(++static_cast<char*>(reserved)[MiB - 1] == 1);
    ucp_mem_advise_params_t advice{7, static_cast<char*>(reserved) + 5, 100, UCP_MADV_WILLNEED};
    CHECK(ucp_mem_advise(context, memory, &advice) == UCS_OK);
    CHECK(ucp_mem_unmap(context, memory) == UCS_OK);
}

TEST_CASE("Empty memory can be mapped, packed, unpacked and accessed") {
    const Link link;
    const MappedMemory memory(link.context, GENERATE(Owner::caller, Owner::library), 0);
    const RemoteMemory remote(link.endpoint, memory.pack());
    CHECK(link.finish(remote.put({})) == UCS_OK);
    CHECK(link.finish(remote.get({})) == UCS_OK);
    CHECK(link.finish(flush(link.endpoint)) == UCS_OK);
}

TEST_CASE("Empty memory has no address") {
    const Context context;
    char byte = 0;
    const ucp_mem_map_params_t params{
        UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH, &byte, 0};
    ucp_mem_h memory = nullptr;
    REQUIRE(ucp_mem_map(context, &params, &memory) == UCS_OK);
    ucp_mem_attr_t attr{UCP_MEM_ATTR_FIELD_ADDRESS, &byte};
    CHECK(ucp_mem_query(memory, &attr) == UCS_OK);
    CHECK(attr.address == nullptr);
    CHECK(ucp_mem_unmap(context, memory) == UCS_OK);
}

TEST_CASE("A bad mapping, or a second unmapping, is refused with its cause") {
    const Context context;
    ucp_mem_h memory = nullptr;
    const auto refused = [&](const ucp_mem_map_params_t& params, const std::string& word) {
        ucs_status_t status = UCS_OK;
        const std::string text =
            stderr_of([&] { status = ucp_mem_map(context, &params, &memory); });
        return status < 0 && is_one_message(text, {word});
    };
    char byte = 0;
    CHECK(refused({}, "length"));
    CHECK(refused(mapping_of(nullptr, 8, 0), "address"));
    CHECK(refused(mapping_of(&byte, SIZE_MAX, 0), "past the end"));
    CHECK(refused(mapping_of(nullptr, 8, UCP_MEM_MAP_ALLOCATE | UCP_MEM_MAP_FIXED), "page"));
    CHECK(refused(mapping_of(nullptr, SIZE_MAX / 4, UCP_MEM_MAP_ALLOCATE), "failed"));

    const auto params = mapping_of(&byte, 1, 0);
    REQUIRE(ucp_mem_map(context, &params, &memory) == UCS_OK);
    REQUIRE(ucp_mem_unmap(context, memory) == UCS_OK);
    CHECK(mentions(stderr_of([&] { expect(ucp_mem_unmap(context, memory) < 0, "an error"); }),
                   "already"));
}

TEST_CASE("Both generations pack the same key, and one wrong bit in it is refused") {
    const Link link;
    const MappedMemory memory(link.context, Owner::library, 4 * KiB);
    std::string packed = memory.pack().substr(8);
    void* newer = nullptr;
    std::size_t size = 0;
    const ucp_memh_pack_params_t params{};
    REQUIRE(ucp_memh_pack(memory.handle(), &params, &newer, &size) == UCS_OK);
    CHECK(std::string(static_cast<char*>(newer), size) == packed);
    ucp_memh_buffer_release(newer, nullptr);

    std::size_t accepted = 0;
    const std::string text = stderr_of([&] {
        for (std::size_t bit = 0; bit < 8 * size; ++bit) {
            std::vector<unsigned char> damaged(packed.begin(), packed.end());
            damaged[bit / 8] ^= 1U << bit % 8;
            ucp_rkey_h key = nullptr;
            accepted += ucp_ep_rkey_unpack(link.endpoint, damaged.data(), &key) == UCS_OK ? 1 : 0;
        }
    });
    CHECK(accepted == 0);
    CHECK(lines_of(text).size() == 8 * size);
}

TEST_CASE("Keys compare equal only if they are the same, and in a consistent order") {
    const Link link;
    const MappedMemory first(link.context, Owner::library, 64);
    const MappedMemory second(link.context, Owner::library, 64);
    const RemoteMemory keys[] = {{link.endpoint, first.pack()},
                                 {link.endpoint, first.pack()},
                                 {link.endpoint, second.pack()}};
    const auto compare = [&](int a, int b) {
        const ucp_rkey_compare_params_t params{};
        int result = 9;
        expect_ok(ucp_rkey_compare(link.sender, keys[a].key, keys[b].key, &params, &result));
        return result;
    };
    CHECK(compare(0, 1) == 0);
    CHECK(compare(0, 2) != 0);
    CHECK(compare(2, 1) == -compare(0, 2));
}

TEST_CASE("ucp_mem_print_info says how memory would be allocated") {
    const Context context;
    CHECK(mentions(printed_by([&](FILE* out) { ucp_mem_print_info("2M,host", context, out); }),
                   "2097152 bytes are allocated as shm"));
}
