# shellcheck shell=bash
# What the groups of large filters share. All their input is piped from the generator, and bfdedup
# and RedisBloom both grow from FIRST_CAPACITY. A fill is timed once, whatever RUNS says.

# time_fill NAME COUNT COMMAND...
time_fill() {
    start_afresh
    time_once "$1" "${@:3}" < <(distinct "$2")
    expect_count "$2"
    record "$1, dropped" $(($2 - $(counted new))) URLs
    record "$1, size" "$(calculate "$(stored_bytes) / $2")" B/URL
    take_medians
}

# fill_own COUNT [MEMORY]: the case is named for its memory.
fill_own() {
    time_fill "fill, ${2:-default}" "$1" "${DEDUP[@]}" --capacity "$FIRST_CAPACITY" ${2:+--memory "$2"}
}

fill_redisbloom() {
    time_fill 'fill, BF.MADD' "$1" "$TOOLS/peer" madd "$PORT" bloom "$FIRST_CAPACITY"
}

# report_speed TEXT KIND MEMORY TARGET MIB: unless the case was left out.
report_speed() {
    [[ ${MEDIAN_OF[$2, $3]:-} ]] || return 0
    outruns "$1, $3 memory, times RedisBloom's speed" "$2, $3" "$2, BF.MADD" "$4"
    result "$1, $3 memory, peak MiB" "${PEAK_OF[$2, $3]}" '<=' "$5"
}

# report_fill COUNT MEMORY TARGET MIB BYTES_A_URL
report_fill() {
    [[ ${MEDIAN_OF[fill, $2]:-} ]] || return 0
    report_speed "$1 new URLs" fill "${@:2:3}"
    result "    bytes a URL" "${MEDIAN_OF[fill, $2, size]}" '<=' "$5"
    result "    dropped" "${MEDIAN_OF[fill, $2, dropped]}"
}
