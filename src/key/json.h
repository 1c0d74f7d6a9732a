// One value of a JSON record, by its path.
#pragma once

#include "base/error.h"
#include "key/json_scan.h"
#include "key/json_shape.h"

struct json_path {
    char *steps; // with dots between them: ".links[0].url" is "links.0.url"
    size_t size;
    bool allows_null; // as an empty value

    struct json_shape shape; // of a recent record
    size_t scan_count;       // of the records that did not have it
};

// Reads what a user typed, and fails if a step is empty. The path must be freed in any case.
bool json_path_parse(const char *selector, struct json_path *path);
void json_path_free(struct json_path *path);

bool json_path_starts_with_index(const char *selector);

// Finds a string, decoded, or a number or boolean as it is written. The whole record must be valid,
// but for fields before an object, as in CDXJ. The value is a part of the record, or text at
// `scratch`, which must be as large as the record.
bool json_find(struct span record, struct json_path *path, char *scratch, struct span *value,
               struct error *error);

// Gives the cause of a scan that found no valid value, and returns false.
bool json_explain(struct json_scan scan, struct error *error);

// Removes the blanks between the tokens of a valid value, and returns its new size.
size_t json_minify(char *value, size_t size);
