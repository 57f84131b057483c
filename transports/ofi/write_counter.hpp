#pragma once

#include "ucs/list.hpp"
#include "uct/result.hpp"

#include <rdma/fi_eq.h>
#include <rdma/fi_errno.h>

#include <utility>

namespace weft::ofi {

/// The status of an operation that the provider has failed with `error`.
inline uct::Status status_for(int error, bool revoked) noexcept {
    return revoked || error == FI_EACCES || error == FI_ENOKEY ? UCS_ERR_INVALID_ADDR
                                                               : UCS_ERR_IO_ERROR;
}

/// What is known of one channel's writes that were done for their caller before they had arrived.
/// It is on the `WriteCounter`'s list while the counter has yet to cover any of them.
struct WriteRecord : ucs::ListHook<> {
    std::uint32_t first_uncovered = 0; ///< its serial; meaningful while on the list
    bool saw_revocation = false;       ///< a region was closed while it was on the list
    uct::Status late_error = UCS_OK;
};

/// The copier's account of injected writes, which have no completion. An endpoint's counter covers
/// those of all channels at once, whenever it has caught up with every write that was posted.
class WriteCounter {
public:
    /// Every write counts, whether or not it has a completion too.
    void note_posted() noexcept { ++posted_; }
    void note_failed() noexcept { ++failed_; }

    void note_injected(WriteRecord& record, std::uint32_t serial) noexcept {
        ++posted_;
        ++injected_;
        if (!record.linked()) {
            record.first_uncovered = serial;
            uncovered_.push_new(record);
        }
    }

    bool has_uncovered() const noexcept { return !uncovered_.empty(); }
    bool has_caught_up(fid_cntr* counter) const noexcept {
        return fi_cntr_read(counter) + failed_ >= posted_;
    }

    /// While a flush waits, no write may be posted, so that the counter can catch up.
    void note_flush() noexcept { flush_waits_ = true; }
    bool flush_waits() const noexcept { return flush_waits_; }

    /// An injected write may never end, because its region or its channel is gone.
    void note_doubt() noexcept { in_doubt_ = true; }
    bool is_in_doubt() const noexcept { return in_doubt_; }

    /// Ends all injected writes, with an error unless `all_arrived`. Gives their number.
    std::uint64_t settle(bool all_arrived) noexcept {
        while (WriteRecord* record = uncovered_.first()) {
            record->unlink();
            if (const bool revoked = std::exchange(record->saw_revocation, false); !all_arrived)
                record->late_error = status_for(FI_EIO, revoked);
        }
        flush_waits_ = in_doubt_ = false;
        return std::exchange(injected_, 0);
    }

    /// For a new endpoint, whose counter starts from zero.
    void restart() noexcept { posted_ = failed_ = 0; }

private:
    ucs::List<WriteRecord> uncovered_;
    std::uint64_t posted_ = 0;
    std::uint64_t failed_ = 0; ///< writes whose failure has been traced to them
    std::uint64_t injected_ = 0;
    bool flush_waits_ = false;
    bool in_doubt_ = false;
};

} // namespace weft::ofi
