#include "tests/datatype/exposed.hpp"
#include "tests/datatype/stand_in_driver.hpp"
#include "tests/protocol/support/output.hpp"
#include "tests/protocol/support/process.hpp"
#include "tests/support/catch.hpp"

#include <sys/resource.h>

#include <csignal>
#include <cstring>

using namespace weft::test;

namespace {

View all_of(const Storage& storage) {
    return {storage.address(), storage.bytes().size()};
}

ucp_request_param_t in_memory(ucs_memory_type_t type) {
    return {.op_attr_mask = UCP_OP_ATTR_FIELD_MEMORY_TYPE, .memory_type = type};
}

/// Has copies fail while it lives.
struct FailingCopies {
    explicit FailingCopies(long successes) { stand_in::fail_copies_after(successes); }
    ~FailingCopies() { stand_in::fail_copies_after(-1); }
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

TEST_CASE("Queries report the memory types") {
    const Link link;
    ucp_context_attr_t attr{.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};
    REQUIRE(ucp_context_query(link.context, &attr) == UCS_OK);
    CHECK(attr.memory_types == (UCS_BIT(UCS_MEMORY_TYPE_HOST) | UCS_BIT(UCS_MEMORY_TYPE_CUDA) |
                                UCS_BIT(UCS_MEMORY_TYPE_CUDA_MANAGED)));
    const Storage device(Place::device, 100);
    CHECK(Exposed(link, device).attributes.mem_type == UCS_MEMORY_TYPE_CUDA);
    CHECK(Exposed(link, Storage(Place::host, 100)).attributes.mem_type == UCS_MEMORY_TYPE_HOST);

    const Operation waiting = receive(link.receiver, all_of(device), 1);
    ucp_request_attr_t request{.field_mask = UCP_REQUEST_ATTR_FIELD_MEM_TYPE};
    REQUIRE(ucp_request_query(waiting.request(), &request) == UCS_OK);
    CHECK(request.mem_type == UCS_MEMORY_TYPE_CUDA);
    waiting.cancel();
}

TEST_CASE("A request's memory type is honoured") {
    const Link link;
    const Storage out(Place::device, 100);
    const Storage in(Place::host, 100);
    std::ranges::fill(out.bytes(), 7);
    const auto pass = [&](const Storage& from, ucs_memory_type_t type) {
        const ucp_request_param_t sending = in_memory(type);
        const ucp_request_param_t receiving = in_memory(UCS_MEMORY_TYPE_HOST);
        const ucs_status_t status =
            link.finish(ucp_tag_send_nbx(link.endpoint, from.address(), 100, 1, &sending));
        return status != UCS_OK ? status
                                : link.finish(ucp_tag_recv_nbx(link.receiver, in.address(), 100, 1,
                                                               exact, &receiving));
    };
    SECTION("host memory is not looked up") {
        const long before = stand_in::counts().lookups;
        CHECK(pass(Storage(Place::host, 100), UCS_MEMORY_TYPE_HOST) == UCS_OK);
        CHECK(stand_in::counts().lookups == before);
    }
    SECTION("device memory is staged, and so is what any version calls unknown") {
        CHECK(pass(out, static_cast<ucs_memory_type_t>(GENERATE(1, 2, 5, 6, 9, 10))) == UCS_OK);
        CHECK(std::ranges::equal(in.bytes(), out.bytes()));
    }
    SECTION("a driver that has failed refuses device memory, and lets host memory pass") {
        stand_in::fail_lookups(true);
        const std::string text =
            stderr_of([&] { CHECK(UCS_STATUS_IS_ERR(pass(out, UCS_MEMORY_TYPE_CUDA))); });
        CHECK(pass(Storage(Place::host, 100), UCS_MEMORY_TYPE_UNKNOWN) == UCS_OK);
        stand_in::fail_lookups(false);
        CHECK(is_one_message(text, {"no kernel has failed"}));
    }
    SECTION("another maker's is refused") {
        const std::string text =
            stderr_of([&] { CHECK(pass(out, UCS_MEMORY_TYPE_ROCM) == UCS_ERR_UNSUPPORTED); });
        CHECK(is_one_message(text, {"not supported", "host or CUDA"}));
    }
}

TEST_CASE("The older calls find device memory too") {
    const Link link;
    const Storage out(Place::device, 8);
    const Storage in(Place::device, 8);
    const Storage target(Place::device, 8);
    const Exposed exposed(link, target);
    const auto address = reinterpret_cast<std::uintptr_t>(target.address());
    std::ranges::fill(out.bytes(), 7);
    expect_ok(link.finish(ucp_tag_send_nb(link.endpoint, out.address(), 8, byte_type, 1, nullptr)));
    expect_ok(
        link.finish(ucp_tag_recv_nb(link.receiver, in.address(), 8, byte_type, 1, exact, nullptr)));
    expect_ok(
        link.finish(ucp_put_nb(link.endpoint, in.address(), 8, address, exposed.key, nullptr)));
    expect_ok(link.finish(flush(link.endpoint)));
    CHECK(std::ranges::equal(target.bytes(), out.bytes()));

    const Link alone(Variant{"self", {}, true});
    const Storage word(Place::host, 8);
    const Exposed own(alone, word);
    expect_ok(ucp_atomic_cswap64(alone.endpoint, 0, 9,
                                 reinterpret_cast<std::uintptr_t>(word.address()), own.key,
                                 reinterpret_cast<std::uint64_t*>(in.address())));
    CHECK((word.bytes()[0] == 9 && in.bytes()[0] == 0));
}

TEST_CASE("An IOV list may mix host and device memory") {
    const Link link;
    std::string host = "host ";
    const Storage device(Place::device, 6);
    std::memcpy(device.bytes().data(), "device", 6);
    std::array<ucp_dt_iov_t, 3> list{{{host.data(), 5}, {nullptr, 0}, {device.address(), 6}}};
    std::string in(11, ' ');
    expect_ok(link.finish(send(link.endpoint, {list.data(), list.size(), ucp_dt_make_iov()}, 1)));
    expect_ok(link.finish(receive(link.receiver, {in.data(), in.size()}, 1)));
    CHECK(in == "host device");
}

TEST_CASE("A transfer follows a synchronous copy that returned before the device had the bytes") {
    const Link link;
    const bool mapped = GENERATE(false, true);
    const auto allocate = [&] {
        return std::shared_ptr<void>(mapped ? stand_in::allocate_mapped(4) : stand_in::allocate(4),
                                     stand_in::free);
    };
    const std::array device{allocate(), allocate()};
    std::array<ucp_dt_iov_t, 2> list{{{device[0].get(), 4}, {device[1].get(), 4}}};
    const View pieces{list.data(), list.size(), ucp_dt_make_iov()};
    const auto upload = [&](const std::string& text) {
        stand_in::copy_to_device(device[0].get(), text.data(), 4);
        stand_in::copy_to_device(device[1].get(), text.data() + 4, 4);
    };
    const auto pass = [&](const View& from, const View& to) {
        expect_ok(link.finish(send(link.endpoint, from, 1)));
        expect_ok(link.finish(receive(link.receiver, to, 1)));
    };
    std::string in(8, ' ');
    SECTION("a send reads the copy's bytes") {
        const bool whole_list = GENERATE(false, true);
        for (const std::string text : {"abcdefgh", "ijklmnop"}) {
            upload(text);
            pass(whole_list ? pieces : View{device[0].get(), 4}, {in.data(), 8});
            CHECK(in == (whole_list ? text : text.substr(0, 4) + "    "));
        }
    }
    SECTION("a receive's bytes are not overwritten") {
        std::string out = "received";
        upload("outdated");
        pass({out.data(), 8}, pieces);
        stand_in::free(stand_in::allocate(1)); // Freeing waits for the whole device.
        pass(pieces, {in.data(), 8});
        CHECK(in == out);
    }
}

TEST_CASE("Messages move while a kernel on the default stream waits for them") {
    const Link link;
    const Storage out(Place::device, 600 * KiB);
    const Storage in(Place::device, 600 * KiB);
    const std::shared_ptr<void> mapped(stand_in::allocate_mapped(8), stand_in::free);
    std::ranges::fill(out.bytes(), 7);
    stand_in::run_kernel(true);
    const Operation sending = send(link.endpoint, all_of(out), 1);
    CHECK(link.finish(receive(link.receiver, all_of(in), 1)) == UCS_OK);
    CHECK(link.finish(sending) == UCS_OK);
    CHECK(link.finish(send(link.endpoint, {out.address(), 8}, 1)) == UCS_OK);
    CHECK(link.finish(receive(link.receiver, {mapped.get(), 8}, 1)) == UCS_OK);
    stand_in::run_kernel(false);
    CHECK(std::ranges::equal(in.bytes(), out.bytes()));
    CHECK(*stand_in::back_door(mapped.get()) == 7);
}

TEST_CASE("ucp_mem_map allocates device memory, and gives no pointer to it") {
    const Link link(GENERATE(Variant{}, Variant{"self", {}, true}));
    const ucs_memory_type_t type = GENERATE(UCS_MEMORY_TYPE_CUDA, UCS_MEMORY_TYPE_CUDA_MANAGED);
    const long before = stand_in::counts().allocations;
    {
        const Exposed exposed(link, Exposed::allocation(1000, type));
        void* address = exposed.attributes.address;
        CHECK(exposed.attributes.mem_type == type);
        CHECK(stand_in::counts().allocations == before + 1);
        void* pointer = nullptr;
        CHECK(ucp_rkey_ptr(exposed.key, reinterpret_cast<std::uintptr_t>(address), &pointer) ==
              UCS_ERR_UNREACHABLE);
        std::string out = "bytes";
        REQUIRE(exposed.put_and_flush({out.data(), 5}, {address, 5}) == UCS_OK);
        CHECK(std::memcmp(stand_in::back_door(address), "bytes", 5) == 0);
    }
    CHECK(stand_in::counts().allocations == before);

    const ucp_mem_map_params_t too_much = Exposed::allocation(std::size_t{1} << 40, type);
    ucp_mem_h handle = nullptr;
    const std::string text = stderr_of(
        [&] { CHECK(ucp_mem_map(link.context, &too_much, &handle) == UCS_ERR_NO_MEMORY); });
    CHECK(is_one_message(text, {"GPU memory", "out of memory"}));
}

TEST_CASE("An atomic's word, operand and result may all be in device memory") {
    FOR_EACH_OF(transports());
    const Link link(variant);
    const std::size_t size = GENERATE(4, 8);
    const Storage words(Place::device, 24);
    const Exposed exposed(link, words);
    const auto apply = [&](ucp_atomic_op_t opcode, unsigned char operand, unsigned char given) {
        words.bytes()[8] = operand;
        words.bytes()[16] = given;
        const ucp_request_param_t param{.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE |
                                                        UCP_OP_ATTR_FIELD_REPLY_BUFFER,
                                        .datatype = ucp_dt_make_contig(size),
                                        .reply_buffer = words.address() + 16};
        expect_ok(link.finish(ucp_atomic_op_nbx(link.endpoint, opcode, words.address() + 8, 1,
                                                reinterpret_cast<std::uintptr_t>(words.address()),
                                                exposed.key, &param)));
        return std::pair<int, int>(words.bytes()[16], words.bytes()[0]);
    };
    CHECK(apply(UCP_ATOMIC_OP_ADD, 5, 99) == std::pair(0, 5));
    CHECK(apply(UCP_ATOMIC_OP_CSWAP, 4, 9) == std::pair(5, 5));
    CHECK(apply(UCP_ATOMIC_OP_CSWAP, 5, 9) == std::pair(5, 9));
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
            stand_in::counts();
            const Operation sending = send(link.endpoint, all_of(from), 1);
            expect_ok(link.finish(receive(link.receiver, all_of(to), 1)));
            expect_ok(link.finish(sending));
            const stand_in::Counts counts = stand_in::counts();
            CHECK(counts.busy_streams == 2);
            CHECK(counts.host_buffers == 2);
        }
        for (const Operation& operation : waiting)
            operation.cancel();
    }
    CHECK(stand_in::counts().host_buffers == 0);
    CHECK(stand_in::counts().contexts == 0);
}

TEST_CASE("A program may reset its device between transfers, and before ucp_cleanup") {
    {
        const Link link;
        for (const unsigned char value : {1, 2}) {
            {
                const Storage out(Place::device, 8);
                const Storage in(Place::host, 8);
                std::ranges::fill(out.bytes(), value);
                expect_ok(link.finish(send(link.endpoint, all_of(out), 1)));
                expect_ok(link.finish(receive(link.receiver, all_of(in), 1)));
                CHECK(in.bytes()[7] == value);
            }
            stand_in::reset_device();
        }
    }
    CHECK(stand_in::counts().contexts == 0);
}

TEST_CASE("The rows of a strided buffer go to the driver together") {
    const Link link;
    const Storage device(Place::device, 16 * KiB);
    const Storage host(Place::host, 8 * KiB);
    const long before = stand_in::counts().copies;
    expect_ok(link.finish(send(link.endpoint, {device.address(), KiB, Strided(8, {{1, 16}})}, 1)));
    expect_ok(link.finish(receive(link.receiver, all_of(host), 1)));
    CHECK(stand_in::counts().copies == before + 1);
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
        link.until([] { return stand_in::counts().host_buffers >= 4; });
        link.receiver.destroy();
        CHECK(receiving.status() == UCS_ERR_CANCELED);
        CHECK(UCS_STATUS_IS_ERR(link.finish(sending)));
    });
    CHECK(stand_in::counts().host_buffers == 0);
}
