# How `report` runs a step, here or on the other host, within the time that is left. It uses the
# options of `report`, and lists what happened in the files `steps` and `failures` of $scratch.
# shellcheck shell=bash disable=SC2154

deadline=$time # of the current phase
failed=0

# phase PERCENT: the next steps may go on until this much of the time has passed.
phase() {
    deadline=$((time * $1 / 100))
}

# limited COMMAND...: runs it for the seconds that the current step has.
limited() {
    timeout --foreground --kill-after 3 "$limit" "$@"
}

# other_shell: runs the script on stdin on the other host. A command's arguments would be parsed again
# by ssh, and not by srun. The shell gets longer than its step, so that this side is the first to stop.
# What ssh itself says may name the site, and is kept out of the report.
other_shell() {
    LD_LIBRARY_PATH=${other_libraries#:} timeout --foreground --kill-after 3 $((limit + 3)) \
        "${ssh[@]}" "$host" bash 2>"$scratch/ssh"
}

# shell_line COMMAND...: the command as a line for that shell, with our settings.
shell_line() {
    local name settings=()
    for name in $(compgen -e); do
        [[ $name != @(WEFT_*|UCX_*|FI_*|LD_LIBRARY_PATH|LC_ALL) ]] || settings+=("$name=${!name}")
    done
    printf '%q ' env -u LD_PRELOAD "${settings[@]}" timeout --kill-after 3 "$limit" "$@"
    printf '2>&1'
}

# The user's profile there may print something first, which is left out.
on_other_host() {
    other_shell <<<"echo; echo weft-kit-begins; $(shell_line "$@")" | sed '1,/^weft-kit-begins$/d'
}

# between_hosts ARGUMENT...: runs weft_perftest with a server on the other host. The server's shell
# ends it when its stdin closes.
between_hosts() {
    local log=$scratch/server
    : >"$log"
    {
        echo "echo; echo weft-kit-begins"
        echo "$(limit=$((limit + 3)) shell_line "$perftest" --server -p "$port") & cat >/dev/null; kill \$! 2>/dev/null; wait"
        local end=$((SECONDS + limit))
        until [[ -e $log.ended ]] || grep -q 'Waiting for a client\|^weft_perftest:' "$log" ||
            ((SECONDS >= end)); do sleep 0.05; done
        limit=$((end > SECONDS ? end - SECONDS : 1))
        limited "$perftest" "${host#*@}" -p "$port" "$@" >&3
    } | {
        other_shell >"$log"
        touch "$log.ended"
    }
    local status=${PIPESTATUS[0]}
    rm "$log.ended"
    sed '1,/^weft-kit-begins$/d; /^Waiting for a client/d; s/^/the other host: /' "$log" >&2
    return "$status"
} 3>&1

within_host() {
    limited "$perftest" "$@"
}

# step TITLE COMMAND...: lists how the command ended, and leaves its stdout in $scratch/out. It is
# true if the command succeeded. A run of weft_perftest is short, so one that takes long has hung. Other
# steps may take the rest of their phase.
step() {
    local title=$1 status=0 result longest_step=$time
    [[ $2 != @(within_host|between_hosts) ]] || longest_step=$((time / 8 > 35 ? time / 8 : 35))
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
        if [[ $result != ok || -s $scratch/err ]]; then
            echo "--- $title: $result"
            [[ $result == ok ]] || tail -n 60 "$scratch/out"
            tail -n 30 "$scratch/err"
        fi >>"$scratch/failures"
    fi
    printf '%-68s %s\n' "$title" "$result" | tee -a "$scratch/steps"
    ((status == 0))
}
