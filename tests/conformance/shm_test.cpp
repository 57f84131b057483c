// What shared memory promises beyond the interface.

#include "tests/conformance/station.hpp"
#include "tests/support/catch.hpp"
#include "transports/local/ring.hpp"
#include "transports/shm/segment.hpp"

#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <map>
#include <random>

using namespace weft;
using namespace weft::test;

namespace {

/// A forked process that is killed when this goes.
class Child {
public:
    explicit Child(const std::function<void()>& body) : pid_(::fork()) {
        if (pid_ != 0)
            return;
        ::prctl(PR_SET_PDEATHSIG, SIGKILL);
        body();
        ::_exit(0);
    }
    Child(const Child&) = delete;
    ~Child() { kill(); }

    /// Waits for the body to raise `SIGSTOP`.
    void await_stop() const { ::waitpid(pid_, nullptr, WUNTRACED); }

    void kill() {
        if (pid_ > 0 && ::kill(pid_, SIGKILL) == 0)
            ::waitpid(std::exchange(pid_, -1), nullptr, 0);
    }

private:
    pid_t pid_;
};

shm::PortAddress address_of(const Station& station) {
    return ucs::read_as<shm::PortAddress>(station.port->address()).value();
}

unsigned rings_taken(const Station& station) {
    const shm::Segment segment = shm::Segment::attach(address_of(station));
    unsigned taken = 0;
    for (const shm::Segment::RingOwner& owner : segment.ring_owners())
        taken += owner != 0 ? 1 : 0;
    return taken;
}

Data numbered(std::size_t number) {
    return pattern(number * 61 % 900, number);
}

/// Checks that each channel's messages are `numbered` from zero up.
class OrderCheck {
public:
    void take(Station& station) {
        for (; !station.received.empty(); station.received.pop_front(), ++total)
            wrong +=
                station.received.front().payload == numbered(next_[station.received.front().from]++)
                    ? 0
                    : 1;
    }

    std::size_t total = 0;
    std::size_t wrong = 0;

private:
    std::map<uct::Channel*, std::size_t> next_;
};

void send_then_idle(const uct::Domain& domain, ucs::Bytes address, std::size_t count) {
    const Station sender(domain);
    uct::Channel& channel = sender.port->connect(address);
    for (std::size_t i = 0; i < count; ++i)
        while (!try_send(channel, 1, {}, numbered(i)))
            ::sched_yield();
    ::pause();
}

} // namespace

TEST_CASE("processes that write at once, with too few rings for them, each keep their order") {
    const auto domain =
        select_domain({{"TLS", "shm"}, {"SHM_MAX_RINGS", "2"}, {"SHM_LARGE_RINGS", "1"}});
    Station receiver(*domain);
    constexpr std::size_t each = 20'000;
    std::deque<Child> senders;
    for (int i = 0; i < 5; ++i)
        senders.emplace_back([&] { send_then_idle(*domain, receiver.port->address(), each); });
    OrderCheck check;
    CHECK(eventually([&] {
        receiver.port->progress();
        check.take(receiver);
        return check.total == senders.size() * each;
    }));
    CHECK(check.wrong == 0);
    CHECK(rings_taken(receiver) == 2);
}

TEST_CASE("an idle sender gives its ring back, in order, and the next busy one gets it") {
    const auto domain = select_domain({{"TLS", "shm"}, {"SHM_MAX_RINGS", "1"}});
    Station receiver(*domain);
    Station senders[] = {Station(*domain), Station(*domain)};
    std::size_t sent[] = {0, 0};
    OrderCheck check;
    for (std::size_t round = 0; round < 6; ++round) {
        Station& sender = senders[round % 2];
        uct::Channel& channel = sender.port->connect(receiver.port->address());
        const auto send = [&](int count) {
            for (int i = 0; i < count; ++i)
                REQUIRE(try_send(channel, 1, {}, numbered(sent[round % 2]++)));
        };
        send(100);
        REQUIRE(rings_taken(receiver) == 1);
        // The receiver has read nothing yet when the sender leaves and goes on in the queue.
        for (int tick = 0; tick < 20; ++tick)
            sender.poll_and_tick();
        send(5);
        REQUIRE(eventually([&] {
            receiver.port->progress();
            check.take(receiver);
            return check.total == sent[0] + sent[1];
        }));
        REQUIRE(rings_taken(receiver) == 0);
    }
    CHECK(check.wrong == 0);
}

TEST_CASE("a ring goes to its next writer only once its last has read all its bounce buffers") {
    const auto domain = select_domain({{"TLS", "shm"}, {"SHM_MAX_RINGS", "1"}});
    Station hub(*domain);
    Station first(*domain);
    Station next(*domain);
    const auto pass = [](Station& from, Station& to, std::uint64_t seed, int count) {
        for (int i = 0; i < count; ++i) {
            REQUIRE(try_send(from.port->connect(to.port->address()), 1, {}, pattern(3000, seed)));
            REQUIRE(eventually([&] { return to.port->progress(), !to.received.empty(); }));
            REQUIRE(to.received.front().payload == pattern(3000, seed));
            to.received.pop_front();
        }
    };
    pass(hub, first, 1, 50);
    pass(first, hub, 2, 50);
    // These lie in every buffer that the two have, and stay unread while the first ring is left.
    constexpr std::size_t unread = 20;
    for (std::size_t i = 0; i < unread; ++i)
        REQUIRE(try_send(hub.port->connect(first.port->address()), 1, {}, pattern(3000, 3)));
    for (int tick = 1; tick <= 20; ++tick) {
        first.port->tick(ucs::Time(std::chrono::seconds(tick)));
        hub.poll_and_tick();
    }
    pass(next, hub, 4, 50);
    REQUIRE(eventually([&] { return first.port->progress(), first.received.size() == unread; }));
    CHECK(std::ranges::count(first.received, pattern(3000, 3), &Received::payload) == unread);
    CHECK(rings_taken(hub) == 1);
    hub.poll_and_tick();
    CHECK(rings_taken(hub) == 0);
}

TEST_CASE("payloads stay whole while three ports trade them, and take and leave rings") {
    const auto domain = select_domain(
        {{"TLS", "shm"}, {"SHM_MAX_RINGS", "1"}, {"SHM_BYPASS_CACHE", GENERATE("y", "n")}});
    std::array stations{Station(*domain), Station(*domain), Station(*domain)};
    std::array<std::array<std::deque<Data>, 3>, 3> expected; // by receiver and sender
    std::size_t wrong = 0;
    const auto receive = [&](std::size_t to) {
        const unsigned events = stations[to].port->progress();
        for (auto& received = stations[to].received; !received.empty(); received.pop_front()) {
            std::deque<Data>& queue = expected[to].at(received.front().kind);
            REQUIRE(!queue.empty());
            wrong += received.front().payload != queue.front() ? 1 : 0;
            queue.pop_front();
        }
        return events;
    };
    std::mt19937_64 random(5);
    ucs::Time clock{};
    for (std::size_t step = 0; step < 6000; ++step) {
        const std::size_t from = random() % 3;
        const std::size_t to = (from + 1 + step / 500 % 2) % 3;
        if (const std::uint64_t choice = random() % 200; choice < 140) {
            Data payload =
                pattern(random() % (random() % 8 == 0 ? local::max_ring_payload : 900), step);
            const auto [a, b] = random() % 2 == 0 ? std::pair(from, to) : std::pair(to, from);
            if (try_send(stations[a].port->connect(stations[b].port->address()),
                         static_cast<uct::Kind>(a), {}, payload))
                expected[b][a].push_back(std::move(payload));
        } else if (choice < 199) {
            receive(from);
        } else {
            for (int tick = 0; tick < 12; ++tick)
                stations[from].port->tick(clock += std::chrono::seconds(1));
        }
    }
    for (std::size_t to = 0; to < 3; ++to) {
        while (receive(to) != 0) {
        }
        CHECK(std::ranges::all_of(expected[to], &std::deque<Data>::empty));
    }
    CHECK(wrong == 0);
}

TEST_CASE("a writer that is stopped or killed while it holds a cell holds up nobody") {
    const auto domain = select_domain({{"TLS", "shm"}, {"SHM_MAX_RINGS", "0"}});
    Station receiver(*domain);
    Child writer([&] {
        const Station sender(*domain);
        sender.port->connect(receiver.port->address()).reserve(8, 5000);
        ::raise(SIGSTOP);
    });
    writer.await_stop();
    const Station healthy(*domain);
    uct::Channel& channel = healthy.port->connect(receiver.port->address());
    OrderCheck check;
    std::size_t sent = 0;
    const auto passes_laps = [&] {
        const std::size_t goal = sent + 3 * shm::SharedQueueView::cell_count;
        return eventually([&] {
            while (sent < goal && try_send(channel, 1, {}, numbered(sent)))
                ++sent;
            receiver.poll_and_tick();
            check.take(receiver);
            return check.total == goal;
        });
    };
    REQUIRE(passes_laps());
    CHECK(receiver.failures.empty());

    writer.kill();
    REQUIRE(eventually([&] { return receiver.poll_and_tick(), !receiver.failures.empty(); }));
    REQUIRE(passes_laps());
    CHECK(check.wrong == 0);
    CHECK(!shm::Segment::attach(address_of(receiver)).queue().pins->any);
}

TEST_CASE("writers that pause in mid-message, for any number of laps, lose and spoil nothing") {
    const auto domain = select_domain({{"TLS", "shm"}, {"SHM_MAX_RINGS", "0"}});
    Station receiver(*domain);
    std::mt19937_64 random(GENERATE(1, 2, 3));
    struct Writer {
        explicit Writer(const uct::Domain& of) : station(of) {}
        Station station;
        uct::Channel* channel = nullptr;
        uct::Reservation room;
        std::size_t resumes_at = 0;
        std::deque<Data> unread; ///< the last one is unwritten while there is `room`
    };
    std::deque<Writer> writers;
    for (int i = 0; i < 6; ++i) {
        Writer& writer = writers.emplace_back(*domain);
        writer.channel = &writer.station.port->connect(receiver.port->address());
    }
    const auto commit = [&](std::size_t index) {
        Writer& writer = writers[index];
        std::ranges::copy(writer.unread.back(), std::exchange(writer.room, {}).payload);
        writer.channel->commit(static_cast<uct::Kind>(index), 0, writer.unread.back().size());
    };
    std::size_t right = 0;
    std::size_t sent = 0;
    const auto receive = [&] {
        receiver.poll_and_tick();
        for (; !receiver.received.empty(); receiver.received.pop_front()) {
            std::deque<Data>& unread = writers.at(receiver.received.front().kind).unread;
            REQUIRE((!unread.empty() && unread.front() == receiver.received.front().payload));
            unread.pop_front();
            ++right;
        }
    };

    for (std::size_t step = 0; step < 40'000; ++step) {
        const std::size_t index = random() % writers.size();
        Writer& writer = writers[index];
        if (!writer.room) {
            const std::size_t longest = random() % 40 == 0 ? local::max_ring_payload : 150;
            Data payload = pattern(random() % longest, step);
            if ((writer.room = writer.channel->reserve(0, payload.size()))) {
                const bool pauses = index != 0 && random() % (longest > 150 ? 8 : 400) == 0;
                writer.resumes_at = pauses ? step + random() % 8000 : 0;
                writer.unread.push_back(std::move(payload));
                ++sent;
            }
        }
        if (writer.room && step >= writer.resumes_at)
            commit(index);
        if (random() % 8 == 0)
            receive();
    }
    // The first writer never pauses, so it alone has sent about this many.
    CHECK(right > 6000);
    for (std::size_t index = 0; index < writers.size(); ++index)
        if (writers[index].room)
            commit(index);
    CHECK(eventually([&] { return receive(), right == sent; }));
}

TEST_CASE("a sleeping port is not kept from a message by a writer that has paused before it") {
    const auto domain = select_domain({{"TLS", "shm"}});
    Station receiver(*domain, {.wakeup = true});
    const Station paused(*domain);
    const Station healthy(*domain);
    REQUIRE(paused.port->connect(receiver.port->address()).reserve(8, 100));
    REQUIRE(try_send(healthy.port->connect(receiver.port->address()), 1, {}, numbered(9)));
    while (receiver.port->arm() == uct::busy)
        receiver.port->progress();
    CHECK(receiver.received.size() == 1);
}

TEST_CASE("senders killed at random points leave whole messages, and their rings, behind") {
    const auto domain = select_domain({{"TLS", "shm"}, {"SHM_MAX_RINGS", GENERATE("0", "1")}});
    Station receiver(*domain);
    std::mt19937_64 random(11);
    for (std::size_t round = 1; round <= 25; ++round) {
        OrderCheck check;
        Child sender([&] { send_then_idle(*domain, receiver.port->address(), SIZE_MAX); });
        const std::size_t enough = 1 + random() % 2000;
        // With ticks, since the last sender may have died between claiming a cell and saying so.
        REQUIRE(eventually(
            [&] { return receiver.poll_and_tick(), check.take(receiver), check.total >= enough; }));
        sender.kill();
        REQUIRE(eventually(
            [&] { return receiver.poll_and_tick(), receiver.failures.size() == round; }));
        check.take(receiver);
        REQUIRE(check.wrong == 0);
        REQUIRE(rings_taken(receiver) == 0);
    }
}

TEST_CASE("segments are private to their user, and go with their last process") {
    const auto domain = select_domain({{"TLS", "shm"}});
    auto station = std::make_unique<Station>(*domain);
    const shm::PortAddress address = address_of(*station);
    for (const ucs::SysvId id : {address.segment, address.token}) {
        shmid_ds status{};
        REQUIRE(::shmctl(static_cast<int>(id), IPC_STAT, &status) == 0);
        CHECK((status.shm_perm.mode & (0777 | SHM_DEST)) == (0600 | SHM_DEST));
    }
    Child child([] { ::raise(SIGSTOP); });
    child.await_stop();
    station.reset();
    CHECK(!ucs::SysvMapping::exists(address.token));
    child.kill();
    CHECK(!ucs::SysvMapping::exists(address.segment));
}

TEST_CASE("an address from another host, namespace or port is refused with the reason") {
    const Link link({"shm", {{"TLS", "shm"}}});
    const Station stranger(link.domain());
    const auto reason_for = [&](const std::function<void(shm::PortAddress&)>& change) {
        shm::PortAddress address = address_of(stranger);
        change(address);
        try {
            link.a().port->connect(ucs::bytes_of(address));
        } catch (const ucs::Error& error) {
            return std::string(error.what());
        }
        return std::string();
    };
    CHECK(reason_for([](auto& address) { ++address.boot; }).find("another host") !=
          std::string::npos);
    CHECK(reason_for([](auto& address) { ++address.ipc_namespace; }).find("IPC namespace") !=
          std::string::npos);
    CHECK(reason_for([](auto& address) { ++address.cookie; }).find("someone else's") !=
          std::string::npos);
    CHECK(reason_for([](auto&) {}).empty());
}

TEST_CASE("a PID that names the wrong process is never read") {
    const auto domain = select_domain({{"TLS", "shm"}});
    const Station owner(*domain);
    Station reader(*domain);
    Data source = pattern(10'000, 1);
    // The child has the same bytes at the same addresses, all but the life token.
    const Child twin([&] {
        const ucs::SysvMapping segment = ucs::SysvMapping::attach(address_of(owner).segment);
        reinterpret_cast<shm::PortCard*>(segment.base())->pid = ::getpid();
        ::raise(SIGSTOP);
    });
    twin.await_stop();

    uct::RemoteAccess& from = *owner.port->connect(reader.port->address()).remote_access();
    uct::RemoteAccess& to = *reader.port->connect(owner.port->address()).remote_access();
    Data target(source.size());
    Waiter waiter;
    REQUIRE(to.read(from.expose({source.data(), 0, source.size()}).value(),
                    {target.data(), 0, target.size()}, 0, waiter) == uct::posted);
    REQUIRE(eventually([&] { return reader.port->progress(), waiter.calls != 0; }));
    CHECK(waiter.status == UCS_ERR_UNSUPPORTED);
    CHECK(!to.usable());
    CHECK((target == Data(source.size())));
}

TEST_CASE("a ring delivers every byte, however its writer fills and prepares it") {
    const std::string bypass = GENERATE("y", "n", "auto");
    const std::string large_rings = GENERATE("0", "1");
    CAPTURE(bypass, large_rings);
    const Link link(
        {"shm", {{"TLS", "shm"}}},
        {{"SHM_BYPASS_CACHE", bypass}, {"SHM_RING_SIZE", "64K"}, {"SHM_LARGE_RINGS", large_rings}});
    uct::Channel& channel = link.forward();
    std::mt19937_64 random(7);
    std::deque<Data> expected;
    std::size_t wrong = 0;
    std::size_t in_cells = 0;
    const auto receive = [&] {
        link.b().port->progress();
        for (auto& received = link.b().received; !received.empty(); received.pop_front()) {
            wrong += expected.empty() || received.front().payload != expected.front() ? 1 : 0;
            if (!expected.empty())
                expected.pop_front();
        }
    };
    const auto send = [&](const Data& payload) {
        constexpr std::uint64_t header = 0;
        const std::uint64_t way = random() % 3;
        if (way == 0 && channel.capabilities().cells != nullptr &&
            channel.capabilities().cells->send_in_cell(1, header, payload)) {
            ++in_cells;
            return true;
        }
        if (way != 1)
            return channel.send(1, header, payload);
        // A datatype may pack less than it has room for.
        const uct::Reservation room = channel.reserve(0, payload.size() + random() % 600);
        if (room) {
            std::ranges::copy(payload, room.payload);
            channel.commit(1, 0, payload.size());
        }
        return static_cast<bool>(room);
    };

    for (int burst = 0; burst < 300; ++burst) {
        const std::size_t longest = std::array{40, 130, 500, 2000, 30'000}[random() % 5];
        for (std::size_t left = random() % (longest > 2000 ? 6 : 300); left > 0; --left) {
            Data payload = pattern(random() % longest, random());
            while (!send(payload)) {
                link.a().port->progress(); // with the ring full
                receive();
            }
            expected.push_back(std::move(payload));
        }
        // The writer is idle while its messages are unread, or partly read.
        for (std::uint64_t polls = random() % 12; polls > 0; --polls)
            random() % 3 == 0 ? receive() : static_cast<void>(link.a().port->progress());
    }
    CHECK(eventually([&] { return receive(), expected.empty(); }));
    CHECK(wrong == 0);
    CHECK(in_cells > 1000);
}

TEST_CASE("a payload over a second cell never passes for that cell's label") {
    const std::size_t size = GENERATE(49, 50, 52, 112);
    const std::uint32_t lead = GENERATE(0U, 1U, 2U, 3U);
    CAPTURE(size, lead);
    struct {
        std::atomic<local::Position> consumed{};
        std::array<local::Cell, 4> cells{};
        std::array<std::byte, 2 * local::max_ring_payload> data{};
    } memory;
    const local::RingView ring{&memory.consumed, memory.cells.data(), memory.data.data(),
                               memory.cells.size(), memory.data.size()};
    local::RingWriter writer(ring);
    local::RingReader reader(ring);
    const auto pass_one = [&](const Data& expected) {
        return reader.drain(2,
                            [&](const uct::Message& message) {
                                CHECK(std::ranges::equal(message.payload, expected));
                                return true;
                            }) == 1 &&
               !reader.ready();
    };
    const auto pass_empty = [&](std::uint32_t count) {
        for (; count != 0; --count) {
            REQUIRE(writer.reserve(0, 0));
            writer.commit(1, 0, 0);
            REQUIRE(pass_one({}));
        }
    };

    constexpr std::uint64_t header = 0;
    std::size_t refused = 0;
    for (std::uint32_t ahead = 0; ahead < 12; ++ahead) {
        pass_empty((lead - writer.position().cell()) % 4);
        const std::uint32_t label = writer.position().cell() + ahead;
        Data payload(size);
        std::memcpy(&payload[48], &label, std::min(sizeof label, size - 48));
        if (writer.send_doubled(1, ucs::bytes_of(header), payload))
            REQUIRE(pass_one(payload));
        else
            ++refused;
        pass_empty(4);
    }
    // The last cell has none behind it, and one of the words is the label of the next lap.
    CHECK(refused == (lead == 3 ? 12 : 1));
}
