// Choosing among network devices, and sharing a message among them.

#include "tests/scripted/cluster.hpp"
#include "tests/support/catch.hpp"
#include "ucs/topology/topology.hpp"

using namespace weft;
using namespace weft::test;
using ucp::Route;
using Distance = ucs::topology::Distance;

namespace {

Route route(int local, int remote, double gigabytes, Route::Way way = Route::Way::direct,
            Distance distance = Distance::same_host) {
    return {.latency = 1e-5,
            .bandwidth = gigabytes * 1e9,
            .way = way,
            .local = static_cast<std::uint16_t>(local),
            .remote = static_cast<std::uint16_t>(remote),
            .here = {.distance = static_cast<std::uint8_t>(distance)}};
}

std::vector<int> locals_ranked(std::vector<Route> routes) {
    ucp::rank_routes(routes, true);
    std::vector<int> locals(routes.size());
    std::ranges::transform(routes, locals.begin(), &Route::local);
    return locals;
}

/// A connected channel that only counts.
class CountingRail final : public uct::Channel, private uct::Gather {
public:
    CountingRail(std::string_view device, double bandwidth)
        : attributes_{.transport = "rail",
                      .device = device,
                      .setup = uct::Setup::handshake,
                      .latency = 1e-5,
                      .bandwidth = bandwidth,
                      .max_payload = 1024,
                      .least_fragment = 1024,
                      .gathers = true} {
        capabilities_.gather = this;
    }

    const uct::Attributes& attributes() const noexcept override { return attributes_; }
    std::string describe_peer() const override { return "nobody"; }
    uct::Reservation reserve(std::size_t, std::size_t) noexcept override {
        return {room_.data(), room_.data()};
    }
    void commit(uct::Kind, std::size_t, std::size_t) noexcept override {}
    uct::Status flush(uct::Completion&) noexcept override { return uct::done; }
    std::size_t send_from(uct::Kind, ucs::Bytes, const uct::Slice& payload) noexcept override {
        // As a socket would, it takes less than it is offered now and then.
        const std::size_t size = ++calls_ % 3 == 0 ? (payload.length + 1) / 2 : payload.length;
        carried += static_cast<double>(size);
        return size;
    }

    double carried = 0;

private:
    uct::Attributes attributes_;
    std::array<std::byte, 1024> room_{};
    unsigned calls_ = 0;
};

} // namespace

TEST_CASE("routes rank by speed, then directness, then distance, and last resorts come last") {
    using Way = Route::Way;
    CHECK(locals_ranked({route(0, 0, 100, Way::last_resort), route(1, 1, 1),
                         route(2, 2, 10, Way::routed), route(3, 3, 10),
                         route(4, 4, 10, Way::direct, Distance::same_numa_node)}) ==
          std::vector{4, 3, 2, 1, 0});
}

TEST_CASE("two workers choose the same pair of devices") {
    std::vector<Route> ours{route(0, 1, 10), route(1, 0, 10)};
    std::vector<Route> theirs = ours;
    for (Route& each : theirs)
        std::swap(each.here, each.there);
    ucp::rank_routes(ours, true);
    ucp::rank_routes(theirs, false);
    CHECK(ours.front().local == theirs.front().remote);
    CHECK(ours.front().remote == theirs.front().local);
}

TEST_CASE("rails share no device, and are neither last resorts nor far slower than the lane") {
    const std::vector<Route> routes{route(0, 0, 10),
                                    route(0, 1, 10),
                                    route(1, 0, 10),
                                    route(1, 1, 5),
                                    route(2, 2, 2),
                                    route(3, 3, 0.5),
                                    route(4, 4, 10, Route::Way::last_resort)};
    CHECK(ucp::choose_rails(routes, 0, 16) == std::vector<std::size_t>{0, 3, 4});
    CHECK(ucp::choose_rails(routes, 1, 2) == std::vector<std::size_t>{1, 2});
    CHECK(ucp::choose_rails(routes, 0, 1) == std::vector<std::size_t>{0});

    std::vector<Route> mixed = routes;
    mixed[3].transport = "another";
    CHECK(ucp::choose_rails(mixed, 0, 16) == std::vector<std::size_t>{0, 4});
}

TEST_CASE("a large message is striped in proportion to speed, over no more rails than allowed") {
    const std::size_t size = GENERATE(600 * ucs::KiB, 50 * ucs::MiB);
    std::array<CountingRail, 3> rails{{{"a", 4e9}, {"b", 1e9}, {"c", 1e9}}};
    Cluster cluster({}, 1);
    ucp::Worker& worker = ucp::Worker::from(cluster.worker(0));
    const auto hear = [&](uct::Channel& rail, const auto& header) {
        worker.on_message(rail, {static_cast<uct::Kind>(header.kind), ucs::bytes_of(header), {}});
    };
    for (CountingRail& rail : rails)
        hear(rail, ucp::wire::Hello{7, ucp::wire::version, 0});

    const std::vector<std::byte> out(size);
    const ucp_request_param_t plain{};
    void* sending = ucp_tag_send_nbx(worker.peers.open({7, "peer", {}}, {}).handle(), out.data(),
                                     size, 1, &plain);
    hear(rails[0],
         ucp::wire::Accept{ucp::Request::from(sending).attachment.id, ucs::SlotId{1}, 0, 1});
    for (int i = 0; i < 1000; ++i)
        cluster.progress();
    CHECK(ucp_request_check_status(sending) == UCS_OK);
    ucp_request_free(sending);

    CHECK(rails[0].carried + rails[1].carried == static_cast<double>(size));
    CHECK(rails[1].carried / static_cast<double>(size) == Approx(0.2).margin(0.02));
}
