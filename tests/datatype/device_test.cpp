// Device memory, on the stand-in driver or a real one.

#include "tests/datatype/exposed.hpp"
#include "tests/datatype/gpu.hpp"
#include "tests/protocol/support/output.hpp"
#include "tests/support/catch.hpp"

using namespace weft::test;

namespace {

constexpr std::array all_kinds{gpu::Kind::plain, gpu::Kind::managed, gpu::Kind::pooled,
                               gpu::Kind::mapped};

void pass(const Link& link, const View& from, const View& to) {
    const Operation sending = send(link.endpoint, from, 1);
    expect_ok(link.finish(receive(link.receiver, to, 1)));
    expect_ok(link.finish(sending));
}

Message read_device(const void* address, std::size_t size) {
    Message bytes(size);
    gpu::copy(bytes.data(), address, size);
    return bytes;
}

} // namespace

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

TEST_CASE("The older calls find device memory too") {
    const Link link;
    const Storage out(Place::device, 8);
    const Storage in(Place::device, 8);
    const Storage target(Place::device, 8);
    const Exposed exposed(link, target);
    const auto address = reinterpret_cast<std::uintptr_t>(target.address());
    out.fill(7);
    expect_ok(link.finish(ucp_tag_send_nb(link.endpoint, out.address(), 8, byte_type, 1, nullptr)));
    expect_ok(
        link.finish(ucp_tag_recv_nb(link.receiver, in.address(), 8, byte_type, 1, exact, nullptr)));
    expect_ok(
        link.finish(ucp_put_nb(link.endpoint, in.address(), 8, address, exposed.key, nullptr)));
    expect_ok(link.finish(flush(link.endpoint)));
    CHECK(target.read() == out.read());

    const Link alone(Variant{"self", {}, true});
    const Storage word(Place::host, 8);
    const Exposed own(alone, word);
    expect_ok(ucp_atomic_cswap64(alone.endpoint, 0, 9,
                                 reinterpret_cast<std::uintptr_t>(word.address()), own.key,
                                 reinterpret_cast<std::uint64_t*>(in.address())));
    CHECK((word.read()[0] == 9 && in.read()[0] == 0));
}

TEST_CASE("An IOV list may mix host and device memory") {
    const Link link;
    std::string host = "host ";
    const Storage device(Place::device, 6);
    device.write({'d', 'e', 'v', 'i', 'c', 'e'});
    std::array<ucp_dt_iov_t, 3> list{{{host.data(), 5}, {nullptr, 0}, {device.address(), 6}}};
    std::string in(11, ' ');
    expect_ok(link.finish(send(link.endpoint, {list.data(), list.size(), ucp_dt_make_iov()}, 1)));
    expect_ok(link.finish(receive(link.receiver, {in.data(), in.size()}, 1)));
    CHECK(in == "host device");
}

TEST_CASE("An atomic's word, operand and result may all be in device memory") {
    FOR_EACH_OF(transports());
    const Link link(variant);
    const std::size_t size = GENERATE(4, 8);
    const Storage words(Place::device, 24);
    const Exposed exposed(link, words);
    const auto apply = [&](ucp_atomic_op_t opcode, unsigned char operand, unsigned char given) {
        words.write({operand}, 8);
        words.write({given}, 16);
        const ucp_request_param_t param{.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE |
                                                        UCP_OP_ATTR_FIELD_REPLY_BUFFER,
                                        .datatype = ucp_dt_make_contig(size),
                                        .reply_buffer = words.address() + 16};
        expect_ok(link.finish(ucp_atomic_op_nbx(link.endpoint, opcode, words.address() + 8, 1,
                                                reinterpret_cast<std::uintptr_t>(words.address()),
                                                exposed.key, &param)));
        return std::pair<int, int>(words.read()[16], words.read()[0]);
    };
    CHECK(apply(UCP_ATOMIC_OP_ADD, 5, 99) == std::pair(0, 5));
    CHECK(apply(UCP_ATOMIC_OP_CSWAP, 4, 9) == std::pair(5, 5));
    CHECK(apply(UCP_ATOMIC_OP_CSWAP, 5, 9) == std::pair(5, 9));
}

TEST_CASE("A request's memory type is honoured") {
    const Link link;
    const Storage out(Place::device, 100);
    const Storage in(Place::host, 100);
    out.fill(7);
    SECTION("device memory is staged, and so is what any version calls unknown") {
        const auto type = static_cast<ucs_memory_type_t>(GENERATE(1, 2, 5, 6, 9, 10));
        CHECK(pass_as(link, out, type, in) == UCS_OK);
        CHECK(in.read() == out.read());
    }
    SECTION("another maker's is refused") {
        const std::string text = stderr_of(
            [&] { CHECK(pass_as(link, out, UCS_MEMORY_TYPE_ROCM, in) == UCS_ERR_UNSUPPORTED); });
        CHECK(is_one_message(text, {"not supported", "host or CUDA"}));
    }
}

TEST_CASE("A send may come right after a kernel, and a kernel right after a receive") {
    FOR_EACH_OF(transports());
    const Link link(variant);
    const gpu::Kind kind = GENERATE(from_range(all_kinds));
    const std::uint32_t size = GENERATE(8U, 600U << 10);
    CAPTURE(kind, size);
    const gpu::Allocation out(size, kind);
    const gpu::Allocation in(size, kind);
    gpu::copy(out.address(), Message(size, 1).data(), size);
    for (const int round : {1, 2, 3}) {
        gpu::launch_add(out.address(), size, 10);
        gpu::synchronize();
        pass(link, {out.address(), size}, {in.address(), size});
        gpu::launch_add(in.address(), size, 100);
        CHECK(std::ranges::count(read_device(in.address(), size), 101 + 10 * round) == size);
    }
}

TEST_CASE("A transfer follows a synchronous copy that returned before the device had the bytes") {
    gpu::reset(); // An earlier transfer may have made all copies of the context synchronous.
    const Link link;
    const gpu::Kind kind = GENERATE(from_range(all_kinds));
    CAPTURE(kind);
    const std::array device{gpu::Allocation(4, kind), gpu::Allocation(4, kind)};
    std::array<ucp_dt_iov_t, 2> list{{{device[0].address(), 4}, {device[1].address(), 4}}};
    const View pieces{list.data(), list.size(), ucp_dt_make_iov()};
    const auto upload = [&](const std::string& text) {
        gpu::copy(device[0].address(), text.data(), 4);
        gpu::copy(device[1].address(), text.data() + 4, 4);
    };
    std::string in(8, ' ');
    SECTION("a send reads the copy's bytes") {
        const bool whole_list = GENERATE(false, true);
        for (const std::string text : {"abcdefgh", "ijklmnop"}) {
            upload(text);
            pass(link, whole_list ? pieces : View{device[0].address(), 4}, {in.data(), 8});
            CHECK(in == (whole_list ? text : text.substr(0, 4) + "    "));
        }
    }
    SECTION("a receive's bytes are not overwritten") {
        std::string out = "received";
        upload("outdated");
        pass(link, {out.data(), 8}, pieces);
        gpu::synchronize();
        pass(link, pieces, {in.data(), 8});
        CHECK(in == out);
    }
}

TEST_CASE("A buffer may be freed, and another allocated at its address") {
    FOR_EACH_OF(transports());
    if (gpu::stand_in() != nullptr)
        gpu::reset(); // As above. It takes a real GPU too long to do for each variant.
    const Link link(variant);
    const gpu::Kind kind = GENERATE(from_range(all_kinds));
    const std::size_t size = GENERATE(8UL, 600 * KiB);
    CAPTURE(kind, size);
    gpu::Allocation device(size, kind);
    const unsigned char* first_address = device.address();
    const Storage host(Place::host, size);
    for (const unsigned char value : {1, 2, 3}) {
        gpu::copy(device.address(), Message(size, value).data(), size);
        pass(link, {device.address(), size}, all_of(host));
        CHECK(std::ranges::count(host.read(), value) == static_cast<std::ptrdiff_t>(size));
        host.fill(value + 100);
        pass(link, all_of(host), {device.address(), size});
        CHECK((read_device(device.address(), size) == host.read()));
        device.renew();
    }
    CHECK((device.address() == first_address || kind != gpu::Kind::mapped));
}

TEST_CASE("Messages move while a kernel on the default stream waits for them") {
    const Link link;
    const Storage out(Place::device, 600 * KiB);
    const Storage in(Place::device, 600 * KiB);
    const gpu::Allocation awaited(2, GENERATE(gpu::Kind::plain, gpu::Kind::mapped));
    out.fill(7);
    gpu::copy(awaited.address(), Message(2, 0).data(), 2);
    gpu::synchronize();
    gpu::launch_wait(awaited.address());
    pass(link, all_of(out), all_of(in));
    pass(link, {out.address(), 1}, {awaited.address(), 1});
    CHECK(read_device(awaited.address(), 2) == Message{7, 7});
    CHECK((in.read() == out.read()));
}

TEST_CASE("ucp_mem_map allocates device memory, and gives no pointer to it") {
    const Link link(GENERATE(Variant{}, Variant{"self", {}, true}));
    const ucs_memory_type_t type = GENERATE(UCS_MEMORY_TYPE_CUDA, UCS_MEMORY_TYPE_CUDA_MANAGED);
    const Exposed exposed(link, Exposed::allocation(1000, type));
    void* address = exposed.attributes.address;
    CHECK(exposed.attributes.mem_type == type);
    void* pointer = nullptr;
    CHECK(ucp_rkey_ptr(exposed.key, reinterpret_cast<std::uintptr_t>(address), &pointer) ==
          UCS_ERR_UNREACHABLE);
    Message out{1, 2, 3, 4, 5};
    REQUIRE(exposed.put_and_flush({out.data(), 5}, {address, 5}) == UCS_OK);
    CHECK(read_device(address, 5) == out);
}

TEST_CASE("A program may reset its device between transfers, and before ucp_cleanup") {
    {
        const Link link;
        for (const unsigned char value : {1, 2}) {
            {
                const Storage out(Place::device, 8);
                const Storage in(Place::host, 8);
                out.fill(value);
                pass(link, all_of(out), all_of(in));
                CHECK(in.read()[7] == value);
            }
            gpu::reset();
        }
    }
    if (const stand_in::Hooks* hooks = gpu::stand_in())
        CHECK(hooks->counts().contexts == 1);
}
