// From a record to the text that is compared.
#pragma once

#include "base/error.h"
#include "base/span.h"

#include <stdint.h>

enum key_source {
    KEY_WHOLE_RECORD,
    KEY_JSON,
    KEY_COLUMN,
    KEY_FIELD,
};

struct key_options {
    enum key_source source;
    const char *selector;       // the argument of --json, --column or --field
    char delimiter;             // -d, or 0
    uint32_t normal_form;       // bits of enum normal_rule; 0 compares the text as it is
    const char *ignored_params; // as in struct normalizer
};

// Takes one --json, --column or --field.
bool key_options_add(struct key_options *options, enum key_source source, const char *selector,
                     struct error *error);

// Whether the selector and the delimiter make sense for the source.
bool key_options_check(const struct key_options *options, struct error *error);

// The number that --column gives, from 1; or 0 if it gives a name.
size_t key_column_number(const struct key_options *options);

struct key_maker;

// The options must have passed their check. Values are trimmed as lines are, unless `raw`.
struct key_maker *key_maker_new(const struct key_options *options, bool raw);
void key_maker_free(struct key_maker *maker);

// Where --column is in the rows that follow. The index counts from 0.
void key_maker_set_column(struct key_maker *maker, size_t index, char delimiter);

// Ends the life of all earlier keys, and makes room for those of records that take `text_size`
// bytes in all, counting one byte between each two.
void key_maker_restart(struct key_maker *maker, size_t text_size);

// The most memory that it takes after such a restart.
size_t key_maker_memory(const struct key_maker *maker, size_t text_size);

// The key is never empty, and may be a part of the record. A failure gives only the cause.
bool key_make(struct key_maker *maker, struct span record, struct span *key, struct error *error);
