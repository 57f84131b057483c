# How `report` runs a step, here or on the other host, within the time that is left. It uses the
# options of `report`, and lists what happened in the files `steps` and `failures` of $scratch.
# shellcheck shell=bash disable=SC2154

longest_step=90 # seconds; a step that takes longer has hung
deadline=$time  # of the current phase
failed=0

# phase PERCENT: the next steps may go on until this much of the time has passed.
phase() {
    deadline=$((time * $1 / 100))
}

# limited COMMAND...: runs it for the seconds that the current step has.
limited() {
    timeout --foreground --kill-after 3 "$limit" "$@"
}

# shell_line COMMAND...: the command as a line for the other host's shell, with our settings.
shell_line() {
    local name settings=()
    for name in $(compgen -e); do
        [[ $name != @(WEFT_*|UCX_*|FI_*|LD_LIBRARY_PATH|LC_ALL) ]] || settings+=("$name=${!name}")
    done
    printf '%q ' env -u LD_PRELOAD "${settings[@]}" timeout --kill-after 3 "$limit" "$@"
}

# The line goes by stdin, since ssh would parse its arguments again, and srun would not.
on_other_host() {
    limited "${ssh[@]}" "$host" bash <<<"$(shell_line "$@")"
}

# between_hosts ARGUMENT...: runs weft_perftest with a server on the other host. The server's shell
# ends it when its stdin closes.
between_hosts() {
    local log=$scratch/server
    : >"$log"
    {
        echo "$(shell_line "$perftest" --server -p "$port") & cat >/dev/null; kill \$! 2>/dev/null; wait"
        local end=$((SECONDS + limit))
        until [[ -e $log.ended ]] || grep -q 'Waiting for a client\|^weft_perftest:' "$log" ||
            ((SECONDS >= end)); do sleep 0.05; done
        limit=$((end > SECONDS ? end - SECONDS : 1))
        limited "$perftest" "${host#*@}" -p "$port" "$@" >&3
    } | {
        limited "${ssh[@]}" "$host" bash >"$log" 2>&1
        touch "$log.ended"
    }
    local status=${PIPESTATUS[0]}
    rm "$log.ended"
    sed '/^Waiting for a client/d; s/^/the other host: /' "$log" >&2
    return "$status"
} 3>&1

within_host() {
    limited "$perftest" "$@"
}

# step TITLE COMMAND...: lists how the command ended, and leaves its stdout in $scratch/out. It is
# true if the command succeeded.
step() {
    local title=$1 status=0 result
    limit=$((deadline - SECONDS < longest_step ? deadline - SECONDS : longest_step))
    : >"$scratch/out"
    if ((limit < 1)); then
        result='not run: out of time' status=1
    else
        "${@:2}" >"$scratch/out" 2>"$scratch/err" </dev/null || status=$?
        result=ok
        if ((status == 124 || status == 137)) && ((SECONDS >= deadline)); then
            result='cut short: out of time'
        elif ((status != 0)); then
            result="FAILED, with status $status"
            ((status != 124)) || result="FAILED: no end after $limit s"
            if [[ $title == UCX:* ]]; then result=${result/FAILED/UCX failed}; else ((++failed)); fi
        fi
        if [[ $result == *[Ff][Aa][Ii][Ll]* || -s $scratch/err ]]; then
            echo "--- $title: $result"
            [[ $result == ok ]] || tail -n 60 "$scratch/out"
            tail -n 30 "$scratch/err"
        fi >>"$scratch/failures"
    fi
    printf '%-64s %s\n' "$title" "$result" | tee -a "$scratch/steps"
    ((status == 0))
}
