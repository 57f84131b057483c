// Joins libucp's log to the handlers in libucs, when libucp is loaded.
#include "lib/ucs/log.h"
#include "ucs/log.hpp"

// A program may have loaded UCX's libucs first, under the same name.
#pragma weak weft_log_offer
#pragma weak weft_log_set_writer

namespace {

namespace logging = weft::ucs::log;

static_assert(static_cast<int>(logging::Level::fatal) == UCS_LOG_LEVEL_FATAL &&
              static_cast<int>(logging::Level::data) == UCS_LOG_LEVEL_TRACE_DATA);

[[gnu::constructor]] void join_logs() noexcept {
    if (weft_log_set_writer == nullptr)
        return;
    weft_log_set_writer([](const char* text) { logging::report(text); });
    logging::interceptor = [](logging::Level level, const char* text) noexcept {
        return weft_log_offer(static_cast<ucs_log_level_t>(level), text);
    };
}

} // namespace
