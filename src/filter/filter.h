// A filter as a whole: opening it, making it, and dropping it.
#pragma once

#include "engine/engine.h"
#include "filter/requested.h"

enum access {
    ACCESS_READ,
    ACCESS_WRITE, // to one that exists
    ACCESS_WRITE_OR_CREATE,
    ACCESS_CREATE, // one that does not
};

struct filter {
    struct store *store;
    struct retry *retry;
    const char *drop_command; // for advice; NULL if the user did not name the filter as the store
    bool exists;
    bool is_bare; // a bitmap of the Python script that bfdedup has never written to
};

// A missing filter is no failure. If it exists, the store has its settings afterwards.
bool filter_open(struct filter *filter, const struct requested_settings *requested,
                 enum access access, struct error *error);

// An engine that has found the filter whole; NULL on failure.
struct engine *filter_start_engine(const struct filter *filter, unsigned char *previewed_bits,
                                   struct error *error);

bool filter_drop(struct filter *filter, const struct requested_settings *requested,
                 struct error *error);

bool filter_find(struct filter *filter, struct finding *finding, struct error *error);
bool filter_survey(struct filter *filter, struct survey *survey, struct error *error);

// The two ends of making a filter with the store's settings. Between them its shards are filled.
// filter_begin() fails if the store says that it has no room for `size` bytes.
bool filter_begin(struct filter *filter, uint64_t size, bool *is_ours, struct error *error);
bool filter_publish(struct filter *filter, bool *is_ours, struct error *error);

// Makes a filter that has the store's settings, and no layers yet, in a place that is free.
bool filter_create_empty(struct filter *filter, struct error *error);

// For a place that was to get a new filter. `state` is that of the filter that is there.
bool filter_fail_taken(const struct filter *filter, enum filter_state state, struct error *error);

// Turns an error of damage or of a full store into a final one that says what to do. Returns false.
bool filter_explain(const struct filter *filter, struct error *error);
