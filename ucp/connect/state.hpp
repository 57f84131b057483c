#pragma once

#include "ucp/connect/connection_manager.hpp"
#include "ucp/core/worker_core.hpp"

namespace weft::ucp::connect {

/// A worker has a connection manager only once it has listened or called a listener.
struct WorkerState {
    static constexpr ProtocolId id = ProtocolId::connect;

    bool has_work() const noexcept { return manager && manager->has_work(); }
    unsigned progress() const noexcept { return manager->progress(); }
    void shut_down() noexcept { manager.reset(); }

    std::unique_ptr<ConnectionManager> manager;
};

/// Null if the worker has none.
inline ConnectionManager* find_manager(const WorkerCore& worker) noexcept {
    return worker.state<WorkerState>().manager.get();
}

/// Makes it at its first use, which throws `ucs::Error` if that fails.
inline ConnectionManager& manager_of(WorkerCore& worker) {
    std::unique_ptr<ConnectionManager>& manager = worker.state<WorkerState>().manager;
    if (!manager) {
        auto made = std::make_unique<ConnectionManager>(worker, worker.alert_options());
        if (Wakeup* wakeup = worker.wakeup())
            wakeup->watch(made->event_fd());
        manager = std::move(made);
    }
    return *manager;
}

} // namespace weft::ucp::connect
