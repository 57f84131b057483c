#pragma once

#include "ucp/core/worker_core.hpp"
#include "ucp/proto/tag/matcher.hpp"
#include "ucs/inspector.hpp"

namespace weft::ucp {

/// What `weft_info --pid` sees of one worker, which owns it. The inspector's thread borrows the
/// worker's lock to look.
class Inspection final : private ucs::Inspector::Subject {
public:
    /// A process that can't be inspected works all the same. Throws `std::bad_alloc`.
    Inspection(WorkerCore& worker, tag::PostedReceives& posted,
               tag::UnexpectedMessages& unexpected);

    /// For the owner's upkeep: notes that it polls, and now and then adds to every `Age`.
    void tick(ucs::Time now) noexcept;

private:
    std::string inspect() override;
    std::string describe_all();

    WorkerCore& worker_;
    tag::PostedReceives& posted_;
    tag::UnexpectedMessages& unexpected_;
    ucs::Time last_tick_;
    ucs::Time aged_until_; ///< The ages count the time up to here.
    ucs::Time next_ageing_{};
    std::optional<ucs::Inspector::Registration> registration_;
};

} // namespace weft::ucp
