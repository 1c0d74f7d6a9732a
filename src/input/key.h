// What the user has asked to compare, and whether those options make sense.
//
// The key of one value is that value in normal form. That of several is their 128-bit digests in
// order, so that it has a fixed size and no value can run into the next. Only the first value, the
// URL, is normalized, and only it must not be empty. input/records.c makes the keys.
#pragma once

#include "base/error.h"
#include "base/span.h"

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
    bool keeps_feeds_apart;     // the filter was made in format 3 or later; see feed.c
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

// The number that a selector of --column gives, from 1; or 0 if it gives a name.
size_t key_column_number(const char *selector);

// The number that a selector of --field gives, without its "-"; or 0 if it gives none.
size_t key_field_number(const char *selector);
