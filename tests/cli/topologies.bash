# Clusters, sentinels and certificates, on top of helpers.bash.
# shellcheck source=tests/cli/helpers.bash
source "$BATS_TEST_DIRNAME/helpers.bash"

# start_node [ARGUMENT...]: a server for a Cluster.
start_node() {
    start_redis --cluster-enabled yes --cluster-node-timeout "${NODE_TIMEOUT:-15000}" "$@"
}

knows_cluster() {
    says "$1" "cluster_state:ok.*cluster_known_nodes:$2" cluster info
}

# start_cluster [ARGUMENT...]: MASTER_COUNT masters, or two, whose ports are in MASTERS.
# shellcheck disable=SC2120 # the servers' arguments are optional
start_cluster() {
    local node port count=${MASTER_COUNT:-2}
    MASTERS=()
    for ((node = 0; node < count; node++)); do
        start_node "$@"
        MASTERS+=("$PORT")
        seq $((node * 16384 / count)) $(((node + 1) * 16384 / count - 1)) | xargs echo cluster addslots | cli
        cli cluster set-config-epoch $((node + 1))
        cli cluster meet 127.0.0.1 "${MASTERS[0]}"
    done
    for port in "${MASTERS[@]}"; do until_true knows_cluster "$port" "$count"; done
    export BFDEDUP_REDIS=127.0.0.1:${MASTERS[0]}
}

# start_sentinel MASTER_PORT CONFIG_LINES [ARGUMENT...]: adds its address to SENTINELS.
start_sentinel() {
    printf '%s\n' "sentinel monitor main 127.0.0.1 $1 2" "sentinel down-after-milliseconds main 500" \
        "sentinel failover-timeout main 2000" "$2" >sentinel.conf
    SERVER_CONFIG=sentinel.conf start_server --sentinel "${@:3}"
    SENTINELS+=${SENTINELS:+,}127.0.0.1:$PORT
}

# has_no_worker PORT: the only ordinary connection is the one that asks.
has_no_worker() {
    [[ $(cli_at "$1" client list type normal | wc -l) == 1 ]]
}

# certify NAME AUTHORITY [SUBJECT_ALT_NAME]: makes NAME.crt and NAME.key.
certify() {
    local signer=(-CA "$2.crt" -CAkey "$2.key" -addext basicConstraints=CA:FALSE)
    [[ $1 != "$2" ]] || signer=()
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj "/CN=$1" \
        -keyout "$1.key" -out "$1.crt" "${signer[@]}" ${3:+-addext "subjectAltName=$3"} 2>/dev/null
}

# For say_in_pieces: runs the command only once, halfway.
in_the_middle() {
    if [[ $piece == piece.ae ]]; then "$@"; fi
}

# A steady stream of `urls COUNT` into the live process, in pieces, with COMMAND run between them.
say_in_pieces() {
    local piece writer
    urls "$1" | split -l $(($1 / 10)) - piece.
    for piece in piece.*; do
        cat "$piece" >&7 &
        writer=$!
        "${@:2}"
        wait $writer
    done
}
