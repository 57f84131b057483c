// Several adapters between two processes. The cases are hidden, since they need the two test hosts
// or the Soft-RoCE machine.

#include "tests/protocol/support/output.hpp"
#include "tests/protocol/support/process.hpp"
#include "tests/protocol/support/region.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/sandbox.hpp"

#include <fcntl.h>
#include <sched.h>

namespace weft::test {
namespace {

void move_to_east() {
    const char* east = std::getenv("TEST_HOST_EAST");
    expect(east != nullptr, "to run under tests/hosts/two_hosts");
    const int space = ::open(("/proc/" + std::string(east) + "/ns/net").c_str(), O_RDONLY);
    expect(::setns(space, CLONE_NEWNET) == 0, "to enter the other host");
    ::close(space);
}

using HostPart = std::function<void(const SideChannel&)>;

/// Whether both parts succeed. A process finds its topology only once, so neither runs in this one.
bool run_on_two_hosts(const HostPart& on_west, const HostPart& on_east) {
    return Child([&](const SideChannel&) {
               Child east([&](const SideChannel& west) {
                   move_to_east();
                   on_east(west);
               });
               on_west(east);
               expect(east.succeeded(), "the other host's part to succeed");
           })
        .succeeded();
}

constexpr std::size_t striped_size = 4 * MiB + 3;
constexpr std::uint64_t striped_rounds = 4;

/// Checks the data as soon as it sees each round's signal, which lies behind the data. Unless it
/// `polls`, it leaves the rounds to its progress thread.
void serve_striped_rounds(const SideChannel& origin, const Settings& settings, bool polls = true) {
    const Rank rank(origin, settings);
    const MappedMemory memory(rank.context, Owner::caller, striped_size + 1);
    origin.tell(memory.pack());
    const Driver driver = polls ? Driver{&rank.worker} : Driver{};
    const volatile unsigned char& signal = memory.data()[striped_size];
    for (std::uint64_t round = 1; round <= striped_rounds; ++round) {
        driver.until([&] { return signal == round; });
        expect(is_pattern(memory.data(), striped_size, round), "the data before its signal");
        origin.tell();
    }
    driver.until([&] { return origin.has_news(); });
    origin.hear();
    rank.barrier();
}

/// Each round puts, fences, signals, and gets the data back.
void drive_striped_rounds(const SideChannel& target, const Settings& settings, Layout layout) {
    const Rank rank(target, settings);
    const RemoteMemory remote(rank.endpoint, target.hear());
    for (std::uint64_t round = 1; round <= striped_rounds; ++round) {
        const Buffer out = Buffer::pattern(striped_size, round, layout);
        const Buffer in = Buffer::blank(striped_size, layout);
        auto signal = static_cast<unsigned char>(round);
        const Operation put = remote.put(out);
        ucp_worker_fence(rank.worker);
        const Operation signalling = remote.put(View{&signal, 1}, striped_size);
        const Operation get = remote.get(in);
        expect(rank.finish(flush(rank.endpoint)) == UCS_OK, "the flush to succeed");
        expect(put.status() == UCS_OK && get.status() == UCS_OK, "both to end before the flush");
        expect(in.holds(round), "to get what was put");
        target.hear();
    }
    target.tell();
    rank.barrier();
}

} // namespace

TEST_CASE("Large puts and gets are striped over two TCP rails", "[.][rails_between_hosts]") {
    const Layout layout = GENERATE(Layout::contiguous, Layout::iov);
    const bool polls = GENERATE(true, false);
    CAPTURE(layout, polls);
    const Settings settings{{"TLS", "tcp"}, {"NET_DEVICES", "rail*"}, {"PROTO_INFO", "y"}};
    const auto uses_both_rails = [](const std::function<void()>& job) {
        const std::string text = stderr_of(job);
        for (const char* rail : {"tcp/rail0", "tcp/rail1"})
            expect(traffic_of(text, rail).bytes > striped_rounds * striped_size / 4,
                   "each rail to carry a share: " + text);
    };
    CHECK(run_on_two_hosts(
        [&](const SideChannel& target) {
            uses_both_rails([&] { drive_striped_rounds(target, settings, layout); });
        },
        [&](const SideChannel& origin) {
            uses_both_rails([&] { serve_striped_rounds(origin, settings, polls); });
        }));
}

TEST_CASE("Large puts and gets are striped over two RDMA devices", "[.][rdma]") {
    const Settings settings = Variant{"rc", over_rdma("rc")}
                                  .with({{"NET_DEVICES", "rxe*"}, {"PROTO_INFO", "y"}})
                                  .settings;
    Child target([&](const SideChannel& origin) {
        stderr_of([&] { serve_striped_rounds(origin, settings); });
    });
    const std::string text =
        stderr_of([&] { drive_striped_rounds(target, settings, Layout::contiguous); });
    CAPTURE(text);
    const std::size_t first = traffic_of(text, "rdma/rxe0:1").bytes;
    const std::size_t second = traffic_of(text, "rdma/rxe1:1").bytes;
    CHECK(first + second == striped_rounds * (2 * striped_size + 1));
    CHECK(std::min(first, second) > (first + second) / 4);
    CHECK(target.succeeded());
}

TEST_CASE("Large puts and gets are striped over two libfabric domains",
          "[.][domains_between_hosts]") {
    const Settings settings{{"TLS", "ofi"},
                            {"OFI_PROVIDER", "tcp;ofi_rxm"},
                            {"NET_DEVICES", "rail*"},
                            {"PROTO_INFO", "y"}};
    CHECK(run_on_two_hosts(
        [&](const SideChannel& target) {
            const std::string text =
                stderr_of([&] { drive_striped_rounds(target, settings, Layout::contiguous); });
            for (const char* rail : {"rma/rail0", "rma/rail1"})
                expect(traffic_of(text, rail).bytes >= striped_size,
                       "each rail to carry a share: " + text);
        },
        [&](const SideChannel& origin) {
            stderr_of([&] { serve_striped_rounds(origin, settings); });
        }));
}

TEST_CASE("Neighbouring ranks take different adapters for their lanes",
          "[.][rails_between_hosts]") {
    const std::string local_rank = GENERATE("0", "1");
    const auto exchange = [&](const SideChannel& other) {
        const Sandbox sandbox;
        const std::string sets =
            R"(cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1")";
        sandbox.write("host.xml",
                      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<topology version=\"2.0\">\n"
                      "<object type=\"Machine\" " +
                          sets + "><object type=\"NUMANode\" os_index=\"0\" " + sets +
                          "/><object type=\"PU\" os_index=\"0\" " + sets + R"(/>
                      <object type="OSDev" name="rail0" osdev_type="2"/>
                      <object type="OSDev" name="rail1" osdev_type="2"/></object></topology>)");
        sandbox.set("HWLOC_XMLFILE", "host.xml");
        sandbox.set("OMPI_COMM_WORLD_LOCAL_RANK", local_rank);
        const std::string text = stderr_of([&] {
            const Rank rank(other, {{"TLS", "tcp"}, {"NET_DEVICES", "rail*"}, {"PROTO_INFO", "y"}});
            const Buffer out = Buffer::pattern(100'000, 1);
            const Buffer in = Buffer::blank(out.size());
            const Operation sending = send(rank.endpoint, out, 1);
            expect(rank.finish(receive(rank.worker, in, 1)) == UCS_OK && in.holds(1), "a message");
            expect(rank.finish(sending) == UCS_OK, "the send to end");
            rank.barrier();
        });
        expect(traffic_of(text, "tcp/rail" + local_rank).bytes > 50'000, "the rank's own adapter");
    };
    CHECK(run_on_two_hosts(exchange, exchange));
}

} // namespace weft::test
