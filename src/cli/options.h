// What the command line and the environment ask for. One table drives parsing and help.
#pragma once

#include "filter/filter.h"
#include "redis/client.h"
#include "run/options.h"

enum verb {
    VERB_FILTER,
    VERB_CONTAINS,
    VERB_EXPLAIN,
    VERB_INSERT,
    VERB_FORGET,
    VERB_CREATE,
    VERB_INFO,
    VERB_LIST,
    VERB_DROP,
    VERB_EXPORT,
    VERB_IMPORT,
    VERB_MERGE,
    VERB_CHECK,
    VERB_COUNT,
};

enum stats_form {
    STATS_TEXT,
    STATS_JSON,
    STATS_NONE,
};

#define LEAST_MEMORY (256 * MIB) // and the default

struct options {
    enum verb verb;
    struct buffer operands; // this and the next three are arrays of strings, for `run.input`
    struct buffer inputs;
    struct buffer wanted_sites;
    struct buffer skipped_sites;
    struct site_choice sites; // with the part; a command adds those lists
    struct buffer warnings;   // lines, of what was given and has no effect
    const char *copy_path;    // the file of export or import; "-" is standard output or input
    const char *const *merged_paths; // likewise for merge
    size_t merged_count;

    // One of these two is set, unless the run is temporary.
    const char *redis;
    const char *local;
    bool has_store_flag; // the store is not from the environment, nor the default
    const char *key;
    struct tls_files tls;
    int64_t timeout;
    unsigned replica_count;

    struct requested_settings requested;
    struct run_options run; // of the other commands, only the task counts: whether they write

    enum stats_form stats;
    const char *stats_path;
    bool must_exist;
    bool is_quiet;
    bool is_confirmed;
    bool repairs;
    bool wants_help;
    bool wants_version;
};

struct verb_spec {
    const char *name;
    const char *operands;
    const char *help;
    enum task task;
    enum destination destination;
};

enum option_trait {
    OPTION_REDIS_ONLY = 1 << 0,    // other stores ignore it
    OPTION_ADDS_UP = 1 << 1,       // a second one does not replace the first
    OPTION_TAKES_THE_REST = 1 << 2 // its value is a command, and all that follows is for that
};

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): in the order that the table reads
struct option_spec {
    const char *name;
    char letter;       // or 0
    const char *value; // its name in the help; NULL for a switch, "[=...]" if it is optional
    const char *help;
    unsigned verbs;      // a bit for each that accepts it
    unsigned traits;     // of enum option_trait
    unsigned ignored_by; // a bit for each verb that accepts it, and has no use for it
    const char *needs;   // another option that must be given, or NULL
    const char *heading; // in the help, of the group that starts here
    size_t field;        // where in the options it is stored; 0 if it only has to be given
    // Reads the value into that field, which without this is a string, or for a switch a bool. Its
    // message leaves out the option's name.
    bool (*take)(void *field, const char *value, struct error *error);
    enum key_source source; // for an option that says which value of a record is compared
};

#define MAX_OPTION_SPECS 64

extern const struct verb_spec verb_specs[VERB_COUNT];
extern const struct option_spec option_specs[];
extern const size_t option_spec_count;

static inline bool option_needs_value(const struct option_spec *spec) {
    return spec->value && spec->value[0] != '[';
}

static inline bool is_stream_verb(enum verb verb) {
    return verb <= VERB_FORGET;
}

// Takes the arguments of main(), which the options then point into. Free them after a failure too.
bool options_parse(int count, char **words, struct options *options, struct error *error);
void options_free(struct options *options);

// NULL if it is unset or empty.
const char *environment_value(const char *name);

// The help, or else the version.
void help_print(const struct options *options);
