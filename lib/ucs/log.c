/* The stack of log handlers. Nothing here takes a lock, so any thread or forked child may log. */
#include "log.h"

#include <ctype.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

enum { max_handlers = 32, max_line = 2048 };

/* `depth` also counts the handlers that did not fit, so that each pop undoes its own push. */
static _Atomic(ucs_log_func_t) handlers[max_handlers];
static atomic_uint depth;

static void write_to_stderr(const char* text) {
    dprintf(STDERR_FILENO, "weft[%d]: %s\n", (int)getpid(), text);
}

static _Atomic(void (*)(const char*)) write_line = write_to_stderr;

void weft_log_set_writer(void (*writer)(const char* text)) {
    write_line = writer;
}

void ucs_log_push_handler(ucs_log_func_t handler) {
    const unsigned index = depth++;
    if (index < max_handlers) {
        handlers[index] = handler;
    } else {
        write_line("warn: a log handler will not be called, since there are 32 already; remove "
                   "old ones with ucs_log_pop_handler");
    }
}

void ucs_log_pop_handler(void) {
    unsigned count = depth;
    while (count != 0 && !atomic_compare_exchange_weak(&depth, &count, count - 1)) {
    }
    if (count != 0 && count <= max_handlers) {
        handlers[count - 1] = NULL;
    }
}

static bool is_taken(const char* file, unsigned line, const char* function, ucs_log_level_t level,
                     const ucs_log_component_config_t* component, const char* format,
                     va_list arguments) {
    const unsigned count = depth;
    for (unsigned index = count < max_handlers ? count : max_handlers; index-- != 0;) {
        const ucs_log_func_t handler = handlers[index];
        if (handler == NULL) {
            continue;
        }
        va_list copy;
        va_copy(copy, arguments);
        const ucs_log_func_rc_t answer =
            handler(file, line, function, level, component, format, copy);
        va_end(copy);
        if (answer == UCS_LOG_FUNC_RC_STOP) {
            return true;
        }
    }
    return false;
}

/* Handlers take a va_list, and only a variadic function can make one. */
static bool is_own_taken(ucs_log_level_t level, const char* format, ...) {
    static const ucs_log_component_config_t weft = {UCS_LOG_LEVEL_TRACE_DATA, "weft", "*"};
    va_list arguments;
    va_start(arguments, format);
    const bool taken = is_taken("libucp", 0, "", level, &weft, format, arguments);
    va_end(arguments);
    return taken;
}

bool weft_log_offer(ucs_log_level_t level, const char* text) {
    return is_own_taken(level, "%s", text);
}

/* Writes "level: COMPONENT: " and gives its length, which is a small part of a line. */
static size_t begin_line(char text[max_line], ucs_log_level_t level,
                         const ucs_log_component_config_t* component) {
    size_t length = 0;
    if ((unsigned)level < UCS_LOG_LEVEL_LAST) {
        length = (size_t)snprintf(text, max_line, "%s: ", ucs_log_level_names[level]);
        for (size_t i = 0; i < length; ++i) {
            text[i] = (char)tolower(text[i]);
        }
    }
    if (component != NULL) {
        length += (size_t)snprintf(text + length, max_line - length,
                                   "%.*s: ", (int)sizeof component->name, component->name);
    }
    return length;
}

void ucs_log_dispatch(const char* file, unsigned line, const char* function, ucs_log_level_t level,
                      ucs_log_component_config_t* comp_conf, const char* format, ...) {
    const int callers_errno = errno;
    va_list arguments;
    va_start(arguments, format);
    if (!is_taken(file, line, function, level, comp_conf, format, arguments)) {
        char text[max_line];
        const size_t length = begin_line(text, level, comp_conf);
        errno = callers_errno; /* for %m */
        vsnprintf(text + length, sizeof text - length, format, arguments);
        write_line(text);
    }
    va_end(arguments);
    errno = callers_errno;
}
