// TLS on a socket of our own: hiredis 0.14 has none, and that of 1.x checks no host name.
#pragma once

#include "base/wait_policy.h"
#include "redis/address.h"

#include <openssl/types.h>
#include <sys/types.h>

struct tls_files {
    const char *authority;   // NULL for the system's trust store
    const char *certificate; // or NULL
    const char *key;         // NULL if the certificate's file holds it
    bool is_insecure;        // the server's certificate is not checked
};

SSL_CTX *tls_context_new(const struct tls_files *files, struct error *error);
void tls_context_free(SSL_CTX *context);

// The certificate must be for the peer's host or for `given_host`, the one that the user named:
// Cluster and Sentinel announce bare addresses, which certificates seldom list.
SSL *tls_connect(SSL_CTX *context, int fd, const struct endpoint *peer, const char *given_host,
                 const struct wait_policy *wait_policy, struct error *error);
void tls_close(SSL *session);

// The bytes moved; 0 if the socket is not ready; -1 on failure.
ssize_t tls_send(SSL *session, const void *data, size_t size, const struct endpoint *peer,
                 struct error *error);
ssize_t tls_receive(SSL *session, void *data, size_t size, const struct endpoint *peer,
                    struct error *error);
