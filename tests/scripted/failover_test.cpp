// Failover on a network whose connections are reset at any moment, also during a failover.

#include "tests/scripted/cluster.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/flaky.hpp"
#include "ucp/memory/key.hpp"
#include "ucp/route/no_channel.hpp"

#include <deque>

namespace weft::test {
namespace {

/// One of two workers. It sends numbered messages, and counts and writes in the other's memory.
class FlakySide {
public:
    static constexpr std::size_t messages = 40;
    static constexpr std::size_t longest = 600 * ucs::KiB;

    explicit FlakySide(ucp::Context& context)
        : worker(std::make_unique<ucp::Worker>(context, ucp::WorkerOptions{})),
          key(context.memory()
                  .map({.address = memory.data(),
                        .length = memory.size(),
                        .access = ucp::remote_read | ucp::remote_write})
                  .key.pack()) {}

    ~FlakySide() {
        worker.reset();
        if (remote_key_ != nullptr)
            ucp_rkey_destroy(remote_key_);
    }

    void connect(FlakySide& other) {
        const auto note = [](void* own, ucp_ep_h, ucs_status_t status) {
            static_cast<FlakySide*>(own)->failure = status;
        };
        endpoint_ =
            worker->peers
                .open(other.worker->address(false), {.guarded = true, .on_failure = {note, this}})
                .handle();
        REQUIRE(ucp_ep_rkey_unpack(endpoint_, other.key.data(), &remote_key_) == UCS_OK);
        remote_ = ucs::address_of(other.memory.data());
    }

    static const std::vector<char>& message(std::size_t number) {
        static std::array<std::vector<char>, messages> all;
        const std::array sizes{0UL, 8UL, 900UL, 3000UL, 20'000UL, 70UL, 90'000UL, 5000UL};
        const std::size_t size = number % 13 == 5 ? longest : sizes[number * 7 % 37 % sizes.size()];
        std::vector<char>& bytes = all.at(number);
        for (std::size_t i = bytes.size(); i < size; ++i)
            bytes.push_back(static_cast<char>(number + i + i / 251));
        return bytes;
    }

    /// A message, an atomic and a put.
    void send_next() {
        if (sent == messages || endpoint_ == nullptr)
            return;
        const std::vector<char>& bytes = message(sent++);
        Transfer& send = transfers_.emplace_back(bytes);
        follow(send, ucp_tag_send_nbx(endpoint_, send.bytes.data(), bytes.size(), 0, &plain_));
        const ucp_request_param_t of_word{.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE,
                                          .datatype = ucp_dt_make_contig(sizeof one_)};
        follow(transfers_.emplace_back(), ucp_atomic_op_nbx(endpoint_, UCP_ATOMIC_OP_ADD, &one_, 1,
                                                            remote_, remote_key_, &of_word));
        Transfer& put = transfers_.emplace_back(bytes);
        follow(put, ucp_put_nbx(endpoint_, put.bytes.data(), bytes.size(), remote_ + sizeof one_,
                                remote_key_, &plain_));
        ucp_worker_fence(worker->handle());
        if (sent == messages)
            follow(transfers_.emplace_back(), ucp_ep_flush_nbx(endpoint_, &plain_));
    }

    void progress() {
        worker->progress();
        for (Transfer& transfer : transfers_)
            if (transfer.request != nullptr &&
                ucp_request_check_status(transfer.request) != UCS_INPROGRESS) {
                ucp_request_free(transfer.request);
                follow(transfer, nullptr);
            }
        if (receive_ == nullptr) {
            const ucp_request_param_t deferred{.op_attr_mask = UCP_OP_ATTR_FLAG_NO_IMM_CMPL};
            receive_ = ucp_tag_recv_nbx(worker->handle(), in_.data(), longest, 0, 0, &deferred);
        }
        ucp_tag_recv_info_t info{};
        const ucs_status_t status = ucp_tag_recv_request_test(receive_, &info);
        if (status == UCS_INPROGRESS)
            return;
        ucp_request_free(std::exchange(receive_, nullptr));
        if (status == UCS_OK)
            is_right = is_right &&
                       std::ranges::equal(std::span(in_).first(info.length), message(received++));
    }

    bool is_idle() const {
        return std::ranges::none_of(transfers_, [](const Transfer& each) { return each.request; });
    }

    std::uint64_t count() const {
        return *ucs::read_as<std::uint64_t>(std::as_bytes(std::span(memory)).first(sizeof one_));
    }

    bool holds_last_put() const {
        const std::vector<char>& last = message(messages - 1);
        return std::ranges::equal(last, std::span(memory).subspan(sizeof one_, last.size()));
    }

    std::vector<char> memory = std::vector<char>(sizeof(std::uint64_t) + longest);
    std::unique_ptr<ucp::Worker> worker;
    std::vector<std::byte> key;
    std::size_t sent = 0;
    std::size_t received = 0;
    bool is_right = true;
    ucs_status_t failure = UCS_OK;

private:
    struct Transfer {
        Transfer() = default;
        explicit Transfer(std::vector<char> given) : bytes(std::move(given)) {}

        std::vector<char> bytes;
        void* request = nullptr;
    };

    /// A buffer is spoilt and freed as soon as it may be, so that a stale loan shows.
    static void follow(Transfer& transfer, ucs_status_ptr_t request) {
        transfer.request = UCS_PTR_IS_PTR(request) ? request : nullptr;
        if (transfer.request != nullptr)
            return;
        std::ranges::fill(transfer.bytes, 0);
        transfer.bytes = std::vector<char>();
    }

    const ucp_request_param_t plain_{};
    const std::uint64_t one_ = 1;
    ucp_ep_h endpoint_ = nullptr;
    ucp_rkey_h remote_key_ = nullptr;
    std::uint64_t remote_ = 0;
    std::deque<Transfer> transfers_;
    std::vector<char> in_ = std::vector<char>(longest);
    void* receive_ = nullptr;
};

class FlakyPair {
public:
    FlakyPair(std::uint64_t seed, const char* failover = "y")
        : network(seed),
          context_({.features = UCP_FEATURE_TAG | UCP_FEATURE_RMA | UCP_FEATURE_AMO64},
                   settings(failover), network.make_inventory()) {
        one.connect(other);
    }

    /// Resets come in storms, so that many fall into a failover. False if it takes too long.
    template <class Done>
    bool run_until(Done done, unsigned most_resets) {
        const ucs::Time deadline = ucs::now() + std::chrono::seconds(20);
        for (bool storm = false; !done() && ucs::now() < deadline;) {
            storm = network.chance(storm ? 0.98 : 0.01);
            if (storm && network.resets < most_resets && network.chance(0.1))
                network.reset_one();
            if (FlakySide& side = network.chance(0.5) ? one : other; side.worker) {
                if (network.chance(0.05))
                    side.send_next();
                side.progress();
            }
        }
        return done();
    }

    FlakyNetwork network;

private:
    static ucp::Settings settings(const char* failover) {
        ucs::config::Source source;
        source.set("PROGRESS_THREAD", "n");
        source.set("FAILOVER", failover);
        return ucp::Settings::read(source);
    }

    ucp::Context context_;

public:
    FlakySide one{context_};
    FlakySide other{context_};
};

TEST_CASE(
    "through any resets, each message arrives once and in order, and each atomic counts once") {
    const Quiet quiet;
    const std::uint64_t seed = GENERATE(range(0, 90));
    CAPTURE(seed);
    FlakyPair pair(seed);
    // In a third of the runs one side has no endpoint, and knows the other only from its hello.
    const bool both_send = seed % 3 != 0;
    if (both_send)
        pair.other.connect(pair.one);
    const auto has_all = [](const FlakySide& from, const FlakySide& to) {
        return to.received == FlakySide::messages && from.is_idle();
    };
    REQUIRE(pair.run_until(
        [&] {
            return pair.one.failure != UCS_OK || pair.other.failure != UCS_OK ||
                   (has_all(pair.one, pair.other) && (!both_send || has_all(pair.other, pair.one)));
        },
        60));
    CHECK(pair.network.resets != 0);
    for (const FlakySide* side : {&pair.one, &pair.other}) {
        CHECK(side->failure == UCS_OK);
        CHECK(side->is_right);
        CHECK(side->count() == side->received);
        CHECK((side->received == 0 || side->holds_last_put()));
    }
}

TEST_CASE("a peer that dies at any point of a failover is reported, and all requests end") {
    const Quiet quiet;
    const std::uint64_t seed = GENERATE(range(0, 40));
    CAPTURE(seed);
    FlakyPair pair(seed);
    pair.other.connect(pair.one);
    REQUIRE(pair.run_until([&] { return pair.network.resets > seed % 5; }, 5));
    pair.other.worker.reset();
    CHECK(pair.run_until([&] { return pair.one.failure != UCS_OK && pair.one.is_idle(); }, 0));
    CHECK(pair.one.is_right);
}

TEST_CASE("long data that is queued for a lost lane finds no room") {
    std::vector<char> bytes(100'000);
    ucp::Cursor data;
    REQUIRE(data.open({bytes.data(), bytes.size()}, ucp::Cursor::Use::pack) == UCS_OK);
    ucp::Traffic counts;
    CHECK(ucp::Lane::send_from(ucp::no_channel(), counts, ucp::wire::Put{}, data, SIZE_MAX) == 0);
    CHECK(data.offset() == 0);
}

TEST_CASE("where lost messages can't be sent again, the peer fails and none is skipped") {
    const Quiet quiet;
    const std::uint64_t seed = GENERATE(range(0, 10));
    const bool through_proxy = GENERATE(false, true);
    CAPTURE(seed, through_proxy);
    FlakyPair pair(seed, through_proxy ? "y" : "n");
    pair.network.drops_acknowledged = through_proxy;
    CHECK(pair.run_until(
        [&] { return pair.one.failure != UCS_OK || pair.other.received == FlakySide::messages; },
        60));
    CHECK(pair.other.is_right);
    CHECK((through_proxy || pair.one.failure == UCS_ERR_CONNECTION_RESET));
}

} // namespace
} // namespace weft::test
