# How `report` turns the files of $scratch into the report. It uses the options of `report`.
# shellcheck shell=bash disable=SC2154

print_speeds() {
    awk -F '\t' '
        { split($2, cell, ","); row = $1 SUBSEP cell[2] SUBSEP cell[3] }
        cell[1] == "ucx" { ucx[row] = cell[5]; next }
        { rows[++count] = row; titles[count] = $1; lines[count] = $2 }
        END {
            format = "%-10s %8s %10s %10s %10s %10s %8s  %s\n"
            for (i = 1; i <= count; ++i) {
                if (titles[i] != titles[i - 1]) {
                    print "\n" titles[i]
                    printf format, "test", "bytes", "mean_us", "p99_us", "MB/s", "UCX_us", "speed-up", "transports"
                }
                split(lines[i], cell, ",")
                raced = (rows[i] in ucx) && cell[5] > 0
                printf format, cell[2], cell[3], cell[5], cell[7] == "" ? "-" : cell[7], cell[9],
                    raced ? ucx[rows[i]] : "-", raced ? sprintf("%.2f", ucx[rows[i]] / cell[5]) : "-", cell[11]
            }
        }' "$scratch/speeds"
}

# Takes out what could identify the site or the user: names, addresses, and paths outside the system's
# folders. Longer names go first, as they may hold others.
redact() {
    local rules=() name edge='[^[:alnum:]_]' before_path='(^|[^[:alnum:]_./~*-])'
    hide() {
        [[ ${#1} -gt 1 ]] || return 0
        # shellcheck disable=SC2001 # for the class of characters
        local pattern && pattern=$(sed 's/[][\\/.^$*+?(){}|]/\\&/g' <<<"$1")
        local rule="s/(^|$edge)$pattern(\$|$edge)/\\1$2\\2/g"
        # Twice, since two matches in a row share the character between them.
        rules+=(-e "$rule" -e "$rule")
    }
    hide "$kit" KIT
    hide "${HOME-}" HOME
    for name in "${host#*@}" "$other_name" "${other_name%%.*}"; do hide "$name" OTHER_HOST; done
    for name in "$HOSTNAME" "${HOSTNAME%%.*}"; do hide "$name" THIS_HOST; done
    for name in "${host%@*}" "$(id -un 2>/dev/null)" "${USER-}"; do hide "$name" USER; done
    sed -E "${rules[@]}" -e 's/(_HOST)(\.[[:alnum:]-]+)+/\1/g' \
        -e 's/[[:alnum:]_.-]+@[[:alnum:]_.-]+/USER@HOST/g' \
        -e 's/\b[0-9]{1,3}(\.[0-9]{1,3}){3}\b/ADDRESS/g' \
        -e 's/\b[0-9a-f]{1,4}(:[0-9a-f]{1,4})*::([0-9a-f:]*[0-9a-f]\b|\B)/ADDRESS/gI' \
        -e 's/\b([0-9a-f]{1,4}:){3,}[0-9a-f]{1,4}\b/ADDRESS/gI' -e 's/\benx[0-9a-f]{12}\b/enxADDRESS/g' \
        -e "s#$before_path/(usr|lib|lib64|etc|proc|sys|dev)\\b#\\1\\x01\\2#g" \
        -e "s#$before_path/[^ \"':,)]+#\\1PATH#g" -e 's#\x01#/#g'
}

# finish REMARK
finish() {
    local outcome="Weft failed in $failed steps"
    ((failed != 0)) || outcome='Weft failed in no step'
    [[ -z $ucx ]] || outcome+=", UCX in $(grep -c 'UCX failed' "$scratch/steps")"
    outcome+=", and $(grep -c 'out of time$' "$scratch/steps") ran out of time$1"
    {
        echo "Weft's test report, of commit $(<"$kit/share/commit"), $(date -u +%F), in $SECONDS s: $outcome"
        [[ -z $ucx ]] || echo "Beside UCX ${ucx_version##* }"
        printf '\n== Steps\n\n' && cat "$scratch/steps"
        [[ ! -s $scratch/failures ]] || { printf '\n== Failures and messages\n\n' && cat "$scratch/failures"; }
        printf '\n== Speed\n\nEach row is one run of 0.1 s. A speed-up is the time of UCX over that of Weft.\n'
        echo "UCX has no collectives, so textbook algorithms run on its tagged messages."
        print_speeds
        cat "$scratch/facts"
    } | redact >"$output" || die "$output can't be written; choose another with --output"
    printf '\nWrote %s: %s\n' "$output" "$outcome"
    exit $((failed != 0))
}
