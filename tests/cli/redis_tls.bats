#!/usr/bin/env bats
# shellcheck source=tests/cli/topologies.bash
source "$BATS_TEST_DIRNAME/topologies.bash"

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    certify ca ca
    certify server ca DNS:localhost
    certify client ca
    certify stranger stranger
}

setup() {
    enter_scratch
    cp "$BATS_FILE_TMPDIR"/*.{crt,key} .
    TLS_SERVER=(--port 0 --tls-port @PORT@ --tls-ca-cert-file "$SCRATCH/ca.crt"
        --tls-cert-file "$SCRATCH/server.crt" --tls-key-file "$SCRATCH/server.key")
    TLS_CLIENT=(--cacert ca.crt --cert client.crt --cert-key client.key)
}

cli_at() {
    redis-cli --tls --cacert ca.crt --cert client.crt --key client.key -h 127.0.0.1 -p "$@"
}

@test "mutual TLS carries a whole run" {
    start_redis "${TLS_SERVER[@]}"
    urls 20000 >in
    bfdedup -r "rediss://localhost:$PORT" "${TLS_CLIENT[@]}" in >out
    cmp in out
    expect 0 '' bfdedup -r "valkeys://localhost:$PORT" "${TLS_CLIENT[@]}" in
}

@test "the system's trust store is the default" {
    start_redis "${TLS_SERVER[@]}" --tls-auth-clients no
    refuses "not trusted" bfdedup -r "rediss://localhost:$PORT"
    SSL_CERT_FILE=ca.crt expect 0 a bfdedup -r "rediss://localhost:$PORT" <<<a
}

@test "each TLS mistake is named" {
    start_redis "${TLS_SERVER[@]}"
    local url=rediss://localhost:$PORT
    refuses "client certificate" bfdedup -r "$url" --cacert ca.crt
    refuses "client certificate" bfdedup -r "$url" --cacert ca.crt --cert stranger.crt --cert-key stranger.key
    refuses "missing.crt" bfdedup -r "$url" --cacert missing.crt
    refuses "key from stranger.key" bfdedup -r "$url" --cert client.crt --cert-key stranger.key
    refuses "rediss://" bfdedup -r "redis://localhost:$PORT"
    refuses "rediss://" bfdedup -r "redis://localhost:$PORT" --cacert ca.crt
    refuses "rediss://" bfdedup -r "redis://localhost:$PORT" --insecure
    start_redis
    refuses "a plain port takes redis://" bfdedup -r "rediss://localhost:$PORT" --cacert ca.crt --timeout 1ms
    lacks "$errors" "start Redis"
}

@test "a refused certificate gets its cause and --insecure, which then works" {
    start_redis "${TLS_SERVER[@]}"
    local url=rediss://127.0.0.1:$PORT ours=(--cert client.crt --cert-key client.key)
    refuses "does not match the host name 127.0.0.1" bfdedup -r "$url" "${TLS_CLIENT[@]}"
    has "$errors" --insecure
    lacks "$errors" "start Redis"
    refuses "not trusted" bfdedup -r "$url" --cacert stranger.crt
    has "$errors" --cacert --insecure
    lacks "$errors" "start Redis"

    expect 0 a bfdedup -r "$url" "${ours[@]}" --insecure <<<a
    expect 0 a bfdedup -r ":$PORT" "${ours[@]}" --insecure contains a
    refuses "wants a TLS client certificate" bfdedup -r "$url" --insecure
}

@test "redis-py's TLS parameters do what they do there" {
    start_redis "${TLS_SERVER[@]}"
    local url="rediss://127.0.0.1:$PORT/0?ssl_certfile=client.crt&ssl_keyfile=client.key"
    expect 0 a bfdedup -r "$url&ssl_cert_reqs=none" <<<a
    expect 0 a bfdedup -r "$url&ssl_ca_certs=ca.crt&ssl_check_hostname=False" contains a
    refuses "does not match" bfdedup -r "$url&ssl_ca_certs=ca.crt&ssl_cert_reqs=required"
    refuses "not trusted" bfdedup -r "$url&ssl_check_hostname=False"
    expect 0 a bfdedup -r "$url&ssl_ca_certs=missing&ssl_check_hostname=no" --cacert ca.crt contains a
}

@test "TLS 1.2 has one alert for two causes, and they are told apart" {
    start_redis "${TLS_SERVER[@]}" --tls-protocols TLSv1.2
    refuses "wants a TLS client certificate" bfdedup -r "rediss://localhost:$PORT" --cacert ca.crt
    # The server's key is not RSA, so it can use no cipher at all.
    cli config set tls-ciphers ECDHE-RSA-AES128-GCM-SHA256
    refuses "cipher in common" bfdedup -r "rediss://localhost:$PORT" --cacert ca.crt
    lacks "$errors" certificate
    lacks "$errors" "start Redis"
}

@test "the host name is sent as SNI" {
    start_redis
    echo "not TLS" >answer
    start_proxy forge localhost answer # only to a greeting that holds the name
    refuses "does not speak TLS" bfdedup -r "rediss://localhost:$PROXY_PORT" --timeout 1s
}

@test "TLS works with a Cluster" {
    start_cluster "${TLS_SERVER[@]}" --tls-cluster yes
    urls 500 >in
    expect 0 "$(<in)" bfdedup -r "rediss://localhost:$PORT" "${TLS_CLIENT[@]}" in
}

@test "TLS works with Sentinel" {
    start_redis "${TLS_SERVER[@]}"
    start_sentinel "$PORT" "tls-replication yes" "${TLS_SERVER[@]}"
    expect 0 a bfdedup -r "rediss+sentinel://localhost:$PORT/main" "${TLS_CLIENT[@]}" <<<a
    expect 0 a bfdedup -r "redis+sentinel://localhost:$PORT/main" "${TLS_CLIENT[@]}" contains a
}
