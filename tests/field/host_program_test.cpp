// The library is a guest in a program that forks, takes signals and may have met UCX.

#include "tests/field/census.hpp"
#include "tests/field/exchange.hpp"
#include "tests/protocol/support/listener.hpp"
#include "tests/protocol/support/output.hpp"
#include "tests/support/catch.hpp"

#include <fcntl.h>
#include <sys/time.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

using namespace weft::test;

namespace {

std::atomic<int> signals_taken = 0;
std::atomic<int> signals_on_other_threads = 0;

void count_signal(int /*number*/) {
    ++(::gettid() == ::getpid() ? signals_taken : signals_on_other_threads);
}

/// They interrupt system calls, which are not restarted.
void start_storm(bool slow_machine) {
    struct sigaction action {};
    action.sa_handler = count_signal;
    sigevent event{.sigev_signo = SIGUSR1, .sigev_notify = SIGEV_SIGNAL};
    const timespec interval{0, slow_machine ? 2'000'000 : 100'000};
    const itimerspec times{interval, interval};
    timer_t timer{};
    expect(::sigaction(SIGUSR1, &action, nullptr) == 0 &&
               ::timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 &&
               ::timer_settime(timer, 0, &times, nullptr) == 0,
           "a timer");
}

/// Each signal's handler, and whether it is blocked.
std::vector<std::pair<sighandler_t, int>> signal_state() {
    sigset_t blocked;
    ::pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    std::vector<std::pair<sighandler_t, int>> state;
    for (int number = 1; number < NSIG; ++number)
        if (struct sigaction action{}; ::sigaction(number, nullptr, &action) == 0)
            state.emplace_back(action.sa_handler, ::sigismember(&blocked, number));
    return state;
}

} // namespace

TEST_CASE("A storm of signals does no harm, and their handlers stay the program's") {
    FOR_EACH_OF(remote(transports()));
    const auto play = [&](const SideChannel& peer, bool side) {
        start_storm(variant.is_rdma());
        const auto before = signal_state();
        const Rank rank(peer, variant.settings);
        for (int i = 0; i < (variant.is_rdma() ? 1 : 5); ++i)
            exchange_everything(rank, side);
        const Operation sending = send_sync(rank.endpoint, {}, 2);
        for (const Operation receiving = receive(rank.worker, {}, 2); !receiving.done();)
            if (!rank.step())
                expect_ok(ucp_worker_wait(rank.worker));
        expect_ok(rank.finish(sending));
        rank.barrier();
        expect(signal_state() == before, "the same handlers and mask");
        expect(signals_taken > 0 && signals_on_other_threads == 0, "the program to take them all");
    };
    Child job([&](const SideChannel&) {
        Child other([&](const SideChannel& peer) { play(peer, true); });
        play(other, false);
        expect(other.succeeded(), "the other rank to end well");
    });
    CHECK(job.succeeded());
}

TEST_CASE("Writing to a peer that has died raises no SIGPIPE") {
    FOR_EACH_OF(remote(transports()));
    Child job([&](const SideChannel&) {
        std::signal(SIGPIPE, SIG_DFL);
        Child other([&](const SideChannel& peer) {
            const Rank rank(peer, variant.settings);
            exchange_everything(rank, true);
            peer.hear();
        });
        const Rank rank(other, variant.settings, UCP_ERR_HANDLING_MODE_PEER);
        exchange_everything(rank, false);
        other.kill();
        const Buffer out = Buffer::pattern(4 * KiB, 1);
        Operations sends;
        for (int i = 0; i < 200; ++i)
            sends.push_back(send(rank.endpoint, out, 1));
        sends.push_back(send_sync(rank.endpoint, out, 1));
        expect(rank.finish(sends) != UCS_OK, "an error");
    });
    CHECK(job.succeeded());
}

TEST_CASE("A command that the program runs gets no descriptor, and the traffic goes on") {
    FOR_EACH_OF(remote(transports()));
    Child other([&](const SideChannel& peer) {
        const Rank rank(peer, variant.settings);
        exchange_everything(rank, true);
        const Buffer in = Buffer::blank(2 * MiB);
        expect_ok(rank.finish(receive(rank.worker, in, 2)));
        expect(in.holds(2), "the message to be whole");
        exchange_everything(rank, true);
    });
    const std::set<int> before = open_descriptors();
    const Rank rank(other, variant.settings);
    const Listener listener(rank.worker);
    exchange_everything(rank, false);
    const Buffer out = Buffer::pattern(2 * MiB, 2);
    const Operation sending = send(rank.endpoint, out, 2);
    rank.step();

    // A provider of libfabric opens its own, as it likes.
    for (const int fd : open_descriptors()) {
        CAPTURE(std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(fd)));
        if (!before.contains(fd) && variant.transport() != "ofi")
            CHECK((::fcntl(fd, F_GETFD) & FD_CLOEXEC) != 0);
    }
    CHECK(std::system("true") == 0);
    CHECK(Child([](const SideChannel&) {}).succeeded());
    CHECK(rank.finish(sending) == UCS_OK);
    exchange_everything(rank, false);
    CHECK(other.succeeded());
}

TEST_CASE("An address that UCX made is refused, and the message names both") {
    const char* maker = std::getenv("WEFT_TEST_UCX_ADDRESS");
    if (maker == nullptr) {
        WARN("skipped: WEFT_TEST_UCX_ADDRESS names no program that prints one");
        return;
    }
    FILE* output = ::popen(R"(env -i UCX_TLS=self "$WEFT_TEST_UCX_ADDRESS")", "r");
    REQUIRE(output != nullptr);
    std::vector<char> address(4096);
    address.resize(std::fread(address.data(), 1, address.size(), output));
    address.shrink_to_fit();
    REQUIRE((::pclose(output) == 0 && !address.empty()));

    const Link link;
    ucp_ep_h endpoint = nullptr;
    const std::string text = stderr_of([&] {
        CHECK(try_connect(link.sender, address.data(), &endpoint) == UCS_ERR_INVALID_ADDR);
    });
    CHECK(is_one_message(text, {"Weft " WEFT_VERSION, "UCX", "weft_run"}));
    CHECK(link.works());
}
