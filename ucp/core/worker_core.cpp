#include "ucp/core/worker_core.hpp"

#include "ucs/host.hpp"

#include <unistd.h>

namespace weft::ucp {

namespace {

std::string default_name() {
    std::array<char, 256> host{};
    ::gethostname(host.data(), host.size() - 1);
    const std::string_view name = host.data();
    return ucs::format("{:.20}:{}", name.substr(0, name.find('.')), ::getpid());
}

} // namespace

WorkerCore::WorkerCore(Context& context, WorkerOptions options, uct::Receiver& receiver,
                       const WorkerStates& protocols)
    : lock_(options.thread_mode == UCS_THREAD_MODE_MULTI, context.wants_progress_thread()),
      context_(context), protocols_(protocols),
      crowded_by_estimate_(ucs::exceeds_cpus(context.options().processes_on_host)),
      options_(std::move(options)), local_end_{ucs::random_id(), context.settings().max_rails,
                                               ports, traffic},
      status_checks(context.options().client.status_checks),
      requests(*this, reentry_, context.options().client_area),
      ports(context.inventory(), receiver,
            {.wakeup = context.wants_wakeup() || context.wants_progress_thread(),
             .wakeup_on_request = !context.wants_wakeup(),
             .attention = &attention_}) {
    // Acknowledgements and fences can neither wait for memory nor fail alone.
    if (!control_messages.reserve() || !internal_requests.reserve())
        throw std::bad_alloc();
    if (options_.name.empty())
        options_.name = default_name();
    for (std::size_t i = 0; i < ports.all().size(); ++i)
        local_end_.fails_over |= context.settings().failover && ports.attributes(i).recovers;
    if (local_end_.fails_over)
        local_end_.address = address(false).pack();
    if (context.wants_wakeup()) {
        wakeup_.emplace(options_.wakeup);
        for (const auto& port : ports.all())
            if (port->event_fd() >= 0)
                wakeup_->watch(port->event_fd());
    }
}

Address WorkerCore::address(bool network_only) const {
    return {id(), options_.name, ports.addresses(network_only)};
}

bool WorkerCore::crowded() const noexcept {
    return crowded_by_estimate_ ||
           std::ranges::any_of(ports.all(), [](const auto& port) { return port->crowded(); });
}

} // namespace weft::ucp
