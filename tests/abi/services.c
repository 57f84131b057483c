/* Logs as UCXX and Mercury do, and lists transports as Mercury does. */
#include <ucp/api/ucp.h>
#include <ucs/debug/log_def.h>
#include <uct/api/uct.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(condition) check((condition), #condition, __LINE__)

static int failures;
static FILE* captured;
static char handled[1024];
static ucs_log_component_config_t client = {UCS_LOG_LEVEL_WARN, "CLIENT", NULL};

static void check(int passed, const char* condition, int line) {
    if (!passed) {
        printf("line %d: %s\n", line, condition);
        ++failures;
    }
}

/* Whether the next line of a log has this text, or for NULL whether there is none. */
static int next_line_has(FILE* log, const char* text) {
    char line[4096];
    clearerr(log);
    return fgets(line, sizeof line, log) == NULL ? text == NULL
                                                 : text != NULL && strstr(line, text) != NULL;
}

static void note(const char* name, ucs_log_level_t level, const char* format, va_list arguments) {
    char text[200];
    vsnprintf(text, sizeof text, format, arguments);
    const size_t used = strlen(handled);
    snprintf(handled + used, sizeof handled - used, "%s %s %s;", name, ucs_log_level_names[level],
             text);
}

static ucs_log_func_rc_t take(const char* file, unsigned line, const char* function,
                              ucs_log_level_t level, const ucs_log_component_config_t* component,
                              const char* format, va_list arguments) {
    (void)line;
    CHECK(file != NULL && function != NULL);
    note(component->name, level, format, arguments);
    return UCS_LOG_FUNC_RC_STOP;
}

static ucs_log_func_rc_t pass_on(const char* file, unsigned line, const char* function,
                                 ucs_log_level_t level, const ucs_log_component_config_t* component,
                                 const char* format, va_list arguments) {
    (void)file, (void)line, (void)function, (void)component;
    note("passed", level, format, arguments);
    return UCS_LOG_FUNC_RC_CONTINUE;
}

static void say(int number) {
    handled[0] = '\0';
    ucs_log_dispatch(__FILE__, __LINE__, __func__, UCS_LOG_LEVEL_DEBUG, &client, "%s %d", "line",
                     number);
}

static void make_weft_complain(void) {
    handled[0] = '\0';
    CHECK(ucp_config_read(NULL, NULL, NULL) == UCS_ERR_INVALID_PARAM);
}

static void handlers_form_a_stack(void) {
    ucs_log_pop_handler();
    say(1);
    CHECK(next_line_has(captured, "]: debug: CLIENT: line 1\n"));

    ucs_log_push_handler(pass_on);
    say(2);
    CHECK(strcmp(handled, "passed DEBUG line 2;") == 0 && next_line_has(captured, "line 2"));
    ucs_log_push_handler(take);
    ucs_log_push_handler(pass_on);
    say(3);
    CHECK(strcmp(handled, "passed DEBUG line 3;CLIENT DEBUG line 3;") == 0);
    make_weft_complain();
    CHECK(strstr(handled, ";weft ERROR ucp_config_read") != NULL && next_line_has(captured, NULL));

    for (int i = 3; i < 33; ++i) {
        ucs_log_push_handler(take);
    }
    CHECK(next_line_has(captured, "ucs_log_pop_handler"));
    for (int i = 0; i < 33; ++i) {
        ucs_log_pop_handler();
    }
    make_weft_complain();
    CHECK(handled[0] == '\0' && next_line_has(captured, "error: ucp_config_read"));
}

static int lists(const uct_tl_resource_desc_t* resources, unsigned count, const char* transport,
                 const char* device, uct_device_type_t type) {
    for (unsigned i = 0; i < count; ++i) {
        if (strcmp(resources[i].tl_name, transport) == 0 && resources[i].dev_type == type &&
            strcmp(resources[i].dev_name, device) == 0) {
            return 1;
        }
    }
    return 0;
}

static void uct_lists_the_transports(void) {
    uct_component_h* components = NULL;
    unsigned count = 0;
    CHECK(uct_query_components(&components, &count) == UCS_OK && count == 1);
    uct_md_resource_desc_t domain;
    uct_component_attr_t attr = {.field_mask = UINT64_MAX, .md_resources = &domain, .flags = 1};
    CHECK(uct_component_query(components[0], &attr) == UCS_OK);
    CHECK(attr.md_resource_count == 1 && attr.flags == 0 && strcmp(attr.name, "weft") == 0);

    uct_md_config_t* config = NULL;
    uct_md_h md = NULL;
    CHECK(uct_md_config_read(components[0], NULL, NULL, &config) == UCS_OK);
    CHECK(uct_md_open(components[0], "mlx5_0", config, &md) == UCS_ERR_INVALID_PARAM);
    CHECK(next_line_has(captured, "a name from uct_component_query"));
    CHECK(uct_md_open(components[0], domain.md_name, config, &md) == UCS_OK);
    uct_config_release(config);

    uct_tl_resource_desc_t* resources = NULL;
    CHECK(uct_md_query_tl_resources(md, &resources, &count) == UCS_OK);
    CHECK(lists(resources, count, "tcp", "lo", UCT_DEVICE_TYPE_NET));
    CHECK(lists(resources, count, "self", "memory", UCT_DEVICE_TYPE_SELF));
    CHECK(lists(resources, count, "shm", "memory", UCT_DEVICE_TYPE_SHM));
    uct_release_tl_resource_list(resources);
    uct_md_close(md);
    uct_release_component_list(components);
}

/* A name for a file that only this process has. */
static FILE* open_log(char path[64]) {
    snprintf(path, 64, "/proc/self/fd/%d", fileno(tmpfile()));
    return fopen(path, "r");
}

static void clients_lines_follow_the_log_file(void) {
    char path[64];
    FILE* log = open_log(path);
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features = UCP_FEATURE_TAG};
    ucp_context_h context = NULL;
    setenv("WEFT_LOG_FILE", path, 1);
    CHECK(ucp_init(&params, NULL, &context) == UCS_OK);
    say(4);
    CHECK(next_line_has(log, "debug: CLIENT: line 4") && next_line_has(captured, NULL));
    ucp_cleanup(context);
    fclose(log);
}

int main(void) {
    char path[64];
    captured = open_log(path);
    if (captured == NULL || freopen(path, "a", stderr) == NULL) {
        puts("stderr can't be captured");
        return 1;
    }
    setenv("WEFT_TLS", "self,shm,tcp", 1);
    setenv("WEFT_NET_DEVICES", "lo", 1);
    handlers_form_a_stack();
    uct_lists_the_transports();
    clients_lines_follow_the_log_file();
    return failures != 0;
}
