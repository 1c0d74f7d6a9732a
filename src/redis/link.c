#include "redis/link.h"

#include "base/clock.h"
#include "base/memory.h"
#include "redis/socket.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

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
