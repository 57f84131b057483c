// What only the libfabric transport does. These cases need its `tcp;ofi_rxm` provider, so they are
// hidden: tests/ofi/meson.build runs them, and those marked `strict` with strict_provider.cpp.

#include "tests/protocol/support/output.hpp"
#include "tests/protocol/support/process.hpp"
#include "tests/protocol/support/region.hpp"
#include "tests/support/catch.hpp"

#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

using namespace weft::test;
using namespace std::chrono_literals;

namespace {

Variant over_libfabric(const Settings& more = {}) {
    return Variant{"ofi", over_rdma("ofi")}.with({{"OFI_PROVIDER", "tcp;ofi_rxm"}}).with(more);
}

bool has_loaded_libfabric() {
    return ::dlopen("libfabric.so.1", RTLD_NOW | RTLD_NOLOAD) != nullptr;
}

/// Runs `body` in a process that has not loaded libfabric, if this one hasn't.
bool holds_in_child(const std::function<void()>& body) {
    return Child([&](const SideChannel& /*parent*/) { body(); }).succeeded();
}

/// As a container's filter does.
void deny_userfaultfd() {
    sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                           BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_userfaultfd, 0, 1),
                           BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
                           BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    const sock_fprog program{std::size(rules), rules};
    expect(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
               ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0,
           "a filter");
}

std::vector<std::string> variables_in(char** environment) {
    std::vector<std::string> variables;
    while (*environment != nullptr)
        variables.emplace_back(*environment++);
    return variables;
}

} // namespace

// These come first, before this process loads libfabric.

TEST_CASE("Without a device that needs it, libfabric is not loaded", "[.][ofi]") {
    REQUIRE_FALSE(has_loaded_libfabric());
    CHECK(holds_in_child([] {
        expect(Link({"default", {{"NET_DEVICES", "lo"}}}).works(), "messages to arrive");
        expect(!has_loaded_libfabric(), "libfabric to be left alone");
    }));
}

TEST_CASE("libfabric leaves no signal handler, patched function or variable behind", "[.][ofi]") {
    REQUIRE_FALSE(has_loaded_libfabric());
    CHECK(holds_in_child([] {
        const auto traces = [] {
            std::string all(static_cast<const char*>(::dlsym(RTLD_DEFAULT, "munmap")), 16);
            for (int number = 1; number < SIGSYS; ++number) {
                struct sigaction action {};
                ::sigaction(number, nullptr, &action);
                all += std::to_string(reinterpret_cast<std::uintptr_t>(action.sa_handler)) + ' ';
            }
            return all;
        };
        const std::string before = traces();
        const Link link(over_libfabric({{"OFI_PROVIDER", "all"}}));
        expect(link.works() && has_loaded_libfabric(), "libfabric to carry messages");
        expect(traces() == before, "handlers and munmap to be as they were");
        expect(std::getenv("FI_MR_CACHE_MONITOR") == nullptr, "the environment to be as it was");
    }));
}

TEST_CASE("Starting libfabric leaves the environment to the threads that read it", "[.][ofi]") {
    REQUIRE_FALSE(has_loaded_libfabric());
    const bool one_more = GENERATE(false, true);
    CHECK(holds_in_child([&] {
        // At one of these two lengths, a further `setenv` would move the array and free it.
        ::setenv("FI_PSM2_CONN_TIMEOUT", "7", 1);
        if (one_more)
            ::setenv("FI_PSM3_CONN_TIMEOUT", "7", 1);
        char** const being_read = environ;
        const std::vector<std::string> before = variables_in(being_read);
        expect(Link(over_libfabric()).works(), "messages to arrive");
        expect(variables_in(being_read) == before, "the old array to be untouched");
        expect(variables_in(environ) == before, "the same variables");
    }));
}

TEST_CASE("FI_PROVIDER narrows the choice of provider", "[.][ofi]") {
    REQUIRE_FALSE(has_loaded_libfabric());
    CHECK(holds_in_child([] {
        ::setenv("FI_PROVIDER", "udp", 1);
        const std::string text = stderr_of([] {
            const Link link(over_libfabric({{"OFI_PROVIDER", "all"}, {"PROTO_INFO", "y"}}));
            expect(link.works(), "messages to arrive");
        });
        expect(mentions(text, "provider lo udp;ofi_rxd"), "the provider that was asked for");
    }));
}

TEST_CASE("A provider may be named in any ordinary way", "[.][ofi]") {
    const std::string typed = GENERATE("tcp;ofi_rxm", "TCP;OFI_RXM", "\"tcp;ofi_rxm\"",
                                       "cxi, tcp;ofi_rxm, udp", "tc*;ofi_rxm");
    const std::string text = stderr_of([&] {
        const Link link(over_libfabric({{"OFI_PROVIDER", typed}, {"PROTO_INFO", "y"}}));
        expect(link.carries(8), "a message to arrive");
    });
    CAPTURE(typed, text);
    CHECK(mentions(text, "provider lo tcp;ofi_rxm"));
    CHECK(traffic_of(text, "ofi/lo").messages != 0);
}

TEST_CASE("A provider or domain that matches nothing gets a list of those there are", "[.][ofi]") {
    const auto [name, listed] = GENERATE(std::pair("OFI_PROVIDER", "udp;ofi_rxd"),
                                         std::pair("OFI_DOMAIN", "lo on tcp;ofi_rxm"));
    const Settings settings = over_libfabric({{name, "nonesuch"}}).settings;
    const std::string text = stderr_of([&] { CHECK_THROWS(Context(settings)); });
    CAPTURE(text);
    CHECK(is_one_message(text, {std::string(name) + "=nonesuch", listed}));
}

TEST_CASE("Workers on different providers are told why they can't meet", "[.][ofi]") {
    const Context first(over_libfabric().settings);
    const Context second(over_libfabric({{"OFI_PROVIDER", "udp"}}).settings);
    const Worker from(first);
    const Worker to(second);
    ucp_ep_h endpoint = nullptr;
    const std::string text = stderr_of(
        [&] { CHECK(try_connect(from, to.address().data(), &endpoint) == UCS_ERR_UNREACHABLE); });
    CAPTURE(text);
    CHECK(is_one_message(text, {"another provider", "WEFT_OFI_PROVIDER"}));
}

TEST_CASE("Short puts are counted if that is allowed, and a flush waits for them", "[.][ofi]") {
    const auto [counters, errors, counted] =
        GENERATE(std::tuple("y", UCP_ERR_HANDLING_MODE_NONE, true),
                 std::tuple("n", UCP_ERR_HANDLING_MODE_NONE, false),
                 std::tuple("y", UCP_ERR_HANDLING_MODE_PEER, false));
    constexpr std::size_t count = 500;
    const Variant variant = over_libfabric({{"OFI_COUNTERS", counters}, {"PROTO_INFO", "y"}});
    const Link::Params params{.errors = errors};
    const std::string text = stderr_of([&] {
        const Link link(variant, params);
        const MappedMemory memory(link.context, Owner::caller, 8 * count);
        const RemoteMemory remote(link.endpoint, memory.pack());
        const Buffer out = Buffer::pattern(8 * count, 1);
        for (std::size_t at = 0; at < out.size(); at += 8)
            expect_ok(link.finish(remote.put({static_cast<char*>(out.data()) + at, 8},
                                             static_cast<std::int64_t>(at))));
        expect_ok(link.finish(flush(link.endpoint)));
        expect(is_pattern(memory.data(), out.size(), 1), "every put to have landed");
    });
    CAPTURE(text);
    CHECK(traffic_of(text, "rma/lo").messages == count);
    CHECK(mentions(text, "counted puts lo 500") == counted);
    CHECK(mentions(text, "counted puts") == counted);
}

TEST_CASE("A peer that dies under reads and writes fails its endpoint, and no other",
          "[.][ofi][strict]") {
    const Settings settings = over_libfabric().settings;
    constexpr std::size_t size = 4 * MiB;
    const auto serve = [&](const SideChannel& parent) {
        const Context context(settings);
        const Worker worker(context);
        const MappedMemory memory(context, Owner::caller, size);
        parent.tell(worker.address());
        parent.tell(memory.pack());
        parent.hear();
    };
    Child doomed(serve);
    const Child survivor(serve);
    const Context context(settings);
    const Worker worker(context);
    const Driver driver{&worker};
    const Endpoint to_doomed(worker, doomed.hear(), UCP_ERR_HANDLING_MODE_PEER);
    const Endpoint to_survivor(worker, survivor.hear(), UCP_ERR_HANDLING_MODE_PEER);
    const RemoteMemory lost(to_doomed, doomed.hear());
    const RemoteMemory kept(to_survivor, survivor.hear());
    const Buffer out = Buffer::pattern(size, 1);
    const Buffer in = Buffer::blank(size);
    REQUIRE(driver.finish(lost.put(out)) == UCS_OK);

    doomed.stop();
    const Operation getting = lost.get(in);
    const Operation putting = lost.put(out);
    const Operation unrelated = kept.put(out);
    doomed.kill();
    stderr_of([&] {
        CHECK(UCS_STATUS_IS_ERR(driver.finish(getting)));
        CHECK(UCS_STATUS_IS_ERR(driver.finish(putting)));
        driver.until([&] { return !to_doomed.errors().empty(); });
    });
    CHECK(driver.finish(unrelated) == UCS_OK);
    CHECK(driver.finish(flush(to_survivor)) == UCS_OK);
    CHECK(driver.finish(kept.get(in)) == UCS_OK);
    CHECK(in.holds(1));
    CHECK(to_doomed.errors().size() == 1);
    CHECK(to_survivor.errors().empty());
}

TEST_CASE("A real fabric's provider gets only the RMA that is safe on it", "[.][strict]") {
    const auto [pose, reads, regions] =
        GENERATE(std::tuple("cxi", true, true), std::tuple("cxi,old", false, false),
                 std::tuple("efa", true, false), std::tuple("efa,old", false, false),
                 std::tuple("opx", false, false));
    const std::string name = pose;
    const std::size_t bytes = (reads ? MiB : 0) + (regions ? 2 * MiB : 0);
    const std::size_t atomics = regions ? 1 : 0;
    CAPTURE(name);
    CHECK(holds_in_child([&] {
        ::setenv("WEFT_TEST_POSE_AS", name.c_str(), 1);
        const std::string text = stderr_of([&] {
            const Link link(over_libfabric({{"OFI_PROVIDER", name.substr(0, 3)},
                                            {"ATOMIC_MODE", "device"},
                                            {"PROTO_INFO", "y"}}));
            expect(link.carries(20'000) && link.carries(MiB), "messages to arrive");
            const MappedMemory memory(link.context, Owner::caller, MiB + 8);
            const RemoteMemory remote(link.endpoint, memory.pack());
            const Buffer out = Buffer::pattern(MiB, 1);
            const Buffer in = Buffer::blank(MiB);
            std::uint64_t before = 1;
            expect_ok(link.finish(remote.put(out)));
            expect_ok(link.finish(flush(link.endpoint)));
            expect_ok(link.finish(remote.get(in)));
            expect_ok(link.finish(remote.atomic(UCP_ATOMIC_OP_ADD, 5, 8, &before, MiB)));
            expect(in.holds(1) && before == 0 && memory.data()[MiB] == 5, "the right bytes");
        });
        expect(traffic_of(text, "rma/lo").bytes == bytes &&
                   traffic_of(text, "atomics/lo").messages == atomics,
               "other traffic than in " + text);
    }));
}

TEST_CASE("opx is refused before it opens, where it would fail", "[.][strict]") {
    const auto [release, denied, fix] =
        GENERATE(std::tuple("15", false, "1.16"), std::tuple("18", true, "userfaultfd"));
    const std::vector<std::string> words{"opx", fix};
    const std::string minor = release;
    const bool denies = denied;
    CHECK(holds_in_child([&] {
        ::setenv("WEFT_TEST_POSE_AS", "opx", 1);
        ::setenv("WEFT_TEST_MINOR_VERSION", minor.c_str(), 1);
        if (denies)
            deny_userfaultfd();
        const std::string text = stderr_of([] {
            try {
                const Context context(over_libfabric({{"OFI_PROVIDER", "opx"}}).settings);
            } catch (const std::exception&) {
                return; // Its message is what counts.
            }
        });
        expect(is_one_message(text, words), "another message than " + text);
    }));
}

TEST_CASE("A mapping can be grown after a part of it was received into", "[.][strict]") {
    const Link link(over_libfabric());
    auto* mapping = static_cast<char*>(
        ::mmap(nullptr, 3 * MiB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    std::memset(mapping, 0, 3 * MiB);
    const Buffer out = Buffer::pattern(MiB, 1);
    const Operation sending = send(link.endpoint, out, 1);
    REQUIRE(link.finish(receive(link.receiver, {mapping + MiB, MiB}, 1)) == UCS_OK);
    REQUIRE(link.finish(sending) == UCS_OK);
    void* grown = ::mremap(mapping, 3 * MiB, 6 * MiB, MREMAP_MAYMOVE);
    REQUIRE(grown != MAP_FAILED);
    CHECK(is_pattern(static_cast<char*>(grown) + MiB, MiB, 1));
    ::munmap(grown, 6 * MiB);
}

TEST_CASE("A peer that computes is not dead, whether or not it may sleep", "[.][ofi]") {
    const Settings settings = over_libfabric({{"OFI_TIMEOUT", "1s"}}).settings;
    ucp_params_t params = context_params();
    params.features &= GENERATE(~std::uint64_t{0}, ~std::uint64_t{UCP_FEATURE_WAKEUP});
    constexpr std::size_t count = 300; // More than it has room for.
    const Buffer out = Buffer::pattern(1000, 1);
    Child peer([&](const SideChannel& parent) {
        const Context context(settings, params);
        const Worker worker(context);
        parent.tell(worker.address());
        parent.hear();
        const Buffer in = Buffer::blank(out.size());
        for (std::size_t i = 0; i < count; ++i)
            expect_ok(Driver{&worker}.finish(receive(worker, in, 0)));
    });
    const Context context(settings);
    const Worker worker(context);
    const Driver driver{&worker};
    const Endpoint endpoint(worker, peer.hear(), UCP_ERR_HANDLING_MODE_PEER);
    Operations sends;
    while (sends.size() < count)
        sends.push_back(send(endpoint, out, 0));
    const auto end = std::chrono::steady_clock::now() + 3s;
    driver.until([&] { return std::chrono::steady_clock::now() >= end; });
    CHECK(endpoint.errors().empty());
    peer.tell();
    CHECK(driver.finish(sends) == UCS_OK);
    CHECK(peer.succeeded());
}
