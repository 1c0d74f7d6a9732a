// Which scripts a connection has sent, and so may call by their hash.
#pragma once

#include "redis/pipeline.h"
#include "redis/tls.h"

// All zero is a new connection's.
struct script_cache {
    struct buffer entries;
    bool is_evalsha_denied;
};

// The first two words of a script's call, as wire bytes that last as long as the cache: EVAL and
// the source, or EVALSHA and the hash. Sets the command's `is_hashed`.
struct span script_cache_call(struct script_cache *cache, struct command *command);

// Learns from the reply to a command.
void script_cache_observe(struct script_cache *cache, const struct command *command);

void script_cache_free(struct script_cache *cache);

// Whether the reply says that the script did not run, and that EVAL may yet run it.
bool script_needs_source(const struct command *command);

// One connection, and the exchange of queued commands over several at once.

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

const struct endpoint *link_endpoint(const struct link *link);

// Whether PING gets a reply; a refusal will do.
bool link_answers(struct link *link);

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

// Makes a new link ready for work. Each step waits for its reply: commands sent behind a failed
// SELECT would run in database 0.

// Does nothing if the credentials are empty.
bool login_authenticate(struct link *link, const struct credentials *credentials,
                        struct error *error);

bool login_select(struct link *link, unsigned database, struct error *error);
