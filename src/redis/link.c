#include "redis/link.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "redis/address.h"

#include <bsd/string.h>
#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sha1.h> // libmd's: the first use of OpenSSL takes milliseconds
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

// Opens a TCP or Unix connection.

// A connected, non-blocking socket, or -1 with a transient error.
int socket_connect(const struct endpoint *endpoint, const struct wait_policy *wait_policy,
                   struct error *error);

// 0, or the errno of the failure.
static int finish_connecting(int fd, const struct wait_policy *wait_policy) {
    if (!poll_with_policy(&(struct pollfd){fd, POLLOUT, 0}, 1, wait_policy)) {
        return ETIMEDOUT;
    }
    int code = 0;
    return getsockopt(fd, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){sizeof code}) ? errno : code;
}

static int connect_to(const struct sockaddr *peer, socklen_t size,
                      const struct wait_policy *wait_policy) {
    int fd = socket(peer->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, peer, size) == 0) {
        return fd;
    }
    int code = errno == EINPROGRESS ? finish_connecting(fd, wait_policy) : errno;
    if (code == 0) {
        return fd;
    }
    close(fd);
    errno = code;
    return -1;
}

static int connect_unix(const char *path, const struct wait_policy *wait_policy,
                        const char **cause) {
    struct sockaddr_un peer = {.sun_family = AF_UNIX};
    strlcpy(peer.sun_path, path, sizeof peer.sun_path);
    int fd = connect_to((struct sockaddr *)&peer, sizeof peer, wait_policy);
    *cause = strerror(errno);
    return fd;
}

static int connect_tcp(const struct endpoint *endpoint, const struct wait_policy *wait_policy,
                       const char **cause) {
    char port[8];
    snprintf(port, sizeof port, "%u", endpoint->port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *peers;
    int code = getaddrinfo(endpoint->host, port, &hints, &peers);
    if (code != 0) {
        *cause = gai_strerror(code);
        return -1;
    }
    int fd = -1;
    for (struct addrinfo *peer = peers; peer && fd < 0; peer = peer->ai_next) {
        fd = connect_to(peer->ai_addr, peer->ai_addrlen, wait_policy);
    }
    *cause = strerror(errno);
    freeaddrinfo(peers);
    if (fd >= 0) {
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    }
    return fd;
}

int socket_connect(const struct endpoint *endpoint, const struct wait_policy *wait_policy,
                   struct error *error) {
    const char *cause;
    int fd = endpoint->port == 0 ? connect_unix(endpoint->host, wait_policy, &cause)
                                 : connect_tcp(endpoint, wait_policy, &cause);
    if (fd < 0) {
        fail_as(error, ERROR_TRANSIENT, "cannot connect to Redis at %s: %s",
                endpoint_name(endpoint).text, cause);
    }
    return fd;
}

struct entry {
    const struct script *script;
    struct buffer by_source;
    struct buffer by_hash;
};

static struct entry *find_entry(const struct script_cache *cache, const struct script *script) {
    struct entry *entries = (struct entry *)cache->entries.data;
    for (size_t i = 0; i < cache->entries.size / sizeof *entries; i++) {
        if (entries[i].script == script) {
            return &entries[i];
        }
    }
    return NULL;
}

static struct entry *add_entry(struct script_cache *cache, const struct script *script) {
    struct entry *entry = buffer_extend(&cache->entries, sizeof *entry);
    *entry = (struct entry){.script = script};
    size_t size = strlen(script->source);
    char hash[SHA1_DIGEST_STRING_LENGTH];
    SHA1Data((const uint8_t *)script->source, size, hash);
    buffer_printf(&entry->by_source, "$4\r\nEVAL\r\n$%zu\r\n%s\r\n", size, script->source);
    buffer_printf(&entry->by_hash, "$7\r\nEVALSHA\r\n$%zu\r\n%s\r\n", strlen(hash), hash);
    return entry;
}

struct span script_cache_call(struct script_cache *cache, struct command *command) {
    struct entry *entry = find_entry(cache, command->script);
    command->is_hashed = entry && !command->needs_source && !cache->is_evalsha_denied;
    entry = entry ? entry : add_entry(cache, command->script);
    return buffer_span(command->is_hashed ? &entry->by_hash : &entry->by_source);
}

// A refusal of a command inside the script names that command instead.
static bool denies_evalsha(const struct command *command) {
    const redisReply *reply = command->reply;
    return command->is_hashed &&
           (reply_is_error(reply, "NOPERM") || reply_is_error(reply, "ERR unknown command")) &&
           strcasestr(reply->str, "evalsha");
}

void script_cache_observe(struct script_cache *cache, const struct command *command) {
    cache->is_evalsha_denied |= denies_evalsha(command);
}

void script_cache_free(struct script_cache *cache) {
    struct entry *entries = (struct entry *)cache->entries.data;
    for (size_t i = 0; i < cache->entries.size / sizeof *entries; i++) {
        buffer_free(&entries[i].by_source);
        buffer_free(&entries[i].by_hash);
    }
    buffer_free(&cache->entries);
}

bool script_needs_source(const struct command *command) {
    return (command->is_hashed && reply_is_error(command->reply, "NOSCRIPT")) ||
           denies_evalsha(command);
}

#define TRANSFER_SIZE (128 * KIB)

// Replies that we have not read yet lie in the server's memory and count against its limit.
#define MAX_AWAITED_SIZE (4 * MIB)

// The shortest idle timeout that a server can have is a second.
#define QUIET_TIME (800 * MILLISECOND)

struct queued {
    const struct pipeline *pipeline;
    size_t index;
    struct span script_call; // goes after the command's first line
};

struct link {
    struct endpoint endpoint;
    struct wait_policy wait_policy;
    int fd;
    SSL *tls;
    bool has_failed;
    int64_t last_used;
    struct script_cache scripts;

    struct buffer queue; // of struct queued
    size_t loaded_count; // commands that have gone into `output` whole
    size_t loaded_size;  // and the bytes of the next one
    size_t answered_count;
    size_t awaited_size;

    struct buffer output;
    size_t output_sent;
    struct buffer input;
    struct decoder decoder;
};

struct link *link_open(const struct endpoint *endpoint, struct dialer *dialer,
                       struct error *error) {
    int fd = socket_connect(endpoint, &dialer->wait_policy, error);
    if (fd < 0) {
        return NULL;
    }
    dialer->contact = MAX(dialer->contact, CONTACT_SOCKET);
    struct link *link = allocate(1, sizeof *link);
    *link = (struct link){.endpoint = *endpoint, .wait_policy = dialer->wait_policy, .fd = fd};
    if (dialer->tls &&
        !(link->tls = tls_connect(dialer->tls, fd, endpoint, &dialer->wait_policy, error))) {
        link_close(link);
        return NULL;
    }
    dialer->contact = MAX(dialer->contact, CONTACT_LINK);
    link->last_used = clock_steady();
    return link;
}

void link_close(struct link *link) {
    if (!link) {
        return;
    }
    if (link->tls) {
        tls_close(link->tls);
    }
    close(link->fd);
    buffer_free(&link->queue);
    buffer_free(&link->output);
    buffer_free(&link->input);
    script_cache_free(&link->scripts);
    decoder_free(&link->decoder);
    free(link);
}

const struct endpoint *link_endpoint(const struct link *link) {
    return &link->endpoint;
}

bool link_answers(struct link *link) {
    struct pipeline ping = {0};
    pipeline_words(&ping, 0, "PING", NULL);
    bool ok = link_run(link, &ping, &(struct error){0});
    pipeline_free(&ping);
    return ok;
}

bool link_is_usable(struct link *link) {
    return link && !link->has_failed &&
           (clock_steady() - link->last_used < QUIET_TIME || link_answers(link));
}

static size_t queued_count(const struct link *link) {
    return link->queue.size / sizeof(struct queued);
}

static struct queued *queued_at(const struct link *link, size_t index) {
    return (struct queued *)link->queue.data + index;
}

static struct command *command_of(const struct queued *queued) {
    return pipeline_at(queued->pipeline, queued->index);
}

void link_queue(struct link *link, const struct pipeline *pipeline, size_t index) {
    struct queued *queued = buffer_extend(&link->queue, sizeof *queued);
    *queued = (struct queued){.pipeline = pipeline, .index = index};
    if (command_of(queued)->script) {
        queued->script_call = script_cache_call(&link->scripts, command_of(queued));
    }
}

// The command's next bytes from `offset` on; empty at its end.
static struct span next_bytes(const struct queued *queued, size_t offset) {
    const struct command *command = command_of(queued);
    struct span wire = {queued->pipeline->wire.data + command->start, command->size};
    size_t split = command->script
                       ? (size_t)((const char *)memchr(wire.data, '\n', wire.size) + 1 - wire.data)
                       : 0;
    struct span pieces[] = {{wire.data, split},
                            queued->script_call,
                            span_after(wire, split),
                            command->payload,
                            {"\r\n", command->payload.size ? 2 : 0}};
    for (size_t i = 0; i < COUNT_OF(pieces); offset -= pieces[i++].size) {
        if (offset < pieces[i].size) {
            return span_after(pieces[i], offset);
        }
    }
    return (struct span){0};
}

static void load_output(struct link *link) {
    link->output.size = link->output_sent = 0;
    while (link->loaded_count < queued_count(link) && link->awaited_size < MAX_AWAITED_SIZE) {
        const struct queued *queued = queued_at(link, link->loaded_count);
        struct span bytes = next_bytes(queued, link->loaded_size);
        if (bytes.size == 0) {
            link->awaited_size += command_of(queued)->sink_size;
            link->loaded_count++;
            link->loaded_size = 0;
            continue;
        }
        size_t size = MIN(bytes.size, TRANSFER_SIZE - link->output.size);
        if (size == 0) {
            return;
        }
        buffer_append(&link->output, bytes.data, size);
        link->loaded_size += size;
    }
}

// As tls_send() and tls_receive() report it.
static ssize_t plain_outcome(struct link *link, ssize_t count, struct error *error) {
    if (count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR))) {
        return MAX(count, 0);
    }
    fail_as(error, ERROR_TRANSIENT, "the connection to Redis at %s broke: %s",
            endpoint_name(&link->endpoint).text, count ? strerror(errno) : "closed by the server");
    return -1;
}

static bool send_some(struct link *link, struct error *error) {
    for (;;) {
        if (link->output_sent == link->output.size) {
            load_output(link);
        }
        size_t size = link->output.size - link->output_sent;
        if (size == 0) {
            return true;
        }
        const char *data = link->output.data + link->output_sent;
        ssize_t count = link->tls
                            ? tls_send(link->tls, data, size, &link->endpoint, error)
                            : plain_outcome(link, send(link->fd, data, size, MSG_NOSIGNAL), error);
        if (count <= 0) {
            return count == 0;
        }
        link->output_sent += (size_t)count;
    }
}

static bool decode_input(struct link *link, struct error *error) {
    struct span rest = buffer_span(&link->input);
    while (link->answered_count < link->loaded_count) {
        struct command *command = command_of(queued_at(link, link->answered_count));
        enum decoding status = decoder_take(&link->decoder, &rest, command);
        if (status == DECODING_MALFORMED) {
            return fail(error, "%s sent a malformed reply; is it a Redis server, and not on TLS?",
                        endpoint_name(&link->endpoint).text);
        }
        if (status == DECODING_NEEDS_MORE) {
            break;
        }
        script_cache_observe(&link->scripts, command);
        link->awaited_size -= command->sink_size;
        link->answered_count++;
    }
    if (link->answered_count == link->loaded_count && rest.size > 0) {
        return fail_as(error, ERROR_TRANSIENT, "%s sent a reply that was not asked for",
                       endpoint_name(&link->endpoint).text);
    }
    memmove(link->input.data, rest.data, rest.size);
    link->input.size = rest.size;
    return true;
}

static bool is_busy(const struct link *link) {
    return !link->has_failed && link->answered_count < queued_count(link);
}

static bool receive_some(struct link *link, struct error *error) {
    while (is_busy(link)) {
        char *room = buffer_reserve(&link->input, TRANSFER_SIZE);
        ssize_t count = link->tls
                            ? tls_receive(link->tls, room, TRANSFER_SIZE, &link->endpoint, error)
                            : plain_outcome(link, recv(link->fd, room, TRANSFER_SIZE, 0), error);
        if (count <= 0) {
            return count == 0;
        }
        link->input.size += (size_t)count;
        if (!decode_input(link, error)) {
            return false;
        }
    }
    return true;
}

static bool advance(struct link *link, bool is_readable, struct error *error) {
    if (is_readable && !receive_some(link, error)) {
        return false;
    }
    if (send_some(link, error)) {
        return true;
    }
    // A server that hangs up, as on a missing client certificate, may have said why first.
    receive_some(link, error);
    return false;
}

// Serves every link that can move, and notes what each waits for. Returns one that is still busy.
static struct link *advance_all(struct link *const *links, struct pollfd *waits, size_t count,
                                struct error *error) {
    struct link *busy = NULL;
    for (size_t i = 0; i < count; i++) {
        struct link *link = links[i];
        if (is_busy(link) && waits[i].revents) {
            link->has_failed = !advance(link, waits[i].revents & ~POLLOUT, error);
        }
        short events = link->output_sent < link->output.size ? POLLIN | POLLOUT : POLLIN;
        waits[i] = (struct pollfd){is_busy(link) ? link->fd : -1, events, 0};
        busy = is_busy(link) ? link : busy;
    }
    return busy;
}

bool links_exchange(struct link *const *links, size_t count, struct error *error) {
    struct pollfd sole_wait;
    struct pollfd *waits = count == 1 ? &sole_wait : allocate(count, sizeof *waits);
    for (size_t i = 0; i < count; i++) {
        waits[i].revents = POLLOUT;
    }
    for (struct link *busy; (busy = advance_all(links, waits, count, error));) {
        if (!poll_with_policy(waits, count, &busy->wait_policy)) {
            fail_as(error, ERROR_TRANSIENT, "Redis at %s does not answer",
                    endpoint_name(&busy->endpoint).text);
            break;
        }
    }
    if (waits != &sole_wait) {
        free(waits);
    }

    bool ok = true;
    for (size_t i = 0; i < count; i++) {
        struct link *link = links[i];
        link->has_failed |= is_busy(link);
        ok &= !link->has_failed;
        link->last_used = clock_steady();
        link->queue.size = link->loaded_count = link->answered_count = 0;
    }
    return ok;
}

bool link_run(struct link *link, const struct pipeline *pipeline, struct error *error) {
    for (size_t i = 0; i < pipeline_count(pipeline); i++) {
        link_queue(link, pipeline, i);
    }
    return links_exchange(&link, 1, error);
}

// The reply is never quoted: an "unknown command" error repeats the arguments.
static bool classify_authentication(const redisReply *reply, const char *server,
                                    const struct credentials *credentials, struct error *error) {
    if (reply_is(reply, REDIS_REPLY_STATUS)) {
        return true;
    }
    if (refusal_is_passing(reply)) {
        return refusal_explain(reply, server, error);
    }
    if (reply_is_error(reply, "ERR AUTH")) {
        return credentials->is_ambient ||
               fail(error, "Redis at %s has no password, but the address gives one", server);
    }
    return fail(error, "authentication failed at %s: wrong user or password", server);
}

bool login_authenticate(struct link *link, const struct credentials *credentials,
                        struct error *error) {
    if (!credentials->user && !credentials->password) {
        return true;
    }
    const char *password = credentials->password ? credentials->password : "";
    struct pipeline pipeline = {0};
    if (credentials->user) {
        pipeline_words(&pipeline, 0, "AUTH", credentials->user, password, NULL);
    } else {
        pipeline_words(&pipeline, 0, "AUTH", password, NULL);
    }
    bool ok = link_run(link, &pipeline, error) &&
              classify_authentication(pipeline_at(&pipeline, 0)->reply,
                                      endpoint_name(link_endpoint(link)).text, credentials, error);
    pipeline_free(&pipeline);
    return ok;
}

bool login_select(struct link *link, unsigned database, struct error *error) {
    if (database == 0) {
        return true;
    }
    struct pipeline pipeline = {0};
    pipeline_begin(&pipeline, 0, "SELECT", 1);
    pipeline_number(&pipeline, database);
    bool ok = link_run(link, &pipeline, error);
    const redisReply *reply = pipeline_at(&pipeline, 0)->reply;
    if (ok && !reply_is(reply, REDIS_REPLY_STATUS)) {
        refusal_explain(reply, endpoint_name(link_endpoint(link)).text, error);
        ok = error_append(error, " when selecting database %u", database);
    }
    pipeline_free(&pipeline);
    return ok;
}
