#include "ucp/team/team.hpp"

#include "ucp/proto/flush.hpp"
#include "ucp/team/completion_thread.hpp"

#include <poll.h>
#include <sched.h>

namespace weft::ucp::team {

namespace {

ContextOptions context_options(const TeamOptions& options) {
    const std::uint64_t features = UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_RMA;
    return {.features = features | (options.completion_thread ? UCP_FEATURE_WAKEUP : 0),
            .processes_on_host = options.processes_on_host,
            .name = "team"};
}

} // namespace

Team::Team(const ucs::config::Source& source, TeamOptions options)
    : options_(std::move(options)),
      context_(context_options(options_), Settings::read(source), uct::take_inventory(source)),
      worker_(std::make_unique<Worker>(context_, WorkerOptions{})) {}

Team::~Team() {
    thread_.reset();
    // What has been posted is delivered if its receiver has room, or makes some in time.
    {
        const std::lock_guard lock(*this);
        const ucs::Time deadline = ucs::later(ucs::now(), options_.time_limit);
        for (const std::shared_ptr<Member>& member : roster.members()) {
            if (member->is_lost())
                continue;
            ucs_status_ptr_t posted = flush::before_close(member->endpoint->peer(), {});
            wait_until(deadline, [&] {
                return !UCS_PTR_IS_PTR(posted) || Request::from(posted).status != UCS_INPROGRESS;
            });
            let_go(posted);
        }
    }
    // Its last callbacks need the parts.
    worker_.reset();
}

const SecretKey& Team::callers_key() {
    if (!callers_key_)
        callers_key_ = SecretKey::with_new_salt(options_.secret);
    return *callers_key_;
}

void Team::start_thread() {
    thread_ = std::make_unique<CompletionThread>(*this);
}

void Team::wait_for_lock() noexcept {
    ++contenders_;
    mutex_.lock();
    --contenders_;
}

void Team::step_aside() noexcept {
    unlock();
    ::sched_yield();
    // One that naps would otherwise find the lock taken again, time after time.
    for (const unsigned waiting = contenders_;
         waiting != 0 && contenders_ >= waiting && mutex_.is_free();)
        ::sched_yield();
    lock();
}

void Team::nap(int descriptor, short events) noexcept {
    const bool busy = poll() != 0;
    unlock();
    pollfd wanted{descriptor, events, 0};
    ::poll(&wanted, 1, busy ? 0 : 1);
    lock();
}

void Team::barrier(Group& group) {
    const Status flushed = transfers.flush(group.members);
    if (const Collectives::Failure failure = collectives.barrier(group, {}))
        collectives.raise(group, failure);
    if (flushed != UCS_OK)
        throw ucs::Error(flushed, "all have arrived, but an earlier put or atomic has failed");
}

} // namespace weft::ucp::team
