#pragma once

#include "ucs/format.hpp"

#include <atomic>
#include <new>
#include <string>
#include <string_view>

namespace weft::ucs::config {
class Source;
class TableBase;
} // namespace weft::ucs::config

/// Logging, on spdlog. It is usable at any time: before `configure`, from any thread, after `fork`
/// and during exit.
namespace weft::ucs::log {

enum class Level : unsigned char { fatal, error, warn, diag, info, debug, trace, req, data };

inline std::atomic<Level> threshold{Level::warn};

inline bool enabled(Level level) noexcept {
    return level <= threshold.load(std::memory_order_relaxed);
}

/// Writes `weft[PID]: LEVEL: text` as one line.
[[gnu::cold]] void write_packed(Level level, fmt::string_view text, fmt::format_args args) noexcept;

template <class... Args>
[[gnu::cold, gnu::noinline]] void write(Level level, FormatString<Args...> text,
                                        Args&&... args) noexcept {
    write_packed(level, text_of(text), fmt::make_format_args(args...));
}

/// Writes `weft[PID]: text` as one line whatever the level: output that a setting asked for.
void report(std::string_view text) noexcept;

/// Sees each line of `write` first, on the thread that logs it. True if it has taken the line.
using Interceptor = bool (*)(Level level, const char* text) noexcept;
inline std::atomic<Interceptor> interceptor{nullptr};

/// Writes a warning, unless this process has written the same one before.
[[gnu::cold]] void warn_once(std::string_view text) noexcept;

/// Sends later lines to `stderr`, `stdout` or the end of a file. Returns 0 or an `errno` value.
int redirect(const std::string& name);

/// Applies LOG_LEVEL and LOG_FILE to the whole process. If it throws, nothing has changed.
void configure(const config::Source& source);

const config::TableBase& settings_table();

} // namespace weft::ucs::log

/// A macro, so that a disabled level evaluates no argument and costs one predicted branch. If
/// there is no memory for an argument, the line is lost and nothing is thrown.
#define WEFT_LOG(level, ...)                                                                       \
    do {                                                                                           \
        if (::weft::ucs::log::enabled(::weft::ucs::log::Level::level)) [[unlikely]]                \
            try {                                                                                  \
                ::weft::ucs::log::write(::weft::ucs::log::Level::level, __VA_ARGS__);              \
            } catch (const std::bad_alloc&) {                                                      \
            }                                                                                      \
    } while (false)
