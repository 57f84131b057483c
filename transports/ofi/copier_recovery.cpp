// What the copier does about operations that are no longer wanted, or don't end.

#include "transports/ofi/copier.hpp"
#include "ucs/log.hpp"
#include "ucs/serial.hpp"

namespace weft::ofi {

void Copier::be_patient() noexcept {
    paused_for_ = {};
}

/// With `UCS_OK`, one that is all posted ends as the provider says.
void Copier::give_up(Operation& operation, uct::Status status) noexcept {
    if (operation.ended) {
        operation.status = status != UCS_OK ? status : operation.status;
        return;
    }
    if (operation.parts != 0 && !std::exchange(operation.unwanted, true) && unwanted_++ == 0)
        be_patient();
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
    if (copies.ucs::ListHook<Counting>::linked()) {
        copies.saw_revocation_ = doubts_counted_ = true;
        be_patient();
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
    if (copies.ucs::ListHook<Counting>::linked()) {
        doubts_counted_ = true;
        be_patient();
    }
    if (copies.token_ != ucs::SlotId::none)
        by_token_.erase(copies.token_);
    copies.ucs::ListHook<>::unlink();
    copies.ucs::ListHook<InTurn>::unlink();
    copies.ucs::ListHook<Counting>::unlink();
}

void Copier::keep_up() noexcept {
    if (!endpoint_)
        return;
    endpoint_->keep_up();
    // A provider that is reliable in software still owes acknowledgements for the last replies.
    if (!is_busy())
        poll();
    // A write that was injected may fail without a word in the completion queue.
    if (!counting_.empty() && !spoiled_ && fi_cntr_readerr(endpoint_->write_counter()) != 0) {
        spoiled_ = true;
        be_patient();
    }
}

void Copier::replace_endpoint() noexcept {
    if (!endpoint_)
        return;
    for (const Part& part : parts_)
        failed_writes_ += part.operation->is_write() ? 1 : 0;
    settle_counted(counting_.empty() || has_counted_all());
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
    writes_ = failed_writes_ = 0;
    spoiled_ = false;
}

} // namespace weft::ofi
