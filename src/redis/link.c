// A link is one connection, plain or TLS. It sends its queued commands and decodes their replies.
//
// A small exchange is two system calls: a send, and a receive that blocks. Only when that times
// out, or with TLS or several links, does it wait in poll(). Large payloads and replies go between
// the caller's memory and the socket without a copy; the rest passes through two small buffers.
#include "base/clock.h"
#include "redis/parts.h"

#include <bsd/string.h>
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <stdio.h>
#include <sys/un.h>
#include <unistd.h>

// From these sizes on, bytes bypass the buffers.
#define OUTPUT_SIZE (64 * KIB)
#define INPUT_SIZE (16 * KIB)

// Replies that we have not read yet lie in the server's memory and count against its limit.
#define MAX_AWAITED_SIZE (4 * MIB)

// After this, a receive leaves the waiting to the wait policy.
#define LONGEST_BLOCKING (50 * MILLISECOND)

// The shortest idle timeout that a server can have is a second.
#define QUIET_TIME (800 * MILLISECOND)

struct queued {
    const struct pipeline *pipeline;
    size_t index;
};

struct link {
    struct endpoint endpoint;
    struct wait_policy wait_policy;
    int fd;
    SSL *tls;
    bool has_failed;
    int64_t last_used;
    struct pipeline question; // of link_ask()

    struct buffer queue; // of struct queued
    size_t begun_count;  // commands of which something has been put out
    size_t answered_count;
    size_t awaited_size;

    struct span pieces[3]; // of the command that was begun last
    size_t next_piece;
    struct span unsent; // in `output`, or one large piece
    struct buffer output;
    struct buffer input;
    struct decoder decoder;
};

// A connected, non-blocking socket; or -1, with the cause in errno.
static int connect_to(const struct sockaddr *peer, socklen_t size,
                      const struct wait_policy *wait_policy) {
    int fd = socket(peer->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, peer, size) == 0) {
        return fd;
    }
    int code = errno;
    if (code == EINPROGRESS) {
        code = ETIMEDOUT;
        if (poll_with_policy(&(struct pollfd){fd, POLLOUT, 0}, 1, wait_policy)) {
            getsockopt(fd, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){sizeof code});
        }
    }
    if (code == 0) {
        return fd;
    }
    close(fd);
    errno = code;
    return -1;
}

static int open_socket(const struct endpoint *endpoint, const struct wait_policy *wait_policy,
                       const char **cause) {
    if (endpoint->port == 0) {
        struct sockaddr_un peer = {.sun_family = AF_UNIX};
        strlcpy(peer.sun_path, endpoint->host, sizeof peer.sun_path);
        int fd = connect_to((struct sockaddr *)&peer, sizeof peer, wait_policy);
        *cause = strerror(errno);
        return fd;
    }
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

struct link *link_open(struct redis_client *client, const struct endpoint *endpoint,
                       struct error *error) {
    const char *cause;
    int fd = open_socket(endpoint, &client->options.wait_policy, &cause);
    if (fd < 0) {
        fail_as(error, ERROR_TRANSIENT, "cannot connect to Redis at %s: %s", endpoint->name, cause);
        return NULL;
    }
    client->contact = MAX(client->contact, CONTACT_SOCKET);
    struct link *link = allocate(1, sizeof *link);
    *link = (struct link){*endpoint, client->options.wait_policy, fd,
                          .next_piece = COUNT_OF(link->pieces)};
    struct timeval timeout = {.tv_usec = LONGEST_BLOCKING};
    if (client->tls) {
        link->tls = tls_connect(client, fd, endpoint, error);
        if (!link->tls) {
            link_close(link);
            return NULL;
        }
    } else if (setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0) {
        fcntl(fd, F_SETFL, 0); // from here on, a call blocks unless it has MSG_DONTWAIT
    }
    client->contact = MAX(client->contact, CONTACT_LINK);
    link->last_used = clock_steady();
    return link;
}

void link_close(struct link *link) {
    if (!link) {
        return;
    }
    SSL_free(link->tls);
    close(link->fd);
    pipeline_free(&link->question);
    buffer_free(&link->queue);
    buffer_free(&link->output);
    buffer_free(&link->input);
    decoder_free(&link->decoder);
    free(link);
}

const char *link_name(const struct link *link) {
    return link->endpoint.name;
}

const redisReply *link_ask(struct link *link, const char *const *words, struct error *error) {
    pipeline_clear(&link->question);
    pipeline_begin(&link->question, 0, words);
    link_queue(link, &link->question, 0);
    return links_exchange(&link, 1, error) ? pipeline_at(&link->question, 0)->reply : NULL;
}

bool link_is_usable(struct link *link) {
    if (!link || link->has_failed) {
        return false;
    }
    return clock_steady() - link->last_used < QUIET_TIME ||
           link_ask(link, WORDS("PING"), &(struct error){0});
}

void link_queue(struct link *link, const struct pipeline *pipeline, size_t index) {
    buffer_append(&link->queue, &(struct queued){pipeline, index}, sizeof(struct queued));
}

static size_t queued_count(const struct link *link) {
    return link->queue.size / sizeof(struct queued);
}

static struct command *queued_command(const struct link *link, size_t index) {
    const struct queued *queued = (struct queued *)link->queue.data + index;
    return pipeline_at(queued->pipeline, queued->index);
}

// Puts out the start of the next command, and lists the rest of it as pieces.
static void begin_command(struct link *link) {
    const struct queued *queued = (struct queued *)link->queue.data + link->begun_count;
    struct command *command = queued_command(link, link->begun_count++);
    link->awaited_size += command->sink_size;
    append_decimal(&link->output, "*", command->word_count, "\r\n");
    link->pieces[0] =
        (struct span){queued->pipeline->wire.data + command->start, command->size - 2};
    link->pieces[1] = command->payload;
    link->pieces[2] = span_of("\r\n");
    link->next_piece = 0;
}

// The next bytes to send: small pieces gathered in `output`, or one large piece where it lies.
static struct span next_output(struct link *link) {
    link->output.size = 0;
    while (link->output.size < OUTPUT_SIZE) {
        if (link->next_piece == COUNT_OF(link->pieces)) {
            if (link->begun_count == queued_count(link) || link->awaited_size >= MAX_AWAITED_SIZE) {
                break;
            }
            begin_command(link);
        }
        struct span piece = link->pieces[link->next_piece];
        if (piece.size >= OUTPUT_SIZE && link->output.size > 0) {
            break;
        }
        link->next_piece++;
        if (piece.size >= OUTPUT_SIZE) {
            return piece;
        }
        buffer_append(&link->output, piece.data, piece.size);
    }
    return buffer_span(&link->output);
}

// The bytes moved; 0 if the socket is not ready; -1 on failure. The TLS calls return the same.
static ssize_t plain_outcome(struct link *link, ssize_t count, struct error *error) {
    if (count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR))) {
        return MAX(count, 0);
    }
    fail_as(error, ERROR_TRANSIENT, "the connection to Redis at %s broke: %s", link->endpoint.name,
            count ? strerror(errno) : "closed by the server");
    return -1;
}

// Sends as much as the socket takes now.
static bool send_some(struct link *link, struct error *error) {
    for (;;) {
        if (link->unsent.size == 0) {
            link->unsent = next_output(link);
        }
        struct span bytes = link->unsent;
        if (bytes.size == 0) {
            return true;
        }
        int flags = MSG_NOSIGNAL | MSG_DONTWAIT;
        ssize_t count =
            link->tls ? tls_send(link->tls, bytes, link->endpoint.name, error)
                      : plain_outcome(link, send(link->fd, bytes.data, bytes.size, flags), error);
        if (count <= 0) {
            return count == 0;
        }
        link->unsent = span_after(bytes, (size_t)count);
    }
}

static bool decode_input(struct link *link, struct error *error) {
    struct span rest = buffer_span(&link->input);
    while (link->answered_count < link->begun_count) {
        struct command *command = queued_command(link, link->answered_count);
        enum decoding status = decoder_take(&link->decoder, &rest, command);
        if (status == DECODING_MALFORMED) {
            return fail(error, "%s sent a malformed reply; is it a Redis server, and not on TLS?",
                        link->endpoint.name);
        }
        if (status == DECODING_NEEDS_MORE) {
            break;
        }
        link->awaited_size -= command->sink_size;
        link->answered_count++;
    }
    bool is_all_sent = link->unsent.size == 0;
    if (link->answered_count == link->begun_count && (rest.size > 0 || !is_all_sent)) {
        return fail_as(error, ERROR_TRANSIENT, "%s sent a reply that was not asked for",
                       link->endpoint.name);
    }
    memmove(link->input.data, rest.data, rest.size);
    link->input.size = rest.size;
    return true;
}

// Receives once, and returns as plain_outcome() does.
static ssize_t receive(struct link *link, bool may_block, struct error *error) {
    struct command *command = queued_command(link, link->answered_count);
    bool is_direct = link->decoder.sink_remaining >= INPUT_SIZE;
    size_t size = is_direct ? link->decoder.sink_remaining : INPUT_SIZE;
    char *room =
        is_direct ? command->sink + command->sunk_size : buffer_reserve(&link->input, size);
    int flags = may_block ? 0 : MSG_DONTWAIT;
    ssize_t count = link->tls ? tls_receive(link->tls, room, size, link->endpoint.name, error)
                              : plain_outcome(link, recv(link->fd, room, size, flags), error);
    if (count <= 0) {
        return count;
    }
    if (is_direct) {
        command->sunk_size += (uint32_t)count;
        link->decoder.sink_remaining -= (size_t)count;
        return count;
    }
    link->input.size += (size_t)count;
    return decode_input(link, error) ? count : -1;
}

static bool is_busy(const struct link *link) {
    return !link->has_failed && link->answered_count < queued_count(link);
}

// Sends and receives until the link has all its replies, or must wait for its socket.
static bool advance(struct link *link, bool is_readable, bool is_alone, struct error *error) {
    while (is_busy(link)) {
        if (!send_some(link, error)) {
            // A server that hangs up, as on a missing client certificate, may have said why first.
            while (is_busy(link) && receive(link, false, error) > 0) {
            }
            return false;
        }
        bool may_block = is_alone && !link->tls && link->unsent.size == 0;
        ssize_t count = is_readable || may_block ? receive(link, may_block, error) : 0;
        if (count <= 0) {
            return count == 0;
        }
    }
    return true;
}

// Serves every link that can move, and notes what each waits for. Returns one that is still busy.
static struct link *advance_all(struct link *const *links, struct pollfd *waits, size_t count,
                                struct error *error) {
    struct link *busy = NULL;
    for (size_t i = 0; i < count; i++) {
        struct link *link = links[i];
        if (is_busy(link) && waits[i].revents) {
            link->has_failed = !advance(link, waits[i].revents & ~POLLOUT, count == 1, error);
        }
        short events = link->unsent.size > 0 ? POLLIN | POLLOUT : POLLIN;
        waits[i] = (struct pollfd){is_busy(link) ? link->fd : -1, events, 0};
        busy = is_busy(link) ? link : busy;
    }
    return busy;
}

bool links_exchange(struct link *const *links, size_t count, struct error *error) {
    struct pollfd *waits = allocate(count, sizeof *waits);
    for (size_t i = 0; i < count; i++) {
        waits[i].revents = POLLOUT;
    }
    for (struct link *busy; (busy = advance_all(links, waits, count, error));) {
        if (!poll_with_policy(waits, count, &busy->wait_policy)) {
            fail_as(error, ERROR_TRANSIENT, "Redis at %s does not answer", busy->endpoint.name);
            break;
        }
    }
    free(waits);

    bool ok = true;
    for (size_t i = 0; i < count; i++) {
        struct link *link = links[i];
        link->has_failed |= is_busy(link);
        ok &= !link->has_failed;
        link->last_used = clock_steady();
        link->queue.size = link->begun_count = link->answered_count = 0;
    }
    return ok;
}
