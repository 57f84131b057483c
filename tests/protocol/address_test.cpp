// Worker addresses, which reach ucp_ep_create without a length.

#include "tests/protocol/support/output.hpp"
#include "tests/protocol/support/process.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/module.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <random>

using namespace weft::test;

namespace {

/// A page with an inaccessible one behind it, so that reading too far crashes.
class Cliff {
public:
    Cliff()
        : start_(static_cast<char*>(::mmap(nullptr, 2 * page_, PROT_READ | PROT_WRITE,
                                           MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
        expect(start_ != MAP_FAILED && ::mprotect(start_ + page_, page_, PROT_NONE) == 0, "pages");
    }
    ~Cliff() { ::munmap(start_, 2 * page_); }
    Cliff(const Cliff&) = delete;
    Cliff& operator=(const Cliff&) = delete;

    /// Copies `bytes` so that they end at the edge.
    ucp_address_t* place(const Address& bytes) const {
        return static_cast<ucp_address_t*>(
            std::memcpy(start_ + page_ - bytes.size(), bytes.data(), bytes.size()));
    }

private:
    std::size_t page_ = ::getpagesize();
    char* start_;
};

void check_leads_to_receiver(const Link& link, ucp_ep_h endpoint) {
    const ucp_request_param_t none{};
    CHECK(link.finish(ucp_tag_send_nbx(endpoint, nullptr, 0, 1, &none)) == UCS_OK);
    CHECK(link.finish(receive(link.receiver, {}, 1)) == UCS_OK);
}

/// Checks that both calls which take an address refuse this one, and say why.
void check_refused(const Link& link, ucp_address_t* address) {
    ucs_status_t created = UCS_OK;
    ucs_status_t queried = UCS_OK;
    const std::string text = stderr_of([&] {
        ucp_ep_h endpoint = nullptr;
        created = try_connect(link.sender, address, &endpoint);
    });
    stderr_of([&] {
        ucp_worker_address_attr_t attr{.field_mask = UCP_WORKER_ADDRESS_ATTR_FIELD_UID};
        queried = ucp_worker_address_query(address, &attr);
    });
    CAPTURE(text, created, queried);
    REQUIRE(UCS_STATUS_IS_ERR(created));
    REQUIRE(UCS_STATUS_IS_ERR(queried));
    REQUIRE(is_one_message(text, {"address"}));
}

std::uint64_t uid_of(Address address) {
    ucp_worker_address_attr_t attr{.field_mask = UCP_WORKER_ADDRESS_ATTR_FIELD_UID};
    expect_ok(ucp_worker_address_query(reinterpret_cast<ucp_address_t*>(address.data()), &attr));
    return attr.worker_uid;
}

} // namespace

TEST_CASE("An address works when misaligned and padded, and is needed only during the call") {
    FOR_EACH_OF(transports());
    const Link link(variant);
    const Address address = link.receiver.address();

    for (std::size_t offset = 0; offset < 16; ++offset) {
        CAPTURE(offset);
        std::string padded = std::string(offset, '\xff') + address + std::string(100, '\xff');
        ucp_ep_h endpoint = nullptr;
        REQUIRE(try_connect(link.sender, &padded[offset], &endpoint) == UCS_OK);
        std::ranges::fill(padded, '\0');
        check_leads_to_receiver(link, endpoint);
    }
}

TEST_CASE("An address is not read past its length") {
    FOR_EACH_OF(transports());
    const Link link(variant);
    const Cliff cliff;
    ucp_ep_h endpoint = nullptr;
    REQUIRE(try_connect(link.sender, cliff.place(link.receiver.address()), &endpoint) == UCS_OK);
    check_leads_to_receiver(link, endpoint);
}

TEST_CASE("An address with any one bit flipped is refused") {
    FOR_EACH_OF(transports());
    const Link link(variant);
    const Cliff cliff;
    const Address address = link.receiver.address();

    for (std::size_t bit = 0; bit < 8 * address.size(); ++bit) {
        CAPTURE(bit);
        Address damaged = address;
        damaged[bit / 8] = static_cast<char>(damaged[bit / 8] ^ 1 << bit % 8);
        check_refused(link, cliff.place(damaged));
    }
    CHECK(link.works());
}

TEST_CASE("Bytes that are not a Weft address are refused") {
    const Link link;
    const Cliff cliff;
    const Address address = link.receiver.address();
    std::vector<Address> strangers{
        Address(64, '\0'),
        Address(64, '\xff'),
        "This is a line of text from a launcher, and not an address.",
        address.substr(1),
        address.substr(0, address.size() / 2) + Address(address.size(), '\0'),
    };
    std::mt19937 random(1);
    for (int i = 0; i < 300; ++i)
        std::ranges::generate(strangers.emplace_back(185, '\0'),
                              [&] { return static_cast<char>(random()); });

    for (std::size_t i = 0; i < strangers.size(); ++i) {
        CAPTURE(i);
        check_refused(link, cliff.place(strangers[i]));
    }
    CHECK(link.works());
}

TEST_CASE("4096 bytes can be copied from an address, as MPICH does") {
    const Link link;
    ucp_address_t* address = nullptr;
    std::size_t length = 0;
    REQUIRE(ucp_worker_get_address(link.receiver, &address, &length) == UCS_OK);
    const Address copy(reinterpret_cast<const char*>(address), 4096);
    ucp_worker_release_address(link.receiver, address);

    CHECK(length <= 4096);
    CHECK((copy.substr(0, length) == link.receiver.address()));
    check_leads_to_receiver(link, Endpoint(link.sender, copy));
}

TEST_CASE("An address for other hosts can be had on a host with no network") {
    const Link link;
    ucp_worker_attr_t attr{.field_mask =
                               UCP_WORKER_ATTR_FIELD_ADDRESS | UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS,
                           .address_flags = UCP_WORKER_ADDRESS_FLAG_NET_ONLY};
    REQUIRE(ucp_worker_query(link.receiver, &attr) == UCS_OK);
    const Address net_only(reinterpret_cast<const char*>(attr.address), attr.address_length);
    ucp_worker_release_address(link.receiver, attr.address);

    CHECK(net_only.size() < link.receiver.address().size());
    CHECK(uid_of(net_only) == uid_of(link.receiver.address()));
}

TEST_CASE("Each worker has an id of its own") {
    const Link link;
    CHECK(uid_of(link.sender.address()) == uid_of(link.sender.address()));
    CHECK(uid_of(link.sender.address()) != uid_of(link.receiver.address()));
}

TEST_CASE("Workers of different contexts, with different settings, reach each other") {
    FOR_EACH_OF(remote(variants()));
    Settings everything = module_under_test();
    everything.insert(everything.end(), {{"TLS", "all"},
                                         {"SHM_RING_SIZE", "1M"},
                                         {"NET_DEVICES", "lo,rxe0"},
                                         {"OFI_PROVIDER", provider_under_test()}});
    const Context plain(everything);
    const Context other(variant.settings);
    const Worker first(plain);
    const Worker second(other);
    const Driver both{&first, &second};

    for (const auto& [from, to] : {std::pair(&first, &second), std::pair(&second, &first)}) {
        const Endpoint endpoint(*from, to->address());
        for (const std::size_t size : boundary_sizes()) {
            CAPTURE(size);
            const Buffer out = Buffer::pattern(size, 1);
            const Buffer in = Buffer::blank(size);
            const Operation receiving = receive(*to, in, 1);
            CHECK(both.finish(send(endpoint, out, 1)) == UCS_OK);
            CHECK(both.finish(receiving) == UCS_OK);
            CHECK(in.holds(1));
        }
    }
}

TEST_CASE("Connecting and a first send need nothing from a peer that is blocked in its launcher") {
    FOR_EACH_OF(remote(transports()));
    Child peer([&](const SideChannel& parent) {
        const Context context(variant.settings);
        const Worker worker(context);
        parent.tell(worker.address());
        parent.hear();
        const Buffer in = Buffer::blank(100);
        expect_ok(Driver{&worker}.finish(receive(worker, in, 1)));
        expect(in.holds(1), "the message");
    });
    const Context context(variant.settings);
    const Worker worker(context);
    const Endpoint endpoint(worker, peer.hear());
    const Buffer out = Buffer::pattern(100, 1);
    CHECK(Driver{&worker}.finish(send(endpoint, out, 1)) == UCS_OK);
    peer.tell();
    CHECK(peer.succeeded());
}

TEST_CASE("A peer that no transport reaches is refused, with the candidates") {
    const Link link;
    const Context lonely(Settings{{"TLS", "self"}});
    const Worker worker(lonely);
    const bool from_lonely = GENERATE(true, false);
    const Address address = (from_lonely ? link.receiver : worker).address();

    ucs_status_t status = UCS_OK;
    const std::string text = stderr_of([&] {
        ucp_ep_h endpoint = nullptr;
        status = try_connect(from_lonely ? worker : link.sender, address.data(), &endpoint);
    });
    CAPTURE(from_lonely, text);
    CHECK(status == UCS_ERR_UNREACHABLE);
    CHECK(is_one_message(text, {"self", "shm"}));
}
