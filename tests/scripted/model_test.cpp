// Active messages, streams and one-sided operations at random, with closes and deaths, held against
// a model in which everything happens at once and in order. Tags are in simulation_test.cpp.

#include "tests/scripted/cluster.hpp"
#include "tests/support/catch.hpp"

#include <deque>

using namespace weft;
using namespace weft::test;

namespace {

using Blob = std::vector<std::byte>;

/// Everything that one worker does to one other, which touches nothing that a third does.
class Pairing {
public:
    Pairing(Cluster& cluster, std::size_t from, std::size_t to, std::mt19937_64& random)
        : cluster_(cluster), from_(from), to_(to), random_(random),
          out_(cluster.connect(from, to, {.guarded = pick(2) == 0})),
          in_(cluster.connect(to, from)) {
        const ucp_mem_map_params_t params{.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                        UCP_MEM_MAP_PARAM_FIELD_LENGTH,
                                          .address = memory_.data(),
                                          .length = memory_.size()};
        void* packed = nullptr;
        std::size_t size = 0;
        REQUIRE(ucp_mem_map(cluster.context(), &params, &mapping_) == UCS_OK);
        REQUIRE(ucp_rkey_pack(cluster.context(), mapping_, &packed, &size) == UCS_OK);
        REQUIRE(ucp_ep_rkey_unpack(out_, packed, &key_) == UCS_OK);
        ucp_rkey_buffer_release(packed);
        const ucp_am_handler_param_t handler{UCP_AM_HANDLER_PARAM_FIELD_ID |
                                                 UCP_AM_HANDLER_PARAM_FIELD_CB |
                                                 UCP_AM_HANDLER_PARAM_FIELD_ARG,
                                             static_cast<unsigned>(from), 0, on_message, this};
        REQUIRE(ucp_worker_set_am_recv_handler(cluster.worker(to), &handler) == UCS_OK);
    }

    /// After the workers have gone.
    ~Pairing() {
        ucp_rkey_destroy(key_);
        ucp_mem_unmap(cluster_.context(), mapping_);
    }

    void act() {
        if (pick(4) == 0 && cluster_.alive(to_))
            return receive_bytes();
        if (out_ == nullptr || !cluster_.alive(from_))
            return;
        switch (pick(6)) {
        case 0: return send_message();
        case 1: return send_bytes();
        case 2: return put();
        case 3: return get();
        case 4: return add();
        default: return post(make({}), [&](auto* param) { return ucp_ep_flush_nbx(out_, param); });
        }
    }

    void close(bool force) {
        if (out_ == nullptr || !cluster_.alive(from_))
            return;
        cut_ = force;
        post(make({}), [&](ucp_request_param_t* param) {
            param->op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
            param->flags = force ? UCP_EP_CLOSE_FLAG_FORCE : 0;
            return ucp_ep_close_nbx(std::exchange(out_, nullptr), param);
        });
    }

    /// Reads the rest of the stream. True once all that must end has.
    bool wind_down() {
        const bool reading = std::ranges::any_of(
            steps_, [](const Step& step) { return step.is_read && step.endings == 0; });
        if (cluster_.alive(to_) && !reading && read_.size() < written_.size() && is_intact())
            receive_bytes();
        const auto has_ended = [&](const Step& step) {
            return step.endings != 0 || step.is_read || !cluster_.alive(step.rank);
        };
        return std::ranges::all_of(steps_, has_ended) &&
               (!is_intact() ||
                (read_ == written_ && handled_.size() == messages_.size() && memory_ == model_));
    }

    void check() const {
        for (const Step& step : steps_) {
            REQUIRE(step.endings <= 1);
            REQUIRE((step.status == UCS_OK || !is_intact() || step.endings == 0));
            REQUIRE((step.status != UCS_OK || step.is_right));
        }
        REQUIRE(read_.size() <= written_.size());
        REQUIRE(std::equal(read_.begin(), read_.end(), written_.begin()));
        REQUIRE(std::ranges::adjacent_find(handled_, std::greater_equal()) == handled_.end());
        REQUIRE(!wrong_message_);
    }

private:
    static constexpr std::size_t counter_offset = 20'000;

    /// Its memory is freed as it ends, so that the sanitizers see a late touch.
    struct Step {
        Pairing* pairing;
        std::size_t rank;
        Blob bytes;
        std::optional<Blob> expected;
        bool is_read = false;
        bool is_right = false;
        unsigned endings = 0;
        ucs_status_t status = UCS_INPROGRESS;

        void end(ucs_status_t result, std::size_t length) {
            ++endings;
            status = result;
            is_right = !expected || bytes == *expected;
            if (is_read)
                pairing->read_.insert(pairing->read_.end(), bytes.data(), bytes.data() + length);
            Blob().swap(bytes);
        }
    };

    std::size_t pick(std::size_t bound) { return random_() % bound; }
    bool is_intact() const { return !cut_ && cluster_.alive(from_) && cluster_.alive(to_); }

    Blob noise() {
        constexpr std::size_t limits[] = {20, 500, counter_offset};
        Blob bytes(1 + pick(limits[pick(3)]));
        std::ranges::generate(bytes, [next = random_()]() mutable {
            return static_cast<std::byte>((next = next * 6364136223846793005 + 1) >> 56);
        });
        return bytes;
    }

    Step& make(Blob bytes, std::optional<Blob> expected = {}) {
        return steps_.emplace_back(Step{this, from_, std::move(bytes), std::move(expected)});
    }

    template <class Call>
    static void post(Step& step, Call&& call) {
        std::size_t length = 0;
        ucp_request_param_t param{.op_attr_mask =
                                      UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
                                  .user_data = &step};
        param.recv_info.length = &length;
        if (step.rank == step.pairing->to_)
            param.cb.recv_am = [](void* request, ucs_status_t status, size_t size, void* self) {
                static_cast<Step*>(self)->end(status, size);
                ucp_request_free(request);
            };
        else
            param.cb.send = [](void* request, ucs_status_t status, void* self) {
                static_cast<Step*>(self)->end(status, 0);
                ucp_request_free(request);
            };
        if (ucs_status_ptr_t result = call(&param); !UCS_PTR_IS_PTR(result))
            step.end(UCS_PTR_RAW_STATUS(result), length);
    }

    void send_message() {
        const std::size_t number = messages_.size();
        Step& step = make(messages_.emplace_back(noise()));
        post(step, [&](ucp_request_param_t* param) {
            param->op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
            param->flags = UCP_AM_SEND_FLAG_COPY_HEADER;
            return ucp_am_send_nbx(out_, from_, &number, sizeof number, step.bytes.data(),
                                   step.bytes.size(), param);
        });
    }

    static ucs_status_t on_message(void* argument, const void* header, size_t /*header_size*/,
                                   void* data, size_t length, const ucp_am_recv_param_t* given) {
        Pairing& self = *static_cast<Pairing*>(argument);
        std::memcpy(&self.handled_.emplace_back(), header, sizeof(std::size_t));
        const Blob& sent = self.messages_[self.handled_.back()];
        self.wrong_message_ |= length != sent.size();
        if ((given->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) == 0) {
            self.wrong_message_ |= std::memcmp(data, sent.data(), length) != 0;
            return UCS_OK;
        }
        Step& step = self.make(Blob(length), sent);
        step.rank = self.to_;
        post(step, [&](auto* param) {
            return ucp_am_recv_data_nbx(self.cluster_.worker(self.to_), data, step.bytes.data(),
                                        length, param);
        });
        return UCS_INPROGRESS;
    }

    void send_bytes() {
        Step& step = make(noise());
        written_.insert(written_.end(), step.bytes.begin(), step.bytes.end());
        post(step, [&](auto* param) {
            return ucp_stream_send_nbx(out_, step.bytes.data(), step.bytes.size(), param);
        });
    }

    void receive_bytes() {
        Step& step = make(noise());
        step.rank = to_;
        step.is_read = true;
        post(step, [&](auto* param) {
            return ucp_stream_recv_nbx(in_, step.bytes.data(), step.bytes.size(),
                                       param->recv_info.length, param);
        });
    }

    /// A fence comes before each one-sided operation, so that they have an order.
    std::uint64_t fenced_address(std::size_t offset) {
        REQUIRE(ucp_worker_fence(cluster_.worker(from_)) == UCS_OK);
        return ucs::address_of(&memory_[offset]);
    }

    void put() {
        Step& step = make(noise());
        const std::size_t offset = pick(counter_offset - step.bytes.size() + 1);
        std::ranges::copy(step.bytes, &model_[offset]);
        post(step, [&](auto* param) {
            return ucp_put_nbx(out_, step.bytes.data(), step.bytes.size(), fenced_address(offset),
                               key_, param);
        });
    }

    void get() {
        const std::size_t size = noise().size();
        const std::size_t offset = pick(counter_offset - size + 1);
        Step& step = make(Blob(size), Blob(&model_[offset], &model_[offset + size]));
        post(step, [&](auto* param) {
            return ucp_get_nbx(out_, step.bytes.data(), size, fenced_address(offset), key_, param);
        });
    }

    void add() {
        const std::span counter = std::span(model_).subspan(counter_offset);
        Step& step = make(Blob(8), Blob(counter.begin(), counter.end()));
        const std::uint64_t operand = random_();
        const std::uint64_t sum = *ucs::read_as<std::uint64_t>(counter) + operand;
        std::ranges::copy(ucs::bytes_of(sum), counter.begin());
        post(step, [&](ucp_request_param_t* param) {
            param->op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER;
            param->datatype = ucp_dt_make_contig(8);
            param->reply_buffer = step.bytes.data();
            return ucp_atomic_op_nbx(out_, UCP_ATOMIC_OP_ADD, &operand, 1,
                                     fenced_address(counter_offset), key_, param);
        });
    }

    Cluster& cluster_;
    std::size_t from_;
    std::size_t to_;
    std::mt19937_64& random_;
    ucp_ep_h out_;
    ucp_ep_h in_; ///< pairs with `out_`
    bool cut_ = false;
    std::deque<Step> steps_;

    std::deque<Blob> messages_;
    std::vector<std::size_t> handled_;
    bool wrong_message_ = false;
    Blob written_;
    Blob read_;
    Blob memory_ = Blob(counter_offset + 8);
    Blob model_ = memory_;
    ucp_mem_h mapping_ = nullptr;
    ucp_rkey_h key_ = nullptr;
};

void run_against_model(std::uint64_t seed, bool hostile) {
    INFO("seed " << seed);
    constexpr std::size_t workers = 3;
    const Quiet quiet;
    std::mt19937_64 random(seed);
    Cluster cluster({.seed = seed, .copy_fault = seed % 3 == 0 ? 0.1 : 0, .bulk = seed % 2 == 0},
                    workers);
    std::deque<Pairing> pairings;
    const auto destroy_all = [&](Cluster*) {
        for (std::size_t rank = 0; rank < workers; ++rank)
            cluster.destroy(rank);
    };
    const std::unique_ptr<Cluster, decltype(destroy_all)> workers_go_first(&cluster, destroy_all);
    for (std::size_t from = 0; from < workers; ++from)
        for (std::size_t to = 0; to < workers; ++to)
            if (from != to)
                pairings.emplace_back(cluster, from, to, random);

    for (int step = 0; step < 600; ++step) {
        const std::size_t action = random() % 1000;
        Pairing& pairing = pairings[random() % pairings.size()];
        if (action < 250)
            pairing.act();
        else if (action < 256)
            pairing.close(hostile && action % 2 == 0);
        else if (action < 258 && hostile)
            cluster.destroy(random() % workers);
        else
            cluster.progress();
    }
    bool settled = false;
    for (int round = 0; round < 2000 && !settled; ++round) {
        for (int poll = 0; poll < 50; ++poll)
            cluster.progress();
        settled = true;
        for (Pairing& pairing : pairings)
            settled = pairing.wind_down() && settled;
    }
    for (const Pairing& pairing : pairings)
        pairing.check();
    REQUIRE(settled);
}

} // namespace

TEST_CASE("active messages, streams and one-sided operations agree with a simple model") {
    const char* more = std::getenv("WEFT_TEST_SEEDS");
    const std::uint64_t seeds = more != nullptr ? std::stoul(more) : 90;
    for (std::uint64_t seed = 1; seed <= seeds; ++seed)
        run_against_model(seed, seed % 5 >= 2);
}
