/* Put with a signal and the barrier, in a team of two: mpirun -n 2 team_speed */

#include "team_cases.h"

#include <weft/team.h>

#include <stdlib.h>

static weft_team_h team;
static weft_member_t other;
static char source[LARGEST_PUT];
static char* target;
static uint64_t* flag;

static void check(ucs_status_t status) {
    if (status != UCS_OK)
        exit(1);
}

static void put_and_signal(size_t size, uint64_t value) {
    check(weft_team_put_signal(team, other, target, source, size, flag, WEFT_SIGNAL_SET, value,
                               NULL));
}

static void await_signal(uint64_t value) {
    check(weft_team_wait_signal(team, other, flag, value));
}

static void barrier(void) {
    check(weft_team_barrier(team, NULL, 0));
}

int main(void) {
    check(weft_team_create(NULL, &team));
    check(weft_team_alloc(team, LARGEST_PUT + 128, NULL, 0, (void**)&flag));
    target = (char*)flag + 128;
    other = 1 - weft_team_self(team);
    run_cases((int)weft_team_self(team));
    weft_team_destroy(team);
    return 0;
}
