// What a team does with bad input, threads and deaths. Other members are forked children.

#include "tests/protocol/support/output.hpp"
#include "tests/protocol/support/process.hpp"
#include "tests/protocol/support/socket.hpp"
#include "tests/support/catch.hpp"
#include "tests/team/member.hpp"

#include <unistd.h>

#include <cmath>
#include <list>
#include <numeric>
#include <random>
#include <set>
#include <thread>

using namespace weft::test;
using namespace std::chrono_literals;

namespace {

const unsigned first_port = 10000 + ::getpid() % 400 * 25;

using Body = std::function<void(const Team&)>;

/// This process is member 0, and each of the others runs `body`.
class Company {
public:
    Company(weft_member_t size, const Body& body, weft_team_options_t options = {}) {
        Ids ids(size);
        std::iota(ids.begin(), ids.end(), 0);
        const std::string table = table_of(first_port, ids);
        options.table = table.c_str();
        for (options.id = 1; options.id < size; ++options.id)
            others.emplace_back([&](const SideChannel& /*parent*/) { body(Team(options)); });
        options.id = 0;
        team.emplace(options);
    }

    bool succeeded() { return std::ranges::all_of(others, &Child::succeeded); }

    std::list<Child> others;
    std::optional<Team> team;
};

void stay(const Team& team) {
    char word = 0;
    weft_team_receive(team, 0, &word, 1, nullptr, nullptr);
}

void check_error(ucs_status_t status, const std::vector<std::string>& words,
                 const std::function<ucs_status_t()>& call) {
    ucs_status_t given = UCS_OK;
    const std::string text = stderr_of([&] { given = call(); });
    CAPTURE(text);
    CHECK(given == status);
    CHECK(is_one_message(text, words));
}

std::function<ucs_status_t()> creating(const weft_team_options_t& options) {
    return [options] {
        weft_team_h team = nullptr;
        const ucs_status_t status = weft_team_create(&options, &team);
        weft_team_destroy(team);
        return status;
    };
}

// The handshake's records, as team/address_exchange.hpp lays them out.
constexpr std::size_t greeting_size = 40;
constexpr std::size_t salt_offset = 8 + 4096 + 16;
constexpr std::size_t sealed_size = salt_offset + 16 + 8;

std::string greeting(bool has_secret) {
    std::string record("WTEM\4\0\0\0", 8);
    record += static_cast<char>(has_secret);
    record.resize(greeting_size);
    return record;
}

/// Calls member 1 once it listens, and gives the socket that its answer to `request` will come on.
Socket greet_guest(bool has_secret, const std::string& request) {
    for (int attempt = 0;; ++attempt, std::this_thread::sleep_for(10ms)) {
        try {
            Socket socket = Socket::connected_to(Loopback(first_port + 1));
            socket.write(greeting(has_secret) + request);
            socket.read(greeting_size);
            return socket;
        } catch (const std::runtime_error&) {
            if (attempt == 1000)
                throw;
        }
    }
}

ucs_status_t in_silence(const std::function<ucs_status_t()>& call) {
    ucs_status_t status = UCS_OK;
    stderr_of([&] { status = call(); });
    return status;
}

} // namespace

TEST_CASE("Alone, a process is a team of one") {
    weft_team_h team = nullptr;
    REQUIRE(weft_team_create(nullptr, &team) == UCS_OK);
    CHECK(weft_team_size(team) == 1);
    CHECK(weft_team_self(team) == 0);
    CHECK(weft_team_inject_size(team) >= 256);
    CHECK(weft_team_max_message_size(team) > 4 * GiB);
    CHECK(weft_team_member_status(team, 0) == UCS_OK);
    CHECK(weft_team_member_status(team, 1) == UCS_ERR_NO_ELEM);
    weft_team_destroy(team);
}

TEST_CASE("A table may be written in any ordinary way") {
    std::string table = GENERATE("4=127.0.0.1:A,9=127.0.0.1:B",
                                 " 9 = LocalHost:B ; 4= localhost:A ", "\"4=[::1]:A 9=[::1]:B\"",
                                 "\xef\xbb\xbf# two\r\n4=127.0.0.1:A\r\n9=127.0.0.2:B # last\r\n");
    table.replace(table.find(":A"), 2, ':' + std::to_string(first_port));
    table.replace(table.find(":B"), 2, ':' + std::to_string(first_port + 1));
    CAPTURE(table);
    Child other([&](const SideChannel&) {
        Team({.table = table.c_str(), .id = 9, .secret = "secret\n"}).barrier();
    });
    const Team team({.table = table.c_str(), .id = 4, .secret = "secret"});
    CHECK(team.members() == Ids{4, 9});
    team.barrier();
    CHECK(other.succeeded());
}

TEST_CASE("Bad options are refused, with the fix") {
    const auto refuses = [](const weft_team_options_t& options,
                            const std::vector<std::string>& words) {
        check_error(UCS_ERR_INVALID_PARAM, words, creating(options));
    };
    for (const char* table : {"localhost:7000", "-1=localhost:7000", "4294967295=localhost:7000"})
        refuses({.table = table}, {"id=host:port"});
    for (const char* table :
         {"0=localhost", "0=localhost:0", "0=localhost:70000", "0=::1:7000", "0=:7"})
        refuses({.table = table}, {"host:port or [IPv6]:port"});
    refuses({.table = "0=localhost:1,0=localhost:2"}, {"twice"});
    refuses({.table = "0=localhost:1,1=localhost:1"}, {"twice"});
    refuses({.table = "1=localhost:1"}, {"no member 0"});
    refuses({.flags = WEFT_TEAM_JOIN}, {"no member 0"});
    refuses({.table = "0=localhost:1,1=192.0.2.1:1"}, {"192.0.2.1:1", "secret"});
    refuses({.table = "0=alpha:1", .secret = " "}, {"alpha:1", "WEFT_TEAM_NO_SECRET"});
    refuses({.flags = 64}, {"unknown flag"});
    refuses({.reserved = {0, 1}}, {"reserved"});
    refuses({.time_limit = -1}, {"time limit"});
    refuses({.time_limit = NAN}, {"time limit"});
    CHECK(creating({.table = "0=alpha:1", .flags = WEFT_TEAM_NO_SECRET})() == UCS_OK);
}

TEST_CASE("Options choose the transport") {
    ::setenv("WEFT_PROTO_INFO", "y", 1);
    const std::string text = stderr_of([] {
        Company company(2, [](const Team& team) { team.barrier(); },
                        {.transport = "tcp", .domain = "lo"});
        company.team->barrier();
    });
    ::unsetenv("WEFT_PROTO_INFO");
    CAPTURE(text);
    CHECK(traffic_of(text, "tcp/lo").messages != 0);
    CHECK(traffic_of(text, "shm").messages == 0);
}

TEST_CASE("Forming ends at its time limit, and says who is missing") {
    const std::string table = table_of(first_port, {0, 1});
    check_error(UCS_ERR_TIMED_OUT, {"member 1 at 127.0.0.1", "refused"},
                creating({.table = table.c_str(), .time_limit = 0.1}));
    check_error(UCS_ERR_TIMED_OUT, {"nobody has called"},
                creating({.table = table.c_str(), .id = 1, .time_limit = 0.1}));
    const Team alone({.time_limit = 0.1});
    check_error(UCS_ERR_TIMED_OUT, {"member 1"},
                [&] { return weft_team_add(alone, 1, address_of(first_port, 1).c_str()); });
    CHECK(alone.members() == Ids{0});
}

TEST_CASE("A caller with the wrong secret or id is refused, and the right one still gets in") {
    const std::string table = table_of(first_port, {0, 1});
    Child guest([&](const SideChannel&) {
        Team({.table = table.c_str(), .id = 1, .secret = "right"}).barrier();
    });
    check_error(UCS_ERR_REJECTED, {"member 1", "secret is not ours"},
                creating({.table = table.c_str(), .secret = "wrong"}));
    check_error(UCS_ERR_REJECTED, {"secret is not ours"}, creating({.table = table.c_str()}));
    const std::string other = "0=localhost:1,2=" + address_of(first_port, 1);
    check_error(UCS_ERR_REJECTED, {"another id"},
                creating({.table = other.c_str(), .secret = "right"}));

    // Strangers that say nothing, or nonsense.
    std::list<Socket> strangers;
    while (strangers.size() < 80)
        strangers.push_back(Socket::connected_to(Loopback(first_port + 1)));
    strangers.back().write("GET / HTTP/1.0\r\n\r\n");
    Team({.table = table.c_str(), .secret = "right"}).barrier();
    CHECK(guest.succeeded());
}

TEST_CASE("Without a secret, a team on loopback is for one user") {
    if (::geteuid() != 0 ||
        !Child([](const SideChannel&) { expect(drop_privileges(), "a user"); }).succeeded()) {
        WARN("skipped: only root can run as two users");
        return;
    }
    const std::string host = GENERATE("127.0.0.1", "localhost");
    const std::string table = "0=" + host + ":1,1=" + host + ':' + std::to_string(first_port + 1);
    const auto guest_options = [&](double limit) {
        return weft_team_options_t{.table = table.c_str(), .id = 1, .time_limit = limit};
    };
    SECTION("a caller refuses another user's guest") {
        Child guest([&](const SideChannel&) {
            drop_privileges();
            in_silence(creating(guest_options(10)));
        });
        check_error(UCS_ERR_REJECTED, {"another user", "secret"},
                    creating({.table = table.c_str()}));
    }
    SECTION("a guest gives its address to no other user, and still lets its own in") {
        Child guest([&](const SideChannel&) { Team(guest_options(20)).barrier(); });
        Child stranger([&](const SideChannel&) {
            drop_privileges();
            std::string request(sealed_size, '\0');
            request[0] = 1; // the id that is wanted
            const Socket socket = greet_guest(false, request);
            const std::string answer = socket.read_to_end();
            expect(answer.size() == sealed_size, "an answer");
            expect(answer.find("WEFT") == std::string::npos, "no address in it");
        });
        CHECK(stranger.succeeded());
        Team({.table = table.c_str()}).barrier();
        CHECK(guest.succeeded());
    }
}

TEST_CASE("Each team hashes its secret with a salt of its own") {
    const std::string table = table_of(first_port, {0, 1});
    const Socket impostor = Socket::listening(Loopback(first_port + 1));
    std::set<std::string> salts;
    for (int team = 0; team < 2; ++team) {
        const Child caller(
            [&](const SideChannel&) { Team({.table = table.c_str(), .secret = "s"}); });
        const Socket socket = impostor.accept();
        socket.write(greeting(true));
        salts.insert(
            socket.read(greeting_size + sealed_size).substr(greeting_size + salt_offset, 16));
    }
    CHECK(salts.size() == 2);
}

TEST_CASE("Strangers who keep a guest hashing get a part of its time, and a member gets in") {
    const std::string table = table_of(first_port, {0, 1});
    Child guest([&](const SideChannel&) {
        const auto start = std::chrono::steady_clock::now();
        const Team team({.table = table.c_str(), .id = 1, .secret = "right"});
        const std::chrono::duration<double> waited = std::chrono::steady_clock::now() - start;
        expect(static_cast<double>(std::clock()) / CLOCKS_PER_SEC < 0.1 + waited.count() / 2,
               "to have rested");
        team.barrier();
    });
    for (const auto end = std::chrono::steady_clock::now() + 1s;
         std::chrono::steady_clock::now() < end;)
        CHECK(greet_guest(true, std::string(sealed_size, 'x')).read_to_end().find("WEFT") ==
              std::string::npos);
    Team({.table = table.c_str(), .secret = "right"}).barrier();
    CHECK(guest.succeeded());
}

TEST_CASE("Tables that differ are an error for all") {
    Child guest([](const SideChannel&) {
        const std::string table = table_of(first_port, {0, 1, 2});
        const std::string text = stderr_of([&] { creating({.table = table.c_str(), .id = 1})(); });
        expect(is_one_message(text, {"same table"}), "the cause");
    });
    const std::string table = table_of(first_port, {0, 1});
    CHECK(UCS_STATUS_IS_ERR(in_silence(creating({.table = table.c_str()}))));
    CHECK(guest.succeeded());
}

TEST_CASE("A bad address, member or list is refused, and touches nothing") {
    const Company company(2, [](const Team& team) {
        team.words(4);
        stay(team);
    });
    const Team& team = *company.team;
    const std::span shared = team.words(4);
    const std::span own = team.words(4, {0});
    std::uint64_t word = 1;
    void* local = nullptr;
    const auto put = [&](weft_member_t member, void* target, std::size_t size) {
        return [&, member, target, size] {
            return weft_team_put(team, member, target, own.data(), size, nullptr);
        };
    };
    check_error(UCS_ERR_OUT_OF_RANGE, {"not inside a region"}, put(1, &word, 8));
    check_error(UCS_ERR_OUT_OF_RANGE, {"not inside a region"}, put(1, &shared[3], 9));
    check_error(UCS_ERR_OUT_OF_RANGE, {"not inside a region"}, put(1, &shared[3], SIZE_MAX));
    check_error(UCS_ERR_OUT_OF_RANGE, {"member 1 has no part"}, put(1, own.data(), 8));
    check_error(UCS_ERR_NO_ELEM, {"no member 2"}, put(2, shared.data(), 8));
    check_error(UCS_ERR_OUT_OF_RANGE, {"offset 25"},
                [&] { return weft_team_put_at(team, 1, shared.data(), 25, &word, 8, nullptr); });
    check_error(UCS_ERR_OUT_OF_RANGE, {"no region"},
                [&] { return weft_team_get_at(team, 1, &word, &shared[1], 0, 8, nullptr); });
    check_error(UCS_ERR_OUT_OF_RANGE, {"no region"},
                [&] { return weft_team_translate_back(team, 1, 8, &local); });
    check_error(UCS_ERR_OUT_OF_RANGE, {"no region"},
                [&] { return weft_team_release(team, &word); });
    check_error(UCS_ERR_INVALID_PARAM, {"aligned word"}, [&] {
        return weft_team_atomic(team, 1, shared.data(), 2, UCP_ATOMIC_OP_ADD, 1, 0, nullptr,
                                nullptr);
    });
    check_error(UCS_ERR_OUT_OF_RANGE, {"not inside"}, [&] {
        return weft_team_put_signal(team, 1, shared.data(), &word, 8, &word, WEFT_SIGNAL_SET, 1,
                                    nullptr);
    });
    check_error(UCS_ERR_INVALID_PARAM, {"null pointer"},
                [&] { return weft_team_send(team, 1, nullptr, 8, nullptr); });
    check_error(UCS_ERR_INVALID_PARAM, {"its own list"},
                [&] { return weft_team_barrier(team, Ids{1}.data(), 1); });
    check_error(UCS_ERR_NO_ELEM, {"no member 5"}, [&] { return weft_team_sync(team, 5); });
    check_error(UCS_ERR_ALREADY_EXISTS, {"overlap"},
                [&] { return weft_team_register(team, &own[1], 8, Ids{0}.data(), 1); });
    check_error(UCS_ERR_ALREADY_EXISTS, {"taken"},
                [&] { return weft_team_add(team, 1, "localhost:1"); });
    check_error(UCS_ERR_INVALID_PARAM, {"secret"},
                [&] { return weft_team_add(team, 2, "beta:1"); });
    check_error(UCS_ERR_INVALID_PARAM, {"itself"}, [&] { return weft_team_remove(team, 0); });
    check_error(UCS_ERR_INVALID_PARAM, {"team is a null"},
                [] { return weft_team_sync(nullptr, 0); });

    std::array<std::uint64_t, 4> theirs{1};
    CHECK(weft_team_get(team, 1, theirs.data(), shared.data(), 32, nullptr) == UCS_OK);
    CHECK(theirs == std::array<std::uint64_t, 4>{});
}

TEST_CASE("An allocation that is wrong for one member fails for all, and the team goes on") {
    const auto all = [](const Team& team) {
        const bool odd_one = team.self() == 2;
        void* base = nullptr;
        const auto expect_error = [&](const std::function<ucs_status_t()>& call, const char* word) {
            const std::string text = stderr_of([&] { expect(call() != UCS_OK, "an error"); });
            expect(is_one_message(text, {word}), text);
        };
        expect_error([&] { return weft_team_alloc(team, odd_one ? 16 : 8, nullptr, 0, &base); },
                     "all must give the same");
        expect_error([&] { return weft_team_alloc(team, odd_one ? 0 : 8, nullptr, 0, &base); },
                     odd_one ? "can't be a region" : "failed for member 2");
        expect_error([&] { return weft_team_alloc(team, SIZE_MAX / 2, nullptr, 0, &base); },
                     "bytes");
        expect_error(
            [&] {
                return odd_one ? weft_team_barrier(team, nullptr, 0)
                               : weft_team_alloc(team, 8, nullptr, 0, &base);
            },
            "different collective calls");
        expect_ok(weft_team_release(team, team.words(1).data()));
    };
    Company company(3, all);
    all(*company.team);
    CHECK(company.succeeded());
}

TEST_CASE("One entry's failure is told, and the others complete") {
    Company company(3, [](const Team& team) {
        const std::span region = team.words(1);
        if (team.self() == 2)
            expect_ok(weft_team_wait_signal(team, 0, region.data(), 5));
    });
    const Team& team = *company.team;
    const std::span region = team.words(1);
    REQUIRE(company.others.front().succeeded());
    while (weft_team_member_status(team, 1) == UCS_OK)
        weft_team_progress(team);
    const std::uint64_t five = 5;
    std::array<weft_entry_t, 4> entries{{{.member = 9, .place = region.data(), .id = 10},
                                         {.member = 1, .place = region.data(), .id = 11},
                                         {.member = 0, .place = region.data() + 1, .id = 12},
                                         {.member = 0, .place = region.data(), .id = 13}}};
    check_error(UCS_ERR_NO_ELEM, {"entry 0 of 4", "no member 9"},
                [&] { return weft_team_multicast(team, entries.data(), 4, &five, 8, nullptr); });
    CHECK(entries[1].result.status == UCS_ERR_CONNECTION_RESET);
    CHECK(entries[2].result.status == UCS_ERR_OUT_OF_RANGE);
    CHECK((entries[3].result.status == UCS_OK && region[0] == 5));

    entries[2] = {.member = 2, .place = region.data()};
    weft_how_t how{.mode = WEFT_REQUEST};
    weft_completion_t completion{};
    REQUIRE(weft_team_multicast(team, &entries[1], 2, &five, 8, &how) == UCS_OK);
    CHECK(weft_pending_wait(how.pending, WEFT_ALL_ENTRIES, &completion) ==
          UCS_ERR_CONNECTION_RESET);
    CHECK((completion.id == 11 && completion.member == 1));
    CHECK(weft_pending_test(how.pending, 1, nullptr) == UCS_OK);
    check_error(UCS_ERR_INVALID_PARAM, {"no entry 2"},
                [&] { return weft_pending_test(how.pending, 2, nullptr); });
    weft_pending_free(how.pending);
    CHECK(company.others.back().succeeded());
}

TEST_CASE("What can be injected is copied, and a freed receive takes nothing") {
    const Team team;
    std::uint64_t abandoned = 0;
    weft_how_t how{.mode = WEFT_REQUEST};
    REQUIRE(weft_team_receive(team, 0, &abandoned, 8, nullptr, &how) == UCS_OK);
    CHECK(weft_pending_test(how.pending, 0, nullptr) == UCS_INPROGRESS);
    weft_pending_free(how.pending);

    // Far more than the transport has room for.
    constexpr std::uint64_t count = 3000;
    std::vector<std::uint64_t> words(weft_team_inject_size(team) / 8);
    how = {.mode = WEFT_COUNTED};
    for (std::uint64_t i = 1; i <= count; ++i) {
        std::ranges::fill(words, i);
        expect_ok(weft_team_send(team, 0, words.data(), 8 * words.size(), &how));
    }
    for (std::uint64_t i = 1; i <= count; ++i) {
        expect_ok(weft_team_receive(team, 0, words.data(), 8 * words.size(), nullptr, nullptr));
        expect(words.front() == i && words.back() == i, "the bytes as they were at the call");
    }
    CHECK(weft_team_wait_counted(team) == UCS_OK);
    CHECK(abandoned == 0);
}

TEST_CASE("Whatever waits for a member ends when that dies or is removed") {
    const bool dies = GENERATE(true, false);
    Company company(2,
                    [](const Team& team) {
                        const std::span region = team.words(1);
                        expect(weft_team_wait_signal(team, 0, region.data(), 1) == UCS_ERR_REJECTED,
                               "to hear of its own removal");
                    },
                    {.transport = GENERATE("sm", "tcp"), .domain = "lo"});
    const Team& team = *company.team;
    const std::span region = team.words(1);
    std::vector<char> large(4 * MiB);
    weft_how_t queued{.mode = WEFT_QUEUED};
    REQUIRE(weft_team_receive(team, 1, nullptr, 0, nullptr, &queued) == UCS_OK);
    REQUIRE(weft_team_send(team, 1, large.data(), large.size(), &queued) == UCS_OK);
    if (dies) {
        company.others.front().kill();
        weft_completion_t blamed{};
        CHECK(weft_team_receive(team, WEFT_ANY_MEMBER, nullptr, 0, &blamed, nullptr) != UCS_OK);
        CHECK(blamed.member == 1);
        CHECK(weft_team_wait_signal(team, 1, region.data(), 1) != UCS_OK);
        CHECK(weft_team_flush(team, 1) != UCS_OK);
        CHECK(weft_team_put(team, 1, region.data(), large.data(), 8, nullptr) != UCS_OK);
        check_error(UCS_ERR_CONNECTION_RESET, {"member 1 is lost", "weft_team_remove"},
                    [&] { return weft_team_barrier(team, nullptr, 0); });
    }
    REQUIRE(weft_team_remove(team, 1) == UCS_OK);
    for (int i = 0; i < 2; ++i) {
        weft_completion_t completion{};
        REQUIRE(weft_team_next_completion(team, 10, &completion) == UCS_OK);
        CHECK((completion.member == 1 && completion.status != UCS_OK));
    }
    CHECK(weft_team_release(team, region.data()) == UCS_OK);
    CHECK((dies || company.succeeded()));
}

TEST_CASE("Wherever a member is killed, all the others fail the same call, and go on") {
    const unsigned seed = GENERATE(range(0U, 24U));
    std::minstd_rand random(seed + 1);
    const auto size = static_cast<weft_member_t>(3 + random() % 4);
    const auto victim = static_cast<weft_member_t>(1 + random() % (size - 1));
    const std::chrono::microseconds delay(random() % 5000);
    CAPTURE(seed, size, victim);
    const auto all = [&](const Team& team) {
        team.barrier();
        if (team.self() == victim)
            die_after(delay);
        std::uint64_t count = 0;
        stderr_of([&] { count = collect_until_failure(team); });
        expect(team.remove_lost() == Ids{victim}, "the victim to be lost");
        expect_agreement(team, count);
        expect_ok(weft_team_release(team, team.words(1).data()));
    };
    Company company(size, all, {.transport = seed % 3 == 0 ? "sm" : "tcp", .domain = "lo"});
    all(*company.team);
    CHECK(std::ranges::count_if(company.others, &Child::succeeded) == size - 2);
}

TEST_CASE("An id can be used again") {
    const std::string table = table_of(first_port, {3});
    const auto join = [&](const SideChannel& parent) {
        parent.hear();
        const Team team({.table = table.c_str(), .id = 3, .flags = WEFT_TEAM_JOIN});
        const std::span region = team.words(1);
        expect_ok(
            weft_team_atomic(team, 0, region.data(), 8, UCP_ATOMIC_OP_ADD, 1, 0, nullptr, nullptr));
        team.barrier();
    };
    std::array lives{Child(join), Child(join)};
    const Team team;
    const std::span region = team.words(1);
    for (Child& life : lives) {
        life.tell();
        REQUIRE(weft_team_add(team, 3, address_of(first_port, 3).c_str()) == UCS_OK);
        REQUIRE(weft_team_share(team, region.data(), nullptr, 0) == UCS_OK);
        team.barrier();
        CHECK(life.succeeded());
        REQUIRE(weft_team_remove(team, 3) == UCS_OK);
    }
    CHECK(region[0] == 2);
}

TEST_CASE("The completion thread serves peers and fills the queue while the program computes") {
    Company company(2,
                    [](const Team& team) {
                        const std::span region = team.words(1);
                        std::this_thread::sleep_for(50ms); // so that the other's thread is asleep
                        expect_ok(weft_team_send(team, 0, "hi", 2, nullptr));
                        expect_ok(weft_team_atomic(team, 0, region.data(), 8, UCP_ATOMIC_OP_ADD, 1,
                                                   0, nullptr, nullptr));
                        team.barrier();
                    },
                    {.flags = WEFT_TEAM_COMPLETION_THREAD, .transport = "tcp", .domain = "lo"});
    const Team& team = *company.team;
    const std::span region = team.words(1);
    std::array<char, 8> text{};
    weft_how_t queued{.mode = WEFT_QUEUED, .id = 42};
    weft_completion_t completion{};
    CHECK(weft_team_next_completion(team, 0.001, &completion) == UCS_ERR_TIMED_OUT);
    REQUIRE(weft_team_receive(team, WEFT_ANY_MEMBER, text.data(), 8, nullptr, &queued) == UCS_OK);
    const auto deadline = std::chrono::steady_clock::now() + time_limit;
    while (std::atomic_ref(region[0]) == 0 && std::chrono::steady_clock::now() < deadline)
        std::this_thread::yield();
    CHECK(region[0] == 1);
    REQUIRE(weft_team_next_completion(team, 0, &completion) == UCS_OK);
    CHECK((completion.id == 42 && completion.member == 1 && completion.length == 2));
    team.barrier();
    CHECK(company.succeeded());
}

TEST_CASE("Threads share a team") {
    constexpr std::uint64_t rounds = 300;
    const auto all = [](const Team& team) {
        const weft_member_t other = 1 - team.self();
        const std::span region = team.words(1);
        const std::array<std::function<void(std::uint64_t)>, 5> steps{
            [&](std::uint64_t i) { expect_ok(weft_team_send(team, other, &i, 8, nullptr)); },
            [&](std::uint64_t i) {
                std::uint64_t word = 0;
                expect_ok(weft_team_receive(team, other, &word, 8, nullptr, nullptr));
                expect(word == i, "messages in order");
            },
            [&](std::uint64_t i) {
                weft_how_t queued{.mode = WEFT_QUEUED, .id = i};
                expect_ok(weft_team_atomic(team, other, region.data(), 8, UCP_ATOMIC_OP_ADD, 1, 0,
                                           nullptr, &queued));
            },
            [&](std::uint64_t i) {
                weft_completion_t completion{};
                expect_ok(weft_team_next_completion(team, -1, &completion));
                expect(completion.id == i, "completions in order");
            },
            [&](std::uint64_t) { team.barrier(); }};
        {
            std::vector<std::jthread> threads;
            threads.reserve(steps.size());
            for (const auto& step : steps)
                threads.emplace_back([&step] {
                    for (std::uint64_t i = 0; i < rounds; ++i)
                        step(i);
                });
        }
        team.barrier();
        expect(region[0] == rounds, "every atomic");
    };
    Company company(2, all,
                    {.flags = GENERATE(0U, unsigned{WEFT_TEAM_COMPLETION_THREAD}),
                     .transport = GENERATE("sm", "tcp"),
                     .domain = "lo"});
    all(*company.team);
    CHECK(company.succeeded());
}

TEST_CASE("A blocking put with a signal needs nothing more from its sender") {
    const std::vector<char> large(8 * MiB);
    const auto all = [&](const Team& team) {
        const std::span region = team.words(1 + large.size() / 8);
        if (team.self() == 0)
            return expect_ok(weft_team_wait_signal(team, 1, region.data(), 1));
        expect_ok(weft_team_put_signal(team, 0, &region[1], large.data(), large.size(),
                                       region.data(), WEFT_SIGNAL_SET, 1, nullptr));
        std::this_thread::sleep_for(time_limit);
    };
    Company company(2, all, {.transport = "tcp", .domain = "lo"});
    all(*company.team);
    CHECK(weft_team_member_status(*company.team, 1) == UCS_OK);
}

TEST_CASE("The completion thread wakes for a copy that is posted while it sleeps") {
    std::vector<char> memory(8 * MiB);
    const auto share = [&](const Team& team) {
        expect_ok(weft_team_register(team, memory.data(), memory.size(), nullptr, 0));
    };
    const Company company(2, [&](const Team& team) { share(team), stay(team); },
                          {.flags = WEFT_TEAM_COMPLETION_THREAD});
    const Team& team = *company.team;
    share(team);
    std::this_thread::sleep_for(50ms);
    weft_how_t queued{.mode = WEFT_QUEUED};
    weft_completion_t completion{};
    REQUIRE(weft_team_put(team, 1, memory.data(), memory.data(), memory.size(), &queued) == UCS_OK);
    REQUIRE(weft_team_next_completion(team, 20, &completion) == UCS_OK);
    CHECK(completion.status == UCS_OK);
}

TEST_CASE("An addition ends the same way for all, however late each calls") {
    const std::string address = address_of(first_port, 9);
    const std::string table = "9=" + address;
    Child newcomer([&](const SideChannel& parent) {
        parent.hear();
        Team({.table = table.c_str(), .id = 9, .flags = WEFT_TEAM_JOIN}).barrier();
    });
    const auto add = [&](const Team& team) { return weft_team_add(team, 9, address.c_str()); };
    Company company(2,
                    [&](const Team& team) {
                        expect(in_silence([&] { return add(team); }) == UCS_ERR_TIMED_OUT,
                               "the first try to fail");
                        expect_ok(add(team));
                        team.barrier();
                    },
                    {.time_limit = 1});
    CHECK(in_silence([&] { return add(*company.team); }) == UCS_ERR_TIMED_OUT);
    newcomer.tell();
    std::this_thread::sleep_for(1200ms);
    REQUIRE(add(*company.team) == UCS_OK);
    company.team->barrier();
    CHECK((company.succeeded() && newcomer.succeeded()));
}

TEST_CASE("A removal ends the long transfers of both sides, and drops the messages") {
    std::vector<char> large(32 * MiB);
    Company company(2,
                    [&](const Team& team) {
                        weft_how_t counted{.mode = WEFT_COUNTED};
                        for (int i = 0; i < 2; ++i)
                            expect_ok(
                                weft_team_send(team, 0, large.data(), large.size(), &counted));
                        team.barrier();
                        std::this_thread::sleep_for(300ms);
                        expect(weft_team_wait_counted(team) != UCS_OK, "the sends to fail");
                    },
                    {.transport = GENERATE("posix", "tcp"), .domain = "lo"});
    const Team& team = *company.team;
    team.barrier();
    weft_how_t how{.mode = WEFT_REQUEST};
    REQUIRE(weft_team_receive(team, 1, large.data(), large.size(), nullptr, &how) == UCS_OK);
    REQUIRE(weft_team_remove(team, 1) == UCS_OK);
    CHECK(weft_pending_test(how.pending, 0, nullptr) == UCS_ERR_CANCELED);
    weft_pending_free(how.pending);
    REQUIRE(weft_team_receive(team, WEFT_ANY_MEMBER, nullptr, 0, nullptr, &how) == UCS_OK);
    CHECK(company.succeeded());
    CHECK(weft_pending_test(how.pending, 0, nullptr) == UCS_INPROGRESS);
}

TEST_CASE("A member that has been removed gets no other blamed") {
    Company company(3, [](const Team& team) {
        if (team.self() == 2)
            stay(team);
        expect(in_silence([&] { return weft_team_barrier(team, nullptr, 0); }) != UCS_OK,
               "an error");
        if (team.self() == 2)
            return;
        expect(team.remove_lost() == Ids{2}, "the one that was removed to be lost");
        team.barrier();
    });
    REQUIRE(weft_team_remove(*company.team, 2) == UCS_OK);
    company.team->barrier();
    CHECK(company.succeeded());
}

namespace {

void check_removed_member_is_shut_out(const char* transport, const char* provider,
                                      const char* domain) {
    const bool registered = GENERATE(false, true);
    const bool stopped = GENERATE(false, true);
    CAPTURE(transport, registered, stopped);
    constexpr std::size_t count = 64 * KiB;
    std::vector<std::uint64_t> own(count);
    const auto make_region = [&](const Team& team) {
        if (!registered)
            return team.words(count);
        expect_ok(weft_team_register(team, own.data(), count * 8, nullptr, 0));
        return std::span(own);
    };
    const std::string table = table_of(first_port, {0, 1, 2});
    const auto options = [&](weft_member_t id) {
        return weft_team_options_t{.table = table.c_str(),
                                   .id = id,
                                   .transport = transport,
                                   .provider = provider,
                                   .domain = domain};
    };
    const std::vector<std::uint64_t> ones(count, 1);
    Child staying([&](const SideChannel& test) {
        const Team team(options(1));
        const std::span region = make_region(team);
        team.barrier();
        test.hear();
        expect_ok(weft_team_remove(team, 2));
        expect_ok(weft_team_put(team, 0, &region[1], ones.data(), 8, nullptr));
        team.barrier();
    });
    Child removed([&](const SideChannel& test) {
        const Team team(options(2));
        const std::span region = make_region(team);
        expect_ok(weft_team_put(team, 0, region.data(), ones.data(), 8, nullptr));
        team.barrier();
        test.tell();
        test.hear();
        stderr_of([&] {
            weft_team_put(team, 0, &region[2], ones.data(), 8, nullptr);
            weft_team_atomic(team, 0, &region[3], 8, UCP_ATOMIC_OP_ADD, 1, 0, nullptr, nullptr);
            weft_team_put(team, 0, region.data(), ones.data(), count * 8, nullptr);
            weft_team_flush(team, 0);
            expect(weft_team_wait_signal(team, 0, region.data(), 1) != UCS_OK, "to hear of it");
        });
        test.tell();
    });
    const Team team(options(0));
    const std::span region = make_region(team);
    team.barrier();
    const auto serve_until = [&](const Child& child) {
        for (weft_completion_t none{}; !child.has_news();)
            weft_team_next_completion(team, 0.001, &none);
        child.hear();
    };
    serve_until(removed);
    if (stopped)
        removed.stop();
    REQUIRE(weft_team_remove(team, 2) == UCS_OK);
    removed.tell();
    if (stopped)
        removed.resume();
    serve_until(removed);
    staying.tell();
    team.barrier();
    CHECK((region[0] == 1 && region[1] == 1));
    CHECK(std::ranges::count(region, 0) == count - 2);
    CHECK(removed.succeeded());
    CHECK(staying.succeeded());
}

} // namespace

TEST_CASE("A member that has been removed can't write to the regions, though it has not polled") {
    const auto [transport, provider] = GENERATE(table<const char*, const char*>({
        {"sm", nullptr}, {"posix", nullptr}, {"tcp", nullptr},
#if WEFT_HAS_OFI
            {"ofi", "tcp;ofi_rxm"},
#endif
    }));
    check_removed_member_is_shut_out(transport, provider, "lo");
}

TEST_CASE("A member that has been removed can't write to the regions by RC", "[.rc]") {
    check_removed_member_is_shut_out("rc", nullptr, "rxe0");
}

TEST_CASE("A removed member's long put that is under way goes no further") {
    std::vector<char> region(32 * MiB);
    const std::string table = table_of(first_port, {0, 1});
    Child removed([&](const SideChannel& test) {
        const Team team({.table = table.c_str(), .id = 1, .transport = "sm"});
        expect_ok(weft_team_register(team, region.data(), region.size(), nullptr, 0));
        const std::vector<char> ones(region.size(), 1);
        weft_how_t counted{.mode = WEFT_COUNTED};
        test.hear();
        expect_ok(weft_team_put(team, 0, region.data(), ones.data(), ones.size(), &counted));
        test.tell();
        test.hear();
        expect(weft_team_wait_counted(team) != UCS_OK, "the put to fail");
    });
    const Team team({.table = table.c_str(), .transport = "sm"});
    REQUIRE(weft_team_register(team, region.data(), region.size(), nullptr, 0) == UCS_OK);
    removed.tell();
    removed.hear();
    REQUIRE(weft_team_remove(team, 1) == UCS_OK);
    const auto written = std::ranges::count(region, 1);
    removed.tell();
    CHECK(removed.succeeded());
    CHECK(std::ranges::count(region, 1) == written);
}

TEST_CASE("A release that fails still waits for the members that live") {
    std::uint64_t word = 0;
    Company company(3, [&](const Team& team) {
        expect_ok(weft_team_register(team, &word, sizeof word, nullptr, 0));
        team.barrier();
        if (team.self() == 2)
            return;
        std::this_thread::sleep_for(700ms);
        const std::uint64_t late = 7;
        expect_ok(weft_team_put(team, 0, &word, &late, sizeof late, nullptr));
        in_silence([&] { return weft_team_release(team, &word); });
    });
    const Team& team = *company.team;
    REQUIRE(weft_team_register(team, &word, sizeof word, nullptr, 0) == UCS_OK);
    team.barrier();
    REQUIRE(weft_team_receive(team, 2, nullptr, 0, nullptr, nullptr) != UCS_OK);
    CHECK(in_silence([&] { return weft_team_release(team, &word); }) != UCS_OK);
    CHECK(word == 7);
    company.team.reset();
    CHECK(company.succeeded());
}
