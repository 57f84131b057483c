#include "team/launcher.hpp"

#include "ucs/installation.hpp"

#include <climits>
#include <cstdlib>
#include <mutex>

namespace weft::team::launcher {

namespace {

constinit std::mutex pmix_mutex;

const weft_pmix& pmix() {
    return *static_cast<const weft_pmix*>(ucs::installation::load_module(
        "team/libweft_pmix.so", WEFT_PMIX_TABLE, "install libpmix, or give the team a table"));
}

void check_pmix(const char* failure, const char* doing) {
    if (failure != nullptr)
        throw ucs::Error(UCS_ERR_UNREACHABLE,
                         "PMIx failed to {} ({}); check that the launcher is running, and that "
                         "every rank creates the team",
                         doing, failure);
}

} // namespace

std::optional<weft_job> find_job() {
    if (std::getenv("PMIX_NAMESPACE") == nullptr) {
        // Each would otherwise take itself for the whole team.
        for (const char* variable : {"SLURM_STEP_NUM_TASKS", "PMI_SIZE"})
            if (const char* size = std::getenv(variable); size != nullptr && std::atoi(size) > 1)
                throw ucs::Error(
                    UCS_ERR_UNSUPPORTED,
                    "{} is {}, but the launcher offers no PMIx; use srun --mpi=pmix or "
                    "Open MPI's mpirun, or give the team a table",
                    variable, std::atoi(size));
        return std::nullopt;
    }
    const std::lock_guard lock(pmix_mutex);
    weft_job job{};
    check_pmix(pmix().start(&job), "reach the launcher");
    return job;
}

std::vector<Roster::Entry> exchange(const weft_job& job, ucs::Bytes address, ucs::Duration limit) {
    const std::lock_guard lock(pmix_mutex);
    static unsigned teams = 0;
    const std::string key = ucs::format("weft.team.{}.{}", team_version, teams++);
    const weft_pmix& calls = pmix();
    const auto seconds = std::chrono::ceil<std::chrono::seconds>(limit).count();
    check_pmix(calls.publish(key.c_str(), address.data(), address.size(),
                             static_cast<int>(std::min<std::int64_t>(seconds, INT_MAX))),
               "gather the ranks");
    std::vector<Roster::Entry> entries;
    for (std::uint32_t rank = 0; rank < job.size; ++rank) {
        std::array<std::byte, WEFT_MAX_ADDRESS_SIZE> bytes{};
        std::size_t size = bytes.size();
        check_pmix(calls.fetch(key.c_str(), rank, bytes.data(), &size), "fetch an address");
        entries.push_back({rank, {bytes.begin(), bytes.begin() + size}});
    }
    return entries;
}

} // namespace weft::team::launcher
