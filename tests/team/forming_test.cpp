// Forming a team: tables, options, secrets and strangers.

#include "tests/protocol/support/socket.hpp"
#include "tests/team/company.hpp"

#include <cmath>
#include <set>
#include <thread>

using namespace weft::test;
using namespace std::chrono_literals;

namespace {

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
            quietly(creating(guest_options(10)));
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
    CHECK(UCS_STATUS_IS_ERR(quietly(creating({.table = table.c_str()}))));
    CHECK(guest.succeeded());
}
