# Shared by the tests that break links under a job. The test defines start_job SEED, which runs
# tests/clients/mpi/until_stopped.c in the current folder, and cut, restore and reset, which each
# take a link's number.
# shellcheck shell=bash

fail() {
    grep -vE ': (plan for|  )' output ./*.log | tail -n 40 >&2 || true
    echo "$(basename "$0"): seed $seed: $*" >&2
    exit 1
}

# await SECONDS WHAT COMMAND...: until the command succeeds, while the job lives.
await() {
    local end=$((SECONDS + $1 * ${slowness-1}))
    until "${@:3}"; do
        kill -0 "$job" 2>/dev/null || fail "the job ended before $2"
        ((SECONDS < end)) || fail "timed out before $2"
        sleep 0.02
    done
}

round() { cat round 2>/dev/null || true; }
has_passed() { (($(round) + 0 > $1)); }
goes_on() { await 30 "it went on after $1" has_passed $(($(round) + 1)); }

# nap MILLISECONDS: for a random time up to that.
nap() {
    local time=$((RANDOM % $1))
    sleep "$((time / 1000)).$(printf %03d $((time % 1000)))"
}

begin_job() {
    seed=$1
    rm -f round stop ./*.log
    start_job "$seed" </dev/null >output 2>&1 &
    job=$!
    RANDOM=$seed
    await 30 "its first round" has_passed 0
}

end_job() {
    touch stop
    wait "$job" || fail "the job ended with status $?"
    grep -q '^sent ' output || fail "the job printed no totals"
    grep -qE 'traffic (tcp|rc)/' ./*.log || fail "Weft carried no traffic"
    ! grep -hE ': (error|fatal): ' ./*.log || fail "Weft reported an error"
    ! grep -h ': warn: ' ./*.log | grep -v 'takes over$' || fail "Weft warned of something else"
}

# three_moments SEED: one job, in which a link is reset, a link is cut for a while, and a link is cut
# for good. Successive seeds go through all choices of links.
three_moments() {
    local first=$(($1 % 2)) second=$(($1 / 2 % 2)) last=$(($1 / 4 % 2))
    begin_job "$1"
    nap 200
    reset $first
    ((RANDOM % 2)) || goes_on "a reset"
    nap 200
    cut $second
    nap $((1000 * ${slowness-1}))
    restore $second
    ((RANDOM % 2)) || goes_on "a short cut"
    nap 200
    cut $last
    goes_on "a cut"
    end_job
    restore $last
    echo "seed $seed: $(round) rounds, $(cat ./*.log | grep -c 'takes over$') take-overs"
}
