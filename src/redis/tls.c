// Sets up OpenSSL, checks the server's certificate, and turns each failure into advice.
// TLS runs on a socket of our own: hiredis 0.14 has none, and that of 1.x checks no host name.
#include "redis/parts.h"

#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <unistd.h>

#define INSECURE_HINT "skip the check with --insecure"

static const char *last_reason(void) {
    unsigned long code = ERR_peek_error();
    if (ERR_GET_LIB(code) == ERR_LIB_SYS) {
        return strerror(ERR_GET_REASON(code));
    }
    const char *reason = ERR_reason_error_string(code);
    return reason ? reason : "unknown cause";
}

// An OpenSSL that is linked in knows only the paths of the system that it was built on.
static void load_system_authorities(SSL_CTX *context) {
    static const char *const bundles[] = {
        "/etc/ssl/certs/ca-certificates.crt", // Debian, Arch, Alpine, Gentoo
        "/etc/pki/tls/certs/ca-bundle.crt",   // Red Hat, Amazon Linux
        "/etc/ssl/ca-bundle.pem",             // SUSE
        "/etc/ssl/cert.pem",                  // Fedora
    };
    SSL_CTX_set_default_verify_paths(context);
    bool is_found = getenv(X509_get_default_cert_file_env()) ||
                    getenv(X509_get_default_cert_dir_env()) ||
                    access(X509_get_default_cert_file(), F_OK) == 0;
    for (size_t i = 0; !is_found && i < COUNT_OF(bundles); i++) {
        is_found = SSL_CTX_load_verify_locations(context, bundles[i], NULL);
    }
    ERR_clear_error();
}

static bool load_files(SSL_CTX *context, const struct tls_files *files, struct error *error) {
    if (!files->authority && !files->is_insecure) {
        load_system_authorities(context);
    }
    if (files->authority && !SSL_CTX_load_verify_locations(context, files->authority, NULL)) {
        return fail(error, "cannot load the CA certificate %s: %s", files->authority,
                    last_reason());
    }
    if (!files->certificate) {
        return true;
    }
    if (!SSL_CTX_use_certificate_chain_file(context, files->certificate)) {
        return fail(error, "cannot load the client certificate %s: %s", files->certificate,
                    last_reason());
    }
    const char *key = files->key ? files->key : files->certificate;
    if (!SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) ||
        !SSL_CTX_check_private_key(context)) {
        return fail(error, "cannot load the client certificate's key from %s: %s", key,
                    last_reason());
    }
    return true;
}

// OpenSSL calls this when the server asks for a certificate and we have none. TLS 1.2 has one alert
// for that and for a lack of common ciphers.
static int note_certificate_request(SSL *session, X509 **certificate, EVP_PKEY **key) {
    (void)certificate;
    (void)key;
    SSL_set_app_data(session, session);
    return 0;
}

bool tls_set_up(struct redis_client *client, struct error *error) {
    if (!client->address.uses_tls) {
        return true;
    }
    const struct tls_files *files = &client->address.tls;
    SSL_CTX *context = client->tls = SSL_CTX_new(TLS_client_method());
    if (!context) {
        return fail(error, "cannot set up TLS: %s", last_reason());
    }
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_verify(context, files->is_insecure ? SSL_VERIFY_NONE : SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE);
    SSL_CTX_set_client_cert_cb(context, note_certificate_request);
    return load_files(context, files, error);
}

// Fills in the error for a failed call. It is fatal only if a new connection cannot mend it.
static bool explain(SSL *session, const char *server, struct error *error) {
    long verdict = SSL_get_verify_result(session);
    if (verdict != X509_V_OK && SSL_get_verify_mode(session) != SSL_VERIFY_NONE) {
        bool is_out_of_date =
            verdict == X509_V_ERR_CERT_HAS_EXPIRED || verdict == X509_V_ERR_CERT_NOT_YET_VALID;
        return fail(error, "the TLS certificate of %s is not trusted: %s; %s" INSECURE_HINT, server,
                    X509_verify_cert_error_string(verdict),
                    is_out_of_date ? "" : "name its CA with --cacert, or ");
    }
    switch (ERR_GET_LIB(ERR_peek_error()) == ERR_LIB_SSL ? ERR_GET_REASON(ERR_peek_error()) : 0) {
    case SSL_R_TLSV13_ALERT_CERTIFICATE_REQUIRED:
    case SSL_R_SSLV3_ALERT_HANDSHAKE_FAILURE:
    case SSL_R_TLSV1_ALERT_INSUFFICIENT_SECURITY:
    case SSL_R_TLSV1_ALERT_PROTOCOL_VERSION:
    case SSL_R_UNSUPPORTED_PROTOCOL:
        if (SSL_get_app_data(session)) { // see note_certificate_request()
            return fail(error, "%s wants a TLS client certificate (%s); give --cert and --cert-key",
                        server, last_reason());
        }
        return fail(error, "%s has no TLS version or cipher in common with this client (%s)",
                    server, last_reason());
    case SSL_R_TLSV1_ALERT_UNKNOWN_CA:
    case SSL_R_SSLV3_ALERT_BAD_CERTIFICATE:
    case SSL_R_SSLV3_ALERT_CERTIFICATE_EXPIRED:
    case SSL_R_SSLV3_ALERT_CERTIFICATE_UNKNOWN:
    case SSL_R_SSLV3_ALERT_UNSUPPORTED_CERTIFICATE:
    case SSL_R_TLSV1_ALERT_DECRYPT_ERROR:
        return fail(error, "%s refused the TLS client certificate: %s", server, last_reason());
    case SSL_R_WRONG_VERSION_NUMBER:
    case SSL_R_PACKET_LENGTH_TOO_LONG:
        return fail(error, "%s does not speak TLS; a plain port takes redis://", server);
    default:
        return fail_as(error, ERROR_TRANSIENT, "the TLS connection to Redis at %s broke: %s",
                       server, ERR_peek_error() ? last_reason() : "closed by the server");
    }
}

// The poll() event that would let the call go on, or 0 if it failed.
static short awaited_event(SSL *session, int result) {
    int code = SSL_get_error(session, result);
    return code == SSL_ERROR_WANT_READ ? POLLIN : code == SSL_ERROR_WANT_WRITE ? POLLOUT : 0;
}

static bool shake_hands(SSL *session, const char *server, const struct wait_policy *wait_policy,
                        struct error *error) {
    ERR_clear_error();
    for (int result; (result = SSL_connect(session)) != 1;) {
        struct pollfd wait = {SSL_get_fd(session), awaited_event(session, result), 0};
        if (!wait.events) {
            return explain(session, server, error);
        }
        if (!poll_with_policy(&wait, 1, wait_policy)) {
            return fail_as(error, ERROR_TRANSIENT,
                           "%s does not answer the TLS handshake; a plain port takes redis://",
                           server);
        }
    }
    return true;
}

static bool is_ip_address(const char *host) {
    struct in6_addr address;
    return inet_pton(AF_INET, host, &address) == 1 || inet_pton(AF_INET6, host, &address) == 1;
}

static bool is_for_host(X509 *certificate, const char *host) {
    if (is_ip_address(host)) {
        return X509_check_ip_asc(certificate, host, 0) == 1;
    }
    return X509_check_host(certificate, host, 0, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS, NULL) == 1;
}

// The certificate may be for the peer's host or for the one in the address: Cluster and Sentinel
// announce bare addresses, which certificates seldom list.
static bool check_name(SSL *session, const struct endpoint *peer,
                       const struct redis_address *address, struct error *error) {
    X509 *certificate = SSL_get_peer_certificate(session);
    bool matches = certificate && (is_for_host(certificate, peer->host) ||
                                   is_for_host(certificate, address->endpoints[0].host));
    X509_free(certificate);
    return matches || address->tls.is_insecure || address->accepts_any_name ||
           fail(error, "the TLS certificate of %s does not match the host name %s; " INSECURE_HINT,
                peer->name, peer->host);
}

SSL *tls_connect(const struct redis_client *client, int fd, const struct endpoint *peer,
                 struct error *error) {
    SSL *session = SSL_new(client->tls);
    if (!session || !SSL_set_fd(session, fd)) {
        SSL_free(session);
        fail(error, "cannot set up TLS: %s", last_reason());
        return NULL;
    }
    const char *host = is_ip_address(peer->host) ? client->address.endpoints[0].host : peer->host;
    if (!is_ip_address(host)) {
        SSL_set_tlsext_host_name(session, host);
    }
    if (!shake_hands(session, peer->name, &client->options.wait_policy, error) ||
        !check_name(session, peer, &client->address, error)) {
        SSL_free(session);
        return NULL;
    }
    return session;
}

static ssize_t outcome(SSL *session, int result, const char *server, struct error *error) {
    if (result > 0 || awaited_event(session, result)) {
        return MAX(result, 0);
    }
    explain(session, server, error);
    return -1;
}

ssize_t tls_send(SSL *session, struct span bytes, const char *server, struct error *error) {
    ERR_clear_error();
    return outcome(session, SSL_write(session, bytes.data, (int)bytes.size), server, error);
}

ssize_t tls_receive(SSL *session, void *data, size_t size, const char *server,
                    struct error *error) {
    ERR_clear_error();
    return outcome(session, SSL_read(session, data, (int)size), server, error);
}
