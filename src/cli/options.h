// What the command line and the environment ask for. One table drives parsing and help.
#pragma once

#include "filter/requested.h"
#include "input/reader.h"
#include "redis/tls.h"

enum verb {
    VERB_FILTER,
    VERB_CONTAINS,
    VERB_INSERT,
    VERB_FORGET,
    VERB_CREATE,
    VERB_INFO,
    VERB_LIST,
    VERB_DROP,
    VERB_EXPORT,
    VERB_IMPORT,
    VERB_COUNT,
};

enum stats_form {
    STATS_UNSET,
    STATS_TEXT,
    STATS_JSON,
    STATS_NONE,
};

struct options {
    enum verb verb;
    struct buffer operands; // of const char *, as are the inputs
    struct buffer inputs;

    const char *redis;
    const char *local;
    bool has_store_flag; // the store is not from the environment, nor the default
    const char *key;
    struct tls_files tls;
    int64_t timeout;
    unsigned replica_count;
    const char *redis_only_option; // the last one given, which --local would ignore

    struct requested_settings requested;
    struct reader_options input;
    enum stats_form stats;
    bool must_exist;
    bool is_dry_run;
    bool is_inverted;
    bool is_quiet;
    bool is_confirmed;
    bool wants_help;
    bool wants_version;
};

struct verb_spec {
    const char *name;
    const char *operands;
    const char *help;
};

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): in the order that the table reads
struct option_spec {
    const char *name;
    char letter;       // or 0
    const char *value; // its name in the help; NULL for a switch, "[=...]" if it is optional
    const char *help;
    unsigned verbs; // a bit for each that takes it
    bool is_redis_only;
    // Takes the value; its message leaves out the option's name. NULL to store it as it is.
    bool (*take)(struct options *options, const char *value, struct error *error);
    size_t field; // where it is stored: a string, or for a switch a bool
};

extern const struct verb_spec verb_specs[VERB_COUNT];
extern const struct option_spec option_specs[];
extern const size_t option_spec_count;

static inline size_t word_count(const struct buffer *words) {
    return words->size / sizeof(const char *);
}

static inline const char *const *words_in(const struct buffer *words) {
    return (const char *const *)words->data;
}

static inline bool is_stream_verb(enum verb verb) {
    return verb <= VERB_FORGET;
}
