// Random traffic among several workers, on a network that is busy, slow and faulty. Every request
// must end exactly once, with the right bytes or with an error that has a cause.

#include "tests/scripted/cluster.hpp"
#include "tests/support/catch.hpp"

#include <deque>

using namespace weft;
using namespace weft::test;

namespace {

constexpr std::size_t ranks = 3;

std::byte byte_at(std::uint64_t tag, std::size_t offset) {
    return static_cast<std::byte>((tag * 0x9e3779b97f4a7c15 >> 56) + offset * 7 + offset / 251);
}

/// A send or a receive. Its memory is freed as it ends, so that the sanitizers see a late touch.
struct Operation {
    bool sending = false;
    std::size_t rank = 0;
    std::size_t capacity = 0;
    std::vector<std::byte> bytes;
    std::vector<ucp_dt_iov_t> pieces;
    std::size_t pack_limit = 0;
    std::size_t next_offset = 0;
    bool out_of_order = false;
    unsigned starts = 0;
    unsigned finishes = 0;

    unsigned endings = 0;
    ucs_status_t status = UCS_INPROGRESS;
    ucp_tag_recv_info_t info{};
    bool intact = false;

    void end(ucs_status_t result) {
        ++endings;
        status = result;
        intact = sending || result == UCS_OK;
        for (std::size_t i = 0; !sending && intact && i < info.length; ++i)
            intact = bytes.data()[i] == byte_at(info.sender_tag, i);
        std::vector<std::byte>().swap(bytes);
        std::vector<ucp_dt_iov_t>().swap(pieces);
    }
};

/// A generic datatype whose "buffer" is an `Operation`.
ucp_datatype_t make_generic() {
    static const auto start = [](void*, const void* buffer, size_t) -> void* {
        auto* operation = static_cast<Operation*>(const_cast<void*>(buffer));
        ++operation->starts;
        return operation;
    };
    static const auto advance = [](void* state, size_t offset, size_t size) {
        auto& operation = *static_cast<Operation*>(state);
        operation.out_of_order |= offset != std::exchange(operation.next_offset, offset + size);
        return operation.bytes.data() + offset;
    };
    const ucp_generic_dt_ops_t ops{
        start,
        [](void* context, void* buffer, size_t count) { return start(context, buffer, count); },
        [](void* state) { return static_cast<Operation*>(state)->capacity; },
        [](void* state, size_t offset, void* target, size_t limit) {
            const size_t size = std::min(limit, static_cast<Operation*>(state)->pack_limit);
            std::memcpy(target, advance(state, offset, size), size);
            return size;
        },
        [](void* state, size_t offset, const void* source, size_t size) {
            std::memcpy(advance(state, offset, size), source, size);
            return UCS_OK;
        },
        [](void* state) { ++static_cast<Operation*>(state)->finishes; },
    };
    ucp_datatype_t datatype = 0;
    ucp_dt_create_generic(&ops, nullptr, &datatype);
    return datatype;
}

class Simulation {
public:
    Simulation(const Script& script, const ucs::config::Source& settings, bool hostile)
        : hostile_(hostile), random_(script.seed), cluster_(script, ranks, settings) {}

    ~Simulation() { ucp_dt_destroy(generic_); }

    void run() {
        for (int step = 0; step < 500; ++step) {
            const std::size_t rank = pick(ranks);
            const std::size_t action = pick(1000);
            if (!cluster_.alive(rank))
                continue;
            if (action < 150)
                send(rank, pick(ranks));
            else if (action < 300)
                receive_some(rank);
            else if (action < 315)
                close(rank, pick(ranks), hostile_ && pick(2) == 0);
            else if (action < 317 && hostile_)
                destroy(rank);
            else
                ucp_worker_progress(cluster_.worker(rank));
        }
        settle();
        check();
    }

private:
    struct Stream {
        ucp_ep_h endpoint = nullptr;
        std::deque<Operation*> sends;
        std::deque<Operation*> receives;
    };

    std::size_t pick(std::size_t bound) { return random_() % bound; }

    // A tag is the sender's rank and the message's number in its stream.
    static std::uint64_t tag_of(std::size_t from, std::size_t number) {
        return from << 32 | number;
    }

    struct Arguments {
        void* buffer;
        std::size_t count;
        ucp_request_param_t param;
    };

    Arguments describe(Operation& operation, std::size_t size) {
        operation.capacity = size;
        operation.bytes.resize(size);
        operation.pack_limit = 1 + pick(300);
        Arguments arguments{operation.bytes.data(),
                            size,
                            {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK |
                                             UCP_OP_ATTR_FIELD_USER_DATA |
                                             UCP_OP_ATTR_FIELD_DATATYPE,
                             .datatype = ucp_dt_make_contig(1),
                             .user_data = &operation}};
        if (const std::size_t kind = pick(4); kind == 0) {
            arguments.buffer = &operation;
            arguments.param.datatype = generic_;
        } else if (kind == 1) {
            const std::size_t longest = pick(2) == 0 ? 100 : 9000;
            for (std::size_t at = 0; at < size; at += operation.pieces.back().length)
                operation.pieces.push_back(
                    {&operation.bytes[at], std::min(size - at, pick(longest))});
            arguments.buffer = operation.pieces.data();
            arguments.count = operation.pieces.size();
            arguments.param.datatype = ucp_dt_make_iov();
        }
        return arguments;
    }

    void send(std::size_t from, std::size_t to) {
        Stream& stream = streams_[from][to];
        if (stream.endpoint == nullptr && cluster_.alive(to))
            stream.endpoint = cluster_.connect(from, to, {.guarded = hostile_ && pick(4) == 0});
        if (stream.endpoint == nullptr)
            return;
        const std::size_t limits[] = {1, 20, 1000, 1000, 5000, 30'000};
        Operation& operation = operations_.emplace_back(Operation{.sending = true, .rank = from});
        Arguments arguments = describe(operation, pick(limits[pick(6)]));
        const std::uint64_t tag = tag_of(from, stream.sends.size());
        for (std::size_t i = 0; i < operation.capacity; ++i)
            operation.bytes.data()[i] = byte_at(tag, i);
        stream.sends.push_back(&operation);
        arguments.param.cb.send = [](void* request, ucs_status_t status, void* self) {
            static_cast<Operation*>(self)->end(status);
            ucp_request_free(request);
        };
        ucs_status_ptr_t result = (pick(5) == 0 ? ucp_tag_send_sync_nbx : ucp_tag_send_nbx)(
            stream.endpoint, arguments.buffer, arguments.count, tag, &arguments.param);
        REQUIRE(operation.endings == 0);
        if (!UCS_PTR_IS_PTR(result))
            operation.end(UCS_PTR_RAW_STATUS(result));
    }

    void receive_some(std::size_t rank) {
        const std::size_t from = pick(ranks);
        if (streams_[from][rank].receives.size() < streams_[from][rank].sends.size() + 2)
            receive(rank, from);
    }

    void receive(std::size_t rank, std::size_t from) {
        Operation& operation = operations_.emplace_back(Operation{.rank = rank});
        Arguments arguments = describe(operation, pick(20) == 0 ? pick(2000) : 30'000);
        streams_[from][rank].receives.push_back(&operation);
        arguments.param.op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
        arguments.param.cb.recv = [](void* request, ucs_status_t status,
                                     const ucp_tag_recv_info_t* info, void* self) {
            static_cast<Operation*>(self)->info = *info;
            static_cast<Operation*>(self)->end(status);
            ucp_request_free(request);
        };
        // Masks that all select by sender alone, so the matcher must order across its tables.
        const std::uint64_t mask = 0xfUL << 32 | pick(12) << 40;
        REQUIRE(UCS_PTR_IS_PTR(ucp_tag_recv_nbx(cluster_.worker(rank), arguments.buffer,
                                                arguments.count, tag_of(from, 0), mask,
                                                &arguments.param)));
    }

    void close(std::size_t from, std::size_t to, bool force) {
        if (ucp_ep_h endpoint = std::exchange(streams_[from][to].endpoint, nullptr)) {
            ucs_status_ptr_t request = ucp_ep_close_nb(endpoint, force ? UCP_EP_CLOSE_MODE_FORCE
                                                                       : UCP_EP_CLOSE_MODE_FLUSH);
            REQUIRE(!UCS_PTR_IS_ERR(request));
            if (request != nullptr)
                closing_[from].push_back(request);
        }
    }

    void destroy(std::size_t rank) {
        cluster_.destroy(rank);
        closing_[rank].clear();
    }

    bool sends_ended() const {
        return std::all_of(operations_.begin(), operations_.end(), [&](const Operation& operation) {
            return !operation.sending || operation.endings != 0 || !cluster_.alive(operation.rank);
        });
    }

    void settle() {
        for (std::size_t from = 0; from < ranks; ++from)
            for (std::size_t to = 0; to < ranks; ++to)
                while (cluster_.alive(to) &&
                       streams_[from][to].receives.size() < streams_[from][to].sends.size())
                    receive(to, from);
        for (int i = 0; i < 2000 && !sends_ended(); ++i)
            for (int poll = 0; poll < 50; ++poll)
                cluster_.progress();
        REQUIRE(sends_ended());
        for (int poll = 0; poll < 500; ++poll)
            cluster_.progress();
        for (const auto& requests : closing_)
            for (void* request : requests)
                REQUIRE(ucp_request_check_status(request) == UCS_OK);
        for (std::size_t rank = 0; rank < ranks; ++rank)
            if (cluster_.alive(rank))
                for (const ucp::Peer& peer : ucp::Worker::from(cluster_.worker(rank)).unflushed)
                    REQUIRE((peer.requests().empty() && peer.status() == UCS_OK));
    }

    void check_stream(const Stream& stream, bool both_alive) const {
        std::size_t next = 0;
        const auto skip_to = [&](std::size_t number) {
            for (; next < number; ++next)
                REQUIRE((!both_alive || stream.sends[next]->status == UCS_ERR_CANCELED));
        };
        for (const Operation* receive : stream.receives) {
            if (receive->endings == 0)
                continue;
            const std::size_t number = receive->info.sender_tag & 0xffffffff;
            REQUIRE(number >= next);
            skip_to(number);
            const Operation& send = *stream.sends.at(next++);
            REQUIRE(receive->info.length == send.capacity);
            if (both_alive && send.status == UCS_OK)
                REQUIRE(receive->status ==
                        (send.capacity > receive->capacity ? UCS_ERR_MESSAGE_TRUNCATED : UCS_OK));
            REQUIRE((receive->status != UCS_OK || receive->intact));
        }
        skip_to(stream.sends.size());
    }

    void check() const {
        for (const Operation& operation : operations_) {
            REQUIRE(operation.endings <= 1);
            REQUIRE(!operation.out_of_order);
            REQUIRE(operation.finishes == (operation.endings != 0 ? operation.starts : 0));
            REQUIRE((hostile_ || !operation.sending || operation.status == UCS_OK));
        }
        for (std::size_t from = 0; from < ranks; ++from)
            for (std::size_t to = 0; to < ranks; ++to)
                check_stream(streams_[from][to], cluster_.alive(from) && cluster_.alive(to));
    }

    bool hostile_;
    std::mt19937_64 random_;
    ucp_datatype_t generic_ = make_generic();
    std::deque<Operation> operations_;
    Stream streams_[ranks][ranks];
    std::vector<void*> closing_[ranks];
    Cluster cluster_;
};

void simulate(std::uint64_t seed, bool hostile) {
    INFO("seed " << seed);
    const Quiet quiet;
    ucs::config::Source settings;
    const char* schemes[] = {"auto", "auto", "get_zcopy", "put_zcopy", "am"};
    const char* thresholds[] = {"auto", "auto", "0", "inf"};
    settings.set("RNDV_SCHEME", schemes[seed % 5]);
    settings.set("RNDV_THRESH", thresholds[seed / 5 % 4]);
    settings.set("TX_QUOTA", seed % 2 == 0 ? "1" : "16");
    const Script script{.seed = seed, .copy_fault = seed % 3 == 0 ? 0.1 : 0, .bulk = seed % 7 != 0};
    Simulation(script, settings, hostile).run();
}

} // namespace

TEST_CASE("random traffic arrives whole and in order") {
    for (std::uint64_t seed = 1; seed <= 60; ++seed)
        simulate(seed, false);
}

TEST_CASE("with forced closes and deaths, every request still ends exactly once") {
    for (std::uint64_t seed = 1001; seed <= 1120; ++seed)
        simulate(seed, true);
}
