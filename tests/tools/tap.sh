# Runs the `test_*` functions of a shell script, each in an empty folder, and reports in TAP.
# shellcheck shell=bash

fail() {
    echo "$*"
    exit 1
}

# skip REASON
skip() {
    echo "$*"
    exit 77
}

# run COMMAND...: leaves the outcome in $status, $out and $err.
run() {
    status=0
    "$@" >.out 2>.err </dev/null || status=$?
    out=$(<.out) err=$(<.err)
}

# expect STATUS OUT ERR: checks the last run. OUT and ERR are patterns.
expect() {
    # shellcheck disable=SC2053 # unquoted, to match as patterns
    [[ $status == "$1" && $out == $2 && $err == $3 ]] ||
        fail "line ${BASH_LINENO[0]}: got status $status, stdout '$out', stderr '$err';" \
            "wanted $1, '$2', '$3'"
}

run_tests() {
    local tests name number=0 result remark
    mapfile -t tests < <(compgen -A function test_)
    scratch=$(realpath "$(mktemp -d)")
    trap 'rm -rf "$scratch"' EXIT
    echo "1..${#tests[@]}"
    for name in "${tests[@]}"; do
        mkdir "$scratch/$name"
        # Not as the condition of an `if`, which would switch -e off inside.
        (set -e && cd "$scratch/$name" && "$name") >"$scratch/log" 2>&1 &
        result=ok remark=''
        wait $! || case $? in
        77) remark=" # SKIP $(tail -n 1 "$scratch/log")" ;;
        *) result='not ok' ;;
        esac
        name=${name#test_}
        echo "$result $((++number)) - ${name//_/ }$remark"
        [[ $result == ok ]] || sed 's/^/# /' "$scratch/log"
    done
}
