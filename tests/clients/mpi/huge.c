/* One message of just over GIB gibibytes from the first rank to the last: `huge GIB`. */

#include "harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { TAG = 3, GUARD = 4 * KIB };

/* The number behind `key` at the start of a line, or `otherwise`. */
static uint64_t read_number(const char* path, const char* key, uint64_t otherwise) {
    FILE* file = fopen(path, "r");
    if (!file)
        return otherwise;
    uint64_t number = otherwise;
    for (char line[256]; fgets(line, sizeof line, file);) {
        if (strncmp(line, key, strlen(key)) == 0) {
            char* end;
            const uint64_t value = strtoull(line + strlen(key), &end, 10);
            number = end == line + strlen(key) ? otherwise : value;
            break;
        }
    }
    fclose(file);
    return number;
}

/* What the machine has free, or a container's limit if that is less. */
static uint64_t available_memory(void) {
    const uint64_t unused = read_number("/proc/meminfo", "MemAvailable:", 0) * KIB;
    const uint64_t limit =
        read_number("/sys/fs/cgroup/memory.max", "",
                    read_number("/sys/fs/cgroup/memory/memory.limit_in_bytes", "", UINT64_MAX));
    return unused < limit ? unused : limit;
}

static void transfer(size_t size, int receiver) {
    uint8_t* data =
        mmap(NULL, size + GUARD, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(data != MAP_FAILED);
    madvise(data, size, MADV_HUGEPAGE); /* only to save time */
    memset(data + size, UNTOUCHED, GUARD);

    const int count = (int)(size / sizeof(uint64_t));
    if (rank == receiver) {
        memset(data, UNTOUCHED, size); /* takes the page faults while the sender takes its own */
        MPI_Status status;
        MPI_Probe(0, TAG, MPI_COMM_WORLD, &status);
        check_status(&status, 0, TAG, size);
        MPI_Recv(data, count, MPI_UINT64_T, 0, TAG, MPI_COMM_WORLD, &status);
        check_status(&status, 0, TAG, size);
        check_message(data, size, 0, 0);
    } else {
        fill_pattern(data, size, 0, 0);
        MPI_Send(data, count, MPI_UINT64_T, receiver, TAG, MPI_COMM_WORLD);
    }
    check_untouched(data + size, GUARD);
    munmap(data, size + GUARD);
}

int main(int argc, char** argv) {
    test_begin(MPI_THREAD_SINGLE);
    CHECK(argc == 2);
    const size_t size = (strtoull(argv[1], NULL, 10) << 30) + MIB + 24;
    describe("a message of %zu bytes", size);

    const uint64_t needed = 2 * size + 1024ULL * MIB;
    uint64_t available = available_memory();
    MPI_Bcast(&available, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD);
    if (available < needed) {
        char reason[100];
        snprintf(reason, sizeof reason, "needs %.1f GiB of memory, and %.1f GiB is available",
                 (double)needed / 0x1p30, (double)available / 0x1p30);
        return test_skip(reason);
    }

    if (rank == 0 || rank == ranks - 1)
        transfer(size, ranks - 1);
    return test_end();
}
