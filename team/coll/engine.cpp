#include "team/coll/engine.hpp"

#include "team/coll/call.hpp"
#include "ucs/host.hpp"
#include "ucs/log.hpp"

#include <weft/runtime.h>

namespace weft::coll {

EngineOptions EngineOptions::read(const ucp_config_t* config, std::size_t processes_on_host) {
    weft_settings_t settings{};
    if (const ucs::Status status = weft_config_query(config, &settings); status != UCS_OK)
        throw ucs::Error(status, "the settings can't be read");
    // A segment is private to its user and its IPC namespace. The boot id is random already.
    const std::uint64_t host =
        ucs::boot_id() ^ (std::uint64_t{ucs::namespace_id("ipc")} << 32 | ::geteuid());
    return {.host = settings.shared_memory != 0 ? host : 0,
            .max_segments = settings.collective_segments,
            .yields = settings.yield < 0 ? std::nullopt : std::optional(settings.yield != 0),
            .outnumbers_cpus = ucs::exceeds_cpus(processes_on_host),
            .reports = settings.proto_info != 0};
}

Engine::Permit Engine::take_permit() noexcept {
    Permit permit(this);
    return ++segments_ <= options_.max_segments ? std::move(permit) : nullptr;
}

ucs::SysvId Engine::life_token() {
    const std::lock_guard lock(mutex_);
    if (!token_)
        token_.emplace(0);
    return token_->id();
}

void Engine::report_once(const std::string& plan) {
    const std::lock_guard lock(mutex_);
    if (options_.reports && reported_.insert(plan).second)
        ucs::log::report(plan);
}

void Engine::report_totals() const noexcept {
    try {
        for (unsigned kind = 0; kind < counters_.size(); ++kind)
            if (const Counter& counter = counters_[kind]; counter.calls != 0)
                ucs::log::report(ucs::format("collective {} {} calls {} bytes",
                                             name_of(static_cast<weft_collective_kind_t>(kind)),
                                             counter.calls.load(), counter.bytes.load()));
    } catch (const std::bad_alloc&) {
        // Only the report is lost.
    }
}

} // namespace weft::coll
