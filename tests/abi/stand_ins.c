/* Calls libucs, libuct and libucm as Open MPI and UCC do. */
#include <ucm/api/ucm.h>
#include <ucs/memory/memory_type.h>
#include <ucs/type/thread_mode.h>
#include <uct/api/uct.h>

#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* No header of ours has these. They are declared as the clients know them. */
ucs_status_t ucs_async_context_create(int mode, void** async_p);
ucs_status_t uct_worker_create(void* async, ucs_thread_mode_t thread_mode, void** worker_p);
ucs_status_t ucs_mpool_init(const void* params, void* pool);
void* ucs_mpool_get(void* pool);
void ucs_mpool_put(void* object);
int ucs_config_sscanf_uint(const char* text, void* value, const void* arg);
int ucs_config_sprintf_uint(char* buffer, size_t size, const void* value, const void* arg);
char* ucs_memunits_to_str(size_t value, char* buffer, size_t size);

static int failures;

static void check(int passed, const char* condition, int line) {
    if (!passed) {
        printf("line %d: %s\n", line, condition);
        ++failures;
    }
}

#define CHECK(condition) check((condition), #condition, __LINE__)

static const char* words(int status) {
    return ucs_status_string((ucs_status_t)status);
}

static void statuses_have_words_of_their_own(void) {
    for (int status = INT8_MIN; status <= INT8_MAX; ++status) {
        CHECK(words(status)[0] != '\0');
    }
    for (int status = UCS_ERR_CONNECTION_RESET; status <= UCS_INPROGRESS; ++status) {
        for (int other = INT8_MIN; other < status; ++other) {
            CHECK(strcmp(words(status), words(other)) != 0);
        }
    }
    CHECK(strcmp(words(UCS_ERR_FIRST_LINK_FAILURE - 1), "Link failed") == 0);
    CHECK(strcmp(words(UCS_ERR_LAST_ENDPOINT_FAILURE), "Endpoint failed") == 0);
}

static void name_tables_are_full(void) {
    ucs_memory_type_t type;
    ucs_memory_type_for_each(type) {
        CHECK(ucs_memory_type_names[type] != NULL && ucs_memory_type_descs[type] != NULL);
    }
    CHECK(strcmp(ucs_memory_type_names[UCS_MEMORY_TYPE_UNKNOWN], "unknown") == 0);
    CHECK(strcmp(ucs_thread_mode_names[UCS_THREAD_MODE_MULTI], "multi") == 0);
}

static void memory_events_are_accepted(void) {
    ucm_set_external_event(UCM_EVENT_VM_UNMAPPED);
    CHECK(ucm_test_events(UCM_EVENT_VM_UNMAPPED) == UCS_OK);
    CHECK(ucm_test_external_events(UCM_EVENT_VM_UNMAPPED) == UCS_OK);
    ucm_vm_munmap(NULL, 0);
}

static void uct_moves_no_data(void) {
    void* object = NULL;
    CHECK(ucs_async_context_create(1, &object) == UCS_ERR_UNSUPPORTED);
    CHECK(uct_worker_create(NULL, UCS_THREAD_MODE_SINGLE, &object) == UCS_ERR_UNSUPPORTED);
}

static void ucc_calls_fail(void) {
    unsigned value = 0;
    CHECK(ucs_mpool_init(NULL, NULL) == UCS_ERR_UNSUPPORTED);
    CHECK(ucs_mpool_get(NULL) == NULL);
    ucs_mpool_put(NULL);
    CHECK(ucs_config_sscanf_uint("1", &value, NULL) == 0);

    char text[] = "old";
    CHECK(ucs_config_sprintf_uint(text, 0, &value, NULL) == 0 && text[0] == 'o');
    CHECK(ucs_memunits_to_str(1, text, sizeof(text)) == text && text[0] == '\0');
}

int main(void) {
    FILE* log = tmpfile();
    if (log == NULL || dup2(fileno(log), STDERR_FILENO) < 0) {
        perror("capturing stderr");
        return 1;
    }

    statuses_have_words_of_their_own();
    name_tables_are_full();
    memory_events_are_accepted();
    uct_moves_no_data();
    CHECK(lseek(STDERR_FILENO, 0, SEEK_END) == 0);

    ucc_calls_fail();
    char line[256] = "";
    rewind(log);
    CHECK(fgets(line, sizeof(line), log) != NULL);
    CHECK(strstr(line, "UCC's own library can't run") != NULL);
    CHECK(strstr(line, "libucc.so.1") != NULL);
    CHECK(fgetc(log) == EOF);
    return failures != 0;
}
