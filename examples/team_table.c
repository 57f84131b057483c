/*
 * A replicated state table. In each round, every member writes its own row to all the others, while
 * members come and go:
 *
 *     team_table 0 0=localhost:7000,1=localhost:7001
 *     team_table 1 0=localhost:7000,1=localhost:7001
 *     team_table 5 5=localhost:7005 join
 *
 * Type orders at any member: `add 5 localhost:7005`, `remove 1` or `stop`. They travel in its row,
 * so all members carry them out in the same round. One that is killed is removed by the others.
 */

#include <weft/team.h>

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS = 64 }; /* Ids are below this. */

struct row {
    uint64_t round;
    char order[120];
};

static weft_team_h team;
static struct row* table;
static weft_member_t self, ids[ROWS];
static size_t count;

/* After a collective has failed, which it does for all. */
static void remove_the_lost(void) {
    const size_t before = count = weft_team_members(team, ids, ROWS);
    for (size_t i = 0; i < count; ++i)
        if (weft_team_member_status(team, ids[i]) != UCS_OK)
            weft_team_remove(team, ids[i]);
    if (weft_team_size(team) == before)
        exit(1);
}

static void read_order(struct row* row) {
    struct pollfd input = {.fd = 0, .events = POLLIN};
    if (row->order[0] == '\0' && poll(&input, 1, 0) == 1 &&
        fgets(row->order, sizeof row->order, stdin) == NULL)
        row->order[0] = '\0';
}

/* The second barrier keeps the next round's rows out until all have read these. */
static int replicate(struct row* rows) {
    weft_entry_t entries[ROWS];
    count = weft_team_members(team, ids, ROWS);
    for (size_t i = 0; i < count; ++i)
        entries[i] = (weft_entry_t){.member = ids[i], .place = &table[self]};
    weft_team_multicast(team, entries, count, &rows[self], sizeof *rows, NULL);
    if (weft_team_barrier(team, NULL, 0) != UCS_OK)
        return 0;
    memcpy(rows, table, ROWS * sizeof *rows);
    return weft_team_barrier(team, NULL, 0) == UCS_OK;
}

/* Gives 0 if this member is to leave. */
static int obey(const char* order) {
    unsigned id = ROWS;
    char address[100];
    if (sscanf(order, "add %u %99s", &id, address) == 2 && id < ROWS) {
        if (weft_team_add(team, id, address) == UCS_OK)
            while (weft_team_share(team, table, NULL, 0) != UCS_OK)
                remove_the_lost();
    } else if (sscanf(order, "remove %u", &id) == 1 && id != self) {
        weft_team_remove(team, id);
    } else if (id == self || strncmp(order, "stop", 4) == 0) {
        return 0;
    }
    return 1;
}

/* Says so whenever the members that have the newest round change. */
static void report(const struct row* rows) {
    static uint64_t reported;
    uint64_t in_step = 0;
    for (size_t i = 0; i < count; ++i)
        in_step |= (uint64_t)(rows[ids[i]].round == rows[self].round) << ids[i];
    if (in_step == reported)
        return;
    reported = in_step;
    printf("round %lu, in step:", (unsigned long)rows[self].round);
    for (unsigned id = 0; id < ROWS; ++id)
        if (in_step >> id & 1)
            printf(" %u", id);
    printf("\n");
    fflush(stdout);
}

int main(int argc, char** argv) {
    if (argc < 3 || (self = (weft_member_t)atoi(argv[1])) >= ROWS) {
        fprintf(stderr, "usage: team_table ID TABLE [join], with ids below %d\n", ROWS);
        return 2;
    }
    const weft_team_options_t options = {.table = argv[2],
                                         .id = self,
                                         .flags = argc > 3 ? WEFT_TEAM_JOIN : 0,
                                         .secret = getenv("TEAM_SECRET")};
    setvbuf(stdin, NULL, _IONBF, 0);
    if (weft_team_create(&options, &team) != UCS_OK)
        return 1;
    while (weft_team_alloc(team, ROWS * sizeof *table, NULL, 0, (void**)&table) != UCS_OK)
        remove_the_lost();

    static struct row rows[ROWS], own;
    for (int staying = 1; staying; poll(NULL, 0, 10)) {
        for (size_t i = 0; i < ROWS; ++i)
            own.round = rows[i].round >= own.round ? rows[i].round + 1 : own.round;
        read_order(&own);
        for (rows[self] = own; !replicate(rows); rows[self] = own)
            remove_the_lost();
        report(rows);

        /* One order a round, since a newcomer hasn't seen the others of the round that it came in.
         */
        size_t author = 0;
        while (author < count && rows[ids[author]].order[0] == '\0')
            ++author;
        if (author < count && ids[author] == self)
            own.order[0] = '\0';
        if (author < count)
            staying = obey(rows[ids[author]].order);
    }
    weft_team_destroy(team);
    return 0;
}
