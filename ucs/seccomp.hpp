#pragma once

namespace weft::ucs {

/// Whether a seccomp filter would kill this process for a system call that Weft can do without:
/// `process_vm_readv`, `process_vm_writev`, `membarrier`, `userfaultfd`, `sched_getattr` or
/// `sched_setattr`. Under a filter, the first question has a short-lived child try them all.
bool is_fatal_call(long number) noexcept;

} // namespace weft::ucs
