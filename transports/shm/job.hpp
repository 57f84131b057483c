#pragma once

#include <sys/types.h>

namespace weft::shm {

/// The process whose descendants are this one's job on this host. That is the launcher, past any
/// wrappers; without one, the first process of a program that forks its peers; and otherwise this
/// process. It is never init, an interactive shell, or anything above those.
pid_t job_root();

} // namespace weft::shm
