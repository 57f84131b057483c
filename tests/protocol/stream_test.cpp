// Byte streams between paired endpoints.

#include "tests/protocol/support/link.hpp"
#include "tests/protocol/support/output.hpp"
#include "tests/support/catch.hpp"

#include <cstring>
#include <random>

using namespace weft::test;

namespace {

/// A link, with the endpoint that pairs with its own.
class Pipe : public Link {
public:
    explicit Pipe(const Variant& variant = {}) : Link(variant) {
        if (!variant.to_self)
            partner_.emplace(receiver, sender.address());
    }

    Endpoint& outlet() { return partner_ ? *partner_ : endpoint; }

    void pour(std::string text) {
        expect_ok(finish(send_bytes(endpoint, {text.data(), text.size()})));
        settle();
    }

private:
    std::optional<Endpoint> partner_;
};

std::vector<ucp_ep_h> ready_endpoints(const Worker& worker, std::size_t limit = 8) {
    std::vector<ucp_stream_poll_ep_t> entries(limit);
    entries.resize(ucp_stream_worker_poll(worker, entries.data(), limit, 0));
    std::vector<ucp_ep_h> handles(entries.size());
    std::ranges::transform(entries, handles.begin(), &ucp_stream_poll_ep_t::ep);
    return handles;
}

} // namespace

TEST_CASE("A stream carries every size, between any two datatypes") {
    FOR_EACH_OF(transports());
    const Layout from = GENERATE(from_range(layouts));
    const Layout to = GENERATE(from_range(layouts));
    const bool expected = GENERATE(false, true);
    Pipe pipe(variant);
    for (const std::size_t size : typical_sizes) {
        CAPTURE(from, to, expected, size);
        const Buffer out = Buffer::pattern(size, size, from);
        const Buffer in = Buffer::blank(size, to);
        Operations both;
        if (expected)
            both.push_back(receive_bytes(pipe.outlet(), in, wait_all));
        const Operation sending = send_bytes(pipe.endpoint, out);
        REQUIRE(pipe.finish(sending) == UCS_OK);
        if (!expected)
            both.push_back(receive_bytes(pipe.outlet(), in, wait_all));
        REQUIRE(pipe.finish(both) == UCS_OK);
        CHECK(both.front().length() == size);
        CHECK(in.holds(size));
    }
}

TEST_CASE("However the two sides cut a stream, the bytes come in order") {
    FOR_EACH_OF(transports());
    const std::uint64_t seed = GENERATE(1, 2, 3);
    CAPTURE(seed);
    std::mt19937_64 random(seed);
    const auto some_size = [&](std::size_t left) {
        return std::min<std::size_t>(left, 1 + random() % (std::size_t{1} << random() % 20));
    };
    Pipe pipe(variant);
    const Buffer out = Buffer::pattern(12 * MiB, seed);
    const Buffer in = Buffer::blank(out.size());
    Operations sends;
    for (std::size_t sent = 0, size = 0; sent < out.size(); sent += size) {
        size = some_size(out.size() - sent);
        sends.push_back(send_bytes(pipe.endpoint, {static_cast<char*>(out.data()) + sent, size}));
    }

    for (std::size_t got = 0, size = 0; got < in.size(); got += size) {
        char* place = static_cast<char*>(in.data()) + got;
        if (const unsigned way = random() % 3; way != 0) {
            const std::size_t room = some_size(in.size() - got);
            const Operation receiving =
                receive_bytes(pipe.outlet(), {place, room}, way == 1 ? wait_all : Options());
            REQUIRE(pipe.finish(receiving) == UCS_OK);
            size = receiving.length();
            REQUIRE((way == 1 ? size == room : size > 0 && size <= room));
        } else {
            void* lent = nullptr;
            pipe.until(
                [&] { return (lent = ucp_stream_recv_data_nb(pipe.outlet(), &size)) != nullptr; });
            REQUIRE(UCS_PTR_IS_PTR(lent));
            std::memcpy(place, lent, size);
            ucp_stream_data_release(pipe.outlet(), lent);
        }
    }
    CHECK(pipe.finish(sends) == UCS_OK);
    CHECK(in.holds(seed));
}

TEST_CASE("A receive takes whole elements, and leaves the rest") {
    Pipe pipe;
    std::string in(12, '.');
    const View words{in.data(), 3, ucp_dt_make_contig(4)};
    const Operation first = receive_bytes(pipe.outlet(), words);
    pipe.pour("abc");
    CHECK_FALSE(first.done());
    pipe.pour("defghi");
    CHECK(first.status() == UCS_OK);
    CHECK(first.length() == 8);
    CHECK(in == "abcdefgh....");

    pipe.pour("jkl");
    const Operation second = receive_bytes(pipe.outlet(), words);
    CHECK(second.request() == nullptr);
    CHECK(second.length() == 4);
    CHECK(in.starts_with("ijkl"));
}

TEST_CASE("The older stream calls work too") {
    Pipe pipe;
    static std::size_t reported;
    std::string in(5, '.');
    std::size_t length = 0;
    void* request = ucp_stream_recv_nb(
        pipe.outlet(), in.data(), in.size(), byte_type,
        [](void*, ucs_status_t, std::size_t size) { reported = size; }, &length,
        UCP_STREAM_RECV_FLAG_WAITALL);
    REQUIRE(UCS_PTR_IS_PTR(request));
    CHECK(ucp_stream_recv_request_test(request, &length) == UCS_INPROGRESS);
    CHECK(pipe.finish(ucp_stream_send_nb(pipe.endpoint, "1234567", 7, byte_type, nullptr, 0)) ==
          UCS_OK);
    pipe.until([&] { return ucp_stream_recv_request_test(request, &length) == UCS_OK; });
    ucp_request_free(request);
    CHECK(std::tuple(in, length, reported) == std::tuple("12345", 5, 5));
    CHECK(ucp_stream_recv_nb(pipe.outlet(), in.data(), 5, byte_type, nullptr, &length, 0) ==
          nullptr);
    CHECK(length == 2);
}

TEST_CASE("The nth endpoints pair, and bytes wait for an endpoint that is yet to be made") {
    FOR_EACH_OF(remote(transports()));
    const Link link(variant);
    const Endpoint second(link.sender, link.receiver.address());
    const Buffer one = Buffer::pattern(100, 1);
    const Buffer two = Buffer::pattern(100, 2);
    REQUIRE(link.finish(send_bytes(second, two)) == UCS_OK);
    REQUIRE(link.finish(send_bytes(link.endpoint, one)) == UCS_OK);
    link.settle();
    CHECK(ready_endpoints(link.receiver).empty());

    const Endpoint first_back(link.receiver, link.sender.address());
    const Endpoint second_back(link.receiver, link.sender.address());
    CHECK(ready_endpoints(link.receiver, 1) == std::vector<ucp_ep_h>{first_back});
    CHECK(ready_endpoints(link.receiver) == std::vector<ucp_ep_h>{second_back});
    CHECK(ready_endpoints(link.receiver).empty());
    for (const auto& [endpoint, seed] : {std::pair(&first_back, 1), {&second_back, 2}}) {
        const Buffer in = Buffer::blank(100);
        CHECK(receive_bytes(*endpoint, in).status() == UCS_OK);
        CHECK(in.holds(seed));
    }
}

TEST_CASE("With NO_LOOPBACK, two endpoints to their own worker pair with each other") {
    const Context context;
    const Worker worker(context);
    const Address address = worker.address();
    const ucp_ep_params_t params{.field_mask =
                                     UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_FLAGS,
                                 .address = reinterpret_cast<const ucp_address_t*>(address.data()),
                                 .flags = UCP_EP_PARAMS_FLAGS_NO_LOOPBACK};
    const Buffer out = Buffer::pattern(10, 1);
    const Endpoint first(worker, params);
    REQUIRE(Driver{&worker}.finish(send_bytes(first, out)) == UCS_OK);
    Driver{&worker}.settle();
    const Endpoint second(worker, params);
    CHECK(ready_endpoints(worker) == std::vector<ucp_ep_h>{second});
}

TEST_CASE("Past its budget a stream waits for its reader, and holds nothing else up") {
    FOR_EACH_OF(remote(transports()));
    Pipe pipe(variant.with({{"UNEXPECTED_LIMIT", "1M"}}));
    const Endpoint other(pipe.sender, pipe.receiver.address());
    const Endpoint other_back(pipe.receiver, pipe.sender.address());
    const Buffer out = Buffer::pattern(24 * MiB, 1);
    const Buffer in = Buffer::blank(out.size());
    const Operation flood = send_bytes(pipe.endpoint, out);
    pipe.settle();
    CHECK_FALSE(flood.done());
    CHECK(pipe.works());

    SECTION("a flush and a close wait for it") {
        const Operation flushing = flush(pipe.endpoint);
        const Operation closing = close(pipe.endpoint);
        pipe.settle();
        CHECK_FALSE((flushing.done() || closing.done()));
        const Operation receiving = receive_bytes(pipe.outlet(), in, wait_all);
        CHECK(pipe.finish(closing) == UCS_OK);
        CHECK(flood.status() == UCS_OK);
        CHECK(pipe.finish(receiving) == UCS_OK);
    }
    SECTION("the reader may want another stream first") {
        const Buffer word = Buffer::pattern(8, 2);
        const Buffer word_in = Buffer::blank(8);
        const Operation sending = send_bytes(other, word);
        CHECK(pipe.finish(receive_bytes(other_back, word_in, wait_all)) == UCS_OK);
        CHECK(pipe.finish(receive_bytes(pipe.outlet(), in, wait_all)) == UCS_OK);
    }
    SECTION("also by asking for what has come") {
        const Buffer word = Buffer::pattern(8, 2);
        const Operation sending = send_bytes(other, word);
        std::size_t size = 0;
        pipe.until([&] { return ucp_stream_recv_data_nb(other_back, &size) != nullptr; });
        CHECK(pipe.finish(receive_bytes(pipe.outlet(), in, wait_all)) == UCS_OK);
    }
    SECTION("closing it by force lets the flushes behind it go") {
        const Operation flushing = flush(other);
        pipe.settle();
        CHECK(force_close(pipe.endpoint).status() == UCS_OK);
        CHECK(pipe.finish(flushing) == UCS_OK);
        return;
    }
    CHECK(in.holds(1));
}

TEST_CASE("A waiting receive ends when it is cancelled, or its endpoint is closed") {
    Pipe pipe;
    std::string in(8, '.');
    const Operation first = receive_bytes(pipe.outlet(), {in.data(), 4});
    const Operation second = receive_bytes(pipe.outlet(), {in.data(), 8}, wait_all);
    first.cancel();
    CHECK(first.status() == UCS_ERR_CANCELED);
    pipe.pour("abc");
    second.cancel(); // It has bytes, which must not be lost.
    CHECK_FALSE(second.done());

    CHECK(pipe.finish(GENERATE(true, false) ? close(pipe.outlet()) : force_close(pipe.outlet())) ==
          UCS_OK);
    CHECK(second.status() == UCS_ERR_CANCELED);
    CHECK(second.length() == 3);
    // Bytes for it are dropped from now on, and don't use up the sender's credit.
    const Buffer out = Buffer::pattern(12 * MiB, 1);
    CHECK(pipe.finish(send_bytes(pipe.endpoint, out)) == UCS_OK);
}

TEST_CASE("What came before the peer went can still be read") {
    FOR_EACH_OF(remote(transports()));
    Link link(variant);
    const Endpoint outlet(link.receiver, link.sender.address(), UCP_ERR_HANDLING_MODE_PEER);
    const Buffer out = Buffer::pattern(1000, 1);
    const Buffer in = Buffer::blank(1000);
    REQUIRE(link.finish(send_bytes(link.endpoint, out)) == UCS_OK);
    link.sender.destroy();
    link.until([&] { return !outlet.errors().empty(); });

    CHECK(receive_bytes(outlet, in, wait_all).status() == UCS_OK);
    CHECK(in.holds(1));
    std::size_t length = 0;
    CHECK(receive_bytes(outlet, in).status() == UCS_ERR_CONNECTION_RESET);
    CHECK(UCS_PTR_STATUS(ucp_stream_recv_data_nb(outlet, &length)) == UCS_ERR_CONNECTION_RESET);
}

TEST_CASE("A receive's callback may post the next one, or close the endpoint") {
    Pipe pipe;
    std::string in(6, '.');
    Operations chain;
    chain.reserve(4);
    chain.push_back(receive_bytes(pipe.outlet(), {&in[0], 2}));
    chain.push_back(receive_bytes(pipe.outlet(), {&in[2], 2}));
    chain[0].then([&] { chain.push_back(receive_bytes(pipe.outlet(), {&in[4], 2})); });
    chain[1].then([&] { chain.push_back(force_close(pipe.outlet())); });
    pipe.pour("abcdefgh");
    CHECK(in == "abcd..");
    CHECK(chain.at(2).status() == UCS_ERR_CANCELED);
}
