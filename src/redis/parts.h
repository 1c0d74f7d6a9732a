// What the files of the Redis client share. From the bottom up, they are: the address, TLS, links
// to single servers, and the topology, which knows the link for each key.
#pragma once

#include "redis/client.h"

#include <openssl/types.h>

#define MAX_SENTINELS 16
#define SLOT_COUNT 16384

struct endpoint {
    char host[256]; // or the path of a Unix socket
    uint16_t port;  // 0 for a Unix socket
    char name[272]; // HOST:PORT, or the path, for messages
};

struct credentials {
    const char *user;     // or NULL
    const char *password; // or NULL
    bool is_ambient;      // from the environment, so perhaps meant for another server
};

struct redis_address {
    char *text; // a copy of the URL, cut into the pieces that the fields point to; free it
    struct endpoint endpoints[MAX_SENTINELS]; // the server, or the sentinels
    size_t endpoint_count;
    const char *master_name; // NULL without Sentinel
    unsigned database;
    struct credentials server;
    struct credentials sentinel;
    struct tls_files tls;
    bool accepts_any_name;
    bool uses_tls;
};

struct node {
    struct endpoint endpoint;
    struct link *link;   // or NULL
    uint64_t last_round; // in which the client tried it
};

// A single server is a cluster of one node.
struct cluster {
    struct node *nodes; // replicas too: they can tell of a failover
    size_t node_count;
    uint16_t slot_owners[SLOT_COUNT]; // indexes into `nodes`
};

// How far the best attempt to connect has come. It decides what a failure means.
enum contact {
    CONTACT_NONE,
    CONTACT_SOCKET, // something listens
    CONTACT_LINK,   // and passed the TLS handshake, if there is one
    CONTACT_REDIS,  // and answered as Redis does
};

struct redis_client {
    struct redis_options options;
    struct redis_address address;
    struct buffer place;
    SSL_CTX *tls; // or NULL
    enum contact contact;
    bool has_written; // so a server that says READONLY has been demoted

    struct cluster cluster;
    bool is_cluster;
    bool is_current; // false makes topology_refresh() look again
    size_t refresh_count;

    // Of the present round.
    uint64_t round;
    struct buffer links;     // of struct link *
    struct pipeline askings; // one ASKING for each command that needs it
    struct pipeline waits;   // one WAIT for each link
};

// address.c: the options go before what the URL says. Free the text after a failure too.
bool redis_address_parse(const struct redis_options *options, struct redis_address *address,
                         struct error *error);
// False if the host is too long or the port out of range.
bool endpoint_set(struct endpoint *endpoint, struct span host, long long port);

// tls.c: makes the client's context, if its address asks for TLS.
bool tls_set_up(struct redis_client *client, struct error *error);
SSL *tls_connect(const struct redis_client *client, int fd, const struct endpoint *peer,
                 struct error *error);
// The bytes moved; 0 if the socket is not ready; -1 on failure.
ssize_t tls_send(SSL *session, struct span bytes, const char *server, struct error *error);
ssize_t tls_receive(SSL *session, void *data, size_t size, const char *server, struct error *error);

// link.c: connects, and raises the client's `contact`. NULL on failure.
struct link *link_open(struct redis_client *client, const struct endpoint *endpoint,
                       struct error *error);
void link_close(struct link *link);
const char *link_name(const struct link *link);

// Sends one command of WORDS(). Its reply lasts until the next question; NULL if the link failed.
const redisReply *link_ask(struct link *link, const char *const *words, struct error *error);

// False for NULL, and for a link that has failed: that is good only for closing. One that has been
// quiet is tested with PING, since servers and firewalls close those. Sending the next write
// instead would leave it unknown whether that ran.
bool link_is_usable(struct link *link);

// Until the exchange, commands may be added to the pipeline, and nothing else may change.
void link_queue(struct link *link, const struct pipeline *pipeline, size_t index);

// Sends what is queued and reads the replies. If one link fails, the others still finish.
bool links_exchange(struct link *const *links, size_t count, struct error *error);

// topology.c: the index of the node, which is added if it is new.
uint16_t cluster_node(struct cluster *cluster, const struct endpoint *endpoint);
// Takes in the reply that node `from` gave to CLUSTER SLOTS. False if it is anything else.
bool cluster_learn_slots(struct cluster *cluster, const redisReply *reply, uint16_t from);
// Takes in the command's MOVED or ASK reply, and aims it at that node. False if it names none.
bool cluster_redirect(struct cluster *cluster, struct command *command);
void cluster_free(struct cluster *cluster);

// Finds out which node serves which slot, unless that is known. Until Redis has answered once, a
// server that is not there is a mistake rather than an outage, and the error is fatal.
bool topology_refresh(struct redis_client *client, struct error *error);
// The node's working link, logged in; NULL if it cannot be opened.
struct link *topology_link(struct redis_client *client, uint16_t index, struct error *error);
