// A peer that breaks the protocol costs only its own connection.

#include "tests/scripted/cluster.hpp"
#include "tests/support/capture.hpp"
#include "tests/support/catch.hpp"
#include "ucs/checksum.hpp"

using namespace weft;
using namespace weft::test;
namespace wire = ucp::wire;

namespace {

const ucp_request_param_t plain{};

void run(Cluster& cluster) {
    for (int i = 0; i < 200; ++i)
        cluster.progress();
}

ucs_status_t outcome(Cluster& cluster, ucs_status_ptr_t request) {
    run(cluster);
    return UCS_PTR_IS_PTR(request) ? ucp_request_check_status(request)
                                   : UCS_PTR_RAW_STATUS(request);
}

bool passes_message(Cluster& cluster, ucp_ep_h from, std::size_t to) {
    const std::uint64_t tag = 0x1234'5678'9abc;
    const long sent = 42;
    long received = 0;
    void* receive =
        ucp_tag_recv_nbx(cluster.worker(to), &received, sizeof received, tag, ~0UL, &plain);
    return outcome(cluster, ucp_tag_send_nbx(from, &sent, sizeof sent, tag, &plain)) == UCS_OK &&
           outcome(cluster, receive) == UCS_OK && received == sent;
}

template <wire::Header Header>
void inject(Cluster& cluster, const Header& header, std::size_t payload_size = 0) {
    const std::vector<std::byte> payload(payload_size);
    cluster.network.inject(1, 0,
                           {static_cast<uct::Kind>(Header::kind), ucs::bytes_of(header), payload});
}

} // namespace

TEST_CASE("a message that breaks the protocol fails that peer, with the reason") {
    Cluster cluster({}, 3);
    std::vector<ucs_status_t> failures;
    const ucp_err_handler_t handler{[](void* list, ucp_ep_h, ucs_status_t status) {
                                        static_cast<decltype(failures)*>(list)->push_back(status);
                                    },
                                    &failures};
    ucp_ep_h to_offender = cluster.connect(0, 1, {.guarded = true, .on_failure = handler});
    REQUIRE(passes_message(cluster, cluster.connect(1, 0), 0));
    ucs_status_ptr_t pending = ucp_tag_send_sync_nbx(to_offender, nullptr, 0, 1, &plain);
    const Capture log;
    std::string reason;

    SECTION("another version") {
        inject(cluster, wire::Hello{1, 99, 0});
        reason =
            "wire version 99, and Weft " WEFT_VERSION " speaks " + std::to_string(wire::version);
    }
    SECTION("an unknown kind") {
        cluster.network.inject(1, 0, {200, {}, {}});
        reason = "unknown kind";
    }
    SECTION("a short header") {
        cluster.network.inject(1, 0, {static_cast<uct::Kind>(wire::Kind::tag_whole), {}, {}});
        reason = "wrong size";
    }
    SECTION("a fragment past the end") {
        inject(cluster, wire::TagFirst{1, 100, {}}, 60);
        inject(cluster, wire::More{60}, 41);
        reason = "belongs to no message";
    }
    SECTION("a message inside another") {
        inject(cluster, wire::TagFirst{1, 100, {}}, 60);
        inject(cluster, wire::TagWhole{2});
        reason = "in the middle of another";
    }
    SECTION("a layout that is cut short") {
        inject(cluster, wire::PutStrided{{}, 0, 0, 24}, 16);
        reason = "layout that makes no sense";
    }
    SECTION("a layout of nothing") {
        inject(cluster, wire::GetStrided{}, 24);
        reason = "layout that makes no sense";
    }
    SECTION("a strided put past its layout") {
        const std::array<std::uint64_t, 4> layout_and_data{4, 2, 16};
        cluster.network.inject(1, 0,
                               {static_cast<uct::Kind>(wire::Kind::put_strided),
                                ucs::bytes_of(wire::PutStrided{{}, 0, 1, 24}),
                                ucs::bytes_of(layout_and_data)});
        reason = "outside a strided put";
    }
    SECTION("a piece that is cut short") {
        inject(cluster, wire::PutList{}, 15);
        reason = "pieces that makes no sense";
    }
    SECTION("a list of no pieces") {
        inject(cluster, wire::GetList{});
        reason = "pieces that makes no sense";
    }
    SECTION("a piece without its bytes") {
        cluster.network.inject(1, 0,
                               {static_cast<uct::Kind>(wire::Kind::put_list),
                                ucs::bytes_of(wire::PutList{}), ucs::bytes_of(wire::Piece{0, 1})});
        reason = "without all of its bytes";
    }
    SECTION("a user header longer than the message") {
        inject(cluster, wire::AmWhole{{0, 9, 0}}, 8);
        reason = "wrong header length";
    }

    CHECK(UCS_STATUS_IS_ERR(outcome(cluster, pending)));
    CHECK(failures.size() == 1);
    CHECK(log.text().find(reason) != std::string::npos);
    CHECK(passes_message(cluster, cluster.connect(2, 0), 0));
}

TEST_CASE("an address that names no worker is refused") {
    Cluster cluster({}, 2);
    ucp::Address address = ucp::Worker::from(cluster.worker(1)).address(false);
    address.worker = 0;
    CHECK_THROWS_WITH(ucp::Worker::from(cluster.worker(0)).peers.open(address, {}),
                      "the address names no worker; it is damaged");
}

TEST_CASE("a length alone makes the receiver allocate little") {
    Cluster cluster({}, 2);
    REQUIRE(passes_message(cluster, cluster.connect(1, 0), 0));
    inject(cluster, wire::TagFirst{7, std::uint64_t{1} << 60, {}}, 100);
    run(cluster);
    ucp_tag_recv_info_t info{};
    REQUIRE(ucp_tag_probe_nb(cluster.worker(0), 7, ~0UL, 0, &info) != nullptr);
    CHECK(info.length == std::uint64_t{1} << 60);
    CHECK(ucp::Worker::from(cluster.worker(0)).messages.bytes_held() < ucs::MiB);
}

TEST_CASE("a length that no memory has is refused, even without a limit") {
    const Quiet quiet;
    ucs::config::Source settings;
    settings.set("UNEXPECTED_LIMIT", "inf");
    Cluster cluster({}, 3, settings);
    const ucp_am_callback_t older = [](void*, void*, size_t, ucp_ep_h, unsigned) { return UCS_OK; };
    REQUIRE(ucp_worker_set_am_handler(cluster.worker(0), 0, older, nullptr, 0) == UCS_OK);
    ucp_ep_h to_offender = cluster.connect(0, 1);
    REQUIRE(passes_message(cluster, cluster.connect(1, 0), 0));
    inject(cluster, wire::AmOffer{{}, {.length = UINT64_MAX}});
    run(cluster);
    CHECK(ucp::Endpoint::from(to_offender).peer().state<ucp::am::PeerState>().waiting.empty());
    CHECK(passes_message(cluster, cluster.connect(2, 0), 0));
}

TEST_CASE("random messages never reach outside a buffer, and other peers go on") {
    const Quiet quiet;
    constexpr std::size_t header_words[] = {2, 1, 1, 1, 3, 7, 1, 2, 7, 1, 1, 4, 2, 4, 2, 2, 2,
                                            4, 6, 1, 7, 2, 2, 2, 1, 2, 1, 2, 4, 4, 3, 1, 2, 1};
    for (std::uint64_t seed = 0; seed < 300; ++seed) {
        INFO("seed " << seed);
        std::mt19937_64 random(seed);
        std::vector<std::vector<std::byte>> buffers(8, std::vector<std::byte>(2000));
        Cluster cluster({.seed = seed}, 3);
        REQUIRE(passes_message(cluster, cluster.connect(1, 0), 0));
        ucp_ep_h back = cluster.connect(0, 1);
        for (std::size_t i = 0; i < buffers.size(); i += 2) {
            ucp_tag_recv_nbx(cluster.worker(0), buffers[i].data(), 2000, i, 0xffff'ffff'ffff,
                             &plain);
            ucp_tag_send_nbx(back, buffers[i + 1].data(), 2000, i, &plain);
        }
        for (int i = 0; i < 12; ++i) {
            const auto kind = static_cast<uct::Kind>(2 + random() % (std::size(header_words) - 2));
            std::vector<std::uint64_t> header(header_words[kind]);
            // Mostly numbers that could be real tags, lengths, offsets and ids.
            for (std::uint64_t& word : header) {
                const std::uint64_t likely[] = {0, random() % 8, random() % 3000,
                                                1UL << 32 | random() % 4, random()};
                word = likely[random() % 5];
            }
            const std::vector<std::byte> payload(random() % 2 * (random() % 256));
            cluster.network.inject(1, 0, {kind, std::as_bytes(std::span(header)), payload});
        }
        REQUIRE(passes_message(cluster, cluster.connect(2, 0), 0));
    }
}

TEST_CASE("an address of another format is refused with both versions") {
    std::vector<std::byte> packed = ucp::Address{1, "name", {}}.pack();
    CHECK(ucp::Address::unpack(packed.data()) == ucp::Address{1, "name", {}});
    packed[4] = std::byte{7};
    const std::uint32_t checksum = ucs::checksum(std::span(packed).first(12));
    std::memcpy(&packed[12], &checksum, sizeof checksum);
    CHECK_THROWS_WITH(ucp::Address::unpack(packed.data()),
                      "the worker address has format 7, and Weft " WEFT_VERSION
                      " uses format 2; run the same version of Weft in every process");
}
