// Active messages, through both generations of the API.

#include "tests/protocol/support/inbox.hpp"
#include "tests/protocol/support/link.hpp"
#include "tests/protocol/support/output.hpp"
#include "tests/support/catch.hpp"

#include <random>

using namespace weft::test;

namespace {

constexpr Options eager{.flags = UCP_AM_SEND_FLAG_EAGER};
constexpr Options rendezvous{.flags = UCP_AM_SEND_FLAG_RNDV};

std::string header_of(std::size_t length) {
    const Buffer pattern = Buffer::pattern(length, length);
    return {static_cast<const char*>(pattern.data()), length};
}

std::size_t longest_header(const Worker& worker) {
    ucp_worker_attr_t attr{.field_mask = UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER};
    expect_ok(ucp_worker_query(worker, &attr));
    return attr.max_am_header;
}

/// Handles id 0 by keeping whatever it is given.
struct Keeper {
    explicit Keeper(const Worker& worker, Generation generation = Generation::newer)
        : handler(
              worker, 0,
              [this](const Arrival& arrival) {
                  kept.push_back(arrival);
                  return UCS_INPROGRESS;
              },
              UCP_AM_FLAG_PERSISTENT_DATA, generation) {}

    std::vector<Arrival> kept;
    Handler handler;
};

/// Sends a random mix of sizes to an older handler, with id 0, and a newer one, with id 1.
void check_order(const Link& link, bool crossed) {
    Inbox inbox(link.receiver);
    inbox.listen(0, Generation::older);
    inbox.listen(1, Generation::newer);

    constexpr std::size_t count = 150;
    const ucp_request_param_t none{};
    std::minstd_rand random(1);
    std::vector<Buffer> outs;
    std::vector<unsigned> ids;
    std::vector<ucs_status_ptr_t> sends;
    for (std::size_t i = 0; i < count; ++i) {
        const std::size_t size = 8 + typical_sizes[random() % typical_sizes.size()];
        const void* data = outs.emplace_back(Buffer::pattern(size, i)).data();
        const unsigned id = ids.emplace_back(random() % 2);
        sends.push_back((id == 0) != crossed
                            ? ucp_am_send_nb(link.endpoint, id, data, size, byte_type, nullptr, 0)
                            : ucp_am_send_nbx(link.endpoint, id, nullptr, 0, data, size, &none));
        if (random() % 4 == 0)
            link.step();
    }
    for (void* sending : sends)
        CHECK(link.finish(sending) == UCS_OK);
    link.until([&] { return inbox.has(count); });

    for (std::size_t i = 0; i < count; ++i) {
        CAPTURE(i, outs[i].size());
        REQUIRE(inbox[i].id == ids[i]);
        REQUIRE(inbox[i].payload.holds(i, outs[i].size()));
    }
}

} // namespace

TEST_CASE("A handler gets each message whole, with its header") {
    FOR_EACH_OF(variants());
    const Options options = GENERATE(Options(), eager, rendezvous);
    const Link link(variant);

    for (const std::size_t length : {std::size_t{0}, std::size_t{13}, longest_header(link.sender)})
        for (const std::size_t size : boundary_sizes()) {
            CAPTURE(options.flags, length, size);
            Inbox inbox(link.receiver);
            inbox.listen(65535);
            const std::string header = header_of(length);
            const Buffer out = Buffer::pattern(size, 1);
            CHECK(link.finish(send_am(link.endpoint, 65535, header, out, options)) == UCS_OK);
            link.until([&] { return inbox.has(1); });

            const Inbox::Message& message = inbox[0];
            CHECK(inbox.size() == 1);
            CHECK((message.header == header));
            CHECK(message.payload.size() == size);
            CHECK(message.payload.holds(1));
            CHECK(message.reply_endpoint == nullptr);
            if (options.flags && size > 0)
                CHECK(message.fetch.has_value() == (options.flags == rendezvous.flags));
            if (message.fetch) {
                CHECK(message.fetch->status() == UCS_OK);
                CHECK(message.fetch->length() == size);
            }
        }
}

TEST_CASE("Short headers and payloads arrive in every combination") {
    FOR_EACH_OF(transports());
    const Link link(variant);
    for (std::size_t length = 0; length <= 64; ++length)
        for (std::size_t size = 0; size <= 64; ++size) {
            Inbox inbox(link.receiver);
            inbox.listen(0);
            const std::string header = header_of(length);
            const Buffer out = Buffer::pattern(size, 1);
            const Operation sending = send_am(link.endpoint, 0, header, out);
            link.until([&] { return sending.done() && inbox.has(1); });
            CAPTURE(length, size);
            REQUIRE((inbox[0].header == header && inbox[0].payload.holds(1, size)));
        }
}

TEST_CASE("A header past the limit is refused, and the message gives the limit") {
    const Link link;
    const std::size_t limit = longest_header(link.sender);
    CHECK(limit >= 256);
    const std::string header = header_of(limit + 1);
    ucs_status_t status = UCS_OK;
    const std::string text =
        stderr_of([&] { status = send_am(link.endpoint, 0, header, {}).status(); });
    CAPTURE(text);
    CHECK(status == UCS_ERR_INVALID_PARAM);
    CHECK(is_one_message(text, {"header", std::to_string(limit)}));
    CHECK(link.works());
}

TEST_CASE("With COPY_HEADER the header is needed only during the call") {
    FOR_EACH_OF(remote(variants()));
    const Link link(variant.with({{"RNDV_THRESH", "64K"}}));
    Inbox inbox(link.receiver);
    inbox.listen(0);
    const Buffer filler = Buffer::pattern(KiB, 1);
    Operations sends = congest(link.endpoint, filler);

    std::vector<Buffer> outs;
    for (const std::size_t size : typical_sizes) {
        std::string header = header_of(100);
        sends.push_back(send_am(link.endpoint, 0, header,
                                outs.emplace_back(Buffer::pattern(size, 1)),
                                {.flags = UCP_AM_SEND_FLAG_COPY_HEADER}));
        header.assign(header.size(), 'x');
    }
    link.until([&] { return inbox.has(outs.size()); });
    CHECK(link.finish(sends) == UCS_OK);
    for (std::size_t i = 0; i < outs.size(); ++i)
        CHECK((inbox[i].header == header_of(100)));
}

TEST_CASE("Either generation of send reaches either generation of handler") {
    FOR_EACH_OF(variants());
    const bool older_send = GENERATE(true, false);
    const Generation generation = GENERATE(Generation::older, Generation::newer);
    const Link link(variant);

    for (const std::size_t size : boundary_sizes()) {
        CAPTURE(older_send, generation, size);
        Inbox inbox(link.receiver);
        inbox.listen(3, generation);
        const Buffer out = Buffer::pattern(size, 1);
        if (older_send)
            CHECK(link.finish(ucp_am_send_nb(link.endpoint, 3, out.data(), size, byte_type, nullptr,
                                             0)) == UCS_OK);
        else
            CHECK(link.finish(send_am(link.endpoint, 3, "", out)) == UCS_OK);
        link.until([&] { return inbox.has(1); });
        CHECK(inbox[0].payload.size() == size);
        CHECK(inbox[0].payload.holds(1));
    }
}

TEST_CASE("Handlers run in the order of sending, when each id keeps to one generation") {
    FOR_EACH_OF(variants());
    check_order(Link(variant), false);
}

TEST_CASE("Handlers run in the order of sending, when sends and handlers differ in generation") {
    FOR_EACH_OF(variants());
    check_order(Link(variant), true);
}

TEST_CASE("A handler can answer on the reply endpoint") {
    FOR_EACH_OF(variants());
    const Generation generation = GENERATE(Generation::older, Generation::newer);
    const Link link(variant);
    Inbox answers(link.sender);
    answers.listen(1);
    const Handler answer(
        link.receiver, 0,
        [&](const Arrival& arrival) {
            const ucp_request_param_t none{};
            void* request = arrival.reply_endpoint ? ucp_am_send_nbx(arrival.reply_endpoint, 1,
                                                                     "pong", 4, nullptr, 0, &none)
                                                   : nullptr;
            if (UCS_PTR_IS_PTR(request))
                ucp_request_free(request);
            return UCS_OK;
        },
        0, generation);

    for (std::size_t i = 0; i < typical_sizes.size(); ++i) {
        const Buffer out = Buffer::pattern(typical_sizes[i], 1);
        CHECK(link.finish(send_am(link.endpoint, 0, "", out, {.flags = UCP_AM_SEND_FLAG_REPLY})) ==
              UCS_OK);
        link.until([&] { return answers.has(i + 1); });
        CHECK(answers[i].header == "pong");
    }
}

TEST_CASE("Each sender has one reply endpoint, which lasts beyond the handler") {
    FOR_EACH_OF(remote(transports()));
    const Link link(variant);
    const Worker third(link.context);
    const Endpoint from_third(third, link.receiver.address());
    const Driver all{&link.sender, &link.receiver, &third};
    Inbox inbox(link.receiver);
    inbox.listen(0);

    for (const Endpoint* endpoint : {&link.endpoint, &from_third, &link.endpoint}) {
        const std::size_t count = inbox.size() + 1;
        const Operation sending = send_am(*endpoint, 0, "", {}, {.flags = UCP_AM_SEND_FLAG_REPLY});
        all.until([&] { return sending.done() && inbox.has(count); });
    }
    CHECK(inbox[0].reply_endpoint == inbox[2].reply_endpoint);
    REQUIRE(inbox[1].reply_endpoint != inbox[0].reply_endpoint);

    CHECK(all.finish(ucp_tag_send_nb(inbox[1].reply_endpoint, nullptr, 0, byte_type, 5, nullptr)) ==
          UCS_OK);
    CHECK(all.finish(receive(third, {}, 5)) == UCS_OK);
}

TEST_CASE("Data that a handler keeps stays intact until it is released") {
    FOR_EACH_OF(transports());
    const Generation generation = GENERATE(Generation::older, Generation::newer);
    const Link link(variant);
    const Keeper keeper(link.receiver, generation);

    const std::vector<std::size_t> sizes = boundary_sizes();
    for (const std::size_t size : sizes) {
        const Buffer out = Buffer::pattern(size, size);
        REQUIRE(link.finish(send_am(link.endpoint, 0, "", out, eager)) == UCS_OK);
    }
    link.until([&] { return keeper.kept.size() == sizes.size(); });
    for (int i = 0; i < 300; ++i) // Reuses all of the transport's memory.
        REQUIRE(link.carries(2000));

    for (std::size_t i = 0; i < sizes.size(); ++i) {
        const Arrival& arrival = keeper.kept[i];
        CAPTURE(generation, sizes[i]);
        REQUIRE(arrival.may_be_kept());
        CHECK(arrival.length == sizes[i]);
        CHECK(is_pattern(arrival.data, arrival.length, sizes[i]));
        ucp_am_data_release(link.receiver, arrival.data);
    }
}

TEST_CASE("Rendezvous payloads can be fetched later, in any order") {
    FOR_EACH_OF(variants());
    const Link link(variant);
    const Keeper keeper(link.receiver);
    std::vector<Buffer> outs;
    Operations sends;
    for (const std::size_t size : boundary_sizes())
        sends.push_back(send_am(link.endpoint, 0, "header",
                                outs.emplace_back(Buffer::pattern(size + 1, size)), rendezvous));
    link.until([&] { return keeper.kept.size() == outs.size(); });
    link.settle();
    CHECK(count_with(sends, UCS_INPROGRESS) == sends.size());

    for (std::size_t i = outs.size(); i-- > 0;) {
        const Arrival& arrival = keeper.kept[i];
        CAPTURE(arrival.length);
        REQUIRE(arrival.is_rendezvous());
        const Buffer in = Buffer::blank(outs[i].size());
        const Options options = i % 2 ? Options{UCP_OP_ATTR_FLAG_NO_IMM_CMPL} : Options();
        const Operation fetching = receive_payload(link.receiver, arrival.data, in, options);
        CHECK(link.finish(fetching) == UCS_OK);
        CHECK(fetching.length() == in.size());
        CHECK(in.holds(in.size() - 1));
        CHECK(link.finish(sends[i]) == UCS_OK);
    }
}

TEST_CASE("A rendezvous payload that is not wanted still completes its send") {
    FOR_EACH_OF(variants());
    const Link link(variant);
    const Buffer out = Buffer::pattern(MiB, 1);
    const Operation sending = send_am(link.endpoint, 0, "", out, rendezvous);

    SECTION("discarded by the handler") {
        const Handler discard(link.receiver, 0, [](const Arrival&) { return UCS_OK; });
        CHECK(link.finish(sending) == UCS_OK);
    }
    SECTION("released later") {
        const Keeper keeper(link.receiver);
        link.until([&] { return !keeper.kept.empty(); });
        ucp_am_data_release(link.receiver, keeper.kept[0].data);
        CHECK(link.finish(sending) == UCS_OK);
    }
    SECTION("fetched into too little room") {
        const Keeper keeper(link.receiver);
        link.until([&] { return !keeper.kept.empty(); });
        const Buffer in = Buffer::blank(MiB - 1);
        CHECK(link.finish(receive_payload(link.receiver, keeper.kept[0].data, in)) ==
              UCS_ERR_MESSAGE_TRUNCATED);
        CHECK(link.finish(sending) == UCS_OK);
        CHECK(in.untouched());
    }
    CHECK(link.works());
}

TEST_CASE("A handler may fetch a payload itself, whatever it then returns") {
    FOR_EACH_OF(transports());
    const ucs_status_t verdict = GENERATE(UCS_OK, UCS_INPROGRESS);
    const Options options = GENERATE(eager, rendezvous);
    const Link link(variant);

    for (const std::size_t size : {8, 40'000, 700'000}) {
        CAPTURE(verdict, options.flags, size);
        const Buffer out = Buffer::pattern(size, 1);
        const Buffer in = Buffer::blank(size);
        Operations fetches;
        const Handler fetch(
            link.receiver, 0,
            [&](const Arrival& arrival) {
                fetches.push_back(receive_payload(link.receiver, arrival.data, in));
                return verdict;
            },
            UCP_AM_FLAG_PERSISTENT_DATA);
        CHECK(link.finish(send_am(link.endpoint, 0, "", out, options)) == UCS_OK);
        link.until([&] { return !fetches.empty(); });
        CHECK(link.finish(fetches) == UCS_OK);
        CHECK(fetches[0].length() == size);
        CHECK(in.holds(1));
    }
}

TEST_CASE("Payloads have the alignment that the worker asked for") {
    FOR_EACH_OF(transports());
    const std::size_t alignment = GENERATE(8, 64, 4096);
    const std::uint32_t flags = GENERATE(0U, std::uint32_t{UCP_AM_FLAG_PERSISTENT_DATA});
    const Link link(variant, {.worker = {.field_mask = UCP_WORKER_PARAM_FIELD_AM_ALIGNMENT,
                                         .am_alignment = alignment}});
    std::size_t good = 0;
    std::size_t calls = 0;
    const Handler check(
        link.receiver, 0,
        [&](const Arrival& arrival) {
            ++calls;
            good += reinterpret_cast<std::uintptr_t>(arrival.data) % alignment == 0 &&
                    is_pattern(arrival.data, arrival.length, 1);
            return UCS_OK;
        },
        flags);

    std::size_t sent = 0;
    for (const std::size_t size : {1, 8, 1500, 40'000})
        for (const std::string_view header : {"", "x", "thirteen long"}) {
            const Buffer out = Buffer::pattern(size, 1);
            CHECK(link.finish(send_am(link.endpoint, 0, header, out, eager)) == UCS_OK);
            ++sent;
        }
    link.until([&] { return calls == sent; });
    CAPTURE(alignment, flags);
    CHECK(good == sent);
}

TEST_CASE("A handler can be replaced, by itself too") {
    const Link link;
    std::string calls;
    std::optional<Handler> second;
    const Handler first(link.receiver, 0, [&](const Arrival&) {
        calls += '1';
        second.emplace(link.receiver, 0, [&](const Arrival&) {
            calls += '2';
            return UCS_OK;
        });
        return UCS_OK;
    });
    const Operation sends[] = {send_am(link.endpoint, 0, "", {}),
                               send_am(link.endpoint, 0, "", {})};
    link.until([&] { return calls.size() == 2; });
    CHECK(calls == "12");
}

TEST_CASE("A message without a handler is dropped with a warning, and later ones arrive") {
    FOR_EACH_OF(variants());
    const Link link(variant);
    Inbox inbox(link.receiver);
    inbox.listen(1);
    Inbox(link.receiver).listen(777); // Set and removed.

    const std::string text = stderr_of([&] {
        for (const std::size_t size : typical_sizes) {
            const Buffer out = Buffer::pattern(size, 1);
            expect_ok(link.finish(send_am(link.endpoint, 777, "lost", out)));
        }
        expect_ok(link.finish(send_am(link.endpoint, 1, "found", {})));
        link.until([&] { return inbox.has(1); });
    });
    CHECK(inbox[0].header == "found");
    if (variant.name == variants().front().name) { // The warning need not be repeated.
        CAPTURE(text);
        CHECK(mentions(text, "777"));
    }
}

TEST_CASE(
    "One progress gives handlers of the older API one peer's messages, and peers take turns") {
    const Link link;
    const Worker third(link.context);
    const Worker fourth(link.context);
    const Endpoint from_third(third, link.receiver.address());
    const Endpoint from_fourth(fourth, link.receiver.address());
    const std::array<ucp_ep_h, 3> senders{link.endpoint, from_third, from_fourth};
    std::vector<std::size_t> heard;
    const ucp_am_callback_t note = [](void* list, void* data, std::size_t, ucp_ep_h, unsigned) {
        static_cast<std::vector<std::size_t>*>(list)->push_back(*static_cast<std::uint8_t*>(data));
        return UCS_OK;
    };
    REQUIRE(ucp_worker_set_am_handler(link.receiver, 0, note, &heard, UCP_AM_FLAG_WHOLE_MSG) ==
            UCS_OK);

    // Every peer always has something to say.
    std::array<unsigned, 3> turns{};
    for (int round = 0; round < 30; ++round, heard.clear()) {
        for (std::size_t i = 0; i < senders.size(); ++i) {
            const auto sender = static_cast<std::uint8_t>(i);
            REQUIRE(ucp_am_send_nb(senders[i], 0, &sender, 1, byte_type, nullptr, 0) == nullptr);
        }
        ucp_worker_progress(link.receiver);
        REQUIRE(!heard.empty());
        REQUIRE(std::ranges::count(heard, heard.front()) == std::ssize(heard));
        ++turns.at(heard.front());
    }
    CHECK(std::ranges::min(turns) >= 9);
}
