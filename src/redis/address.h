// What --redis names. No message from here quotes the URL, since it may hold a password.
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

#define REDIS_MAX_SENTINELS 16

struct endpoint {
    char host[256]; // or the path of a Unix socket
    uint16_t port;  // 0 for a Unix socket
};

struct endpoint_name {
    char text[272];
};

struct credentials {
    char *user;      // or NULL
    char *password;  // or NULL
    bool is_ambient; // from the environment, so perhaps meant for another server
};

// From the query. Options on the command line go before these.
struct tls_parameters {
    char *authority; // each may be NULL
    char *certificate;
    char *key;
    bool is_insecure;
    bool accepts_any_name;
};

struct redis_address {
    struct endpoint endpoints[REDIS_MAX_SENTINELS]; // the server, or the sentinels
    size_t endpoint_count;
    char *master_name; // NULL without Sentinel
    unsigned database;
    struct credentials server;
    struct credentials sentinel;
    struct tls_parameters tls;
    bool uses_tls;
    bool excludes_tls; // the scheme has a TLS twin, or none is possible
};

// `ambient_password` is from the environment, or NULL. Free the address after a failure too.
bool redis_address_parse(const char *url, const char *ambient_password,
                         struct redis_address *address, struct error *error);
void redis_address_free(struct redis_address *address);

// False if the host is too long or the port out of range.
bool endpoint_set(struct endpoint *endpoint, const char *host, size_t host_size, long long port);

// HOST:PORT, or the path, for messages.
struct endpoint_name endpoint_name(const struct endpoint *endpoint);
