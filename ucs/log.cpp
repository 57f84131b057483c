#include "ucs/format_inline.hpp"

// Only its headers are used, however it was built.
#undef SPDLOG_COMPILED_LIB
#undef SPDLOG_SHARED_LIB
#ifndef SPDLOG_FMT_EXTERNAL
#define SPDLOG_FMT_EXTERNAL
#endif
#define SPDLOG_NO_THREAD_ID
#define SPDLOG_NO_TLS

#include "ucs/log.hpp"

#include "ucs/log_output.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/sink.h>

#include <unistd.h>

#include <cerrno>
#include <mutex>
#include <set>

namespace weft::ucs::log {
namespace {

/// spdlog's own sinks hold a mutex, which `fork` can copy while it is locked. This one has no
/// state. The logger's name is the line's label.
class LineSink final : public spdlog::sinks::sink {
public:
    void log(const spdlog::details::log_msg& message) override {
        output::write(ucs::format("weft[{}]: {}{}\n", ::getpid(), message.logger_name,
                                  printable({message.payload.data(), message.payload.size()})));
    }
    void flush() override {}
    void set_pattern(const std::string&) override {}
    void set_formatter(std::unique_ptr<spdlog::formatter>) override {}
};

/// A logger per line leaves nothing to construct at load or to outlive at exit. `threshold` has
/// already filtered, as spdlog has too few levels.
void emit(const char* label, fmt::string_view text, fmt::format_args args) noexcept {
    const int callers_errno = errno;
    try {
        spdlog::logger logger(label, std::make_shared<LineSink>());
        logger.log(spdlog::level::info, spdlog::string_view_t(format_packed(text, args)));
    } catch (...) {
        output::write("weft: a log line was lost\n");
    }
    errno = callers_errno;
}

} // namespace

void write_packed(Level level, fmt::string_view text, fmt::format_args args) noexcept {
    constexpr const char* labels[] = {"fatal: ", "error: ", "warn: ", "diag: ", "info: ",
                                      "debug: ", "trace: ", "req: ",  "data: "};
    emit(labels[static_cast<unsigned>(level)], text, args);
}

void report(std::string_view text) noexcept {
    emit("", "{}", fmt::make_format_args(text));
}

void warn_once(std::string_view text) noexcept {
    if (!enabled(Level::warn))
        return;
    try {
        static std::mutex mutex;
        static auto& written = *new std::set<std::string, std::less<>>; // must outlive exit
        const std::lock_guard lock(mutex);
        if (written.contains(text))
            return;
        written.emplace(text);
    } catch (const std::exception&) {
        return;
    }
    write(Level::warn, "{}", text);
}

} // namespace weft::ucs::log
