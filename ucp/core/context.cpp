#include "ucp/core/context.hpp"

#include "ucp/route/no_channel.hpp"
#include "ucp/route/ports.hpp"
#include "ucs/log.hpp"
#include "ucs/program.hpp"

namespace weft::ucp {

Context::Context(ContextOptions options, const Settings& settings, uct::Inventory inventory)
    : options_(std::move(options)), settings_(settings), inventory_(std::move(inventory)) {
    if (inventory_.domains.empty())
        throw ucs::Error(UCS_ERR_NO_DEVICE, "{} leaves no usable transport; unset it. {}",
                         inventory_.selection, explain(inventory_.refusals));
    for (const uct::Refusal& refusal : inventory_.refusals)
        WEFT_LOG(info, "not using {}: {}", refusal.transport, refusal.reason);
    // The CUDA runtime opens the driver at its first call, and the program may then pass device
    // memory without another call that could notice. Open MPI 4 also asks only once, at start-up,
    // whether such memory works. A program that can't open the driver is spared the look-ups.
    if (settings_.find_memory_types && ucs::program_can_load_libraries())
        uct::load_memory_driver();
    look_for_memory_driver();
}

Context::~Context() {
    memory_.servers.remove_all();
    // They would keep the driver's context alive.
    if (uct::MemoryDriver* driver = uct::find_memory_driver())
        driver->free_idle_stages();
    if (!settings_.proto_info)
        return;
    try {
        for (const auto& [transport, traffic] : traffic_)
            if (traffic.messages != 0 || traffic.bytes != 0)
                ucs::log::report(ucs::format("traffic {} {} messages {} bytes", transport,
                                             traffic.messages, traffic.bytes));
        for (const auto& domain : inventory_.domains)
            for (const std::string& line : domain->counters())
                ucs::log::report(line);
    } catch (const std::bad_alloc&) {
        // Only the report is lost.
    }
}

bool Context::wants_progress_thread() const noexcept {
    constexpr std::uint64_t one_sided = UCP_FEATURE_RMA | UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64;
    return settings_.progress_thread.value_or((options_.features & one_sided) != 0);
}

std::uint64_t Context::memory_types() const noexcept {
    look_for_memory_driver();
    const uct::MemoryDriver* driver = uct::find_memory_driver();
    std::uint64_t types = UCS_BIT(UCS_MEMORY_TYPE_HOST);
    for (unsigned type = 0; driver != nullptr && type < UCS_MEMORY_TYPE_LAST; ++type)
        types |= driver->serves(static_cast<ucs_memory_type_t>(type)) ? UCS_BIT(type) : 0;
    return types;
}

const Plan& Context::plan_for(const uct::Attributes& lane, bool guarded) {
    const Plan plan = Plan::choose(lane, settings_, guarded);
    const std::lock_guard lock(mutex_);
    if (const auto known = std::ranges::find(plans_, plan); known != plans_.end())
        return *known;
    if (settings_.proto_info && lane != no_channel().attributes())
        for (const std::string& line : plan.describe())
            ucs::log::report(line);
    return plans_.emplace_back(plan);
}

void Context::ban(std::uint64_t worker_id) {
    const std::lock_guard lock(mutex_);
    banned_.insert(worker_id);
}

bool Context::is_banned(std::uint64_t worker_id) noexcept {
    const std::lock_guard lock(mutex_);
    return banned_.contains(worker_id);
}

void Context::add_traffic(const TrafficTable& traffic) {
    const std::lock_guard lock(mutex_);
    for (const auto& [transport, counts] : traffic)
        traffic_[transport].add(counts.messages, counts.bytes);
}

std::vector<std::string> Context::describe() const {
    std::vector<std::string> lines{
        ucs::format("Weft " WEFT_VERSION " context {}", ucs::quoted(options_.name))};
    // Open MPI scans for lines of exactly this shape.
    const auto add_resource = [&](std::string_view transport, std::string_view device) {
        lines.push_back(ucs::format("     resource {0:<2} :  md {0:<2} dev 0  flags -- {1}/{2}",
                                    lines.size() - 1, transport, device));
    };
    for (const auto& domain : inventory_.domains) {
        const uct::Attributes& attributes = domain->attributes();
        add_resource(attributes.ucx_name.empty() ? attributes.transport : attributes.ucx_name,
                     attributes.device);
        if (!attributes.bulk.empty() && attributes.bulk != attributes.transport)
            add_resource(attributes.bulk, attributes.device);
    }
    return lines;
}

} // namespace weft::ucp
