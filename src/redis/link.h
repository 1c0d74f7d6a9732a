// One connection, and the exchange of queued commands over several at once.
#pragma once

#include "redis/decoder.h"
#include "redis/scripts.h"
#include "redis/tls.h"

struct link_options {
    SSL_CTX *tls; // or NULL
    const char *given_host;
    struct wait_policy wait_policy;
};

struct link;

struct link *link_open(const struct endpoint *endpoint, const struct link_options *options,
                       struct error *error);
void link_close(struct link *link);

const struct endpoint *link_endpoint(const struct link *link);

// False for NULL, and for a link that has failed: that is good only for closing. One that has been
// quiet is tested with PING, since servers and firewalls close those. Sending the next write
// instead would leave it unknown whether that ran.
bool link_is_usable(struct link *link);

// Until the exchange, commands may be added to the pipeline, and nothing else may change.
void link_queue(struct link *link, const struct pipeline *pipeline, size_t index);

// Sends what is queued and reads the replies. If one link fails, the others still finish.
bool links_exchange(struct link *const *links, size_t count, struct error *error);

// Exchanges a whole pipeline over one link.
bool link_run(struct link *link, const struct pipeline *pipeline, struct error *error);
