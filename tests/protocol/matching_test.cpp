// Which receive gets which message.

#include "tests/protocol/support/link.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/rdma.hpp"

#include <algorithm>
#include <deque>
#include <list>
#include <random>

using namespace weft::test;

namespace {

/// No random tag has this bit and every random mask has, so that Link's own messages match nothing.
constexpr ucp_tag_t top_bit = ucp_tag_t{1} << 63;

/// Does random things to a link and to two plain lists, and checks that they agree.
class Model {
public:
    Model(const Link& link, unsigned seed, std::vector<std::size_t> sizes)
        : link_(link), random_(seed), sizes_(std::move(sizes)) {
        // Open MPI's masks and MPICH's, then more than any client uses.
        masks_ = {exact,
                  0x8000'00ff'ffff'ffff,
                  0xffff'ff00'000f'ffff,
                  0x8000'0000'000f'ffff,
                  0xffff'ffff'9fff'ffff,
                  0xffff'0000'9fff'ffff,
                  0xffff'ffff'9000'0000,
                  top_bit};
        while (masks_.size() < 24)
            masks_.push_back(random_() | top_bit);
    }

    void run(int steps) {
        for (int step = 0; step < steps; ++step) {
            // Each side gets ahead in turn, so that both lists grow long.
            const std::size_t sends_in_ten = step / 100 % 2 ? 7 : 1;
            const std::size_t choice = below(10);
            if (choice < sends_in_ten)
                send_one();
            else if (choice < 8)
                post(random_tag(), random_mask());
            else if (choice == 8)
                look(random_tag(), random_mask(), below(2) == 0);
            else if (!posted_.empty())
                cancel(std::next(posted_.begin(), static_cast<long>(below(posted_.size()))));
        }
        while (!unexpected_.empty())
            post(0, top_bit);
        while (!posted_.empty())
            cancel(posted_.begin());
        CHECK(link_.finish(sends_) == UCS_OK);
        CHECK_FALSE(probe(link_.receiver, 0, 0));
    }

private:
    struct Message {
        ucp_tag_t tag;
        std::size_t size;
        std::uint64_t seed;
    };

    struct Receive {
        ucp_tag_t tag;
        ucp_tag_t mask;
        Buffer buffer;
        Operation operation;
    };

    std::size_t below(std::size_t limit) { return random_() % limit; }
    ucp_tag_t random_mask() { return masks_[below(masks_.size())]; }
    Buffer room() const { return Buffer::blank(std::ranges::max(sizes_)); }

    /// Few bits vary, so that matches are common; one of them lies in each field of a client's.
    ucp_tag_t random_tag() { return random_() & 0x0101'0001'2010'0001; }

    std::list<Message>::iterator oldest_match(ucp_tag_t tag, ucp_tag_t mask) {
        return std::ranges::find_if(
            unexpected_, [&](const Message& message) { return !((message.tag ^ tag) & mask); });
    }

    void check_delivery(const Message& message, const Operation& operation, const Buffer& in) {
        REQUIRE(link_.finish(operation) == UCS_OK);
        REQUIRE(operation.tag() == message.tag);
        REQUIRE(operation.length() == message.size);
        REQUIRE(in.holds(message.seed, message.size));
    }

    void send_one() {
        const Message message{random_tag(), sizes_[below(sizes_.size())], sends_.size()};
        const Buffer& out = outs_.emplace_back(Buffer::pattern(message.size, message.seed));
        sends_.push_back(below(4) ? send(link_.endpoint, out, message.tag)
                                  : send_sync(link_.endpoint, out, message.tag));

        const auto match = std::ranges::find_if(posted_, [&](const Receive& posted) {
            return !((message.tag ^ posted.tag) & posted.mask);
        });
        if (match == posted_.end()) {
            unexpected_.push_back(message);
            return;
        }
        check_delivery(message, match->operation, match->buffer);
        posted_.erase(match);
    }

    /// Messages may still be on their way, which must make no difference.
    void post(ucp_tag_t tag, ucp_tag_t mask) {
        Buffer in = room();
        Operation operation = receive(link_.receiver, in, tag, mask);
        const auto match = oldest_match(tag, mask);
        if (match == unexpected_.end()) {
            posted_.push_back({tag, mask, std::move(in), std::move(operation)});
            return;
        }
        check_delivery(*match, operation, in);
        unexpected_.erase(match);
    }

    void look(ucp_tag_t tag, ucp_tag_t mask, bool remove) {
        REQUIRE(link_.carries(8)); // Everything sent before it has now arrived.
        const std::optional<Probed> found = (remove ? claim : probe)(link_.receiver, tag, mask);
        const auto match = oldest_match(tag, mask);
        REQUIRE(found.has_value() == (match != unexpected_.end()));
        if (!found)
            return;
        REQUIRE(found->tag == match->tag);
        REQUIRE(found->length == match->size);
        if (remove) {
            const Buffer in = room();
            check_delivery(*match, receive(link_.receiver, in, *found), in);
            unexpected_.erase(match);
        }
    }

    void cancel(std::list<Receive>::iterator posted) {
        posted->operation.cancel();
        REQUIRE(posted->operation.status() == UCS_ERR_CANCELED);
        posted_.erase(posted);
    }

    const Link& link_;
    std::mt19937_64 random_;
    std::vector<std::size_t> sizes_;
    std::vector<ucp_tag_t> masks_;
    std::list<Message> unexpected_;
    std::list<Receive> posted_;
    std::deque<Buffer> outs_;
    Operations sends_;
};

} // namespace

TEST_CASE("Matching under many masks agrees with a linear search") {
    FOR_EACH_OF(transports());
    const unsigned seed = GENERATE(1, 2, 3);
    CAPTURE(seed);
    const Link link(variant);
    Model(link, seed, {8, 16, 24}).run(3000);
}

TEST_CASE("Small, large and synchronous sends, mixed with probes and wildcards, match in order") {
    FOR_EACH_OF(variants());
    const Link link(variant);
    Model(link, 4, {0, 8, 49, 3000, 40 * KiB, 100 * KiB, 520 * KiB}).run(500);
}

TEST_CASE("Matching stays in order when the budget for unexpected messages keeps running out") {
    FOR_EACH_OF(transports());
    const Link link(variant.with({{"UNEXPECTED_LIMIT", "128K"}}));
    Model(link, 5, {0, 8, 3000, 20 * KiB, 40 * KiB}).run(1500);
}

TEST_CASE("Every bit of a tag takes part in matching, unless the mask leaves it out") {
    const bool expected = GENERATE(true, false);
    const Link link;
    for (ucp_tag_t bit = 1; bit != 0; bit <<= 1) {
        CAPTURE(expected, bit);
        const Operation sending = send(link.endpoint, {}, bit);
        if (!expected)
            link.await_arrival(bit);
        const Operation strict = receive(link.receiver, {}, 0, bit);
        const Operation lenient = receive(link.receiver, {}, 0, ~bit);
        CHECK(link.finish(lenient) == UCS_OK);
        strict.cancel();
        CHECK(strict.status() == UCS_ERR_CANCELED);
    }
}

TEST_CASE("Each of many senders keeps its own order") {
    FOR_EACH_OF(remote(variants()));
    constexpr std::size_t senders = 20; // More than get a ring of their own.
    constexpr std::size_t each = 60;
    const std::array<std::size_t, 6> sizes{8, 0, 70 * KiB, 100, 3000, 8};
    const Context context(variant.settings);
    const Worker receiver(context);
    std::deque<Worker> workers;
    std::deque<Endpoint> endpoints;
    std::deque<Buffer> outs;
    Operations sends;
    for (std::size_t i = 0; i < each; ++i)
        outs.push_back(Buffer::pattern(sizes[i % sizes.size()], i));
    for (std::size_t sender = 0; sender < senders; ++sender) {
        endpoints.emplace_back(workers.emplace_back(context), receiver.address());
        for (const Buffer& out : outs)
            sends.push_back(send(endpoints.back(), out, sender));
    }
    const auto finish = [&](const Operation& operation) {
        Driver{&receiver}.until([&] {
            for (const Worker& worker : workers)
                ucp_worker_progress(worker);
            return operation.done();
        });
        return operation.status();
    };

    std::array<std::size_t, senders> next{};
    Buffer in = Buffer::blank(std::ranges::max(sizes));
    for (std::size_t i = 0; i < sends.size(); ++i) {
        in.clear();
        const Operation receiving = receive(receiver, in, 0, 0);
        REQUIRE(finish(receiving) == UCS_OK);
        const std::size_t index = next.at(receiving.tag())++;
        REQUIRE(receiving.length() == outs.at(index).size());
        REQUIRE(in.holds(index, receiving.length()));
    }
    for (const Operation& sending : sends)
        REQUIRE(finish(sending) == UCS_OK);
}

TEST_CASE("Past its budget, a receiver that posts nothing leaves the payloads with the sender") {
    FOR_EACH_OF(transports());
    const std::size_t size = GENERATE(1 * KiB, 20 * KiB, 300 * KiB);
    CAPTURE(size);
    constexpr std::size_t budget = MiB;
    const Link link(variant.with({{"UNEXPECTED_LIMIT", "1M"}, {"RNDV_THRESH", "inf"}}));
    const Buffer out = Buffer::pattern(size, 1);

    // The second flood shows that the budget comes back.
    for (int flood = 0; flood < 2; ++flood) {
        Operations sends;
        while (sends.size() * size < 8 * budget) {
            sends.push_back(send(link.endpoint, out, sends.size()));
            link.until([&] { return !link.step(); });
        }
        link.settle();
        // Over libfabric, 128 frames of 16 or 32 KiB may be on the way before the sender hears of
        // it.
        const std::size_t frame = provider_under_test().ends_with("ofi_rxm") ? 16 * KiB : 32 * KiB;
        const std::size_t on_the_way = variant.transport() == "ofi" ? 128 * frame : 0;
        CHECK(count_with(sends, UCS_OK) * size <= 2 * budget + on_the_way);
        if (size < budget / 16)
            CHECK(count_with(sends, UCS_OK) * size >= budget / 4);

        // A correct program may want something else first, and then the flood backwards.
        CHECK(link.works());
        Buffer in = Buffer::blank(size);
        for (std::size_t tag = sends.size(); tag-- > 0;) {
            in.clear();
            REQUIRE(link.finish(receive(link.receiver, in, tag)) == UCS_OK);
            REQUIRE(in.holds(1));
        }
        CHECK(link.finish(sends) == UCS_OK);
    }
}

TEST_CASE("A throttle that a stream caused is lifted when the stream has been read") {
    const Link link(Variant{}.with({{"UNEXPECTED_LIMIT", "64K"}}));
    const Endpoint back(link.receiver, link.sender.address());
    const Buffer flood = Buffer::pattern(256 * KiB, 1);
    const Operation streaming = send_bytes(link.endpoint, flood);
    link.settle();
    const Buffer out = Buffer::pattern(KiB, 2);
    const Buffer in = Buffer::blank(KiB);
    const auto goes_at_once = [&] {
        const Operation receiving = receive(link.receiver, in, 1);
        const Operation sending = send(link.endpoint, out, 1);
        const bool at_once = sending.done();
        expect_ok(link.finish(receiving));
        expect_ok(link.finish(sending));
        return at_once;
    };
    int sent_at_once = 0;
    while (sent_at_once < 10'000 && goes_at_once())
        ++sent_at_once;
    REQUIRE(sent_at_once < 10'000);

    const Buffer drained = Buffer::blank(256 * KiB);
    REQUIRE(link.finish(receive_bytes(back, drained, wait_all)) == UCS_OK);
    CHECK(link.finish(streaming) == UCS_OK);
    link.until(goes_at_once);
}

TEST_CASE("Two workers that flood each other before receiving don't deadlock") {
    FOR_EACH_OF(variants());
    const std::string budget = GENERATE("0", "64K");
    CAPTURE(budget);
    const Link link(variant.with({{"UNEXPECTED_LIMIT", budget}}));
    const Endpoint back(link.receiver, link.sender.address());
    constexpr ucp_tag_t count = 1500;
    const Buffer out = Buffer::pattern(1000, 1);
    Operations sends;
    for (ucp_tag_t tag = 0; tag < count; ++tag) {
        sends.push_back(send(link.endpoint, out, tag));
        sends.push_back(send(back, out, count + tag));
    }

    Buffer in = Buffer::blank(out.size());
    for (ucp_tag_t tag = 2 * count; tag-- > 0;) {
        in.clear();
        REQUIRE(link.finish(receive(tag < count ? link.receiver : link.sender, in, tag)) == UCS_OK);
        REQUIRE(in.holds(1));
    }
    CHECK(link.finish(sends) == UCS_OK);
}
