#!/usr/bin/env bats
# The wheel's program has OpenSSL linked in, and with it the paths of the system that built it.
# shellcheck source=tests/cli/topologies.bash
source "$BATS_TEST_DIRNAME/topologies.bash"

# as_on_red_hat COMMAND...: with no authorities but those of ca.crt, where that system has them.
as_on_red_hat() {
    # shellcheck disable=SC2016 # for the inner shell
    env -u SSL_CERT_FILE -u SSL_CERT_DIR unshare -rm sh -ec '
        mkdir -p etc/pki/tls/certs
        cp ca.crt etc/pki/tls/certs/ca-bundle.crt
        cp /etc/hosts /etc/ld.so.cache etc
        mount --bind etc /etc
        exec "$@"' sh "$@"
}

@test "TLS finds the authorities of a system that is not the one it was built on" {
    unshare -rm true 2>/dev/null || skip "no namespaces here"
    enter_scratch
    certify ca ca
    certify server ca DNS:localhost
    start_redis --port 0 --tls-port @PORT@ --tls-auth-clients no \
        --tls-cert-file "$SCRATCH/server.crt" --tls-key-file "$SCRATCH/server.key"
    expect 0 a as_on_red_hat bfdedup -r "rediss://localhost:$PORT" <<<a
}
