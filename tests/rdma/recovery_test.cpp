// `uct::Recovery` on RC, while a link is cut and restored. It makes a Soft-RoCE device of its
// own, so this runs only in the machine of scripts/softroce-vm.

#include "tests/conformance/station.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/rdma.hpp"
#include "transports/fabric/port.hpp"

#include <fstream>

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;
using Cause = uct::Recovery::Cause;

namespace {

void shell(const std::string& command) {
    INFO(command);
    // NOLINTNEXTLINE(bugprone-command-processor,cert-env33-c,concurrency-mt-unsafe)
    REQUIRE(std::system(("PATH=$PATH:/usr/sbin; " + command).c_str()) == 0);
}

/// The device rxe2, wired like the machine's own: its packets cross a veth pair and come back.
class SpareDevice {
public:
    SpareDevice() {
        std::string kernel_arguments;
        std::getline(std::ifstream("/proc/cmdline"), kernel_arguments);
        REQUIRE_THAT(kernel_arguments, Catch::Contains("softroce_vm_guest=1"));
        shell("ip link add roce2 address 02:00:00:00:01:01 mtu 4200 type veth peer back2"
              " address 02:00:00:00:01:02 mtu 4200 && ip link set back2 up &&"
              " ip address add 10.78.0.1/24 dev roce2 && ip rule add pref 1 oif roce2 lookup 102 &&"
              " tc qdisc add dev back2 ingress && tc filter add dev back2 ingress protocol ip"
              " flower dst_ip 10.78.0.1 action mirred ingress redirect dev roce2");
        set_up();
        shell("rdma link add rxe2 type rxe netdev roce2");
    }

    /// A link that goes down loses its routes and its neighbours.
    static void set_up() {
        shell("ip link set roce2 up && ip route replace 10.78.0.0/24 dev roce2 table 102 &&"
              " ip neighbour replace 10.78.0.1 dev roce2 lladdr 02:00:00:00:01:02");
    }
};

Subject rc_on(const std::string& device) {
    static const SpareDevice spare;
    return {device, {{"TLS", "rc"}, {"NET_DEVICES", device}}};
}

/// Cuts rxe2's link, in one of two ways, until it is restored.
class Cut {
public:
    explicit Cut(bool takes_link_down) : takes_link_down_(takes_link_down) {
        shell(takes_link_down ? "ip link set roce2 down"
                              : "tc qdisc add dev roce2 root netem loss 100%");
    }

    void restore() const {
        if (takes_link_down_)
            SpareDevice::set_up();
        else
            shell("tc qdisc del dev roce2 root");
    }

private:
    bool takes_link_down_;
};

uct::Recovery& recovery_of(const uct::Channel& channel) {
    return *channel.capabilities().recovery;
}

void poll_for(const Link& link, ucs::Duration time) {
    for (const ucs::Time until = ucs::now() + time; ucs::now() < until;)
        link.progress();
}

/// Connects afresh, as often as that fails, and sends a message.
bool reconnects(const Link& link) {
    std::optional<std::size_t> failures;
    link.b().received.clear();
    return eventually([&] {
        link.progress();
        const ucs::Bytes address = link.b().port->address();
        if (failures != link.a().failures.size() &&
            link.a().port->reach(address).way != uct::Reach::Way::none &&
            try_send(link.a().port->connect(address), 1, {}, {}))
            failures = link.a().failures.size();
        return !link.b().received.empty();
    });
}

} // namespace

TEST_CASE("Asking whether an RC channel is unanswered gets its last messages acknowledged") {
    const Link link(rc_on("rxe0"));
    uct::Recovery& recovery = recovery_of(link.forward());
    REQUIRE(try_send(link.forward(), 1, {}, {}));
    poll_for(link, 100ms);
    CHECK(recovery.unacknowledged().messages != 0);
    CHECK_FALSE(recovery.is_unanswered());
    CHECK(eventually([&] { return link.progress(), recovery.unacknowledged().messages == 0; }));
    CHECK_FALSE(recovery.is_unanswered());
}

TEST_CASE("What an RC device has acknowledged is delivered before the channel's failure") {
    const Link link(rc_on("rxe0"));
    auto& backward = static_cast<fabric::Channel&>(link.backward());
    // The service thread is slow to stand in for an owner that has long been polling, so these stay
    // in the completion queue. They are more than two polls take.
    poll_for(link, 200ms);
    constexpr std::size_t count = 50;
    for (std::size_t i = 0; i < count; ++i)
        REQUIRE(eventually([&] {
            return link.a().port->progress(), try_send(link.forward(), 1, {}, pattern(8, i));
        }));
    REQUIRE(eventually([&] { return link.a().port->progress(), has_sent_all(link.forward()); }));
    {
        const fabric::PortLock lock(static_cast<fabric::Port&>(*link.b().port).mutex);
        backward.break_off(UCS_ERR_IO_ERROR);
    }
    REQUIRE(eventually([&] { return link.b().port->progress(), !link.b().failures.empty(); }));
    REQUIRE(link.b().received_before_failure == count);
    CHECK(link.b().received.back().payload == pattern(8, count - 1));
}

TEST_CASE("A cut RC channel is unanswered, and its ports connect again when the link is back") {
    const bool takes_link_down = GENERATE(false, true);
    const bool reads = GENERATE(false, true);
    CAPTURE(takes_link_down, reads);
    const Link link(rc_on("rxe2"));
    const Link other(rc_on("rxe0"));
    std::vector<Cause> causes;
    link.a().before_failure = link.b().before_failure = [&](uct::Channel& channel) {
        causes.push_back(recovery_of(channel).cause());
    };
    uct::RemoteAccess& access = *link.forward().remote_access();
    Data source = pattern(100'000, 1);
    Data target(source.size());
    const uct::RemoteBuffer exposed =
        link.backward().remote_access()->expose({source.data(), 0, source.size()}).value();
    const auto read = [&](Waiter& waiter) {
        REQUIRE(access.read(exposed, {target.data(), 0, target.size()}, 0, waiter) == uct::posted);
    };
    Waiter first;
    read(first);
    REQUIRE(eventually([&] { return link.progress(), first.calls != 0; }));
    std::ranges::fill(target, std::byte{});

    const Cut cut(takes_link_down);
    Waiter second;
    if (reads)
        read(second);
    else
        REQUIRE(try_send(link.forward(), 1, {}, {}));
    // A device whose link is down may fail the queue pair by itself.
    for (int look = 0; look < 4 && link.a().failures.empty(); ++look, poll_for(link, 100ms))
        CHECK((recovery_of(link.forward()).is_unanswered() || look == 0 || takes_link_down));
    if (link.a().failures.empty()) {
        recovery_of(link.forward()).sever();
        if (reads)
            access.cancel(second);
    }
    REQUIRE(eventually([&] { return link.progress(), !link.a().failures.empty(); }));

    // An attempt to connect meanwhile fails or waits, and other devices go on.
    if (link.a().port->reach(link.b().port->address()).way != uct::Reach::Way::none)
        try_send(link.a().port->connect(link.b().port->address()), 1, {}, {});
    poll_for(link, 200ms);
    CHECK(link.b().received.empty());
    CHECK(reconnects(other));

    cut.restore();
    CHECK(reconnects(link));
    REQUIRE(eventually([&] { return link.progress(), !link.b().failures.empty(); }));
    CHECK(std::ranges::count(causes, Cause::broken) == std::ssize(causes));
    CHECK(second.calls == 0);
    CHECK(target == Data(target.size()));
}
