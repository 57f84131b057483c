#include "tests/collectives/trial.h"
#include "tests/team/member.hpp"

#include <memory>
#include <utility>

#include <csignal>
#include <ctime>
#include <numeric>
#include <set>

namespace weft::test {

namespace {

using Words = std::vector<std::uint64_t>;

Words pattern(std::size_t count, std::uint64_t first, std::uint64_t second = 0) {
    Words words(count);
    std::iota(words.begin(), words.end(), first << 44 | second << 24);
    return words;
}

/// Ends an operation in whichever way its mode has.
void complete(const Team& team, const weft_how_t& how, weft_member_t peer) {
    weft_completion_t completion{.id = how.id, .member = peer};
    if (how.mode == WEFT_REQUEST)
        expect_ok(weft_pending_wait(how.pending, WEFT_ALL_ENTRIES, &completion));
    if (how.mode == WEFT_COUNTED)
        expect_ok(weft_team_wait_counted(team));
    if (how.mode == WEFT_QUEUED)
        expect_ok(weft_team_next_completion(team, -1, &completion));
    weft_pending_free(how.pending);
    expect(completion.id == how.id && completion.member == peer && completion.status == UCS_OK,
           "the operation's own completion");
}

void put_and_get(const Team& team, std::span<std::uint64_t> region) {
    const weft_member_t next = team.neighbour(1);
    for (const weft_mode_t mode : {WEFT_BLOCKING, WEFT_REQUEST, WEFT_COUNTED, WEFT_QUEUED}) {
        const std::size_t count = mode % 2 == 0 ? region.size() - 1 : 3;
        const Words out = pattern(count, team.self(), mode);
        weft_how_t how{.mode = mode, .id = 7};
        expect_ok(
            mode < WEFT_COUNTED
                ? weft_team_put(team, next, &region[1], out.data(), 8 * count, &how)
                : weft_team_put_at(team, next, region.data(), 8, out.data(), 8 * count, &how));
        complete(team, how, next);
        team.barrier();
        expect(
            std::ranges::equal(region.subspan(1, count), pattern(count, team.neighbour(-1), mode)),
            "the barrier to complete the put");
        Words in(count);
        expect_ok(mode < WEFT_COUNTED
                      ? weft_team_get_at(team, next, in.data(), region.data(), 8, 8 * count, &how)
                      : weft_team_get(team, next, in.data(), &region[1], 8 * count, &how));
        complete(team, how, next);
        expect(in == out, "to get what was put");
        team.barrier();
    }
}

void count_atomically(const Team& team, std::span<std::uint64_t> region) {
    const Ids ids = team.members();
    std::ranges::fill(region.first(3), 0);
    team.barrier();
    weft_how_t counted{.mode = WEFT_COUNTED};
    for (int i = 0; i < 10; ++i)
        expect_ok(weft_team_atomic(team, ids[0], &region[0], 8, UCP_ATOMIC_OP_ADD, 3, 0, nullptr,
                                   &counted));
    std::uint32_t old = 1;
    expect_ok(weft_team_atomic(team, ids[0], &region[1], 4, UCP_ATOMIC_OP_CSWAP, team.self() + 1, 0,
                               &old, nullptr));
    expect_ok(weft_team_atomic(team, ids[0], &region[2], 8, UCP_ATOMIC_OP_ADD, old == 0 ? 1 : 0, 0,
                               nullptr, nullptr));
    expect_ok(weft_team_wait_counted(team));
    expect_ok(weft_team_flush(team, WEFT_ALL_MEMBERS));
    team.barrier();
    expect(team.self() != ids[0] || (region[0] == 30 * ids.size() && region[2] == 1),
           "the exact sum, and one winner");
    team.barrier();
}

void signal_round_the_ring(const Team& team, std::span<std::uint64_t> region) {
    region[0] = 0;
    team.barrier();
    std::uint64_t round = 0;
    for (const std::size_t count : {region.size() - 1, 1UL, 0UL, 900UL}) {
        const Words out = pattern(count, team.self(), ++round);
        const bool adds = round % 2 == 0;
        expect_ok(weft_team_put_signal(team, team.neighbour(1), &region[1], out.data(), 8 * count,
                                       &region[0], adds ? WEFT_SIGNAL_ADD : WEFT_SIGNAL_SET,
                                       adds ? 1 : round, nullptr));
        expect_ok(weft_team_wait_signal(team, team.neighbour(-1), &region[0], round));
        expect(
            std::ranges::equal(region.subspan(1, count), pattern(count, team.neighbour(-1), round)),
            "the bytes to come before the signal");
        team.barrier();
    }
}

void translate(const Team& team, std::span<std::uint64_t> region) {
    region[0] = reinterpret_cast<std::uintptr_t>(&region[5]);
    team.barrier();
    std::uint64_t theirs = 0;
    std::uint64_t remote = 0;
    void* local = nullptr;
    expect_ok(weft_team_get(team, team.neighbour(1), &theirs, &region[0], 8, nullptr));
    expect_ok(weft_team_translate(team, team.neighbour(1), &region[5], &remote));
    expect_ok(weft_team_translate_back(team, team.neighbour(1), theirs, &local));
    expect(remote == theirs && local == &region[5], "addresses to translate both ways");
    team.barrier();
}

void pass_messages(const Team& team) {
    const Words out = pattern(80'000, team.self());
    for (const std::size_t count : {0UL, 5UL, out.size()}) {
        weft_how_t sending{.mode = WEFT_REQUEST};
        expect_ok(weft_team_send(team, team.neighbour(1), out.data(), 8 * count, &sending));
        Words in(out.size());
        weft_completion_t received{};
        expect_ok(weft_team_receive(team, count == 5 ? WEFT_ANY_MEMBER : team.neighbour(-1),
                                    in.data(), 8 * in.size(), &received, nullptr));
        complete(team, sending, team.neighbour(1));
        in.resize(received.length / 8);
        expect(received.member == team.neighbour(-1) && in == pattern(count, received.member),
               "the neighbour's message");
    }
    team.barrier();
}

/// An entry for each member, over a row of `rows` in two parts.
struct Entries {
    Entries(const Team& team, std::vector<Words>& rows, void* place) {
        for (const weft_member_t id : team.members()) {
            Words& row = rows[list.size()];
            parts.push_back({{{row.data(), 8}, {row.data() + 1, 8 * (row.size() - 1)}}});
            list.push_back({.member = id, .place = place, .part_count = 2, .id = 1000 + id});
        }
        for (std::size_t i = 0; i < list.size(); ++i)
            list[i].parts = parts[i].data();
    }

    std::vector<std::array<ucp_dt_iov_t, 2>> parts;
    std::vector<weft_entry_t> list;
};

void work_with_all(const Team& team, std::span<std::uint64_t> region) {
    const Ids ids = team.members();
    const std::size_t count = ids.size();
    const std::size_t rank = std::ranges::find(ids, team.self()) - ids.begin();
    constexpr std::size_t width = 700;
    std::vector<Words> out;
    std::vector<Words> expected;
    for (const weft_member_t id : ids) {
        out.push_back(pattern(width, team.self(), id));
        expected.push_back(pattern(width, id, team.self()));
    }
    const std::vector blank(count, Words(width));

    std::vector in = blank;
    weft_how_t receiving{.mode = WEFT_REQUEST};
    expect_ok(
        weft_team_gather_receive(team, Entries(team, in, nullptr).list.data(), count, &receiving));
    expect_ok(
        weft_team_scatter_send(team, Entries(team, out, nullptr).list.data(), count, nullptr));
    std::set<std::uint64_t> seen;
    for (weft_completion_t next{};
         weft_pending_wait(receiving.pending, WEFT_NEXT_ENTRY, &next) == UCS_OK;
         seen.insert(next.id))
        expect(next.id == 1000 + next.member && next.length == 8 * width, "an entry's completion");
    weft_pending_free(receiving.pending);
    expect(seen.size() == count && in == expected, "a message from each member");

    void* own_slot = &region[rank * width];
    weft_how_t counted{.mode = WEFT_COUNTED};
    expect_ok(
        weft_team_scatter_write(team, Entries(team, out, own_slot).list.data(), count, &counted));
    expect_ok(weft_team_wait_counted(team));
    team.barrier();
    for (std::size_t i = 0; i < count; ++i)
        expect(std::ranges::equal(region.subspan(i * width, width), expected[i]),
               "a row from each");
    in = blank;
    expect_ok(weft_team_gather_read(team, Entries(team, in, own_slot).list.data(), count, nullptr));
    expect(in == out, "to read what was written");
    team.barrier();

    const std::uint64_t word = team.self();
    expect_ok(weft_team_multicast(team, Entries(team, in, &region[rank]).list.data(), count, &word,
                                  8, nullptr));
    expect_ok(weft_team_multicast(team, Entries(team, in, nullptr).list.data(), count, &word, 8,
                                  nullptr));
    in = blank;
    expect_ok(
        weft_team_gather_receive(team, Entries(team, in, nullptr).list.data(), count, nullptr));
    team.barrier();
    for (std::size_t i = 0; i < count; ++i)
        expect(region[i] == ids[i] && in[i][0] == ids[i], "each member's multicasts");
    team.barrier();
}

/// The two halves differ in size, and in how many collectives they have.
void work_in_halves(const Team& team) {
    Ids half = team.members();
    std::erase_if(half, [&](weft_member_t id) { return id % 2 != team.self() % 2; });
    std::ranges::reverse(half);
    for (weft_member_t round = 0; round <= team.self() % 2; ++round) {
        const std::span region = team.words(1 + team.self() % 2, half);
        for (const weft_member_t id : half)
            expect_ok(weft_team_atomic(team, id, &region[0], 8, UCP_ATOMIC_OP_ADD, 1, 0, nullptr,
                                       nullptr));
        expect_ok(weft_team_barrier(team, half.data(), half.size()));
        expect(region[0] == half.size(), "all of the half to have arrived");
        expect_ok(weft_team_release(team, region.data()));
    }
    for (const weft_member_t id : team.members())
        expect_ok(weft_team_sync(team, id));
}

} // namespace

void run_trials(const Team& team, unsigned count) {
    const Ids all = team.members();
    Ids half;
    std::ranges::copy_if(all, std::back_inserter(half),
                         [&](auto id) { return id % 2 == team.self() % 2; });
    std::vector<std::shared_ptr<Trial>> posted;
    for (unsigned seed = 0; seed < count; ++seed) {
        const Ids& ids = seed % 3 == 0 ? half : all;
        const auto rank = std::ranges::find(ids, team.self()) - ids.begin();
        posted.emplace_back(trial_new(seed + 1000 * all.size(), ids.size(), rank, 1 << 19),
                            trial_free);
        weft_collective_t collective = posted.back()->collective;
        collective.root = ids[collective.root];
        weft_how_t how{seed % 4 == 1 ? WEFT_BLOCKING : WEFT_COUNTED};
        expect_ok(weft_team_collective(team, &collective, ids.data(), ids.size(), &how));
        if (posted.size() < 5 && seed + 1 < count)
            continue;
        expect_ok(weft_team_wait_counted(team));
        for (const std::shared_ptr<Trial>& trial : std::exchange(posted, {}))
            expect(trial_fault(trial.get()) == nullptr, trial->description);
    }
}

void exercise(const Team& team) {
    run_trials(team, 30);
    Words own(20'000);
    expect_ok(weft_team_register(team, own.data(), 8 * own.size(), nullptr, 0));
    for (const std::span region : {team.words(own.size()), std::span(own)}) {
        put_and_get(team, region);
        count_atomically(team, region);
        signal_round_the_ring(team, region);
        translate(team, region);
        work_with_all(team, region);
        expect_ok(weft_team_release(team, region.data()));
    }
    pass_messages(team);
    work_in_halves(team);
}

void die_after(std::chrono::microseconds delay) {
    sigevent event{};
    event.sigev_notify = SIGEV_SIGNAL;
    event.sigev_signo = SIGKILL;
    const itimerspec time{
        .it_value = {delay.count() / 1'000'000, delay.count() % 1'000'000 * 1000 + 1}};
    timer_t timer{};
    expect(::timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 &&
               ::timer_settime(timer, 0, &time, nullptr) == 0,
           "a timer");
}

std::uint64_t collect_until_failure(const Team& team) {
    void* base = nullptr;
    for (std::uint64_t count = 0;; ++count) {
        const ucs_status_t status = count % 16 == 14 ? weft_team_alloc(team, 64, nullptr, 0, &base)
                                    : count % 16 == 15 ? weft_team_release(team, base)
                                                       : weft_team_barrier(team, nullptr, 0);
        if (status != UCS_OK)
            return count;
    }
}

} // namespace weft::test
