// What endpoints, workers and waiting messages cost, and that it is given back.

#include "tests/field/census.hpp"
#include "tests/protocol/support/inbox.hpp"
#include "tests/protocol/support/output.hpp"
#include "tests/protocol/support/process.hpp"
#include "tests/support/catch.hpp"

#include <deque>

#include <unistd.h>

#include <list>
#include <sstream>

using namespace weft::test;
using namespace std::chrono_literals;

namespace {

struct Holdings {
    long heap = static_cast<long>(heap_in_use());
    long descriptors = std::ssize(open_descriptors());
    long mappings = static_cast<long>(count_mappings());

    /// Tables and pools keep their largest size, which chance may raise a little.
    bool is_about(const Holdings& earlier) const {
        return heap <= earlier.heap + 48 * static_cast<long>(KiB) &&
               descriptors <= earlier.descriptors && mappings <= earlier.mappings + 2;
    }
};

std::ostream& operator<<(std::ostream& out, const Holdings& held) {
    return out << held.heap << " bytes, " << held.descriptors << " descriptors, " << held.mappings
               << " mappings";
}

void expect_no_growth(const Driver& driver, const Holdings& earlier) {
    try {
        driver.until([&] { return Holdings().is_about(earlier); });
    } catch (const std::runtime_error&) {
        std::ostringstream text;
        text << "no growth from " << earlier << ", but there are " << Holdings();
        expect(false, text.str());
    }
}

void idle_for(const Driver& driver, std::chrono::milliseconds time) {
    const auto end = std::chrono::steady_clock::now() + time;
    driver.until([&] { return std::chrono::steady_clock::now() >= end; });
}

void answer(ucp_ep_h endpoint) {
    const ucp_request_param_t plain{};
    if (void* request = ucp_tag_send_nbx(endpoint, nullptr, 0, 1, &plain); UCS_PTR_IS_PTR(request))
        ucp_request_free(request);
}

void ask(const Driver& driver, const Endpoint& endpoint) {
    const Operation answered = receive(endpoint.worker(), {}, 1);
    expect_ok(driver.finish(send_am(endpoint, 1, "", {}, {.flags = UCP_AM_SEND_FLAG_REPLY})));
    expect_ok(driver.finish(answered));
}

} // namespace

TEST_CASE("Workers and endpoints come and go without growth, on the side that only answers too") {
    FOR_EACH_OF(remote(transports()));
    // Batches of one size, so that no table has reason to grow after the first.
    const int batches = variant.is_rdma() ? 3 : 6;
    const int workers = variant.is_rdma() ? 10 : 50;
    Child server([&](const SideChannel& client) {
        const Context context(variant.settings);
        const Worker worker(context);
        const Handler handler(worker, 1, [](const Arrival& question) {
            answer(question.reply_endpoint);
            return UCS_OK;
        });
        const Driver driver{&worker};
        client.tell(worker.address());
        std::optional<Holdings> warm;
        for (int batch = 0; batch < batches; ++batch) {
            driver.until([&] { return client.has_news(); });
            client.hear();
            if (batch == 0)
                idle_for(driver, 1s), warm.emplace();
            expect_no_growth(driver, *warm);
            client.tell();
        }
    });
    const Address address = server.hear();
    const Context context(variant.settings);
    std::optional<Holdings> warm;
    for (int batch = 0; batch < batches; ++batch) {
        for (int i = 0; i < workers; ++i) {
            const Worker worker(context);
            const Driver driver{&worker};
            for (int k = 0; k < 4; ++k) {
                Endpoint endpoint(worker, address);
                ask(driver, endpoint);
                expect_ok(driver.finish(k % 2 == 0 ? close(endpoint) : force_close(endpoint)));
            }
        }
        server.tell();
        server.hear();
        if (batch == 0)
            warm.emplace();
        expect_no_growth(Driver{}, *warm);
    }
    CHECK(server.succeeded());
}

TEST_CASE("Endpoints to one peer come and go without growth") {
    FOR_EACH_OF(remote(transports()));
    const Link link(variant);
    const Address address = link.receiver.address();
    const Handler handler(link.receiver, 1, [](const Arrival& question) {
        answer(question.reply_endpoint);
        return UCS_OK;
    });
    std::optional<Holdings> warm;
    for (int i = 0; i < (variant.is_rdma() ? 1000 : 20'000); ++i) {
        Endpoint endpoint(link.sender, address);
        ask(link, endpoint);
        expect_ok(link.finish(close(endpoint)));
        if (i == 100)
            warm.emplace();
    }
    CHECK_NOTHROW(expect_no_growth(link, *warm));
}

TEST_CASE("The handle of a reply endpoint stays safe after its peer has gone") {
    const auto mode = GENERATE(UCS_THREAD_MODE_SINGLE, UCS_THREAD_MODE_MULTI);
    const Context context(over_tcp());
    const Worker server(context, in_thread_mode(mode));
    std::vector<ucp_ep_h> handles;
    const Handler handler(server, 1, [&](const Arrival& question) {
        answer(handles.emplace_back(question.reply_endpoint));
        return UCS_OK;
    });
    const Driver alone{&server};
    const auto has_failed = [&](ucp_ep_h handle) {
        return alone.finish(ucp_ep_flush_nb(handle, 0, nullptr)) == UCS_ERR_CONNECTION_RESET;
    };
    stderr_of([&] {
        for (int i = 0; i < 3; ++i) {
            {
                const Worker client(context);
                ask({&client, &server}, Endpoint(client, server.address()));
            }
            alone.until([&] { return has_failed(handles.back()); });
            alone.settle();
        }
        const Worker client(context);
        const Driver both{&client, &server};
        ask(both, Endpoint(client, server.address()));
        REQUIRE(std::set(handles.begin(), handles.end()).size() == 4);

        const ucp_request_param_t plain{};
        for (ucp_ep_h stale : std::span(handles).first(3)) {
            CHECK(both.finish(ucp_tag_send_nbx(stale, nullptr, 0, 2, &plain)) ==
                  UCS_ERR_CONNECTION_RESET);
            const ucp_ep_params_t change{.field_mask = UCP_EP_PARAM_FIELD_USER_DATA,
                                         .user_data = &handles};
            CHECK(both.finish(ucp_ep_modify_nb(stale, &change)) == UCS_ERR_CONNECTION_RESET);
            CHECK(both.finish(ucp_ep_close_nbx(stale, &plain)) == UCS_OK);
        }
        answer(handles.back());
        CHECK(both.finish(receive(client, {}, 0, 0)) == UCS_OK);
        CHECK_FALSE(probe(client, 0, 0));
    });
}

TEST_CASE("An idle endpoint costs under 1 KiB, and under 2.5 KiB with the record of its peer") {
    const Settings settings = GENERATE(Settings{{"TLS", "sm"}}, over_tcp());
    const auto [peers, count] =
        GENERATE(std::pair<long, long>(1, 10'000), std::pair<long, long>(100, 100));
    CAPTURE(settings.front().second, peers);
    const Context context(settings);
    const Worker worker(context);
    std::list<Worker> others;
    std::vector<Address> addresses;
    while (std::ssize(addresses) <= peers)
        addresses.push_back(others.emplace_back(context).address());
    const Endpoint first(worker, addresses.back());

    const Holdings before;
    for (long i = 0; i < count; ++i) {
        ucp_ep_h endpoint = nullptr;
        expect_ok(try_connect(worker, addresses[i % peers].data(), &endpoint));
    }
    const Holdings after;
    CHECK((after.heap - before.heap) / count < (peers == 1 ? 1024 : 2560));
    CHECK(after.descriptors == before.descriptors);
}

// With a search for each, this would take hours.
// A search of all the peer's requests for each endpoint would take many minutes.
TEST_CASE("200,000 endpoints to one peer, each with an unfinished send, are closed by force") {
    const Link link;
    const Address address = link.receiver.address();
    std::deque<Endpoint> endpoints;
    Operations sends;
    for (int i = 0; i < 200'000; ++i) {
        sends.push_back(send_sync(endpoints.emplace_back(link.sender, address), {}, 1));
        link.step();
    }
    link.until([&] { return endpoints.pop_back(), endpoints.empty(); });
    CHECK(count_with(sends, UCS_ERR_CANCELED) == sends.size());
}

TEST_CASE("A million receives or unexpected messages are matched, newest first") {
    constexpr ucp_tag_t count = 1'000'000;
    const bool posted = GENERATE(true, false);
    const ucp_tag_t mask = GENERATE(ucp_tag_t{exact}, ucp_tag_t{UINT32_MAX});
    const Link link;
    const ucp_request_param_t plain{};
    std::vector<ucp_tag_t> sent(count);
    std::vector<ucp_tag_t> received(count, exact);
    std::vector<void*> requests;
    const auto post = [&](bool sends, ucp_tag_t tag) {
        sent[tag] = tag;
        requests.push_back(
            sends ? ucp_tag_send_nbx(link.endpoint, &sent[tag], 8, tag, &plain)
                  : ucp_tag_recv_nbx(link.receiver, &received[tag], 8, tag, mask, &plain));
        link.step();
    };
    for (ucp_tag_t tag = 0; tag < count; ++tag)
        post(!posted, tag);
    for (ucp_tag_t tag = count; tag-- > 0;)
        post(posted, tag);
    for (void* request : requests)
        expect_ok(link.finish(request));
    CHECK((received == sent));
}
