// One connection to a server, plain or TLS, and the exchange of commands over several at once.
#pragma once

#include "redis/pipeline.h"
#include "redis/tls.h"

// How far the best attempt so far has come. It decides what a failure means.
enum contact {
    CONTACT_NONE,
    CONTACT_SOCKET, // something listens
    CONTACT_LINK,   // and passed the TLS handshake, if there is one
    CONTACT_REDIS,  // and answered as Redis does
};

// What all links of a client share.
struct dialer {
    struct tls_context *tls; // or NULL
    struct wait_policy wait_policy;
    enum contact contact;
};

struct link;

// Connects, and raises the dialer's `contact`. NULL on failure.
struct link *link_open(const struct endpoint *endpoint, struct dialer *dialer, struct error *error);
void link_close(struct link *link);

// HOST:PORT, or the path, for messages.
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
