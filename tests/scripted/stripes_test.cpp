// Striped puts and gets, on rails that move only when the test says so.

#include "tests/scripted/cluster.hpp"
#include "tests/support/catch.hpp"
#include "ucp/memory/key.hpp"

#include <deque>

namespace weft::test {
namespace {

/// One end of a rail. It holds its messages and its device's transfers until `move`.
class HeldRail final : public uct::Channel,
                       private uct::Gather,
                       private uct::RemoteAccess,
                       private uct::ConnectionControl,
                       private uct::TransmitQueue {
public:
    HeldRail(std::string_view device, bool rdma)
        : attributes_{.transport = "rail",
                      .device = device,
                      .setup = uct::Setup::handshake,
                      .latency = 1e-5,
                      .bandwidth = 1e9,
                      .max_payload = 1024,
                      .least_fragment = 1024,
                      .durability = uct::Durability::when_transmitted,
                      .gathers = !rdma,
                      .bulk = rdma ? "rdma" : "",
                      .copier = rdma ? uct::Copier::device : uct::Copier::none} {
        capabilities_ = {.connection = this, .transmit_queue = this, .gather = this};
    }

    void move(ucp::Worker& receiver, HeldRail& other_end) {
        for (; !messages_.empty(); messages_.pop_front())
            receiver.on_message(other_end, {messages_.front().kind, messages_.front().header,
                                            messages_.front().payload});
        for (std::size_t left = transfers.size(); left != 0; --left) {
            const Transfer done = transfers.front();
            transfers.pop_front();
            std::memcpy(done.to, done.from, done.length);
            carried += done.length;
            if (done.completion != nullptr)
                done.completion->notify(*done.completion, UCS_OK);
        }
    }

    /// A peer outlives the loss of an attempt to connect, whatever its settings.
    void fail(ucp::Worker& owner) {
        failed = true;
        owner.on_failure(*this, UCS_ERR_ENDPOINT_TIMEOUT);
    }

    struct Transfer {
        void* to;
        const void* from;
        std::size_t length;
        uct::Completion* completion;
    };

    std::deque<Transfer> transfers;
    std::size_t carried = 0;
    bool refuses_transfers = false;
    bool failed = false;

private:
    struct Held {
        uct::Kind kind;
        std::vector<std::byte> header;
        std::vector<std::byte> payload;
    };

    const uct::Attributes& attributes() const noexcept override { return attributes_; }
    std::string describe_peer() const override { return "the other end"; }
    uct::Status flush(uct::Completion&) noexcept override {
        return has_sent(position()) ? uct::done : uct::busy;
    }
    uct::Reservation reserve(std::size_t, std::size_t) noexcept override {
        return {header_.data(), payload_.data()};
    }
    void commit(uct::Kind kind, std::size_t header, std::size_t payload) noexcept override {
        messages_.push_back({kind,
                             {header_.data(), header_.data() + header},
                             {payload_.data(), payload_.data() + payload}});
        carried += payload;
    }
    std::size_t send_from(uct::Kind kind, ucs::Bytes header,
                          const uct::Slice& payload) noexcept override {
        messages_.push_back(
            {kind, {header.begin(), header.end()}, std::vector<std::byte>(payload.length)});
        payload.copy_to(messages_.back().payload.data());
        carried += payload.length;
        return payload.length;
    }

    std::uint64_t position() const noexcept override { return begun_; }
    bool has_sent(std::uint64_t position) noexcept override {
        return begun_ - transfers.size() >= position;
    }

    bool connecting() const noexcept override { return failed; }
    uct::Status hand_over(uct::Channel&) noexcept override { return uct::done; }
    void guard() noexcept override {}
    bool hang_up() noexcept override { return false; }
    std::string_view failure_reason() const noexcept override { return ""; }

    uct::RemoteAccess* remote_access() noexcept override { return this; }
    bool usable() const noexcept override { return true; }
    std::optional<uct::RemoteBuffer> expose(const uct::Region&) noexcept override { return {}; }
    void withdraw(const uct::RemoteBuffer&) noexcept override {}
    uct::Status read(const uct::RemoteBuffer&, const uct::Region&, std::size_t,
                     uct::Completion&) noexcept override {
        return UCS_ERR_UNSUPPORTED;
    }
    std::optional<Grant> open(ucs::Bytes) const noexcept override { return Grant{0, true}; }
    uct::Status transfer(uct::Direction direction, const uct::Region& local, std::uint64_t address,
                         Grant, uct::Completion& completion) noexcept override {
        if (refuses_transfers)
            return UCS_ERR_NO_MEMORY;
        void* remote = reinterpret_cast<void*>(address);
        const bool writes = direction == uct::Direction::write;
        const bool is_short = writes && local.length <= 64;
        transfers.push_back({writes ? remote : local.base, writes ? local.base : remote,
                             local.length, is_short ? nullptr : &completion});
        ++begun_;
        return is_short ? uct::done : uct::posted;
    }
    uct::Status apply(const uct::DeviceAtomic&, std::uint64_t, Grant, std::uint64_t& before,
                      uct::Completion& completion) noexcept override {
        transfers.push_back({&before, &begun_, sizeof before, &completion});
        ++begun_;
        return uct::posted;
    }
    void cancel(uct::Completion& completion) noexcept override {
        std::erase_if(transfers,
                      [&](const Transfer& each) { return each.completion == &completion; });
    }

    uct::Attributes attributes_;
    std::array<std::byte, uct::max_header> header_{};
    std::array<std::byte, 1024> payload_{};
    std::deque<Held> messages_;
    std::uint64_t begun_ = 0;
};

/// An origin and a target that two rails join. The first is the lane.
class RailPair {
public:
    static constexpr std::size_t size = 3 * ucs::MiB + 5;
    static constexpr unsigned lane = 1, rail = 2, both = 3;

    explicit RailPair(bool rdma)
        : out{{{"a", rdma}, {"b", rdma}}}, back{{{"a", rdma}, {"b", rdma}}} {
        for (std::size_t i = 0; i < size; ++i)
            pattern[i] = static_cast<char>(1 + i % 251);
        for (std::size_t i = 0; i < 2; ++i) {
            introduce(origin, out[i], target);
            introduce(target, back[i], origin);
        }
        endpoint_ = origin.peers.open({target.id(), "target", {}}, {}).handle();
        const ucp::MappedRegion& region =
            target.context().memory().map({.address = memory.data(),
                                           .length = memory.size(),
                                           .access = ucp::remote_read | ucp::remote_write});
        ucp::Key key = region.key;
        key.parts = {{"rail", {}}};
        key.extent.access |= ucp::atomics_by_device;
        REQUIRE(ucp_ep_rkey_unpack(endpoint_, key.pack().data(), &key_) == UCS_OK);
        REQUIRE(ends(put(pattern.data(), 1), both));
        REQUIRE(ends(flush(), both));
        memory[0] = 0;
    }

    ~RailPair() {
        for (void* request : requests_)
            ucp_request_free(request);
        ucp_rkey_destroy(key_);
    }

    void* put(const char* from, std::size_t length, std::size_t offset = 0) {
        return keep(
            ucp_put_nbx(endpoint_, from, length, ucs::address_of(&memory[offset]), key_, &plain_));
    }
    void* get(char* to) {
        return keep(
            ucp_get_nbx(endpoint_, to, size, ucs::address_of(memory.data()), key_, &plain_));
    }
    void* fetch_and_add(std::uint64_t& word) {
        ucp_request_param_t param{};
        param.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER;
        param.datatype = ucp_dt_make_contig(sizeof word);
        param.reply_buffer = &word;
        return keep(ucp_atomic_op_nbx(endpoint_, UCP_ATOMIC_OP_ADD, &word, 1,
                                      ucs::address_of(memory.data()), key_, &param));
    }
    void* flush() { return keep(ucp_ep_flush_nbx(endpoint_, &plain_)); }

    /// A fence, and then a put to the byte behind the data.
    void signal() {
        ucp_worker_fence(origin.handle());
        put(pattern.data(), 1, size);
    }
    bool is_signalled() const { return memory[size] != 0; }
    bool holds_pattern() const {
        return std::equal(pattern.begin(), pattern.end(), memory.begin());
    }

    /// Lets these rails move for long enough that all is done which can be.
    void run(unsigned moving, int rounds = 100) {
        for (; rounds != 0; --rounds) {
            cluster_.progress();
            for (unsigned i = 0; i < 2; ++i) {
                if ((moving >> i & 1) != 0 && !out[i].failed) {
                    out[i].move(target, back[i]);
                    back[i].move(origin, out[i]);
                }
            }
        }
    }

    static ucs_status_t status_of(void* request) {
        return request == nullptr ? UCS_OK : ucp_request_check_status(request);
    }
    bool ends(void* request, unsigned moving) {
        run(moving);
        return status_of(request) == UCS_OK;
    }

    std::vector<char> pattern = std::vector<char>(size);
    std::vector<char> memory = std::vector<char>(size + 1);
    std::array<HeldRail, 2> out;
    std::array<HeldRail, 2> back;

private:
    Cluster cluster_{{}, 2};

public:
    ucp::Worker& origin = ucp::Worker::from(cluster_.worker(0));
    ucp::Worker& target = ucp::Worker::from(cluster_.worker(1));

private:
    static void introduce(ucp::Worker& to, uct::Channel& channel, const ucp::Worker& from) {
        const ucp::wire::Hello hello{from.id(), ucp::wire::version, 0};
        to.on_message(channel, {static_cast<uct::Kind>(hello.kind), ucs::bytes_of(hello), {}});
    }

    void* keep(ucs_status_ptr_t request) {
        REQUIRE_FALSE(UCS_PTR_IS_ERR(request));
        if (request != nullptr)
            requests_.push_back(request);
        return request;
    }

    const ucp_request_param_t plain_{};
    ucp_ep_h endpoint_ = nullptr;
    ucp_rkey_h key_ = nullptr;
    std::vector<void*> requests_;
};

} // namespace

TEST_CASE("a flush and a fence wait for every rail of a striped put") {
    const bool rdma = GENERATE(false, true);
    const bool fences = GENERATE(false, true);
    CAPTURE(rdma, fences);
    RailPair pair(rdma);
    pair.put(pair.pattern.data(), pair.size);
    if (fences)
        pair.signal();
    void* flush = pair.flush();
    CHECK_FALSE(pair.ends(flush, pair.lane));
    CHECK_FALSE(pair.is_signalled());
    CHECK(pair.ends(flush, pair.both));
    CHECK(pair.holds_pattern());
    CHECK(pair.is_signalled() == fences);
    CHECK(static_cast<double>(pair.out[1].carried) / pair.size == Approx(0.5).margin(0.1));
}

TEST_CASE("a striped put does not pass a fence") {
    RailPair pair(GENERATE(false, true));
    const char stale = -1;
    pair.put(&stale, 1, pair.size - 5000);
    ucp_worker_fence(pair.origin.handle());
    pair.put(pair.pattern.data(), pair.size);
    pair.run(pair.rail);
    CHECK(pair.out[1].carried == 0);
    CHECK(pair.ends(pair.flush(), pair.both));
    CHECK(pair.holds_pattern());
    CHECK(pair.out[1].carried > pair.size / 3);
}

TEST_CASE("no stripe follows a confirmation that could take its bytes for earlier ones") {
    RailPair pair(false);
    pair.put(pair.pattern.data(), pair.size);
    void* flush = pair.flush();
    pair.run(pair.lane);
    const std::size_t before = pair.out[1].carried;
    pair.put(pair.pattern.data(), pair.size);
    CHECK_FALSE(pair.ends(flush, pair.lane));
    CHECK(pair.out[1].carried == before);
    CHECK(pair.ends(flush, pair.both));
    pair.put(pair.pattern.data(), pair.size);
    CHECK(pair.ends(pair.flush(), pair.both));
    CHECK(pair.out[1].carried > before);
}

TEST_CASE("a flush waits for every rail of a striped get") {
    RailPair pair(GENERATE(false, true));
    std::ranges::copy(pair.pattern, pair.memory.begin());
    std::vector<char> got(pair.size);
    void* get = pair.get(got.data());
    void* flush = pair.flush();
    CHECK_FALSE(pair.ends(flush, pair.lane));
    CHECK(pair.status_of(get) == UCS_INPROGRESS);
    CHECK(pair.ends(flush, pair.both));
    CHECK(pair.status_of(get) == UCS_OK);
    CHECK((got == pair.pattern));
    CHECK(pair.out[1].carried + pair.back[1].carried > pair.size / 3);
}

TEST_CASE("a put by another device than the lane's ends only when its last byte is read back") {
    RailPair pair(true);
    void* put = pair.put(pair.pattern.data(), pair.size);
    pair.run(pair.both, 1);
    CHECK_FALSE(pair.ends(put, pair.lane));
    REQUIRE(pair.out[1].transfers.size() == 1);
    CHECK(pair.out[1].transfers.front().from == &pair.memory[pair.size - 1]);
    CHECK(pair.ends(put, pair.both));
}

TEST_CASE("what a device refuses goes by another, or as messages") {
    RailPair pair(true);
    const unsigned refusing = GENERATE(RailPair::lane, RailPair::rail, RailPair::both);
    for (unsigned i = 0; i < 2; ++i)
        pair.out[i].refuses_transfers = (refusing >> i & 1) != 0;
    pair.put(pair.pattern.data(), pair.size);
    void* flush = pair.flush();
    pair.run(pair.both, 2000);
    CHECK(pair.status_of(flush) == UCS_OK);
    CHECK(pair.holds_pattern());
}

TEST_CASE("a put by RDMA outlives a channel, and a fence waits until it has been done again") {
    const std::size_t lost = GENERATE(0, 1);
    const std::size_t length = GENERATE(as<std::size_t>(), 5000, RailPair::size);
    const bool by_messages = GENERATE(false, true);
    CAPTURE(lost, length, by_messages);
    RailPair pair(true);
    std::copy(pair.pattern.begin() + static_cast<std::ptrdiff_t>(length), pair.pattern.end(),
              &pair.memory[length]);
    void* put = pair.put(pair.pattern.data(), length);
    pair.signal();
    void* flush = pair.flush();
    pair.run(0);
    pair.out[1 - lost].refuses_transfers = by_messages;
    pair.out[lost].fail(pair.origin);
    pair.back[lost].fail(pair.target);
    CHECK(pair.out[lost].transfers.empty());
    for (int i = 0; i < 2000 && !pair.is_signalled(); ++i)
        pair.run(pair.both, 1);
    CHECK(pair.is_signalled());
    CHECK(pair.holds_pattern());
    CHECK(pair.ends(flush, pair.both));
    CHECK(pair.status_of(put) == UCS_OK);
}

TEST_CASE("an atomic or a short put that may be lost is not repeated, and no fence passes it") {
    const Quiet quiet;
    RailPair pair(true);
    std::uint64_t word = 1;
    GENERATE(false, true) ? pair.fetch_and_add(word) : pair.put(pair.pattern.data(), 8);
    pair.signal();
    void* flush = pair.flush();
    pair.out[0].fail(pair.origin);
    pair.run(pair.both);
    CHECK(pair.status_of(flush) == UCS_ERR_CONNECTION_RESET);
    CHECK(pair.out[1].carried == 0);
}

} // namespace weft::test
