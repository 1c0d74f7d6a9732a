// TLS on a socket of our own: hiredis 0.14 has none, and that of 1.x checks no host name.
#pragma once

#include "base/file.h"
#include "base/span.h"
#include "redis/address.h"

#include <openssl/types.h>
#include <sys/types.h>

struct tls_files {
    const char *authority;   // NULL for the system's trust store
    const char *certificate; // or NULL
    const char *key;         // NULL if the certificate's file holds it
    bool is_insecure;        // the server's certificate is not checked
};

struct tls_context;

// Leaves *context NULL if neither the address nor the options ask for TLS. The address must outlive
// the context.
bool tls_context_new(const struct redis_address *address, const struct tls_files *options,
                     struct tls_context **context, struct error *error);
void tls_context_free(struct tls_context *context);

// The certificate must be for the peer's host or for the one in the address: Cluster and Sentinel
// announce bare addresses, which certificates seldom list.
SSL *tls_connect(const struct tls_context *context, int fd, const struct endpoint *peer,
                 const struct wait_policy *wait_policy, struct error *error);

// The bytes moved; 0 if the socket is not ready; -1 on failure.
ssize_t tls_send(SSL *session, struct span bytes, const char *server, struct error *error);
ssize_t tls_receive(SSL *session, void *data, size_t size, const char *server, struct error *error);
