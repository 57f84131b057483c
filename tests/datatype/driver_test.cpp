// A process that has not loaded the driver, or loads it late. Only children start CUDA, which
// does not survive a fork.

#include "tests/datatype/gpu.hpp"
#include "tests/protocol/support/output.hpp"
#include "tests/protocol/support/process.hpp"
#include "tests/protocol/support/region.hpp"
#include "tests/support/catch.hpp"
#include "tests/team/member.hpp"
#include "tools/perftest/cuda.hpp"

#include <dlfcn.h>

#include <filesystem>
#include <fstream>

using namespace weft::test;

namespace {

bool passes_in_child(const std::function<void()>& body) {
    return Child([&](const SideChannel& /*parent*/) { body(); }).succeeded();
}

bool is_driver_loaded() {
    return ::dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD) != nullptr;
}

std::uint64_t memory_types_of(const Context& context) {
    ucp_context_attr_t attr{.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};
    expect_ok(ucp_context_query(context, &attr));
    return attr.memory_types;
}

/// It lasts as long as the context.
void* allocate_on_device(const Context& context, std::size_t size) {
    const ucp_mem_map_params_t params{.field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                    UCP_MEM_MAP_PARAM_FIELD_FLAGS |
                                                    UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
                                      .length = size,
                                      .flags = UCP_MEM_MAP_ALLOCATE,
                                      .memory_type = UCS_MEMORY_TYPE_CUDA};
    ucp_mem_h handle = nullptr;
    ucp_mem_attr_t attr{.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    expect_ok(ucp_mem_map(context, &params, &handle));
    expect_ok(ucp_mem_query(handle, &attr));
    return attr.address;
}

const ucp_request_param_t on_gpu{.op_attr_mask = UCP_OP_ATTR_FIELD_MEMORY_TYPE,
                                 .memory_type = UCS_MEMORY_TYPE_CUDA};

/// Passes a message into device memory and out again.
void pass_through(const Link& link, void* device, const ucp_request_param_t& param) {
    const Buffer out = Buffer::pattern(100, 1);
    const Buffer in = Buffer::blank(100);
    expect_ok(link.finish(send(link.endpoint, out, 1)));
    expect_ok(link.finish(ucp_tag_recv_nbx(link.receiver, device, 100, 1, exact, &param)));
    expect_ok(link.finish(ucp_tag_send_nbx(link.endpoint, device, 100, 2, &param)));
    expect_ok(link.finish(receive(link.receiver, in, 2)));
    expect(in.holds(1), "the bytes to come back");
}

} // namespace

TEST_CASE("Without a driver, Weft says why it can't use GPU memory", "[absent]") {
    if (::dlopen("libcuda.so.1", RTLD_LAZY) != nullptr) {
        WARN("skipped: this host has a CUDA driver");
        return;
    }
    const Link link;
    REQUIRE(link.works());
    CHECK(memory_types_of(link.context) == UCS_BIT(UCS_MEMORY_TYPE_HOST));
    const std::string text = stderr_of([&] {
        CHECK(link.finish(ucp_tag_send_nbx(link.endpoint, "", 1, 1, &on_gpu)) ==
              UCS_ERR_UNSUPPORTED);
    });
    CHECK(is_one_message(text, {"has not loaded the CUDA driver"}));
    CHECK(is_one_message(stderr_of([&] { CHECK_THROWS(allocate_on_device(link.context, 8)); }),
                         {"has not loaded the CUDA driver"}));
    CHECK_FALSE(is_driver_loaded());
}

TEST_CASE("CUDA may start after the last call that sets anything up") {
    CHECK(passes_in_child([] {
        const Link link;
        expect(link.works(), "host memory to pass before CUDA has started");
        int count = 0;
        expect(weft::perftest::cuda::count_devices.attempt(&count) == weft::cuda::not_initialized,
               "that Weft has not started CUDA");
        const gpu::Allocation device(100);
        pass_through(link, device.address(), {});
    }));
}

TEST_CASE("CUDA memory is reported before the program has loaded the driver, as Open MPI 4 needs") {
    CHECK(passes_in_child([] {
        expect(memory_types_of(Link().context) & UCS_BIT(UCS_MEMORY_TYPE_CUDA),
               "CUDA to be listed");
    }));
}

TEST_CASE("Without detection, no driver is loaded") {
    CHECK(passes_in_child([] {
        const Link link(Variant{"", {{"MEMTYPE_DETECT", "n"}}});
        expect(!is_driver_loaded(), "no driver");
    }));
}

TEST_CASE("A driver that the program loads from a place of its own is found", "[absent]") {
    if (::dlopen("libcuda.so.1", RTLD_LAZY) != nullptr) {
        WARN("skipped: this host has a CUDA driver");
        return;
    }
    CHECK(passes_in_child([] {
        const Link link;
        gpu::load();
        pass_through(link, allocate_on_device(link.context, 100), {});
        expect(memory_types_of(link.context) & UCS_BIT(UCS_MEMORY_TYPE_CUDA), "CUDA to be listed");
    }));
}

TEST_CASE("Without detection, a request's memory type is all that counts") {
    CHECK(passes_in_child([] {
        gpu::load();
        const Link link(Variant{"", {{"MEMTYPE_DETECT", "n"}}});
        void* device = allocate_on_device(link.context, 100);
        pass_through(link, device, on_gpu);

        const Operation waiting = receive(link.receiver, {device, 100}, 3);
        ucp_request_attr_t attr{.field_mask = UCP_REQUEST_ATTR_FIELD_MEM_TYPE};
        expect_ok(ucp_request_query(waiting.request(), &attr));
        expect(attr.mem_type == UCS_MEMORY_TYPE_HOST, "no look-up");
        waiting.cancel();
    }));
}

TEST_CASE("A profile has the staging, and is written at exit without ucp_cleanup") {
    const std::string path =
        std::filesystem::temp_directory_path() / ("weft-profile-" + std::to_string(::getpid()));
    CHECK(passes_in_child([&] {
        gpu::load();
        static const Link& link = *new Link(Variant{"", {{"PROFILE", path}}});
        pass_through(link, allocate_on_device(link.context, 100), {});
        std::exit(0);
    }));
    std::string text;
    std::getline(std::ifstream(path), text, '\0');
    std::filesystem::remove(path);
    for (const std::string step : {"copy to the device", "copy from the device"})
        CHECK(mentions(text,
                       R"({"step":")" + step + R"(","category":"staging","count":1,"bytes":100,)"));
    CHECK(mentions(text, "wait for the device"));
}

TEST_CASE("A collective takes device memory from some ranks and host memory from others") {
    const auto as_member = [](weft_member_t id) {
        gpu::load();
        const std::string table = table_of(9900 + ::getppid() % 40 * 2, {0, 1});
        const Team team({.table = table.c_str(), .id = id});
        const Context context;
        const int self = static_cast<int>(id);
        std::array values{self + 1, self + 10, self + 100, self + 1000};
        void* place = id == 0 ? allocate_on_device(context, sizeof values) : values.data();
        const auto copy = [&](void* to, const void* from) {
            weft_how_t how{WEFT_COUNTED};
            expect_ok(weft_team_receive(team, id, to, sizeof values, nullptr, &how));
            expect_ok(weft_team_send(team, id, from, sizeof values, nullptr));
            expect_ok(weft_team_wait_counted(team));
        };
        copy(place, std::array(values).data());
        expect_ok(weft_team_alltoall(team, place, WEFT_IN_PLACE, sizeof values / 2, nullptr));
        expect_ok(weft_team_allreduce(team, place, WEFT_IN_PLACE, 4, WEFT_TYPE_INT32, WEFT_OP_SUM,
                                      nullptr));
        std::array<int, 4> sums{};
        copy(sums.data(), place);
        expect(sums == std::array{101, 1010, 103, 1012}, "the sums of the exchanged blocks");
    };
    Child other([&](const SideChannel& /*parent*/) { as_member(1); });
    CHECK(passes_in_child([&] { as_member(0); }));
    CHECK(other.succeeded());
}
