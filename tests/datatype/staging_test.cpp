// What Weft asks of the CUDA driver, and what it does when that fails. These cases need the
// stand-in.

#include "tests/datatype/exposed.hpp"
#include "tests/datatype/gpu.hpp"
#include "tests/protocol/support/output.hpp"
#include "tests/protocol/support/process.hpp"
#include "tests/support/catch.hpp"

#include <sys/resource.h>

#include <csignal>

using namespace weft::test;

namespace {

const stand_in::Hooks& hooks() {
    expect(gpu::stand_in() != nullptr, "the stand-in driver");
    return *gpu::stand_in();
}

/// Has copies fail while it lives.
struct FailingCopies {
    explicit FailingCopies(long successes) { driver.fail_copies_after(successes); }
    ~FailingCopies() { driver.fail_copies_after(-1); }

    const stand_in::Hooks& driver = hooks();
};

} // namespace

TEST_CASE("The test memory type faults when the CPU touches it") {
    const Storage storage(Place::device, 8);
    Child child([&](const SideChannel& parent) {
        const rlimit no_core{};
        ::setrlimit(RLIMIT_CORE, &no_core);
        std::signal(SIGSEGV, SIG_DFL);
        parent.tell();
        static_cast<void>(*static_cast<volatile unsigned char*>(storage.address()));
    });
    child.hear();
    CHECK_FALSE(child.succeeded());
}

TEST_CASE("Staging is pipelined, and its buffers are pooled and freed") {
    const Storage device(Place::device, 8 * MiB);
    const Storage host(Place::host, 8 * MiB);
    {
        const Link link;
        std::vector<Storage> idle(100, Storage(Place::device, 8));
        Operations waiting;
        for (const Storage& storage : idle)
            waiting.push_back(receive(link.receiver, all_of(storage), 2));
        for (const auto& [from, to] : {std::pair(device, host), std::pair(host, device)}) {
            hooks().counts();
            const Operation sending = send(link.endpoint, all_of(from), 1);
            expect_ok(link.finish(receive(link.receiver, all_of(to), 1)));
            expect_ok(link.finish(sending));
            const stand_in::Counts counts = hooks().counts();
            CHECK(counts.busy_streams == 2);
            CHECK(counts.host_buffers == 2);
        }
        for (const Operation& operation : waiting)
            operation.cancel();
    }
    CHECK(hooks().counts().host_buffers == 0);
    CHECK(hooks().counts().contexts == 1);
}

TEST_CASE("The rows of a strided buffer go to the driver together") {
    const Link link;
    const Storage device(Place::device, 16 * KiB);
    const Storage host(Place::host, 8 * KiB);
    const long before = hooks().counts().copies;
    expect_ok(link.finish(send(link.endpoint, {device.address(), KiB, Strided(8, {{1, 16}})}, 1)));
    expect_ok(link.finish(receive(link.receiver, all_of(host), 1)));
    CHECK(hooks().counts().copies == before + 1);
}

TEST_CASE("A copy that fails ends its operation with one message, and the next one works") {
    FOR_EACH_OF(remote(transports()));
    const Link link(variant);
    const auto [size, successes] = GENERATE(std::pair(8UL, 0), std::pair(600 * KiB, 2));
    const Storage device(Place::device, size);
    const Storage host(Place::host, size);
    const auto check_failure = [&,
                                successes = successes](const std::function<ucs_status_t()>& run) {
        const FailingCopies failing(successes);
        const std::string text = stderr_of([&] { CHECK(UCS_STATUS_IS_ERR(run())); });
        CAPTURE(text);
        CHECK(mentions(lines_of(text).at(0), "copying between the host and a GPU failed"));
    };
    check_failure([&] {
        const Operation receiving = receive(link.receiver, all_of(host), 1);
        const ucs_status_t status = link.finish(send(link.endpoint, all_of(device), 1));
        CHECK(UCS_STATUS_IS_ERR(link.finish(receiving)));
        return status;
    });
    check_failure([&] {
        const Operation sending = send(link.endpoint, all_of(host), 1);
        const ucs_status_t status = link.finish(receive(link.receiver, all_of(device), 1));
        link.finish(sending);
        return status;
    });
    const Exposed exposed(link, device);
    check_failure([&] { return link.finish(exposed.get(all_of(host), all_of(device))); });
    if (size == 8)
        check_failure([&] { return exposed.put_and_flush(all_of(host), all_of(device)); });
    CHECK(link.finish(exposed.get(all_of(host), all_of(device))) == UCS_OK);
    CHECK(link.works());
}

TEST_CASE("A worker may go while it stages") {
    const Storage out(Place::device, 8 * MiB);
    const Storage in(Place::device, 8 * MiB);
    stderr_of([&] {
        Link link;
        const Operation sending = send(link.endpoint, all_of(out), 1);
        const Operation receiving = receive(link.receiver, all_of(in), 1);
        link.until([] { return hooks().counts().host_buffers >= 4; });
        link.receiver.destroy();
        CHECK(receiving.status() == UCS_ERR_CANCELED);
        CHECK(UCS_STATUS_IS_ERR(link.finish(sending)));
    });
    CHECK(hooks().counts().host_buffers == 0);
}

TEST_CASE("What a request calls host memory is not looked up") {
    const Link link;
    const Storage bytes(Place::host, 100);
    const long before = hooks().counts().lookups;
    CHECK(pass_as(link, bytes, UCS_MEMORY_TYPE_HOST, bytes) == UCS_OK);
    CHECK(hooks().counts().lookups == before);
}

TEST_CASE("A driver that has failed refuses device memory, and lets host memory pass") {
    const Link link;
    const Storage device(Place::device, 100);
    const Storage host(Place::host, 100);
    hooks().fail_lookups(true);
    const std::string text = stderr_of(
        [&] { CHECK(UCS_STATUS_IS_ERR(pass_as(link, device, UCS_MEMORY_TYPE_CUDA, host))); });
    CHECK(pass_as(link, host, UCS_MEMORY_TYPE_UNKNOWN, host) == UCS_OK);
    hooks().fail_lookups(false);
    CHECK(is_one_message(text, {"no kernel has failed"}));
}

TEST_CASE("Device memory from ucp_mem_map is freed with its mapping, and may run out") {
    const Link link;
    const ucs_memory_type_t type = GENERATE(UCS_MEMORY_TYPE_CUDA, UCS_MEMORY_TYPE_CUDA_MANAGED);
    const long before = hooks().counts().allocations;
    {
        const Exposed exposed(link, Exposed::allocation(1000, type));
        CHECK(hooks().counts().allocations == before + 1);
    }
    CHECK(hooks().counts().allocations == before);

    const ucp_mem_map_params_t too_much = Exposed::allocation(std::size_t{1} << 40, type);
    ucp_mem_h handle = nullptr;
    const std::string text = stderr_of(
        [&] { CHECK(ucp_mem_map(link.context, &too_much, &handle) == UCS_ERR_NO_MEMORY); });
    CHECK(is_one_message(text, {"GPU memory", "out of memory"}));
}
