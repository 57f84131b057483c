#pragma once

#include "team/pmix_module.h"
#include "team/roster.hpp"

/// The job that `mpirun` or `srun` has started, through PMIx. Both throw `ucs::Error`.
namespace weft::team::launcher {

/// Nothing if this process was started alone.
std::optional<weft_job> find_job();

/// Every rank's address, once all have given theirs.
std::vector<Roster::Entry> exchange(const weft_job& job, ucs::Bytes address, ucs::Duration limit);

} // namespace weft::team::launcher
