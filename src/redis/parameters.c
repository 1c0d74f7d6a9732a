#include "redis/parameters.h"

#include "base/memory.h"
#include "base/span.h"

#include <bsd/stdlib.h>
#include <ctype.h>
#include <limits.h>

static const struct {
    const char *name;
    size_t offset;
} texts[] = {
    {"username", offsetof(struct redis_address, server.user)},
    {"password", offsetof(struct redis_address, server.password)},
    {"sentinel_username", offsetof(struct redis_address, sentinel.user)},
    {"sentinel_password", offsetof(struct redis_address, sentinel.password)},
    {"ssl_ca_certs", offsetof(struct redis_address, tls.authority)},
    {"ssl_certfile", offsetof(struct redis_address, tls.certificate)},
    {"ssl_keyfile", offsetof(struct redis_address, tls.key)},
};

// These tune redis-py itself. Any other might choose the server or guard the connection, and so is
// not passed over.
static const char *const ignored[] = {
    "client_name",
    "decode_responses",
    "encoding",
    "encoding_errors",
    "health_check_interval",
    "legacy_responses",
    "lib_name",
    "lib_version",
    "max_connections",
    "protocol",
    "retry_on_error",
    "retry_on_timeout",
    "socket_connect_timeout",
    "socket_keepalive",
    "socket_read_size",
    "socket_timeout",
    "timeout",
    NULL,
};

static bool is_among(const char *word, const char *const *words) {
    while (*words && strcasecmp(word, *words) != 0) {
        words++;
    }
    return *words != NULL;
}

#define IS_ONE_OF(word, ...) is_among(word, (const char *const[]){__VA_ARGS__, NULL})

void parameter_set_text(char **field, const char *encoded) {
    free(*field);
    *field = NULL;
    if (!*encoded) {
        return;
    }
    char *end = *field = copy_text(encoded, strlen(encoded));
    while (*encoded) {
        if (encoded[0] == '%' && isxdigit((unsigned char)encoded[1]) &&
            isxdigit((unsigned char)encoded[2])) {
            *end++ = (char)strtol((char[]){encoded[1], encoded[2], '\0'}, NULL, 16);
            encoded += 3;
        } else {
            *end++ = *encoded++;
        }
    }
    *end = '\0';
}

bool parameter_set_database(const char *text, struct redis_address *address, struct error *error) {
    const char *problem = NULL;
    if (*text) {
        address->database = (unsigned)strtonum(text, 0, INT_MAX, &problem);
    }
    return !problem || fail(error, "the database in the Redis address is not a number");
}

// To a client, "optional" is "required". Celery writes them as Python's constants.
static bool set_verification(const char *value, struct redis_address *address,
                             struct error *error) {
    address->tls.is_insecure = IS_ONE_OF(value, "none", "CERT_NONE");
    return address->tls.is_insecure ||
           IS_ONE_OF(value, "", "optional", "required", "CERT_OPTIONAL", "CERT_REQUIRED") ||
           fail(error, "ssl_cert_reqs in the Redis address must be none, optional or required");
}

static bool apply(const char *name, const char *value, struct redis_address *address,
                  struct error *error) {
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (strcmp(name, texts[i].name) == 0) {
            parameter_set_text((char **)((char *)address + texts[i].offset), value);
            return true;
        }
    }
    if (strcmp(name, "db") == 0) {
        return parameter_set_database(value, address, error);
    }
    if (strcmp(name, "ssl_cert_reqs") == 0) {
        return set_verification(value, address, error);
    }
    if (strcmp(name, "ssl_check_hostname") == 0) {
        address->tls.accepts_any_name = IS_ONE_OF(value, "0", "f", "false", "n", "no");
        return true;
    }
    if (span_starts_with(span_of(name), "ssl")) {
        return fail(error, "the Redis address has an unsupported TLS parameter; rediss:// takes "
                           "ssl_ca_certs, ssl_certfile, ssl_keyfile, ssl_cert_reqs and "
                           "ssl_check_hostname");
    }
    return !*name || is_among(name, ignored) ||
           fail(error, "the Redis address has an unknown parameter; the usual ones are db, "
                       "username, password, sentinel_username and sentinel_password");
}

bool parameters_apply(char *query, struct redis_address *address, struct error *error) {
    for (char *value; (value = strsep(&query, "&"));) {
        const char *name = strsep(&value, "=");
        if (!apply(name, value ? value : "", address, error)) {
            return false;
        }
    }
    return true;
}
