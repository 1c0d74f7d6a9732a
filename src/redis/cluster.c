#include "redis/cluster.h"

#include "base/memory.h"

#include <stdlib.h>

#define MAX_NODES 4096

// CRC-16/XMODEM, a byte at a time.
static uint16_t crc16(struct span bytes) {
    unsigned crc = 0;
    for (size_t i = 0; i < bytes.size; i++) {
        unsigned top = (crc >> 8 ^ (unsigned char)bytes.data[i]) & 0xff;
        top ^= top >> 4;
        crc = (crc << 8 ^ top << 12 ^ top << 5 ^ top) & 0xffff;
    }
    return (uint16_t)crc;
}

uint16_t cluster_slot(struct span key) {
    const char *open = memchr(key.data, '{', key.size);
    if (open) {
        struct span rest = span_after(key, (size_t)(open + 1 - key.data));
        const char *close = memchr(rest.data, '}', rest.size);
        if (close && close > rest.data) {
            key = (struct span){rest.data, (size_t)(close - rest.data)};
        }
    }
    return crc16(key) % SLOT_COUNT;
}

uint16_t cluster_node(struct cluster *cluster, const struct endpoint *endpoint) {
    for (size_t i = 0; i < cluster->node_count; i++) {
        const struct endpoint *known = &cluster->nodes[i].endpoint;
        if (known->port == endpoint->port && strcmp(known->host, endpoint->host) == 0) {
            return (uint16_t)i;
        }
    }
    cluster->nodes = reallocate(cluster->nodes, cluster->node_count + 1, sizeof *cluster->nodes);
    cluster->nodes[cluster->node_count] = (struct node){.endpoint = *endpoint};
    return (uint16_t)cluster->node_count++;
}

// An empty host means that of the node which spoke, and "?" an unknown one.
static bool announced_node(struct cluster *cluster, struct span host, long long port, uint16_t from,
                           uint16_t *node) {
    const struct endpoint *speaker = &cluster->nodes[from].endpoint;
    if (host.size == 0) {
        host = span_of(speaker->port ? speaker->host : "127.0.0.1");
    } else if (host.size > 2 && host.data[0] == '[') {
        host = (struct span){host.data + 1, host.size - 2};
    }
    struct endpoint endpoint;
    if (span_equal(host, span_of("?")) || cluster->node_count == MAX_NODES ||
        !endpoint_set(&endpoint, host.data, host.size, port)) {
        return false;
    }
    *node = cluster_node(cluster, &endpoint);
    return true;
}

static bool listed_node(struct cluster *cluster, const redisReply *entry, uint16_t from,
                        uint16_t *node) {
    if (!reply_is_array(entry, 2) || !reply_is(entry->element[1], REDIS_REPLY_INTEGER)) {
        return false;
    }
    const redisReply *host = entry->element[0];
    return announced_node(cluster,
                          reply_is(host, REDIS_REPLY_STRING) ? reply_span(host) : span_of(""),
                          entry->element[1]->integer, from, node);
}

static bool is_slot(const redisReply *reply) {
    return reply_is(reply, REDIS_REPLY_INTEGER) && reply->integer >= 0 &&
           reply->integer < SLOT_COUNT;
}

bool cluster_learn_slots(struct cluster *cluster, const redisReply *reply, uint16_t from) {
    if (!reply_is_array(reply, 0)) {
        return false;
    }
    for (size_t i = 0; i < reply->elements; i++) {
        const redisReply *range = reply->element[i];
        if (!reply_is_array(range, 3) || !is_slot(range->element[0]) ||
            !is_slot(range->element[1])) {
            return false;
        }
        uint16_t node;
        if (listed_node(cluster, range->element[2], from, &node)) {
            for (long long slot = range->element[0]->integer; slot <= range->element[1]->integer;) {
                cluster->slot_owners[slot++] = node;
            }
        }
        for (size_t replica = 3; replica < range->elements; replica++) {
            listed_node(cluster, range->element[replica], from, &node);
        }
    }
    return true;
}

bool cluster_learn_redirect(struct cluster *cluster, const redisReply *reply, uint16_t from,
                            struct redirect *redirect) {
    char *end;
    long slot = strtol(reply->str + strcspn(reply->str, " "), &end, 10);
    if (*end != ' ' || slot < 0 || slot >= SLOT_COUNT) {
        return false;
    }
    const char *host = end + 1;
    const char *colon = memrchr(host, ':', strcspn(host, " "));
    if (!colon || !announced_node(cluster, (struct span){host, (size_t)(colon - host)},
                                  strtoll(colon + 1, NULL, 10), from, &redirect->node)) {
        return false;
    }
    redirect->is_temporary = reply_is_error(reply, "ASK");
    if (!redirect->is_temporary) {
        cluster->slot_owners[slot] = redirect->node;
    }
    return true;
}

void cluster_disconnect(struct cluster *cluster) {
    for (size_t i = 0; i < cluster->node_count; i++) {
        link_close(cluster->nodes[i].link);
        cluster->nodes[i].link = NULL;
    }
}

void cluster_free(struct cluster *cluster) {
    cluster_disconnect(cluster);
    free(cluster->nodes);
}
