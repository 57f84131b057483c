#include "ucs/format_inline.hpp"

// Only spdlog's headers are used, however the system's copy was built.
#undef SPDLOG_COMPILED_LIB
#undef SPDLOG_SHARED_LIB
#ifndef SPDLOG_FMT_EXTERNAL
#define SPDLOG_FMT_EXTERNAL
#endif
#define SPDLOG_NO_THREAD_ID
#define SPDLOG_NO_TLS

#include "ucs/log.hpp"

#include "ucs/fd.hpp"

#include <spdlog/details/null_mutex.h>
#include <spdlog/logger.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/base_sink.h>

#include <fcntl.h>
#include <strings.h>
#include <unistd.h>

#include <cerrno>
#include <mutex>
#include <set>
#include <vector>

namespace weft::ucs::log {
namespace {

/// The descriptor that lines are written to.
constinit std::atomic<int> destination{STDERR_FILENO};

/// Opens a log file. Writers take no lock, so the first file's descriptor is never closed: later
/// files take over its number.
int open_log_file(const char* path) {
    static constinit std::atomic<int> first{-1};
    const int fd = ::open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, 0666);
    int number = -1;
    if (fd < 0 || first.compare_exchange_strong(number, fd))
        return fd;
    // The two are equal if the program has closed every descriptor, as a daemon does.
    if (fd != number) {
        number = ::dup3(fd, number, O_CLOEXEC);
        ::close(fd);
    }
    return number;
}

/// Writes each line to `destination` in one system call, so that ranks can share a file.
///
/// spdlog's stream and file sinks don't fit a library inside another program: they flush the
/// program's stdio buffers, and hold a mutex that `fork` can copy while it is locked. This sink
/// needs no lock, because a pattern without a time in it keeps no state.
class DescriptorSink final : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
public:
    explicit DescriptorSink(const char* pattern)
        : base_sink(std::make_unique<spdlog::pattern_formatter>(pattern)) {}

private:
    void sink_it_(const spdlog::details::log_msg& message) override {
        spdlog::memory_buf_t line;
        formatter_->format(message, line);
        write_all(destination, {line.data(), line.size()});
    }
    void flush_() override {}
};

void report_lost_line() noexcept {
    write_all(destination, "weft: a log line was lost\n");
}

/// Weft has more levels than spdlog, so each level has a logger whose name is its label, and
/// `threshold` does the filtering. The last logger has no label, and serves `report`.
constexpr const char* labels[] = {"fatal: ", "error: ", "warn: ", "diag: ", "info: ",
                                  "debug: ", "trace: ", "req: ",  "data: ", ""};

std::vector<spdlog::logger> make_loggers() {
    const auto sink = std::make_shared<DescriptorSink>("weft[%P]: %n%v");
    std::vector<spdlog::logger> loggers;
    loggers.reserve(std::size(labels));
    for (const char* label : labels)
        loggers.emplace_back(label, sink).set_error_handler([](const std::string&) {
            report_lost_line();
        });
    return loggers;
}

/// The loggers are made on first use and never destroyed, so that exit handlers can log.
spdlog::logger& logger(std::size_t index) {
    static auto& loggers = *new std::vector(make_loggers());
    return loggers[index];
}

/// A fatal line says why the process ends, so it is written even if the interceptor takes it.
bool is_intercepted(std::size_t index, const std::string& line) noexcept {
    const Interceptor intercept = interceptor.load(std::memory_order_relaxed);
    const auto level = static_cast<Level>(index);
    return intercept != nullptr && level <= Level::data && intercept(level, line.c_str()) &&
           level != Level::fatal;
}

void emit(std::size_t index, fmt::string_view text, fmt::format_args args) noexcept {
    const int callers_errno = errno;
    try {
        const std::string line = printable(format_packed(text, args));
        if (!is_intercepted(index, line))
            logger(index).log(spdlog::level::info, spdlog::string_view_t(line));
    } catch (...) {
        report_lost_line();
    }
    errno = callers_errno;
}

} // namespace

void write_packed(Level level, fmt::string_view text, fmt::format_args args) noexcept {
    emit(static_cast<std::size_t>(level), text, args);
}

void report(std::string_view text) noexcept {
    emit(std::size(labels) - 1, "{}", fmt::make_format_args(text));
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

int redirect(const std::string& name) {
    // Making the loggers now keeps a later `fork` from catching another thread in the middle of it.
    logger(0);
    const int fd = ::strcasecmp(name.c_str(), "stderr") == 0   ? STDERR_FILENO
                   : ::strcasecmp(name.c_str(), "stdout") == 0 ? STDOUT_FILENO
                                                               : open_log_file(name.c_str());
    if (fd < 0)
        return errno;
    destination = fd;
    return 0;
}

} // namespace weft::ucs::log
