// What the user has asked to compare.
#pragma once

#include "base/error.h"
#include "base/span.h"

#include <stdint.h>

#define KEY_MAX_VALUES 16

enum key_source {
    KEY_WHOLE_RECORD,
    KEY_JSON,
    KEY_COLUMN,
    KEY_FIELD,
    KEY_SITEMAP,
};

struct key_options {
    enum key_source source;
    // The arguments of --json, --column, --field or --sitemap, in order, and then NULL.
    const char *selectors[KEY_MAX_VALUES + 1];
    char delimiter;             // -d, or 0
    uint32_t normal_form;       // bits of enum normal_rule
    const char *ignored_params; // as in struct normalizer
};

// Takes one --json, --column, --field or --sitemap. Only for the last may the selector be NULL.
bool key_options_add(struct key_options *options, enum key_source source, const char *selector,
                     struct error *error);

// Whether the selectors and the delimiter make sense for the source.
bool key_options_check(const struct key_options *options, struct error *error);

size_t key_selector_count(const struct key_options *options);

enum sitemap_choice {
    SITEMAP_LASTMOD = 1,
    SITEMAP_ID = 2,
    SITEMAP_ENCLOSURE = 4,
    SITEMAP_UNKNOWN = 8,
};

// The bits of all that --sitemap lists.
unsigned key_sitemap_choices(const struct key_options *options);

// Whether URLs are compared in a normal form, rather than as they are.
bool key_is_normalized(const struct key_options *options);

// The number that a selector of --column gives, from 1; or 0 if it gives a name.
size_t key_column_number(const char *selector);

// From a record to the text that is compared.

struct key_maker;

// The options must have passed their check. Values are trimmed as lines are, unless `raw`.
struct key_maker *key_maker_new(const struct key_options *options, bool raw);
void key_maker_free(struct key_maker *maker);

// Where each --column is in the rows that follow. The indexes count from 0.
void key_maker_set_columns(struct key_maker *maker, const size_t *indexes, char delimiter);

// Ends the life of all earlier keys, and makes room for that of at least one record. No record may
// be larger than `record_size` until the next restart.
void key_maker_restart(struct key_maker *maker, size_t record_size);

// The most memory that it takes after such a restart.
size_t key_maker_memory(const struct key_maker *maker, size_t record_size);

// Whether another key can be made before the next restart.
bool key_maker_has_room(const struct key_maker *maker);

// The key of one value is that value in normal form, and may be a part of the record. That of
// several is their 128-bit digests in order, so that it has a fixed size and no value can run into
// the next. Only the first is normalized, and only it must not be empty. With KEY_WHOLE_RECORD the
// value is the record as it is given, so the caller trims it. A failure gives only the cause.
bool key_make(struct key_maker *maker, struct span record, struct span *key, struct error *error);

// The key of a feed's entry: its id as it is, or else its link in normal form; and its date, unless
// that is empty. `url` is only for key_maker_url().
struct span key_make_of_entry(struct key_maker *maker, struct span url, struct span link,
                              struct span id, struct span date);

// Whether it has normalized URLs in vain: none had a scheme, and the rule bare is not in force.
bool key_maker_lacks_bare_rule(const struct key_maker *maker);

// The first value of the key that was made last: unescaped, but not normalized. It lives as long.
struct span key_maker_url(const struct key_maker *maker);
struct span key_maker_normal_form(const struct key_maker *maker); // the same, as it is compared
