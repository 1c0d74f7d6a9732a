# shellcheck shell=bash
# The closing table, which grows in the file $RESULTS.

# calculate EXPRESSION [DECIMALS]
calculate() {
    awk "BEGIN { printf \"%.${2:-2}f\", ($1) }"
}

# result TEXT VALUE [COMPARISON TARGET]
result() {
    local verdict=''
    if (($# > 2)); then
        if [[ $(calculate "$2 $3 $4" 0) == 1 ]]; then verdict=met; else verdict=MISSED; fi
    fi
    printf '%-76s %8s  %-8s %s\n' "$1" "$2" "${*:3}" "$verdict" >>"$RESULTS"
}

# ratio TEXT CASE OTHER_CASE [COMPARISON TARGET]: of their medians, unless one was left out.
ratio() {
    [[ ${MEDIAN_OF[$2]:-} && ${MEDIAN_OF[$3]:-} ]] || return 0
    result "$1" "$(calculate "${MEDIAN_OF[$2]} / ${MEDIAN_OF[$3]}" 3)" "${@:4}"
}

# outruns TEXT CASE PEER_CASE [TARGET]: how many times the peer's speed, and the baseline's figure.
outruns() {
    if [[ ${UNIT_OF[$2]} == s ]]; then
        ratio "$1" "$3" "$2" ${4:+'>=' "$4"}
        ratio '    the baseline' "$3" "$2$OF_BASELINE"
    else
        ratio "$1" "$2" "$3" ${4:+'>=' "$4"}
        ratio '    the baseline' "$2$OF_BASELINE" "$3"
    fi
}

# keeps_up CASE...: none takes over a tenth longer than in the baseline.
keeps_up() {
    local name
    for name; do
        local pair=("$name" "$name$OF_BASELINE")
        [[ ${UNIT_OF[$name]} == s ]] || pair=("${pair[1]}" "$name")
        ratio "${name^}, times the baseline's time" "${pair[@]}" '<=' 1.1
    done
}

# fits_in_memory TEXT: for the highest peak of this build in the group's cases.
fits_in_memory() {
    local name most=0
    for name in "${!PEAK_OF[@]}"; do
        [[ $name == *"$OF_BASELINE" ]] || most=$((${PEAK_OF[$name]} > most ? ${PEAK_OF[$name]} : most))
    done
    result "$1, peak MiB" $most '<=' 256
}

# blocks_server_briefly TEXT: for the longest command that this build's server has run.
blocks_server_briefly() {
    local milliseconds command
    read -r milliseconds command < <(cli --no-raw slowlog get 100000 |
        awk '$1 == "3)" && $2 == "(integer)" { time = $3 }
             $1 == "4)" && $2 == "1)" && $3 !~ /flushall|COMMAND/ && time > most { most = time; name = $3 }
             END { printf "%.1f %s\n", most / 1000, name }')
    result "$1, longest command${command:+ $command}, ms" "$milliseconds" '<=' 50
}
