/*
 * A team: each member writes its id into the next one's symmetric memory.
 *
 *     cc -I$PREFIX/include/weft team_ring.c -o team_ring -L$(weft_run --libdir) -lucp
 *     weft_run mpirun -n 4 ./team_ring
 */

#include <weft/team.h>

#include <stdio.h>

struct mailbox {
    uint64_t token, signal;
};

int main(void) {
    weft_team_h team;
    struct mailbox* box;
    if (weft_team_create(NULL, &team) || weft_team_alloc(team, sizeof *box, NULL, 0, (void**)&box))
        return 1;
    const weft_member_t size = weft_team_size(team), self = weft_team_self(team);
    const uint64_t token = self;

    if (weft_team_put_signal(team, (self + 1) % size, &box->token, &token, sizeof token,
                             &box->signal, WEFT_SIGNAL_SET, 1, NULL) ||
        weft_team_wait_signal(team, (self + size - 1) % size, &box->signal, 1))
        return 1;
    printf("%u has the token of %u\n", self, (unsigned)box->token);

    weft_team_release(team, box);
    weft_team_destroy(team);
    return 0;
}
