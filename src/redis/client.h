// Runs pipelines against whatever an address names, on all nodes at once. It follows redirects
// but never repeats a command that may have run: retrying is the caller's business.
#pragma once

#include "base/file.h"
#include "redis/pipeline.h"

struct tls_files {
    const char *authority;   // NULL for the system's trust store
    const char *certificate; // or NULL
    const char *key;         // NULL if the certificate's file holds it
    bool is_insecure;        // the server's certificate is not checked
};

// The texts must outlive the client.
struct redis_options {
    const char *url;
    const char *password;          // from the environment, or NULL
    const char *sentinel_password; // the same
    struct tls_files tls;
    unsigned replica_count; // that must acknowledge each pipeline that writes
    struct wait_policy wait_policy;
};

// Connects only when it is first used. NULL on failure.
struct redis_client *redis_open(const struct redis_options *options, struct error *error);
void redis_close(struct redis_client *client);

// Names the server in messages, without its password.
const char *redis_place(const struct redis_client *client);

uint16_t key_slot(const char *key);

// True if every command got a lasting answer, which may be an error reply. After a failure, the
// commands that are marked as answered still hold good.
bool redis_run(struct redis_client *client, struct pipeline *pipeline, struct error *error);

// Fills in the error for a reply that the caller cannot use. Returns false.
bool redis_unexpected(const struct redis_client *client, const struct command *command,
                      struct error *error);

// Adds a command of these WORDS(), which name no key, once for each master.
bool redis_queue_for_masters(struct redis_client *client, struct pipeline *pipeline,
                             const char *const *words, struct error *error);

// Whether connecting was tried, and nothing has ever listened.
bool redis_is_absent(const struct redis_client *client);
