// A filter as a whole: finding it in a store, holding its settings against those that a run asks
// for, and making, counting and copying it.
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
    const char *drop_command; // for advice; NULL if the user did not name the filter as the store
    struct settings settings; // of a missing filter, those that a new one would get
    bool exists;
    bool is_bare;         // a bitmap of the Python script that bfdedup has never written to
    bool is_asked_little; // as in struct engine_options
};

// A missing filter is no failure. Any access but ACCESS_READ upgrades one of an older format.
bool filter_open(struct filter *filter, const struct requested_settings *requested,
                 enum access access, struct error *error);

// Makes a filter with the settings of `filter`, in a scratch store. It gets layers only as it
// needs them, so this is quick. filter_open() does the same for a scratch store.
bool filter_create_scratch(struct filter *filter, struct error *error);

// An engine that has found the filter whole; NULL on failure. The filter must outlive it.
struct engine *filter_start_engine(const struct filter *filter, bool writes, struct error *error);

// Turns an error of damage or of a full store into a final one that says what to do. Returns false.
bool filter_explain(const struct filter *filter, struct error *error);

// Export and import, between any two stores, while the source is open and in use. The copy has all
// that was settled when the call began, and no claim. It fails if the target holds anything, and a
// copy that fails leaves nothing that looks whole.
bool filter_copy(struct filter *source, struct filter *target, struct error *error);

struct filter_stats {
    uint64_t item_count;
    uint64_t unfolded_count; // of those, the ones whose bits are not set yet
    uint64_t room;           // items that the present layers can hold
    uint64_t size;           // bytes in the store
    uint32_t most_layers;    // Bloom layers in one shard
    uint64_t claimed_count;
    uint64_t forgotten_count;
    struct totals totals;

    // Only from stats_read().
    double fill; // the share of bits that are set
    double error_rate;
    uint32_t altered_count; // of layers whose bits do not fit their count of items
};

// From the journal and the heads, as the engine last saw them.
struct filter_stats stats_count(struct engine *engine);

// The same, with a look at the real bits.
bool stats_read(const struct filter *filter, struct filter_stats *stats, struct error *error);

// The rest is for the files of this folder.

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

// Makes the parts of a new filter. Those that another process has made are left as they are.
bool create_journal(struct store *store, const struct settings *settings,
                    const struct totals *totals, struct error *error);

// `has_layers` gives each its first, so that a filter that cannot fit fails at once.
bool create_shards(struct store *store, const struct settings *settings, bool has_layers,
                   struct error *error);
