# shellcheck shell=bash
# For the tests of what a filter stores: filters to start from, damage, and stops in mid-write.
# shellcheck source=tests/cli/helpers.bash
source "$BATS_TEST_DIRNAME/helpers.bash"

# load_fixture FORMAT SCHEME
load_fixture() {
    if [[ $STORE == redis ]]; then
        cli flushall >/dev/null
        gzip -d <"$ROOT/tests/data/format-$1.resp.gz" | cli --pipe >/dev/null
        export BFDEDUP_KEY=$2
    else
        gzip -d <"$ROOT/tests/data/format-$1-$2.bf.gz" >filter.bf
    fi
}

# Changes with every write.
store_version() {
    if [[ $STORE == redis ]]; then cli info persistence | grep changes_since; else cksum filter.bf; fi
}

# is_whole [OPTION...]
# shellcheck disable=SC2120 # the options are optional
is_whole() {
    expect 0 '' bfdedup check "$@"
}

# Damage

# number_at OFFSET SIZE: in the local file.
number_at() {
    od -An -j "$1" -N "$2" -t "u$2" filter.bf | tr -d ' '
}

directory_of() {
    echo $((($(number_at $((256 + 8 * $1)) 8) >> 24) * 64))
}

# parts_of SHARD: oldest first. For Redis a line has the key, and for a file an offset and a size.
parts_of() {
    local directory at count
    if [[ $STORE == redis ]]; then
        cli keys "${BFDEDUP_KEY:-bfdedup}:{$1}:layer:*" | sort -V
        return
    fi
    directory=$(directory_of "$1")
    count=$(($(number_at $((directory + 4)) 4) & 0xffff))
    for ((at = directory + 32; count-- > 0; at += 28)); do
        echo "$(number_at $at 4) $(number_at $((at + 4)) 8) $(number_at $((at + 20)) 8)"
    done | sort -n | cut -d' ' -f2-
}

# bytes_of COUNT BYTE: the byte as tr takes it.
bytes_of() {
    head -c "$1" /dev/zero | tr '\0' "$2"
}

# write_at FILE OFFSET: standard input.
write_at() {
    dd of="$1" oflag=seek_bytes seek="$2" conv=notrunc status=none
}

# overwrite_part SHARD WHICH [BYTE]: the second half of the part in that line, or $, of parts_of.
overwrite_part() {
    local place size
    read -r place size < <(parts_of "$1" | sed -n "$2p")
    if [[ $STORE == redis ]]; then
        size=$(cli strlen "$place")
        bytes_of $((size / 2)) "${3:-\377}" | cli -x setrange "$place" $((size / 2)) >/dev/null
    else
        bytes_of $((size / 2)) "${3:-\377}" | write_at filter.bf $((place + size / 2))
    fi
}

# lose_part SHARD WHICH: in a file, a part is lost with the id that follows it.
lose_part() {
    local place size
    read -r place size < <(parts_of "$1" | sed -n "$2p")
    if [[ $STORE == redis ]]; then
        equal "$(cli del "$place")" 1
    else
        bytes_of $((size + 8)) '\0' | write_at filter.bf "$place"
    fi
}

JOURNAL=64

# lose_head SHARD: or that of $JOURNAL.
lose_head() {
    local key="${BFDEDUP_KEY:-bfdedup}:{$1}:head"
    if [[ $STORE == redis ]]; then
        (($1 != JOURNAL)) || key=$(cli keys "${BFDEDUP_KEY:-bfdedup}:*:journal")
        equal "$(cli del "$key")" 1
    else
        bytes_of 32 '\0' | write_at filter.bf "$(directory_of "$1")"
    fi
}

# Stops and kills

# The system call by which bfdedup writes to its store.
writing_call() {
    if [[ $STORE == redis ]]; then echo sendto; else echo pwrite64; fi
}

# steps_of COUNT: under `make test-all`, all but some of those that repeat for each shard.
steps_of() {
    sized "$(($1 / 4)) $(($1 / 2)) $(($1 - 1))" \
        "$(seq "$1" | awk -v last="$1" '$1 <= 20 || $1 > last - 8 || $1 % 11 == 0')"
}

# after_each_kill PREPARATION TEST CALL COMMAND...: kills the command at one after another of those
# system calls, each time between the other two.
after_each_kill() {
    local count step status
    "$1"
    traced -e "trace=$3" "${@:4}"
    count=$(grep -c "$3(" trace)
    within "$count" 5 2000
    for step in $(steps_of "$count"); do
        echo "killed at $3 $step of $count"
        "$1"
        status=0
        traced -e "trace=$3" -e "inject=$3:signal=KILL:when=$step" "${@:4}" || status=$?
        # Some calls are made by the clock, so that the last few may not come.
        ((status == 0 && step > count * 3 / 4)) || equal $status 137
        "$2"
    done
}

has_stopped_again_or_ended() {
    (($(grep -c -e '--- SIGSTOP' trace) > STOPS)) || has_ended "$1"
}

is_traced_and_stopped() {
    tail -1 trace | grep -q 'stopped by SIGSTOP'
}

# at_each_stop ACTION CALL WHICH COMMAND...: stops the command at those of its system calls, runs the
# action meanwhile, and counts in STOPS.
at_each_stop() {
    : >trace
    traced -e "trace=$2" -e "inject=$2:signal=STOP:when=$3" setpriv --pdeathsig KILL "${@:4}" 3>&- &
    local tracer=$!
    track
    for ((STOPS = 0; ; STOPS++)); do
        until_true has_stopped_again_or_ended $tracer
        is_running $tracer || break
        until_true is_traced_and_stopped
        "$1"
        kill -CONT "$(awk 'END { print $1 }' trace)"
    done
    wait $tracer
}
