// One process outlives a long line of peers, each killed at a random instruction in mixed traffic.

#include "tests/field/census.hpp"
#include "tests/field/mixed_traffic.hpp"
#include "tests/protocol/support/output.hpp"
#include "tests/protocol/support/process.hpp"
#include "tests/support/catch.hpp"

#include <sched.h>
#include <unistd.h>

#include <cmath>
#include <csignal>

using namespace weft::test;

namespace {

constexpr unsigned card_id = 2;

// Number 0 outlives the others, and 1 is a bystander that must notice nothing.
constexpr std::uint32_t first_victim = 2;
constexpr std::size_t victims_at_once = 2;

ucp_err_handling_mode_t mode_for(std::uint32_t number) {
    // Without error handling, silence fails no peer, and these have no other sign of a death.
    if (rdma_under_test() == "rc" || rdma_under_test() == "ud")
        return UCP_ERR_HANDLING_MODE_PEER;
    return number / 2 % 3 == 1 ? UCP_ERR_HANDLING_MODE_NONE : UCP_ERR_HANDLING_MODE_PEER;
}

void kill_after(double seconds) {
    sigevent event{.sigev_signo = SIGKILL, .sigev_notify = SIGEV_SIGNAL};
    const auto nanoseconds = std::lround(seconds * 1e9);
    const itimerspec time{{}, {nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000}};
    timer_t timer{};
    expect(::timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 &&
               ::timer_settime(timer, 0, &time, nullptr) == 0,
           "a timer");
}

/// It never returns. A victim's time runs from when the survivor has shown that it has its card.
void visit(const Variant& variant, const std::string& survivor, std::uint32_t number) {
    Station station(variant.settings, number);
    bool welcome = false;
    const Handler welcomed(station.worker, card_id, [&](const Arrival&) {
        welcome = true;
        return UCS_OK;
    });
    Conversation conversation(station, survivor, mode_for(number + 2), number);
    std::string card = station.card();
    const Operation introduction =
        send_am(conversation.endpoint, card_id, std::to_string(number), {card.data(), card.size()});
    while (!welcome)
        station.step();
    std::mt19937_64 random(number);
    const double longest = variant.is_rdma() ? 0.5 : 0.05;
    if (number >= first_victim)
        kill_after(longest * std::pow(0.002, std::uniform_real_distribution()(random)));
    for (std::size_t steps = 0;; ++steps) {
        station.step();
        conversation.step();
        expect(!conversation.has_failed(), "the survivor to serve");
        if (steps % 4096 == 0)
            station.check();
    }
}

/// Forks the others, since a process that has threads had better not.
void breed(const SideChannel& survivor, const Variant& variant, std::uint32_t kills) {
    ::alarm(0);
    const std::string card = survivor.hear();
    Child bystander([&](const SideChannel&) { ::alarm(0), visit(variant, card, 1); });
    std::list<Child> victims;
    for (std::uint32_t next = first_victim; next < first_victim + kills || !victims.empty();) {
        if (next < first_victim + kills && victims.size() < victims_at_once) {
            victims.emplace_back([&](const SideChannel&) { visit(variant, card, next); });
            ++next;
            continue;
        }
        expect(victims.front().was_killed(), "a victim to die of SIGKILL alone");
        victims.pop_front();
    }
    survivor.hear();
    expect(!bystander.has_news(), "the bystander to be well");
}

class Survivor {
public:
    explicit Survivor(const Variant& variant) : station_(variant.settings, 0) {}

    /// Gives how many operations with the victims succeeded.
    std::size_t outlive(Child& breeder, std::uint32_t kills) {
        breeder.tell(station_.card());
        const Driver driver{};
        for (std::uint32_t seen = 0; seen < kills; seen = buried_)
            driver.until([&] { return step(), buried_ > seen; });

        Conversation& bystander = visitors_.at(1);
        const std::size_t before = bystander.successes();
        driver.until([&] { return step(), bystander.successes() > before + 100; });
        expect(!bystander.has_failed(), "the bystander's traffic to go on");
        breeder.tell();
        expect(breeder.succeeded(), "every victim to have been well until it was killed");
        driver.until([&] { return step(), visitors_.empty() && !probe(station_.worker, 0, 0); });
        driver.until([&] { return station_.step(), !station_.has_matched_receives(); });
        station_.check();
        return successes_;
    }

private:
    void step() {
        station_.step();
        for (const auto& [number, card] : std::exchange(cards_, {})) {
            Conversation& added =
                visitors_.try_emplace(number, station_, card, mode_for(number), number)
                    .first->second;
            welcomes_.emplace(number, send_am(added.endpoint, card_id, "", {}));
        }
        for (auto next = visitors_.begin(); next != visitors_.end();) {
            auto& [number, conversation] = *next++;
            conversation.step();
            const bool guarded = mode_for(number) == UCP_ERR_HANDLING_MODE_PEER;
            expect(conversation.endpoint.errors().size() <= 1, "one call of the handler");
            if (!conversation.has_failed() || !conversation.is_idle() ||
                !welcomes_.at(number).done() || (guarded && conversation.endpoint.errors().empty()))
                continue;
            successes_ += number >= first_victim ? conversation.successes() : 0;
            buried_ += number >= first_victim ? 1 : 0;
            welcomes_.erase(number);
            visitors_.erase(std::uint32_t{number});
        }
    }

    Station station_;
    std::map<std::uint32_t, std::string> cards_;
    Handler card_handler_{station_.worker, card_id, [this](const Arrival& card) {
                              cards_[std::stoul(std::string(card.header))].assign(
                                  static_cast<const char*>(card.data), card.length);
                              return UCS_OK;
                          }};
    std::map<std::uint32_t, Conversation> visitors_;
    std::map<std::uint32_t, Operation> welcomes_;
    std::uint32_t buried_ = 0;
    std::size_t successes_ = 0;
};

Variants killing_grounds() {
    return rdma_under_test().empty() ? Variants{{}, {"TCP", over_tcp()}} : transports();
}

} // namespace

TEST_CASE("Kills at random points leave no hang, wrong byte or leftover") {
    FOR_EACH_OF(remote(killing_grounds()));
    const bool is_long = std::getenv("WEFT_TEST_LONG") != nullptr;
    const std::uint32_t kills = variant.is_rdma() ? 10 : is_long ? 1000 : 100;
    const bool counts_segments = can_unshare(CLONE_NEWIPC);
    Child survivor([&](const SideChannel& test) {
        ::alarm(0);
        if (counts_segments)
            enter_namespaces(CLONE_NEWIPC);
        Child breeder([&](const SideChannel& parent) { breed(parent, variant, kills); });
        const std::set<int> descriptors = open_descriptors();
        const Variant quiet = variant.with({{"LOG_LEVEL", "fatal"}});
        test.tell(std::to_string(Survivor(quiet).outlive(breeder, kills)));
        expect(variant.is_rdma() || open_descriptors() == descriptors, "no descriptor to be left");
        expect(!counts_segments || count_segments() == 0, "no segment to be left");
    });
    REQUIRE(survivor.succeeded());
    const std::size_t successes = std::stoul(survivor.hear());
    CHECK(successes > kills);
    std::printf("%s: %u kills, after %zu operations with the victims\n", variant.name.c_str(),
                kills, successes);
}
