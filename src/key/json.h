// One value of a JSON record. A single pass checks the whole record against RFC 8259 and builds
// no tree, so a record of any size takes no memory. NaN and Infinity pass, since Python writes
// them.
#pragma once

#include "base/error.h"
#include "base/span.h"

#define JSON_MAX_DEPTH 256

// Turns what a user typed into dotted steps: ".links[0].url" is "links.0.url". The caller frees
// the result, which is NULL if a step is empty.
char *json_path_parse(const char *selector);

// Finds a string, decoded, or a number or boolean as it is written. A name that holds dots matches
// as many steps; of several matches the last wins. The value is a part of the record, or text at
// `scratch`, which must be as large as the record.
bool json_find(struct span record, const char *path, char *scratch, struct span *value,
               struct error *error);
