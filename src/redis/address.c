// Reads a Redis address as redis-py does, with its parameters, so that one address serves a crawler
// and bfdedup alike. No message from here quotes the URL, since it may hold a password.
#include "key/text.h"
#include "redis/parts.h"

#include <bsd/stdlib.h>
#include <bsd/string.h>
#include <limits.h>
#include <stdio.h>
#include <sys/un.h>

#define SERVER_PORT 6379
#define SENTINEL_PORT 26379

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

// Undoes percent-encoding in place. NULL for an empty text.
static const char *decoded(char *text) {
    char *end = text;
    for (const char *next = text; *next; next++) {
        int byte = escaped_byte((struct span){next, strnlen(next, 3)});
        *end++ = (char)(byte < 0 ? *next : byte);
        next += byte < 0 ? 0 : 2;
    }
    *end = '\0';
    return end > text ? text : NULL;
}

static bool set_database(const char *text, struct redis_address *address, struct error *error) {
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

static bool set_parameter(const char *name, char *value, struct redis_address *address,
                          struct error *error) {
    const struct {
        const char *name;
        const char **field;
    } texts[] = {
        {"username", &address->server.user},
        {"password", &address->server.password},
        {"sentinel_username", &address->sentinel.user},
        {"sentinel_password", &address->sentinel.password},
        {"ssl_ca_certs", &address->tls.authority},
        {"ssl_certfile", &address->tls.certificate},
        {"ssl_keyfile", &address->tls.key},
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (strcmp(name, texts[i].name) == 0) {
            *texts[i].field = decoded(value);
            return true;
        }
    }
    if (strcmp(name, "db") == 0) {
        return set_database(value, address, error);
    }
    if (strcmp(name, "ssl_cert_reqs") == 0) {
        return set_verification(value, address, error);
    }
    if (strcmp(name, "ssl_check_hostname") == 0) {
        address->accepts_any_name = IS_ONE_OF(value, "0", "f", "false", "n", "no");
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

static bool parse_query(char *query, struct redis_address *address, struct error *error) {
    for (char *value; (value = strsep(&query, "&"));) {
        const char *name = strsep(&value, "=");
        if (!set_parameter(name, value ? value : strchr(name, '\0'), address, error)) {
            return false;
        }
    }
    return true;
}

static const struct url_scheme {
    const char *prefix;
    bool is_tls;
    bool is_plain;
    bool is_sentinel;
    bool is_unix;
} schemes[] = {
    {"redis://", .is_plain = true},
    {"valkey://", .is_plain = true},
    {"rediss://", .is_tls = true},
    {"valkeys://", .is_tls = true},
    {"unix://", .is_plain = true, .is_unix = true},
    {"redis+sentinel://", .is_sentinel = true},
    {"rediss+sentinel://", .is_tls = true, .is_sentinel = true},
    {.prefix = ""}, // HOST:PORT, or a path
};

// Ends `text` at `separator`, and returns what followed it, or NULL.
static char *cut(char *text, char separator) {
    strsep(&text, (char[]){separator, '\0'});
    return text;
}

// A password may hold a bare '?', so only one that is followed by "name=" starts the query.
static char *cut_query(char *text) {
    for (char *mark = strchr(text, '?'); mark; mark = strchr(mark + 1, '?')) {
        size_t name_size = strspn(mark + 1, "abcdefghijklmnopqrstuvwxyz_");
        if (name_size > 0 && mark[1 + name_size] == '=') {
            return cut(mark, '?');
        }
    }
    return NULL;
}

// A lone word is the password, as to redis-cli, unless the environment gives that.
static void parse_userinfo(char *userinfo, bool has_ambient_password, struct credentials *into) {
    char *password = cut(userinfo, ':');
    if (password || has_ambient_password) {
        into->user = decoded(userinfo);
        into->password = password ? decoded(password) : NULL;
    } else {
        into->password = decoded(userinfo);
    }
}

// The number in the path may have slashes around it.
static bool parse_database(char *text, struct redis_address *address, struct error *error) {
    text += strspn(text, "/");
    for (char *end = strchr(text, '\0'); end > text && strchr("/?", end[-1]);) {
        *--end = '\0';
    }
    return set_database(text, address, error);
}

static bool parse_endpoint(char *host, long long port, struct endpoint *into, struct error *error) {
    char *port_text;
    if (*host == '[') {
        char *after = cut(++host, ']');
        if (!after || (*after && *after != ':')) {
            return fail(error, "an IPv6 host in the Redis address is written [::1]:6379");
        }
        port_text = cut(after, ':');
    } else {
        port_text = cut(host, ':');
    }
    if (port_text && (port = strtonum(port_text, 1, UINT16_MAX, NULL)) == 0) {
        return fail(error, "the port in the Redis address is not a number from 1 to 65535");
    }
    return endpoint_set(into, span_of(*host ? host : "127.0.0.1"), port) ||
           fail(error, "the host in the Redis address is too long");
}

static bool parse_socket_path(char *path, struct endpoint *into, struct error *error) {
    if (!decoded(path) || !*path) {
        return fail(error, "the Redis address names no socket; write unix:///path/to/redis.sock");
    }
    strlcpy(into->name, path, sizeof into->name);
    size_t size = strlcpy(into->host, path, sizeof into->host);
    size_t limit = sizeof((struct sockaddr_un){0}).sun_path - 1;
    return size <= limit ||
           fail(error, "the socket path is too long: %zu bytes, of at most %zu", size, limit);
}

static bool parse_sentinels(char *hosts, char *master, struct redis_address *address,
                            struct error *error) {
    if (!master || !*master) {
        return fail(error, "the Redis address names no master; write "
                           "redis+sentinel://HOST:PORT[,HOST:PORT]/MASTER[/DB]");
    }
    address->master_name = decoded(master);
    address->endpoint_count = 0;
    for (char *host; (host = strsep(&hosts, ","));) {
        if (address->endpoint_count == MAX_SENTINELS) {
            return fail(error, "the Redis address has over %d sentinels", MAX_SENTINELS);
        }
        if (!parse_endpoint(host, SENTINEL_PORT, &address->endpoints[address->endpoint_count++],
                            error)) {
            return false;
        }
    }
    return true;
}

static bool parse_location(char *text, const struct url_scheme *scheme,
                           struct redis_address *address, struct error *error) {
    address->endpoint_count = 1;
    if (scheme->is_unix || (!*scheme->prefix && *text == '/')) {
        return parse_socket_path(text, &address->endpoints[0], error);
    }
    char *path = cut(text, '/');
    char *database = scheme->is_sentinel && path ? cut(path, '/') : path;
    if (database && !parse_database(database, address, error)) {
        return false;
    }
    if (scheme->is_sentinel) {
        return parse_sentinels(text, path, address, error);
    }
    if (strchr(text, ',')) {
        return fail(error, "the Redis address names several hosts; one node of a Cluster is "
                           "enough, and sentinels take redis+sentinel://");
    }
    return parse_endpoint(text, SERVER_PORT, &address->endpoints[0], error);
}

static const struct url_scheme *find_scheme(const char *url) {
    const struct url_scheme *scheme = schemes;
    while (strncasecmp(url, scheme->prefix, strlen(scheme->prefix)) != 0) {
        scheme++;
    }
    return *scheme->prefix || (*url && !strstr(url, "://")) ? scheme : NULL;
}

static void add_ambient_password(struct credentials *credentials, const char *password) {
    if (!credentials->password && password) {
        credentials->password = password;
        credentials->is_ambient = true;
    }
}

// Any TLS option asks for TLS, where the scheme leaves that open.
static bool add_tls_options(const struct tls_files *options, const struct url_scheme *scheme,
                            struct redis_address *address, struct error *error) {
    struct tls_files *files = &address->tls;
    files->authority = options->authority ? options->authority : files->authority;
    files->key = options->key || options->certificate ? options->key : files->key;
    files->certificate = options->certificate ? options->certificate : files->certificate;
    files->is_insecure |= options->is_insecure;
    address->uses_tls =
        scheme->is_tls || files->authority || files->certificate || files->is_insecure;
    bool is_plain = scheme->is_plain || address->endpoints[0].port == 0;
    return !address->uses_tls || !is_plain ||
           fail(error, "--cacert, --cert, --insecure and ssl_ parameters are for TLS, so the "
                       "Redis address must be rediss://");
}

bool redis_address_parse(const struct redis_options *options, struct redis_address *address,
                         struct error *error) {
    *address = (struct redis_address){.text = copy_text(options->url, strlen(options->url))};
    const struct url_scheme *scheme = find_scheme(options->url);
    if (!scheme) {
        return fail(error, "the Redis address must be HOST:PORT, or start with redis://, "
                           "rediss://, unix:// or redis+sentinel://");
    }
    char *text = address->text + strlen(scheme->prefix);
    char *query = cut_query(text);
    char *at = *text == '/' ? NULL : strrchr(text, '@');
    char *location = at ? cut(at, '@') : text;
    if (at) {
        parse_userinfo(text, options->password != NULL, &address->server);
    }
    if (!parse_location(location, scheme, address, error) || !parse_query(query, address, error)) {
        return false;
    }
    add_ambient_password(&address->server, options->password);
    add_ambient_password(&address->sentinel, options->sentinel_password);
    return add_tls_options(&options->tls, scheme, address, error);
}

bool endpoint_set(struct endpoint *endpoint, struct span host, long long port) {
    if (host.size >= sizeof endpoint->host || port < 1 || port > UINT16_MAX) {
        return false;
    }
    *endpoint = (struct endpoint){.port = (uint16_t)port};
    memcpy(endpoint->host, host.data, host.size);
    snprintf(endpoint->name, sizeof endpoint->name,
             strchr(endpoint->host, ':') ? "[%s]:%u" : "%s:%u", endpoint->host, endpoint->port);
    return true;
}
