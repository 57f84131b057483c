#include "transports/ofi/copier.hpp"

#include "ucs/log.hpp"
#include "ucs/serial.hpp"

namespace weft::ofi {

namespace {

// These bound what a cancel has to wait for.
constexpr std::size_t longest_part = ucs::MiB;
constexpr unsigned most_parts_of_one = 8;

constexpr std::size_t most_parts = 1024;
constexpr std::size_t most_buffers = 1024;

} // namespace

bool Copies::reads_before(std::uint32_t count) noexcept {
    for (const Operation& operation : operations_)
        if (operation.region == 0 && operation.parts != 0 &&
            ucs::is_after(count, operation.recalls))
            return true;
    return false;
}

Copier::Copier(const Fabric& fabric, fabric::Port& port) noexcept
    : fabric_(fabric), port_(port),
      buffers_(fabric, Operation::most_staged, most_buffers, FI_READ | FI_WRITE),
      spare_parts_({.max_blocks = most_parts}) {}

Copier::~Copier() {
    replace_endpoint();
}

bool Copier::open() noexcept {
    if (endpoint_ || unusable_)
        return !unusable_;
    try {
        buffers_.move_to(&endpoint_.emplace(fabric_, Endpoint::Role::copier));
    } catch (const std::exception& error) {
        WEFT_LOG(warn, "{} carries large transfers as messages, which is slower: {}",
                 fabric_.offer().domain(), error.what());
        buffers_.move_to(nullptr);
        endpoint_.reset();
        unusable_ = true;
    }
    return !unusable_;
}

// Beginning.

uct::Status Copier::prepare(Operation& operation) noexcept {
    const uct::Slice& local = operation.local;
    if (local.length <= std::min(Operation::most_staged, fabric_.info().ep_attr->max_msg_size)) {
        operation.staged = buffers_.take();
        if (operation.staged == nullptr)
            return uct::busy;
        if (operation.is_write())
            local.copy_to(operation.staged->data);
        return UCS_OK;
    }
    return pin_runs(operation) ? UCS_OK : UCS_ERR_NO_MEMORY;
}

/// Pins the local memory, unless the operation has its pins or needs none.
bool Copier::pin_runs(Operation& operation) noexcept {
    if (operation.staged != nullptr || !operation.pins.empty() || !fabric_.demands(FI_MR_LOCAL))
        return true;
    const auto pin = [&](std::span<std::byte> run, std::size_t /*at*/) {
        return operation.pins.emplace_back(endpoint_->pin_for_transfer(
                   run, operation.is_write() ? FI_WRITE : FI_READ)) != nullptr;
    };
    try {
        return operation.local.for_each_run(pin);
    } catch (const std::bad_alloc&) {
        return false;
    }
}

uct::Status Copier::begin(Copies& copies, const Description& described) noexcept {
    if (!open())
        return UCS_ERR_UNSUPPORTED;
    try {
        if (copies.token_ == ucs::SlotId::none) {
            copies.token_ = by_token_.insert(copies);
            users_.push_new(copies);
        }
    } catch (const std::bad_alloc&) {
        return UCS_ERR_NO_MEMORY;
    }
    Operation* operation = operations_.make();
    if (operation == nullptr)
        return UCS_ERR_NO_MEMORY;
    static_cast<Description&>(*operation) = described;
    if (const uct::Status status = prepare(*operation); status != UCS_OK) {
        destroy(*operation);
        return status;
    }
    const bool is_done = operation->staged != nullptr && operation->is_write();
    if (is_done)
        operation->completion = nullptr;
    else
        operation->completion->handle = operation;
    operation->owner = &copies;
    operation->serial = ++copies.begun_;
    ++copies.count_;
    copies.operations_.push_new(*operation);
    copies.waiting_.push_new(*operation);
    post_waiting(copies);
    return is_done ? uct::done : uct::posted;
}

// Posting.

void Copier::post_waiting(Copies& copies) noexcept {
    while (!copies.waiting_.empty() && !is_paused() && copies.backoff_.is_due(ucs::now)) {
        Operation& operation = copies.waiting_.front();
        if (operation.parts == most_parts_of_one || (writes_.flush_waits() && operation.is_write()))
            break;
        try {
            if (!copies.peer_ && open())
                copies.peer_ = endpoint_->resolve(copies.peer_name_);
        } catch (const std::exception& error) {
            WEFT_LOG(diag, "{} can't copy: {}", fabric_.offer().domain(), error.what());
        }
        if (!copies.peer_ || !pin_runs(operation)) {
            stop(operation, UCS_ERR_IO_ERROR);
            continue;
        }
        const Place place{*copies.peer_, operation.address + operation.bytes_posted, operation.key};
        const bool counted = operation.completion == nullptr && may_count_ &&
                             endpoint_->write_counter() != nullptr &&
                             operation.local.length <= fabric_.inject_size();
        const ssize_t result =
            counted ? post_counted(operation, place) : post_part(operation, place);
        if (result == -FI_EAGAIN) {
            // With nothing posted, the refusal is not for want of room, so retries are paced.
            if (parts_.empty() && !writes_.has_uncovered())
                copies.backoff_.note_refusal(ucs::now());
            break;
        }
        copies.backoff_.note_success();
        if (result != 0) {
            WEFT_LOG(diag, "{} refuses a copy: {}", fabric_.offer().provider(), error_text(result));
            stop(operation, UCS_ERR_IO_ERROR);
        }
    }
    if (copies.waiting_.empty())
        copies.ucs::ListHook<InTurn>::unlink();
    else if (!copies.ucs::ListHook<InTurn>::linked())
        blocked_.push_new(copies);
}

ssize_t Copier::post_counted(Operation& operation, const Place& place) noexcept {
    Copies& copies = *operation.owner;
    // An odd context names the channel, if a failure brings it back. A provider that would write to
    // a context gets none.
    const bool takes_context = (fabric_.info().mode & (FI_CONTEXT | FI_CONTEXT2)) == 0;
    const std::uintptr_t token = static_cast<std::uintptr_t>(copies.token_) << 1 | 1;
    const ssize_t result =
        post_copy(*endpoint_, uct::Direction::write,
                  {operation.staged->data, operation.local.length}, operation.staged->descriptor,
                  place, takes_context ? reinterpret_cast<void*>(token) : nullptr, FI_INJECT);
    if (result != 0)
        return result;
    writes_.note_injected(copies.writes_, operation.serial);
    destroy(operation);
    return 0;
}

ssize_t Copier::post_part(Operation& operation, const Place& place) noexcept {
    Part* part = spare_parts_.make();
    if (part == nullptr)
        return -FI_EAGAIN;
    Posted& context = *part;
    const uct::Slice& local = operation.local;
    std::span<std::byte> run;
    void* descriptor = nullptr;
    if (operation.staged != nullptr) {
        run = {operation.staged->data, local.length};
        descriptor = operation.staged->descriptor;
    } else {
        run = operation.walker.run_at(local.region, local.offset + operation.bytes_posted);
        if (!operation.pins.empty())
            descriptor = operation.pins[operation.runs_posted]->descriptor;
    }
    const std::size_t size =
        std::min({run.size(), longest_part, fabric_.info().ep_attr->max_msg_size});
    const ssize_t result =
        operation.atomic
            ? post_atomic(*endpoint_, *operation.atomic, *operation.staged, place, context)
            : post_copy(*endpoint_, operation.direction, run.first(size), descriptor, place,
                        &context, FI_COMPLETION);
    if (result != 0) {
        spare_parts_.destroy(*part);
        return result;
    }
    part->operation = &operation;
    parts_.push_new(*part);
    ++operation.parts;
    if (operation.is_write())
        writes_.note_posted();
    operation.runs_posted += size == run.size() ? 1 : 0;
    if ((operation.bytes_posted += size) == local.length)
        operation.ucs::ListHook<InTurn>::unlink();
    return 0;
}

// Ending.

bool Copier::poll() noexcept {
    bool any = endpoint_ && endpoint_->poll([&](const auto& event) { on_event(event); }) != 0;
    if ((writes_.has_uncovered() || writes_.is_in_doubt()) && has_counted_all()) {
        fabric_.counted_writes += writes_.settle(true);
        any = true;
    }
    if (is_paused()) [[unlikely]] {
        if (any)
            restart_timeout();
        if (paused_for_.read(ucs::now()) < abort_timeout &&
            (!parts_.empty() || writes_.has_uncovered() || writes_.is_in_doubt()))
            return any;
        replace_endpoint();
        any = true;
    }
    ucs::List<Copies, InTurn> round;
    round.splice(blocked_);
    while (Copies* copies = round.first()) {
        copies->ucs::ListHook<InTurn>::unlink();
        const std::size_t before = copies->count_;
        post_waiting(*copies);
        any = any || copies->count_ != before;
    }
    return any;
}

void Copier::on_event(const Endpoint::Event& event) noexcept {
    const std::uintptr_t context = ucs::address_of(event.context);
    if (event.error != 0 && !std::exchange(spoiled_, true))
        restart_timeout();
    if (context % 2 != 0) {
        // Some providers report successes that were not asked for.
        if (event.error == 0)
            return;
        writes_.note_failed();
        if (Copies* copies = by_token_.find(ucs::SlotId{context >> 1}))
            copies->writes_.late_error = status_for(event.error, copies->writes_.saw_revocation);
    } else if (context != 0 && (!spoiled_ || is_posted(event.context))) {
        end_part(static_cast<Part&>(*static_cast<Posted*>(event.context)), event.error);
    }
}

/// `efa` before 2.3.1 reports a failure once for each packet. Nothing is posted after the first, so
/// a context can't have been used again.
bool Copier::is_posted(const void* context) noexcept {
    for (const Posted& part : parts_)
        if (&part == context)
            return true;
    return false;
}

void Copier::end_part(Part& part, int error) noexcept {
    Operation& operation = *part.operation;
    part.unlink();
    spare_parts_.destroy(part);
    if (error != 0 && operation.is_write())
        writes_.note_failed();
    if (--operation.parts == 0 && operation.unwanted) {
        --unwanted_;
        cancelled_in_place_ -= operation.cancelled && operation.staged == nullptr ? 1 : 0;
    }
    if (error != 0)
        stop(operation, status_for(error, operation.revoked));
    else if (operation.parts == 0 && !operation.ucs::ListHook<InTurn>::linked())
        end(operation);
}

/// Posts no more of an operation that has not ended.
void Copier::stop(Operation& operation, uct::Status status) noexcept {
    if (operation.status == UCS_OK)
        operation.status = status;
    operation.ucs::ListHook<InTurn>::unlink();
    if (operation.parts == 0)
        end(operation);
}

void Copier::end(Operation& operation) noexcept {
    operation.ended = true;
    operation.pins.clear();
    if (operation.completion != nullptr) {
        ended_.push_new(operation);
        return port_.note_report();
    }
    if (operation.status != UCS_OK && !operation.cancelled)
        operation.owner->writes_.late_error = operation.status;
    destroy(operation);
}

void Copier::destroy(Operation& operation) noexcept {
    if (operation.owner != nullptr)
        --operation.owner->count_;
    if (operation.staged != nullptr)
        operation.staged->release();
    operation.ucs::ListHook<OfCopies>::unlink();
    operation.ucs::ListHook<InTurn>::unlink();
    operations_.destroy(operation);
}

fabric::Report Copier::take_report() noexcept {
    if (ended_.empty())
        return {};
    Operation& operation = ended_.front();
    const fabric::Report report{operation.completion, operation.status};
    if (operation.status == UCS_OK && operation.staged != nullptr)
        operation.local.copy_from(operation.staged->data);
    destroy(operation);
    return report;
}

bool Copier::has_copied(Copies& copies, std::uint32_t count) noexcept {
    // A count may be very old, so serials are compared by their distances from the latest.
    const auto is_later = [&](std::uint32_t serial) {
        return copies.begun_ - serial < copies.begun_ - count;
    };
    if (!copies.operations_.empty() && !is_later(copies.operations_.front().serial))
        return false;
    if (!copies.writes_.linked() || is_later(copies.writes_.first_uncovered))
        return true;
    writes_.note_flush();
    return false;
}

bool Copier::has_counted_all() const noexcept {
    return writes_.has_caught_up(endpoint_->write_counter());
}

// Giving up operations that are no longer wanted, or that never end.

void Copier::restart_timeout() noexcept {
    paused_for_ = fabric::RunningClock(ucs::now());
}

/// With `UCS_OK`, an operation that is all posted ends as the provider says.
void Copier::give_up(Operation& operation, uct::Status status) noexcept {
    if (operation.ended) {
        operation.status = status != UCS_OK ? status : operation.status;
        return;
    }
    if (operation.parts != 0 && !std::exchange(operation.unwanted, true) && unwanted_++ == 0)
        restart_timeout();
    stop(operation, status);
}

void Copier::cancel(Operation& operation) noexcept {
    if (operation.parts == 0)
        return destroy(operation);
    operation.completion = nullptr;
    if (!std::exchange(operation.cancelled, true) && operation.staged == nullptr)
        ++cancelled_in_place_;
    give_up(operation, UCS_ERR_CANCELED);
}

void Copier::revoke(Copies& copies, std::uint32_t region) noexcept {
    for (Operation* next = copies.operations_.first(); next != nullptr;) {
        Operation& operation = *std::exchange(next, copies.operations_.after(*next));
        if (operation.region != region)
            continue;
        // The owner may have closed the region because it has seen this write, or this atomic.
        const bool may_have_landed = (operation.is_write() || operation.atomic) &&
                                     operation.bytes_posted == operation.local.length &&
                                     operation.status == UCS_OK;
        operation.revoked = true;
        give_up(operation, may_have_landed ? UCS_OK : UCS_ERR_INVALID_ADDR);
    }
    if (copies.writes_.linked()) {
        copies.writes_.saw_revocation = true;
        writes_.note_doubt();
        restart_timeout();
    }
}

void Copier::recall(Copies& copies) noexcept {
    for (Operation* next = copies.operations_.first(); next != nullptr;) {
        Operation& operation = *std::exchange(next, copies.operations_.after(*next));
        if (operation.region == 0 && ucs::is_after(copies.recalls, operation.recalls))
            give_up(operation, UCS_ERR_REJECTED);
    }
}

void Copier::forget(Copies& copies) noexcept {
    while (Operation* operation = copies.operations_.first()) {
        operation->ucs::ListHook<OfCopies>::unlink();
        operation->owner = nullptr;
        cancel(*operation);
    }
    if (copies.writes_.linked()) {
        writes_.note_doubt();
        restart_timeout();
    }
    if (copies.token_ != ucs::SlotId::none)
        by_token_.erase(copies.token_);
    copies.ucs::ListHook<>::unlink();
    copies.ucs::ListHook<InTurn>::unlink();
    copies.writes_.unlink();
}

void Copier::keep_up() noexcept {
    if (!endpoint_)
        return;
    endpoint_->keep_up();
    // A provider that is reliable in software still owes acknowledgements for the last replies.
    if (!is_busy())
        poll();
    // A write that was injected may fail without a word in the completion queue.
    if (writes_.has_uncovered() && !spoiled_ && fi_cntr_readerr(endpoint_->write_counter()) != 0) {
        spoiled_ = true;
        restart_timeout();
    }
}

void Copier::replace_endpoint() noexcept {
    if (!endpoint_)
        return;
    for (const Part& part : parts_)
        if (part.operation->is_write())
            writes_.note_failed();
    fabric_.counted_writes += writes_.settle(!writes_.has_uncovered() || has_counted_all());
    endpoint_->stop([&] {
        while (Part* part = parts_.first())
            end_part(*part, FI_ECANCELED);
        for (Copies& copies : users_) {
            copies.peer_.reset();
            // They are pinned again for the next endpoint.
            if (fabric_.demands(FI_MR_ENDPOINT))
                for (Operation& operation : copies.waiting_)
                    operation.pins.clear();
        }
        buffers_.move_to(nullptr);
    });
    endpoint_.reset();
    writes_.restart();
    spoiled_ = false;
}

} // namespace weft::ofi
