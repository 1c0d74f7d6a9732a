#!/usr/bin/env bats
# shellcheck source=tests/cli/topologies.bash
source "$BATS_TEST_DIRNAME/topologies.bash"

setup() {
    enter_scratch
    certify ca ca
    certify server ca DNS:localhost
    certify client ca
    TLS_SERVER=(--port 0 --tls-port @PORT@ --tls-ca-cert-file "$SCRATCH/ca.crt"
        --tls-cert-file "$SCRATCH/server.crt" --tls-key-file "$SCRATCH/server.key")
    TLS_CLIENT=(--cacert ca.crt --cert client.crt --cert-key client.key)
}

cli_at() {
    redis-cli --tls --cacert ca.crt --cert client.crt --key client.key -h 127.0.0.1 -p "$@"
}

@test "mutual TLS carries a whole run" {
    start_redis "${TLS_SERVER[@]}"
    urls 300000 >in
    bfdedup -r "rediss://localhost:$PORT" "${TLS_CLIENT[@]}" in | cmp - in
    expect 0 '' bfdedup -r "valkeys://localhost:$PORT" "${TLS_CLIENT[@]}" in
}

@test "the system's trust store is the default" {
    start_redis "${TLS_SERVER[@]}" --tls-auth-clients no
    refuses "not trusted" bfdedup -r "rediss://localhost:$PORT"
    SSL_CERT_FILE=ca.crt expect 0 a bfdedup -r "rediss://localhost:$PORT" <<<a
}

@test "each TLS mistake is named" {
    start_redis "${TLS_SERVER[@]}"
    certify stranger stranger
    local url=rediss://localhost:$PORT
    refuses "does not match the host name 127.0.0.1" bfdedup -r "rediss://127.0.0.1:$PORT" "${TLS_CLIENT[@]}"
    refuses "not trusted" bfdedup -r "$url" --cacert stranger.crt
    refuses "client certificate" bfdedup -r "$url" --cacert ca.crt
    refuses "client certificate" bfdedup -r "$url" --cacert ca.crt --cert stranger.crt --cert-key stranger.key
    refuses "missing.crt" bfdedup -r "$url" --cacert missing.crt
    refuses "key from stranger.key" bfdedup -r "$url" --cert client.crt --cert-key stranger.key
    refuses "rediss://" bfdedup -r "redis://localhost:$PORT"
    refuses "rediss://" bfdedup -r "redis://localhost:$PORT" --cacert ca.crt
    start_redis
    refuses "a plain port takes redis://" timeout 20 bfdedup -r "rediss://localhost:$PORT" --cacert ca.crt
}

@test "the host name is sent as SNI" {
    start_redis
    echo "not TLS" >answer
    start_proxy forge localhost answer # only to a greeting that holds the name
    refuses "does not speak TLS" bfdedup -r "rediss://localhost:$PROXY_PORT" --timeout 1s
}

@test "TLS works with a Cluster" {
    start_cluster "${TLS_SERVER[@]}" --tls-cluster yes
    urls 20000 >in
    bfdedup -r "rediss://localhost:$PORT" "${TLS_CLIENT[@]}" in | cmp - in
}

@test "TLS works with Sentinel" {
    start_redis "${TLS_SERVER[@]}"
    start_sentinels "$PORT" "tls-replication yes" "${TLS_SERVER[@]}"
    expect 0 a bfdedup -r "rediss+sentinel://localhost:$PORT/main" "${TLS_CLIENT[@]}" <<<a
    expect 0 a bfdedup -r "redis+sentinel://localhost:$PORT/main" "${TLS_CLIENT[@]}" contains a
}
