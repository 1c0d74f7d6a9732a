#include "key/json.h"

#include "base/memory.h"
#include "key/json_string.h"
#include "key/text.h"

#include <stdlib.h>

// Learning a shape takes longer than a scan, and is in vain where every record has its own.
#define SCANS_PER_SHAPE 64

// The size of a leading "[12]", or 0.
static size_t index_size(const char *text) {
    size_t digits = text[0] == '[' ? strspn(text + 1, "0123456789") : 0;
    return digits > 0 && text[digits + 1] == ']' ? digits + 2 : 0;
}

bool json_path_parse(const char *selector, struct json_path *result) {
    char *path = allocate(strlen(selector) + 1, 1);
    size_t size = 0;
    for (const char *at = selector + (selector[0] == '.'); *at;) {
        size_t index = index_size(at);
        if (index == 0) {
            path[size++] = *at++;
            continue;
        }
        if (size > 0 && path[size - 1] != '.') {
            path[size++] = '.';
        }
        memcpy(path + size, at + 1, index - 2);
        size += index - 2;
        at += index;
    }
    *result = (struct json_path){.steps = path, .size = size};
    return size > 0 && path[0] != '.' && path[size - 1] != '.' && !strstr(path, "..");
}

void json_path_free(struct json_path *path) {
    free(path->steps);
}

bool json_path_starts_with_index(const char *selector) {
    struct json_path path;
    json_path_parse(selector, &path);
    size_t index = 0;
    bool is_index = parse_digits((struct span){path.steps, strcspn(path.steps, ".")}, &index);
    json_path_free(&path);
    return is_index;
}

bool json_explain(struct json_scan scan, struct error *error) {
    switch (scan.outcome) {
    case JSON_TOO_DEEP:
        return fail(error, "JSON is nested deeper than %d levels", JSON_MAX_DEPTH);
    case JSON_CUT_OFF:
        return fail(error, "JSON record is cut off");
    default:
        return fail(error, "not valid JSON at byte %zu", scan.size + 1);
    }
}

// The size of the fields before the object of a CDXJ line, or 0. A piece of a broken record may
// have an object in it too, but that follows a name, a bracket or a comma.
static size_t fields_size(struct span record) {
    struct span text = trim(record);
    if (text.size == 0 || strchr("{[\"", text.data[0])) {
        return 0;
    }
    for (size_t i = 1; i < text.size; i++) {
        if (text.data[i] == '{' && is_blank(text.data[i - 1])) {
            struct span fields = trim((struct span){text.data, i});
            char last = span_end(fields)[-1];
            bool is_piece = span_has(fields, '"') && (last == ':' || last == '[' || last == ',');
            return is_piece ? 0 : (size_t)(text.data + i - record.data);
        }
    }
    return 0;
}

static bool fail_missing(const struct json_search *search, struct error *error) {
    fail(error, "no field \"%s\"", search->steps.data);
    if (search->other_case.data) {
        error_append(error, "; the record has \"%.*s\"", (int)search->other_case.size,
                     search->other_case.data);
    }
    return false;
}

static bool read_value(struct span found, const struct json_path *path, char *scratch,
                       struct span *value, struct error *error) {
    const char *name = path->steps;
    switch (found.data[0]) {
    case '{':
        return fail(error, "field \"%s\" is an object; name one of its fields", name);
    case '[':
        if (parse_digits(span_of(name), &(size_t){0})) {
            return fail(error,
                        "field \"%s\" is an array; if each such array is a record, put one on a "
                        "line, as jq -c '.[]' does",
                        name);
        }
        return fail(error, "field \"%s\" is an array; its first item is \"%s.0\"", name, name);
    case 'n':
    case 'N':
        *value = span_of("");
        return path->allows_null ||
               fail(error, "field \"%s\" is %.*s", name, (int)found.size, found.data);
    case '"': {
        struct span body = {found.data + 1, found.size - 2};
        *value = span_has(body, '\\') ? json_string_value((struct json_string){body, true}, scratch)
                                      : body;
        return true;
    }
    default:
        *value = found;
        return true;
    }
}

// The object or array starts after `skipped` bytes.
static bool search_record(struct span record, size_t skipped, struct json_search *search,
                          struct error *error) {
    struct json_scan scan = json_search_value(span_after(record, skipped), search);
    scan.size += skipped;
    for (; scan.outcome == JSON_VALID && scan.size < record.size; scan.size++) {
        if (!is_json_blank(record.data[scan.size])) {
            return json_explain((struct json_scan){JSON_INVALID, scan.size}, error);
        }
    }
    if (scan.outcome != JSON_VALID) {
        return json_explain(scan, error);
    }
    return search->found.data || fail_missing(search, error);
}

bool json_find(struct span record, struct json_path *path, char *scratch, struct span *value,
               struct error *error) {
    size_t skipped = span_starts_with(record, "{") ? 0 : fields_size(record);
    struct span found = {0};
    if (json_shape_match(&path->shape, span_after(record, skipped), &found)) {
        return read_value(found, path, scratch, value, error);
    }
    struct json_search search = {.steps = {path->steps, path->size}, .scratch = scratch};
    if (!search_record(record, skipped, &search, error) ||
        !read_value(search.found, path, scratch, value, error)) {
        return false;
    }
    if (path->scan_count++ % SCANS_PER_SHAPE == 0) {
        json_shape_learn(&path->shape, span_after(record, skipped), search.found);
    }
    return true;
}

size_t json_minify(char *value, size_t size) {
    char *out = value;
    for (const char *at = value, *end = value + size; at < end;) {
        struct json_string string;
        if (*at == '"' && json_string_scan(at + 1, end, &string)) {
            size_t quoted_size = string.body.size + 2;
            out = (char *)memmove(out, at, quoted_size) + quoted_size;
            at += quoted_size;
        } else {
            *out = *at++;
            out += !is_json_blank(*out);
        }
    }
    return (size_t)(out - value);
}
