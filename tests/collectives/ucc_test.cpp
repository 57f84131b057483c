// libucc, with a thread for each rank.

#include "tests/collectives/trial.h"
#include "tests/protocol/support/expect.hpp"
#include "tests/protocol/support/output.hpp"
#include "tests/support/catch.hpp"

#include <ucc/api/ucc.h>

#include <barrier>
#include <cstring>
#include <future>
#include <map>
#include <optional>

using namespace weft::test;

namespace {

/// The client's own allgather, which is done when the call returns.
class Meeting {
public:
    struct Seat {
        Meeting* meeting;
        std::uint32_t rank;
    };

    explicit Meeting(std::uint32_t size) : gate_(size), sources_(size) {}

    ucc_oob_coll_t oob(Seat& seat) const {
        const auto done = [](void* /*request*/) { return UCC_OK; };
        return {allgather, done, done, &seat, std::uint32_t(sources_.size()), seat.rank};
    }

    void wait_for_all() { gate_.arrive_and_wait(); }

private:
    static ucc_status_t allgather(void* source, void* target, std::size_t size, void* info,
                                  void** /*request*/) {
        const auto [self, rank] = *static_cast<Seat*>(info);
        self->sources_[rank] = source;
        self->wait_for_all();
        for (std::size_t i = 0; i < self->sources_.size(); ++i)
            std::memcpy(static_cast<char*>(target) + i * size, self->sources_[i], size);
        self->wait_for_all();
        return UCC_OK;
    }

    std::barrier<> gate_;
    std::vector<void*> sources_;
};

/// One rank's library, context and team of all.
class UccRank {
public:
    UccRank(Meeting& meeting, std::uint32_t own_rank) : rank(own_rank), seat_{&meeting, own_rank} {
        const ucc_lib_params_t threads{UCC_LIB_PARAM_FIELD_THREAD_MODE, UCC_THREAD_MULTIPLE};
        const ucc_context_params_t params{.mask = UCC_CONTEXT_PARAM_FIELD_OOB,
                                          .oob = meeting.oob(seat_)};
        expect(ucc_init(&threads, nullptr, &lib_) == UCC_OK &&
                   ucc_context_create(lib_, &params, nullptr, &context) == UCC_OK,
               "a context");
        team = make_team({.mask = UCC_TEAM_PARAM_FIELD_OOB, .oob = params.oob});
    }

    ~UccRank() {
        ucc_context_destroy(context);
        for (ucc_team_h each : teams_)
            ucc_team_destroy(each);
        ucc_finalize(lib_);
    }

    ucc_team_h make_team(const ucc_team_params_t& params) {
        expect(ucc_team_create_post(&context, 1, &params, &teams_.emplace_back()) == UCC_OK &&
                   ucc_team_create_test(teams_.back()) == UCC_OK,
               "a team");
        return teams_.back();
    }

    ucc_status_t wait(ucc_coll_req_h request) const {
        while (ucc_collective_test(request) == UCC_INPROGRESS)
            ucc_context_progress(context), std::this_thread::yield();
        return ucc_collective_test(request);
    }

    std::uint32_t rank;
    ucc_context_h context = nullptr;
    ucc_team_h team = nullptr;

private:
    Meeting::Seat seat_;
    ucc_lib_h lib_ = nullptr;
    std::vector<ucc_team_h> teams_;
};

void on_ranks(std::uint32_t size, const std::function<void(UccRank&)>& body) {
    Meeting meeting(size);
    std::vector<std::future<void>> ranks;
    for (std::uint32_t rank = 0; rank < size; ++rank)
        ranks.push_back(std::async(std::launch::async, [&, rank] {
            UccRank own(meeting, rank);
            body(own);
        }));
    for (std::future<void>& rank : ranks)
        CHECK_NOTHROW(rank.get());
}

/// Nothing if UCC has no such reduction, or means something else by it.
std::optional<ucc_coll_args_t> arguments_of(const Trial& trial) {
    static constexpr ucc_coll_type_t kinds[] = {
        UCC_COLL_TYPE_BARRIER,   UCC_COLL_TYPE_BCAST,          UCC_COLL_TYPE_REDUCE,
        UCC_COLL_TYPE_ALLREDUCE, UCC_COLL_TYPE_REDUCE_SCATTER, UCC_COLL_TYPE_REDUCE_SCATTERV,
        UCC_COLL_TYPE_GATHER,    UCC_COLL_TYPE_GATHERV,        UCC_COLL_TYPE_SCATTER,
        UCC_COLL_TYPE_SCATTERV,  UCC_COLL_TYPE_ALLGATHER,      UCC_COLL_TYPE_ALLGATHERV,
        UCC_COLL_TYPE_ALLTOALL,  UCC_COLL_TYPE_ALLTOALLV};
    static constexpr ucc_reduction_op_t ops[] = {UCC_OP_SUM,  UCC_OP_PROD, UCC_OP_MIN,  UCC_OP_MAX,
                                                 UCC_OP_LAND, UCC_OP_LOR,  UCC_OP_LXOR, UCC_OP_BAND,
                                                 UCC_OP_BOR,  UCC_OP_BXOR};
    static const std::map<weft_type_t, ucc_datatype_t> types{
        {WEFT_TYPE_INT8, UCC_DT_INT8},
        {WEFT_TYPE_INT16, UCC_DT_INT16},
        {WEFT_TYPE_INT32, UCC_DT_INT32},
        {WEFT_TYPE_INT64, UCC_DT_INT64},
        {WEFT_TYPE_UINT8, UCC_DT_UINT8},
        {WEFT_TYPE_UINT16, UCC_DT_UINT16},
        {WEFT_TYPE_UINT32, UCC_DT_UINT32},
        {WEFT_TYPE_UINT64, UCC_DT_UINT64},
        {WEFT_TYPE_FLOAT, UCC_DT_FLOAT32},
        {WEFT_TYPE_DOUBLE, UCC_DT_FLOAT64},
        {WEFT_TYPE_FLOAT_COMPLEX, UCC_DT_FLOAT32_COMPLEX},
        {WEFT_TYPE_DOUBLE_COMPLEX, UCC_DT_FLOAT64_COMPLEX}};
    const weft_collective_t& call = trial.collective;
    const bool scatters_result =
        call.kind == WEFT_REDUCE_SCATTER || call.kind == WEFT_REDUCE_SCATTERV;
    if (!types.contains(call.type) || (scatters_result && trial.in_place))
        return std::nullopt;

    ucc_coll_args_t args{.mask = UCC_COLL_ARGS_FIELD_FLAGS,
                         .coll_type = kinds[call.kind],
                         .op = ops[call.op],
                         .flags = UCC_COLL_ARGS_FLAG_COUNT_64BIT |
                                  UCC_COLL_ARGS_FLAG_DISPLACEMENTS_64BIT,
                         .root = call.root};
    args.flags |= trial.in_place ? UCC_COLL_ARGS_FLAG_IN_PLACE : 0;
    const auto describe = [&](auto& side, const TrialBuffer& buffer, const TrialBuffer* vector) {
        if (vector != nullptr)
            side.info_v = {buffer.bytes, vector->counts,
                           reinterpret_cast<ucc_aint_t*>(vector->offsets), types.at(call.type)};
        else
            side.info = {buffer.bytes, buffer.size / trial.element, types.at(call.type)};
    };
    const weft_collective_kind_t kind = call.kind;
    describe(args.src, kind == WEFT_BROADCAST ? trial.target : trial.source,
             kind == WEFT_SCATTERV || kind == WEFT_ALLTOALLV ? &trial.source : nullptr);
    describe(args.dst, trial.target,
             kind == WEFT_REDUCE_SCATTERV ? &trial.source
             : kind == WEFT_GATHERV || kind == WEFT_ALLGATHERV || kind == WEFT_ALLTOALLV
                 ? &trial.target
                 : nullptr);
    return args;
}

/// It has several under way at once, whose callbacks finalize them.
void run_ucc_trials(const UccRank& own, ucc_team_h team, std::uint32_t size, std::uint32_t rank) {
    struct Posted {
        std::unique_ptr<Trial, void (*)(Trial*)> trial{nullptr, trial_free};
        ucc_coll_req_h request = nullptr;
        std::atomic<ucc_status_t> status = UCC_OK;
    };
    for (std::uint64_t seed = 0; seed < 240;) {
        std::array<Posted, 4> batch;
        for (Posted& each : batch) {
            each.trial.reset(trial_new(seed++, size, rank, 512 << 10));
            std::optional<ucc_coll_args_t> args = arguments_of(*each.trial);
            if (!args)
                continue;
            args->mask |= UCC_COLL_ARGS_FIELD_CB;
            args->cb = {[](void* data, ucc_status_t status) {
                            ucc_collective_finalize(static_cast<Posted*>(data)->request);
                            static_cast<Posted*>(data)->status = status;
                        },
                        &each};
            each.status = UCC_INPROGRESS;
            expect(ucc_collective_init_and_post(&*args, &each.request, team) == UCC_OK,
                   each.trial->description);
        }
        for (const Posted& each : batch) {
            while (each.status == UCC_INPROGRESS)
                ucc_context_progress(own.context), std::this_thread::yield();
            expect(each.request == nullptr ||
                       (each.status == UCC_OK && !trial_fault(each.trial.get())),
                   each.trial->description);
        }
    }
}

} // namespace

TEST_CASE("Two teams of one context run random collectives from two threads", "[ucc]") {
    on_ranks(3, [](UccRank& own) {
        const ucc_team_params_t reversed{
            .mask = UCC_TEAM_PARAM_FIELD_EP_MAP | UCC_TEAM_PARAM_FIELD_EP | UCC_TEAM_PARAM_FIELD_ID,
            .ep = 2 - own.rank,
            .ep_map = {.type = UCC_EP_MAP_STRIDED, .ep_num = 3, .strided = {2, -1}},
            .id = 7};
        auto other = std::async(std::launch::async, run_ucc_trials, std::cref(own),
                                own.make_team(reversed), 3, 2 - own.rank);
        run_ucc_trials(own, own.team, 3, own.rank);
        other.get();
    });
}

TEST_CASE("A persistent request runs again, until a rank has gone", "[ucc]") {
    stderr_of([] {
        on_ranks(3, [](UccRank& own) {
            int value = 1;
            ucc_coll_args_t args{.mask = UCC_COLL_ARGS_FIELD_FLAGS,
                                 .coll_type = UCC_COLL_TYPE_ALLREDUCE,
                                 .dst = {.info = {&value, 1, UCC_DT_INT32}},
                                 .flags =
                                     UCC_COLL_ARGS_FLAG_IN_PLACE | UCC_COLL_ARGS_FLAG_PERSISTENT};
            ucc_coll_req_h request = nullptr;
            expect(ucc_collective_init(&args, &request, own.team) == UCC_OK, "a request");
            for (const int sum : {3, 9})
                expect(ucc_collective_post(request) == UCC_OK && own.wait(request) == UCC_OK &&
                           value == sum,
                       "a sum");
            if (own.rank != 1)
                expect(ucc_collective_post(request) == UCC_OK &&
                           own.wait(request) == UCC_ERR_IO_ERROR,
                       "an error");
            ucc_collective_finalize(request);
        });
    });
}

TEST_CASE("What Weft's UCC lacks is refused", "[ucc]") {
    Meeting meeting(1);
    UccRank own(meeting, 0);
    const auto refuses = [&](ucc_coll_args_t args) {
        ucc_coll_req_h request = nullptr;
        return ucc_collective_init(&args, &request, own.team) == UCC_ERR_NOT_SUPPORTED;
    };
    CHECK(refuses({.coll_type = UCC_COLL_TYPE_FANIN}));
    CHECK(refuses({.mask = UCC_COLL_ARGS_FIELD_ACTIVE_SET, .coll_type = UCC_COLL_TYPE_BCAST}));
    CHECK(refuses({.coll_type = UCC_COLL_TYPE_ALLREDUCE, .op = UCC_OP_AVG}));
    CHECK(refuses(
        {.coll_type = UCC_COLL_TYPE_ALLREDUCE, .src = {.info = {.datatype = UCC_DT_FLOAT16}}}));
    CHECK(refuses(
        {.coll_type = UCC_COLL_TYPE_BCAST, .src = {.info = {.datatype = UCC_DATATYPE_GENERIC}}}));

    const ucc_team_params_t nothing{};
    ucc_team_h team = nullptr;
    CHECK(is_one_message(stderr_of([&] {
                             CHECK(ucc_team_create_post(&own.context, 1, &nothing, &team) ==
                                   UCC_ERR_NOT_SUPPORTED);
                         }),
                         {"oob", "ep_map"}));
}
