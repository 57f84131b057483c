#pragma once

/// Cache behaviour that the processor does not report. Each answer goes by the vendor, as measured.
namespace weft::ucs::processor {

/// Whether a prefetch for writing takes a line from the other cores that share it. AMD's doesn't.
inline bool prefetch_takes_shared_lines() noexcept {
#if defined(__x86_64__)
    return __builtin_cpu_is("intel");
#else
    return false;
#endif
}

/// Whether the shared cache is nearer than another core's. On a Xeon's mesh it is as far.
inline bool has_near_shared_cache() noexcept {
#if defined(__x86_64__)
    return __builtin_cpu_is("amd");
#else
    return false;
#endif
}

/// Whether the cores of one socket may be on different dies.
inline bool has_several_dies() noexcept {
#if defined(__x86_64__)
    return __builtin_cpu_is("amd");
#else
    return false;
#endif
}

/// Whether `copy_past_cache` differs from a plain copy.
#if defined(__x86_64__)
constexpr bool can_bypass_caches = true;
#else
constexpr bool can_bypass_caches = false;
#endif

} // namespace weft::ucs::processor
