// A filter as a whole: finding it in a store, holding its settings against those that a run asks
// for, making it, and starting an engine on it.
#pragma once

#include "engine/engine.h"

#define DEFAULT_CAPACITY 1000000
#define DEFAULT_ERROR_RATE 1e-6
#define SIMPLEHASH_DEFAULT_BITS 25
#define SIMPLEHASH_DEFAULT_SEEDS ((struct seeds){7, {5, 7, 11, 13, 31, 37, 61}})

// A field of the settings counts only if it is not 0, or is marked as given.
struct requested_settings {
    struct settings settings;
    bool has_scheme;
    bool has_window;
    bool has_normal_form;
};

enum access {
    ACCESS_READ,
    ACCESS_WRITE, // to one that exists
    ACCESS_WRITE_OR_CREATE,
    ACCESS_CREATE, // one that does not
};

// Set the first two, and leave the rest zero. The caller closes the store, with store_close().
struct filter {
    struct store *store;
    const char *naming; // the options that name it, for advice; NULL if it is not the user's store
    struct settings settings; // of a missing filter, those that a new one would get
    bool exists;
    bool is_bare; // a bitmap of the Python script that bfdedup has never written to
};

// A missing filter is no failure.
bool filter_open(struct filter *filter, const struct requested_settings *requested,
                 enum access access, struct error *error);

// Makes one with the settings that `filter` has, and sets `exists`, unless another has its place.
bool filter_create(struct filter *filter, struct error *error);

// NULL on failure. The filter must outlive it. One that writes first upgrades an older format.
struct engine *filter_start_engine(struct filter *filter, bool writes, struct error *error);

// Turns an error of damage or of a full store into a final one that says what to do. Returns false.
bool filter_explain(const struct filter *filter, struct error *error);

// The rest is for the files of this folder.

#define BITMAP_PIECE_SIZE (8 * MIB) // that is read at once

// The settings of a new filter, with the defaults filled in.
bool requested_for_new_filter(const struct requested_settings *requested, struct settings *settings,
                              struct error *error);

// Reserves the name for a filter with the settings of `filter`, unless it is taken. Fails if the
// store says that it has no room for `size` bytes.
bool filter_begin(struct filter *filter, uint64_t size, bool *is_ours, struct error *error);

// Makes the filter that was begun a ready one, and sets `exists`, unless another has its place.
bool filter_publish(struct filter *filter, struct error *error);

// For a place that was to get a new filter. `state` is that of the filter that is there.
bool filter_fail_taken(const struct filter *filter, enum filter_state state, struct error *error);

// Format 1 had none, and its upgrade may not have made one yet.
static inline bool filter_may_lack_journal(const struct filter *filter) {
    return filter->settings.format == 1 || filter->settings.state == FILTER_UPGRADING;
}
