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
    const char *selector; // the argument of --json, --column or --field
    char delimiter;       // -d, or 0
    uint32_t normal_form; // bits of enum normal_rule; 0 compares the text as it is
};

// Whether the selector and the delimiter make sense for the source.
bool key_options_check(const struct key_options *options, struct error *error);
