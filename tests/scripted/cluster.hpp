#pragma once

#include "tests/support/scripted.hpp"
#include "ucp/worker/worker.hpp"
#include "ucs/log.hpp"

namespace weft::test {

/// Workers on a scripted network, driven through the C API.
class Cluster {
public:
    Cluster(const Script& script, std::size_t size, const ucs::config::Source& source = {})
        : network(script),
          context_({.features = features}, settings_from(source), inventory_of(network)) {
        for (std::size_t i = 0; i < size; ++i)
            workers_.push_back(std::make_unique<ucp::Worker>(context_, ucp::WorkerOptions{}));
    }

    ucp_context_h context() { return reinterpret_cast<ucp_context_h>(&context_); }
    bool alive(std::size_t rank) const { return workers_[rank] != nullptr; }
    ucp_worker_h worker(std::size_t rank) const { return workers_[rank]->handle(); }
    void destroy(std::size_t rank) { workers_[rank].reset(); }

    ucp_ep_h connect(std::size_t from, std::size_t to, ucp::EndpointOptions options = {}) {
        return workers_[from]
            ->peers.open(workers_[to]->address(false), std::move(options))
            .handle();
    }

    void progress() {
        for (const auto& each : workers_)
            if (each)
                each->progress();
    }

    ScriptedNetwork network;

private:
    static constexpr std::uint64_t features = UCP_FEATURE_TAG | UCP_FEATURE_AM |
                                              UCP_FEATURE_STREAM | UCP_FEATURE_RMA |
                                              UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64;

    /// A scripted network is for one thread.
    static ucp::Settings settings_from(ucs::config::Source source) {
        source.set("PROGRESS_THREAD", "n");
        return ucp::Settings::read(source);
    }

    static uct::Inventory inventory_of(ScriptedNetwork& scripted) {
        uct::Inventory inventory;
        inventory.domains.push_back(scripted.make_domain());
        return inventory;
    }

    ucp::Context context_;
    std::vector<std::unique_ptr<ucp::Worker>> workers_;
};

/// Silences the log while it lives.
class Quiet {
public:
    Quiet() : before_(ucs::log::threshold.exchange(ucs::log::Level::fatal)) {}
    ~Quiet() { ucs::log::threshold = before_; }

private:
    ucs::log::Level before_;
};

} // namespace weft::test
