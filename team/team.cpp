#include "team/team.hpp"

#include "team/completion_thread.hpp"

#include <poll.h>
#include <sched.h>

#include <mutex>

namespace weft::team {

namespace {

OwnedContext create_context(const ucp_config_t* config, const TeamOptions& options) {
    const std::uint64_t features = UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_RMA;
    const ucp_params_t params{
        .field_mask =
            UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_ESTIMATED_NUM_PPN | UCP_PARAM_FIELD_NAME,
        .features = features | (options.completion_thread ? UCP_FEATURE_WAKEUP : 0),
        .estimated_num_ppn = options.processes_on_host,
        .name = "team"};
    ucp_context_h context = nullptr;
    check(ucp_init(&params, config, &context));
    return OwnedContext(context);
}

OwnedWorker create_worker(ucp_context_h context) {
    const ucp_worker_params_t params{.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                     .thread_mode = UCS_THREAD_MODE_SERIALIZED};
    ucp_worker_h worker = nullptr;
    check(ucp_worker_create(context, &params, &worker));
    return OwnedWorker(worker);
}

} // namespace

Team::Team(const ucp_config_t* config, TeamOptions options)
    : options_(std::move(options)), context_(create_context(config, options_)),
      worker_(create_worker(context())), collectives(*this, config) {}

Team::~Team() {
    thread_.reset();
    close_endpoints();
    // The worker goes first, because its last callbacks use the other members.
    worker_.reset();
}

// A graceful close delivers what has been posted, if its receiver has room or makes some in time.
void Team::close_endpoints() noexcept {
    const std::lock_guard lock(*this);
    const ucs::Time deadline = ucs::later(ucs::now(), options_.time_limit);
    const ucp_request_param_t graceful{};
    collectives.abandon();
    for (const std::shared_ptr<Member>& member : roster.members()) {
        // A member that has removed this one must get no more of a put that is under way.
        wait_until(deadline, [&] { return member->accesses.empty(); });
        if (member->is_lost())
            continue;
        ucs_status_ptr_t closing = ucp_ep_close_nbx(std::exchange(member->endpoint, {}), &graceful);
        wait_until(deadline, [&] {
            return !UCS_PTR_IS_PTR(closing) || member->is_lost() ||
                   ucp_request_check_status(closing) != UCS_INPROGRESS;
        });
        free_request(closing);
    }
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

void Team::yield_lock() noexcept {
    unlock();
    ::sched_yield();
    // A contender sleeps between its tries, and would otherwise always find the lock taken again.
    for (const unsigned waiting = contenders_;
         waiting != 0 && contenders_ >= waiting && mutex_.is_free();)
        ::sched_yield();
    lock();
}

void Team::poll_and_sleep(int descriptor, short events) noexcept {
    const bool busy = poll() != 0;
    unlock();
    pollfd wanted{descriptor, events, 0};
    ::poll(&wanted, 1, busy ? 0 : 1);
    lock();
}

void Team::barrier(Group& group) {
    const Status flushed = transfers.flush(group.members);
    if (const Groups::Failure failure = groups.barrier(group, {}))
        groups.raise(group, failure);
    if (flushed != UCS_OK)
        throw ucs::Error(flushed, "all have arrived, but an earlier put or atomic has failed");
}

} // namespace weft::team
