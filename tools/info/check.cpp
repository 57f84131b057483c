// `weft_info --check`. This process opens no transport itself, since it forks.

#include "tools/info/helper_process.hpp"
#include "tools/info/trial.hpp"
#include "ucs/error.hpp"
#include "ucs/host.hpp"
#include "ucs/log.hpp"
#include "uct/inventory.hpp"

#include <sched.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

namespace weft::info {

namespace {

// Longer than it takes any transport to give up on a connection, by default.
constexpr ucs::Duration time_per_trial = std::chrono::seconds(60);

constexpr rlim_t ample_pinned_memory = ucs::GiB;
constexpr rlim_t ample_descriptors = 1024;

/// Raises the log level to `diag`, at which the library says why it takes a slower path.
void log_diagnostics(ucs::config::Source source) {
    source.set("LOG_FILE", "stderr");
    if (!ucs::log::enabled(ucs::log::Level::diag))
        source.set("LOG_LEVEL", "diag");
    ucs::log::configure(source);
}

Json survey(const ucs::config::Source& source) {
    const uct::Inventory inventory = uct::take_inventory(source);
    Json found{{"domains", Json::array()}, {"missing", Json::array()}};
    for (const auto& domain : inventory.domains)
        if (const uct::Attributes& own = domain->attributes(); own.scope != uct::Scope::worker)
            found["domains"].push_back(
                {{"label", own.label()}, {"pins", own.copier == uct::Copier::device}});
    for (const uct::Refusal& refusal : inventory.refusals)
        found["missing"].push_back({{"transport", refusal.transport}, {"reason", refusal.reason}});
    return found;
}

void add_once(Json& list, const Json& item) {
    if (std::find(list.begin(), list.end(), item) == list.end())
        list.push_back(item);
}

/// Runs a trial between two child processes. They are siblings, as a job's ranks are, because Yama
/// treats a parent and its child differently.
Json try_domain(const ucs::config::Source& source, const std::string& label) {
    std::array<int, 2> pair{};
    if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair.data()) != 0)
        throw ucs::descriptor_error("socketpair", errno);
    std::array ends{ucs::Fd(pair[0]), ucs::Fd(pair[1])};
    const auto side = [&](bool leads) {
        return HelperProcess([&] {
            ends[leads] = {};
            log_diagnostics(source);
            return run_trial(source, label, pair[!leads], leads);
        });
    };
    HelperProcess leader = side(true);
    HelperProcess follower = side(false);
    ends = {};

    const ucs::Time deadline = ucs::now() + time_per_trial;
    const Json first = leader.finish(deadline);
    const Json second =
        follower.finish(first.contains("error") ? ucs::now() + std::chrono::seconds(1) : deadline);
    Json entry{{"transport", label},
               {"works", first.contains("result") && second.contains("result")},
               {"notes", Json::array()}};
    for (const Json* outcome : {&first, &second}) {
        if (outcome->contains("error"))
            add_once(entry["notes"], (*outcome)["error"]);
        for (const Json& message : (*outcome)["log"])
            add_once(entry["notes"], message);
    }
    if (entry["works"])
        entry.update(first["result"]);
    return entry;
}

rlim_t soft_limit(int resource) {
    rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
    ::getrlimit(resource, &limit);
    return limit.rlim_cur;
}

Json advice_on_limits(bool pins_memory) {
    Json advice = Json::array();
    // The limit doesn't hold for root.
    if (const rlim_t bytes = soft_limit(RLIMIT_MEMLOCK);
        pins_memory && bytes < ample_pinned_memory && ::geteuid() != 0)
        advice.push_back(
            ucs::format("`ulimit -l` is {} KiB, so long messages over RDMA are copied; "
                        "set memlock to unlimited, in limits.conf or the job's daemon",
                        bytes / ucs::KiB));
    if (const rlim_t count = soft_limit(RLIMIT_NOFILE); count < ample_descriptors)
        advice.push_back(
            ucs::format("`ulimit -n` is {}, and each peer over TCP takes one; raise it", count));
    if (cpu_set_t cpus; ::sched_getaffinity(0, sizeof cpus, &cpus) == 0 && CPU_COUNT(&cpus) == 1)
        advice.push_back("this process may use only one CPU, so the two took turns; give it more, "
                         "with taskset or in the job's request");
    return advice;
}

} // namespace

Json check(const ucs::config::Source& source) {
    const Json surveyed =
        HelperProcess([&] { return survey(source); }).finish(ucs::now() + time_per_trial);
    if (surveyed.contains("error"))
        throw ucs::Error(UCS_ERR_NO_DEVICE, "looking for transports: {}",
                         surveyed["error"].get<std::string>());
    Json found{{"passed", !surveyed["result"]["domains"].empty()}, {"trials", Json::array()}};
    bool pins_memory = false;
    for (const Json& domain : surveyed["result"]["domains"]) {
        found["trials"].push_back(try_domain(source, domain["label"]));
        found["passed"] = found["passed"] && found["trials"].back()["works"];
        pins_memory = pins_memory || domain["pins"];
    }
    found["missing"] = surveyed["result"]["missing"];
    found["advice"] = advice_on_limits(pins_memory);
    for (const Json& message : surveyed["log"])
        add_once(found["advice"], message);
    if (found["trials"].empty())
        found["advice"].push_back(
            "no transport joins two processes; see to those that are missing");
    return found;
}

} // namespace weft::info
