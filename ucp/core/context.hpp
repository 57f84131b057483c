#pragma once

#include "ucp/config/plan.hpp"
#include "ucp/config/settings.hpp"
#include "ucp/core/request_pool.hpp"
#include "ucp/memory/memory.hpp"
#include "ucp/route/traffic.hpp"
#include "ucs/host.hpp"
#include "uct/inventory.hpp"

#include <deque>
#include <mutex>
#include <unordered_set>

namespace weft::ucp {

struct ContextOptions {
    std::uint64_t features = 0;
    ClientArea client_area;
    ClientTraits client;
    std::size_t processes_on_host = 1; ///< the client's estimate
    std::string name;
};

/// What a client's workers share: settings, domains, plans and mapped memory. Any thread may use
/// it, and on the data path only one-sided operations do. It outlives its workers.
class Context {
public:
    /// Throws `ucs::Error` if the inventory has nothing usable.
    Context(ContextOptions options, const Settings& settings, uct::Inventory inventory);
    ~Context();

    const ContextOptions& options() const noexcept { return options_; }
    const Settings& settings() const noexcept { return settings_; }
    const uct::Inventory& inventory() const noexcept { return inventory_; }
    /// Whether this process is a forked child of the one that made it.
    bool inherited() const { return process_ != ucs::process_id(); }
    Memory& memory() noexcept { return memory_; }

    bool wants_wakeup() const noexcept { return (options_.features & UCP_FEATURE_WAKEUP) != 0; }
    bool wants_progress_thread() const noexcept;

    /// Notices a driver that the program has loaded from a place of its own. Every call that sets
    /// something up does.
    void look_for_memory_driver() const noexcept {
        if (settings_.find_memory_types)
            start_finding_memory_types();
    }

    /// Those that buffers can have now, as a set of `UCS_BIT(type)`.
    std::uint64_t memory_types() const noexcept;

    /// The one plan of this shape. It lives as long as the context.
    const Plan& plan_for(const uct::Attributes& lane, bool guarded);

    /// From now on, each new channel from that worker is hung up on. Throws `std::bad_alloc`.
    void ban(std::uint64_t worker_id);
    bool is_banned(std::uint64_t worker_id) noexcept;

    void add_traffic(const TrafficTable& traffic);

    std::vector<std::string> describe() const;

private:
    std::uint64_t process_ = ucs::process_id();
    ContextOptions options_;
    Settings settings_;
    uct::Inventory inventory_;
    Memory memory_{inventory_, settings_.atomics};

    std::mutex mutex_;
    std::deque<Plan> plans_;
    TrafficTable traffic_;
    std::unordered_set<std::uint64_t> banned_;
};

} // namespace weft::ucp
