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

// Whether URLs are compared in a normal form, rather than as they are.
bool key_is_normalized(const struct key_options *options);

// The number that a selector of --column gives, from 1; or 0 if it gives a name.
size_t key_column_number(const char *selector);
