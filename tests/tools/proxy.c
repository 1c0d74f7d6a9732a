// A faulty network between a client and a server on loopback. It prints the port that it listens
// on, and then a line for each event: "cut", or "trip" when a client speaks after the server has.
//
//   proxy PORT plain
//   proxy PORT delay MILLISECONDS    each way
//   proxy PORT rate MEGABYTES        a second, each way
//   proxy PORT cut SEED ODDS         cuts one transfer in ODDS: before, within or after its bytes
//   proxy PORT lose TEXT             passes on the first request with TEXT, and loses its reply
//   proxy PORT refuse TEXT           hangs up on each request with TEXT
//   proxy PORT forge TEXT FILE       answers a request with TEXT by the file's bytes
#include "base/buffer.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "tools/loopback.h"
#include "tools/seeded.h"

#include <bsd/err.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <unistd.h>

#define TRANSFER_SIZE (256 * KIB)

static char **arguments;
static atomic_bool has_lost_reply;

struct parcel {
    STAILQ_ENTRY(parcel) next;
    int64_t due;
    size_t size;
    char bytes[];
};

struct connection {
    int client;
    int server;
    uint64_t number;
    atomic_bool has_server_spoken;
    atomic_bool loses_replies;
};

struct direction {
    struct connection *connection;
    bool is_request;
    uint64_t random;
    int64_t busy_until;
    STAILQ_HEAD(, parcel) parcels;
};

static bool is_mode(const char *mode) {
    return strcmp(arguments[2], mode) == 0;
}

static long long number_at(int index) {
    return strtoll(arguments[index], NULL, 10);
}

static bool has_text(struct span bytes) {
    return memmem(bytes.data, bytes.size, arguments[3], strlen(arguments[3])) != NULL;
}

static void forge(int client) {
    static char bytes[TRANSFER_SIZE];
    int fd = open(arguments[4], O_RDONLY | O_CLOEXEC);
    write_all(client, bytes, (size_t)MAX(read_all_at(fd, bytes, sizeof bytes, 0), 0));
    close(fd);
}

// Nothing is read meanwhile, so the sender feels the limit. A late wake-up is made up for.
static void limit_rate(struct direction *direction, size_t size) {
    int64_t now = clock_steady();
    direction->busy_until =
        MAX(direction->busy_until, now - 10 * MILLISECOND) + (int64_t)size / number_at(3);
    clock_pause(MAX(direction->busy_until - now, 0));
}

// False if the connection is to be cut.
static bool pass_on(struct direction *direction, int to, struct span bytes) {
    struct connection *connection = direction->connection;
    if (!direction->is_request) {
        connection->has_server_spoken = true;
    } else if (atomic_exchange(&connection->has_server_spoken, false)) {
        puts("trip");
    }
    if (is_mode("rate")) {
        limit_rate(direction, bytes.size);
    }
    if (is_mode("forge") && direction->is_request && has_text(bytes)) {
        forge(connection->client);
        return true;
    }
    if (is_mode("lose") && direction->is_request && has_text(bytes) &&
        !atomic_exchange(&has_lost_reply, true)) {
        connection->loses_replies = true;
    }
    bool is_cut =
        direction->is_request ? is_mode("refuse") && has_text(bytes) : connection->loses_replies;
    size_t size = is_cut ? 0 : bytes.size;
    if (is_mode("cut") && seeded_below(&direction->random, (uint64_t)number_at(4)) == 0) {
        size_t sizes[] = {0, seeded_below(&direction->random, bytes.size), size};
        size = sizes[seeded_below(&direction->random, COUNT_OF(sizes))];
        is_cut = true;
    }
    if (is_cut) {
        puts("cut");
    }
    return write_all(to, bytes.data, size) && !is_cut;
}

static bool receive(struct direction *direction, int from) {
    struct parcel *parcel = reallocate(NULL, sizeof *parcel + TRANSFER_SIZE, 1);
    ssize_t size = read(from, parcel->bytes, TRANSFER_SIZE);
    if (size <= 0) {
        free(parcel);
        return false;
    }
    parcel->size = (size_t)size;
    parcel->due = clock_steady() + (is_mode("delay") ? number_at(3) * MILLISECOND : 0);
    STAILQ_INSERT_TAIL(&direction->parcels, parcel, next);
    return true;
}

static void *carry(void *context) {
    struct direction *direction = context;
    const struct connection *connection = direction->connection;
    int from = direction->is_request ? connection->client : connection->server;
    int to = direction->is_request ? connection->server : connection->client;
    STAILQ_INIT(&direction->parcels);
    for (bool is_open = true; is_open || !STAILQ_EMPTY(&direction->parcels);) {
        struct parcel *first = STAILQ_FIRST(&direction->parcels);
        int64_t wait = first ? first->due - clock_steady() : SECOND - 1;
        if (first && (wait <= 0 || !is_open)) {
            STAILQ_REMOVE_HEAD(&direction->parcels, next);
            is_open = is_open && pass_on(direction, to, (struct span){first->bytes, first->size});
            free(first);
        } else if (ppoll(&(struct pollfd){from, POLLIN, 0}, 1, &(struct timespec){0, wait * 1000},
                         NULL) > 0) {
            is_open = receive(direction, from);
        }
    }
    shutdown(connection->client, SHUT_RDWR);
    shutdown(connection->server, SHUT_RDWR);
    return NULL;
}

static void *serve(void *context) {
    struct connection *connection = context;
    struct sockaddr_in server = loopback(number_at(1));
    connection->server = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(connection->server, (struct sockaddr *)&server, sizeof server) == 0) {
        setsockopt(connection->server, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        setsockopt(connection->client, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        uint64_t seed =
            scramble((is_mode("cut") ? (uint64_t)number_at(3) << 32 : 0) + connection->number);
        struct direction requests = {connection, true, seed, 0, {0}};
        struct direction replies = {connection, false, ~seed, 0, {0}};
        pthread_t thread;
        pthread_create(&thread, NULL, carry, &replies);
        carry(&requests);
        pthread_join(thread, NULL);
    }
    close(connection->client);
    close(connection->server);
    free(connection);
    return NULL;
}

int main(int argc, char **argv) {
    arguments = argv;
    if (argc < 3) {
        errx(2, "usage: proxy PORT MODE [ARGUMENT...]");
    }
    int listener = listen_and_announce(&(int){0});
    for (uint64_t number = 1;; number++) {
        int client = accept(listener, NULL, NULL);
        if (client < 0) {
            err(2, "accept");
        }
        struct connection *connection = allocate(1, sizeof *connection);
        connection->client = client;
        connection->number = number;
        pthread_t thread;
        pthread_create(&thread, NULL, serve, connection);
        pthread_detach(thread);
    }
}
