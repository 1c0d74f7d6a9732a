#include "key/json.h"

#include "base/memory.h"
#include "base/simd.h"
#include "key/text.h"

#include <stdlib.h>
#include <sys/param.h>

// The strings of JSON. Bytes that are not UTF-8 pass, as they do on a plain line.

struct json_string {
    struct span body; // between the quotes, as written
    bool has_escapes;
};

// The first quote, backslash or control character; or `end`.
static inline const char *json_skip_ordinary(const char *at, const char *end) {
    for (; end - at >= SIMD_WIDTH; at += SIMD_WIDTH) {
        simd_bytes bytes = simd_load(at);
        uint32_t stops = simd_mask((bytes == '"') | (bytes == '\\') | ((bytes & 0xe0) == 0));
        if (stops) {
            return at + __builtin_ctz(stops);
        }
    }
    while (at < end && *at != '"' && *at != '\\' && (unsigned char)*at >= ' ') {
        at++;
    }
    return at;
}

#define UNIT_ESCAPE_SIZE 6 // a backslash, a u and four digits

// What a backslash and this letter stand for, or 0.
static char short_escape(char letter) {
    static const char meanings[256] = {
        ['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
        ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t',
    };
    return meanings[(unsigned char)letter];
}

// Moves from a backslash to the end of its escape, or to the fault.
static bool skip_escape(const char **at, const char *end) {
    if (++*at == end || (**at != 'u' && !short_escape(**at))) {
        return false;
    }
    for (int digits = *(*at)++ == 'u' ? 4 : 0; digits > 0; digits--, ++*at) {
        if (*at == end || hex_value(**at) < 0) {
            return false;
        }
    }
    return true;
}

// Goes on from a backslash to the closing quote, or to the fault.
static const char *json_skip_escaped(const char *at, const char *end, bool *is_closed) {
    for (; at < end && *at == '\\'; at = json_skip_ordinary(at, end)) {
        if (!skip_escape(&at, end)) {
            return at;
        }
    }
    *is_closed = at < end && *at == '"';
    return at;
}

// Scans from just after an opening quote. On success the closing quote follows the body; on
// failure the body ends at the fault, which is `end` if the string is cut off.
static inline bool json_string_scan(const char *start, const char *end,
                                    struct json_string *string) {
    const char *at = json_skip_ordinary(start, end);
    if (__builtin_expect(at < end && *at == '"', 1)) {
        *string = (struct json_string){{start, (size_t)(at - start)}, false};
        return true;
    }
    bool is_closed = false;
    *string = (struct json_string){
        {start, (size_t)(json_skip_escaped(at, end, &is_closed) - start)}, true};
    return is_closed;
}

static uint32_t escaped_unit(const char *escape) {
    uint32_t unit = 0;
    for (int i = 2; i < UNIT_ESCAPE_SIZE; i++) {
        unit = unit << 4 | (uint32_t)hex_value(escape[i]);
    }
    return unit;
}

static uint32_t take_code_point(struct span *rest) {
    uint32_t unit = escaped_unit(rest->data);
    *rest = span_after(*rest, UNIT_ESCAPE_SIZE);
    if (is_high_surrogate(unit) && span_starts_with(*rest, "\\u") &&
        is_low_surrogate(escaped_unit(rest->data))) {
        unit = join_surrogates(unit, escaped_unit(rest->data));
        *rest = span_after(*rest, UNIT_ESCAPE_SIZE);
    }
    return unit;
}

// The body itself, or text at `scratch`, which must be as large as the body.
static struct span json_string_value(struct json_string string, char *scratch) {
    if (!string.has_escapes) {
        return string.body;
    }
    char *out = scratch;
    for (struct span rest = string.body; rest.size > 0;) {
        if (rest.data[0] != '\\') {
            *out++ = rest.data[0];
            rest = span_after(rest, 1);
        } else if (rest.data[1] != 'u') {
            *out++ = short_escape(rest.data[1]);
            rest = span_after(rest, 2);
        } else {
            out = put_utf8(out, take_code_point(&rest));
        }
    }
    return span_between(scratch, out);
}

// Each scan_ function takes where its piece starts, and returns where it ends; or it notes the
// fault and returns NULL. The position stays in a register that way.

struct scanner {
    const char *end;
    const char *fault;
    int depth;
    struct json_search *search;
};

// The steps still to take are an empty span at the wanted value, and this one off the path.
static const struct span OFF_PATH = {NULL, 0};

static struct span steps_after(struct span steps, size_t step_size) {
    return span_after(steps, step_size < steps.size ? step_size + 1 : step_size);
}

static inline struct span follow_name(struct json_search *search, struct span steps,
                                      struct json_string written) {
    if (steps.size == 0) {
        return OFF_PATH;
    }
    struct span name =
        written.has_escapes ? json_string_value(written, search->scratch) : written.body;
    if (name.size > steps.size || (name.size < steps.size && steps.data[name.size] != '.')) {
        return OFF_PATH;
    }
    size_t same = 0;
    while (same < name.size && name.data[same] == steps.data[same]) {
        same++;
    }
    if (same == name.size) {
        return steps_after(steps, name.size);
    }
    if (equal_ignoring_case(name, (struct span){steps.data, name.size})) {
        search->other_case = written.body;
    }
    return OFF_PATH;
}

static struct span follow_index(struct span steps, size_t index) {
    if (steps.size == 0) {
        return OFF_PATH;
    }
    struct span step = span_between(steps.data, span_find(steps, '.'));
    size_t wanted = 0;
    return parse_digits(step, &wanted) && wanted == index ? steps_after(steps, step.size)
                                                          : OFF_PATH;
}

static const char *fault_at(struct scanner *scanner, const char *at) {
    scanner->fault = at;
    return NULL;
}

// 0 at the end.
static inline char peek(const char *at, const char *end) {
    return (char)(at < end ? *at : 0);
}

// Moves over blanks, and returns what follows them; 0 at the end.
static inline char next_token(const char **at, const char *end) {
    for (; *at < end; ++*at) {
        char c = **at;
        if (__builtin_expect(c > ' ', 1) || !is_json_blank(c)) {
            return c;
        }
    }
    return 0;
}

static const char *scan_word(struct scanner *scanner, const char *at, const char *word) {
    for (; *word; word++, at++) {
        if (peek(at, scanner->end) != *word) {
            return fault_at(scanner, at);
        }
    }
    return at;
}

static inline const char *scan_digits(struct scanner *scanner, const char *start) {
    const char *at = start;
    while (is_digit(peek(at, scanner->end))) {
        at++;
    }
    return at > start ? at : fault_at(scanner, at);
}

static const char *scan_number(struct scanner *scanner, const char *at) {
    const char *end = scanner->end;
    at += peek(at, end) == '-';
    if (peek(at, end) == 'I') {
        return scan_word(scanner, at, "Infinity");
    }
    at = peek(at, end) == '0' ? at + 1 : scan_digits(scanner, at);
    if (at && peek(at, end) == '.') {
        at = scan_digits(scanner, at + 1);
    }
    if (at && to_lower(peek(at, end)) == 'e') {
        char sign = peek(at + 1, end);
        at = scan_digits(scanner, at + 1 + (sign == '+' || sign == '-'));
    }
    return at;
}

static inline const char *scan_string(struct scanner *scanner, const char *quote,
                                      struct json_string *string) {
    bool is_closed = json_string_scan(quote + 1, scanner->end, string);
    return is_closed ? span_end(string->body) + 1 : fault_at(scanner, span_end(string->body));
}

// NOLINTBEGIN(misc-no-recursion): JSON_MAX_DEPTH bounds it.
static const char *scan_object(struct scanner *scanner, const char *at, struct span steps);
static const char *scan_array(struct scanner *scanner, const char *at, struct span steps);

static const char *scan_other(struct scanner *scanner, const char *at, struct span steps) {
    char first = peek(at, scanner->end);
    switch (first) {
    case '{':
    case '[':
        if (++scanner->depth > JSON_MAX_DEPTH) {
            return fault_at(scanner, at);
        }
        at = (first == '{' ? scan_object : scan_array)(scanner, at + 1, steps);
        scanner->depth -= at != NULL;
        return at;
    case 't':
        return scan_word(scanner, at, "true");
    case 'f':
        return scan_word(scanner, at, "false");
    case 'n':
        return scan_word(scanner, at, "null");
    case 'N':
        return scan_word(scanner, at, "NaN");
    default:
        return scan_number(scanner, at);
    }
}

static inline __attribute__((always_inline)) const char *
scan_value(struct scanner *scanner, const char *start, struct span steps) {
    struct json_string string;
    const char *stop = next_token(&start, scanner->end) == '"'
                           ? scan_string(scanner, start, &string)
                           : scan_other(scanner, start, steps);
    if (steps.data && steps.size == 0 && stop) {
        scanner->search->found = span_between(start, stop);
    }
    return stop;
}

static const char *scan_object(struct scanner *scanner, const char *at, struct span steps) {
    const char *end = scanner->end;
    if (next_token(&at, end) == '}') {
        return at + 1;
    }
    for (; next_token(&at, end) == '"'; at++) {
        struct json_string name;
        if (!(at = scan_string(scanner, at, &name))) {
            return NULL;
        }
        if (next_token(&at, end) != ':') {
            break;
        }
        if (!(at = scan_value(scanner, at + 1, follow_name(scanner->search, steps, name)))) {
            return NULL;
        }
        char separator = next_token(&at, end);
        if (separator != ',') {
            return separator == '}' ? at + 1 : fault_at(scanner, at);
        }
    }
    return fault_at(scanner, at);
}

static const char *scan_array(struct scanner *scanner, const char *at, struct span steps) {
    if (next_token(&at, scanner->end) == ']') {
        return at + 1;
    }
    for (size_t index = 0; (at = scan_value(scanner, at, follow_index(steps, index)));
         index++, at++) {
        char separator = next_token(&at, scanner->end);
        if (separator != ',') {
            return separator == ']' ? at + 1 : fault_at(scanner, at);
        }
    }
    return NULL;
}
// NOLINTEND(misc-no-recursion)

struct json_scan json_search_value(struct span text, struct json_search *search) {
    struct scanner scanner = {.end = span_end(text), .search = search};
    const char *stop = scan_value(&scanner, text.data, search->steps);
    if (stop) {
        return (struct json_scan){JSON_VALID, (size_t)(stop - text.data)};
    }
    enum json_outcome outcome = scanner.depth > JSON_MAX_DEPTH ? JSON_TOO_DEEP
                                : scanner.fault == scanner.end ? JSON_CUT_OFF
                                                               : JSON_INVALID;
    return (struct json_scan){outcome, (size_t)(scanner.fault - text.data)};
}

struct json_scan json_scan_value(struct span text) {
    return json_search_value(text, &(struct json_search){.steps = OFF_PATH});
}

// The end of the valid scalar at `at`, or NULL. Strings and whole numbers are the usual ones.
static inline const char *skip_scalar(const char *at, const char *end) {
    if (at < end && *at == '"') {
        struct json_string string;
        return json_string_scan(at + 1, end, &string) ? span_end(string.body) + 1 : NULL;
    }
    const char *stop = at;
    while (stop < end && is_digit(*stop)) {
        stop++;
    }
    if (stop > at && stop < end && (*stop == ',' || *stop == '}') &&
        (*at != '0' || stop == at + 1)) {
        return stop;
    }
    if (at == end || *at == '{' || *at == '[' || is_json_blank(*at)) {
        return NULL;
    }
    struct json_scan scan = json_scan_value(span_between(at, end));
    return scan.outcome == JSON_VALID ? at + scan.size : NULL;
}

static bool is_name(const char *stop, const char *end) {
    while (stop < end && is_json_blank(*stop)) {
        stop++;
    }
    return stop < end && *stop == ':';
}

void json_shape_learn(struct json_shape *shape, struct span record, struct span wanted) {
    shape->scalar_count = 0;
    if (record.size > JSON_SHAPE_MAX_SIZE) {
        return;
    }
    const char *end = span_end(record);
    size_t count = 0;
    for (const char *at = record.data; at < end;) {
        const char *stop = skip_scalar(at, end);
        if (stop && !is_name(stop, end)) {
            if (count == JSON_SHAPE_MAX_SCALARS) {
                return;
            }
            shape->wanted_index = at == wanted.data ? count : shape->wanted_index;
            shape->scalars[count].start = (uint16_t)(at - record.data);
            shape->scalars[count++].end = (uint16_t)(stop - record.data);
        }
        at = stop ? stop : at + 1;
    }
    memcpy(shape->sample, record.data, record.size);
    shape->size = record.size;
    shape->scalar_count = count;
}

static inline size_t common_prefix_size(const char *a, const char *b, size_t limit) {
    size_t size = 0;
    for (; size + SIMD_WIDTH <= limit; size += SIMD_WIDTH) {
        uint32_t differences = simd_mask(simd_load(a + size) != simd_load(b + size));
        if (differences) {
            return size + (size_t)__builtin_ctz(differences);
        }
    }
    while (size < limit && a[size] == b[size]) {
        size++;
    }
    return size;
}

bool json_shape_match(const struct json_shape *shape, struct span record, struct span *wanted) {
    const char *end = span_end(record);
    const char *at = record.data;
    size_t offset = 0; // what `at` is in the sample
    for (size_t i = 0; shape->scalar_count > 0; i++) {
        size_t same = common_prefix_size(at, shape->sample + offset,
                                         MIN((size_t)(end - at), shape->size - offset));
        // The byte after a scalar must be the same too, or a number might go on.
        for (; i < shape->scalar_count && shape->scalars[i].end < offset + same; i++) {
            if (i == shape->wanted_index) {
                *wanted = span_between(at + (shape->scalars[i].start - offset),
                                       at + (shape->scalars[i].end - offset));
            }
        }
        if (i == shape->scalar_count) {
            return offset + same == shape->size && at + same == end;
        }
        if (offset + same < shape->scalars[i].start) {
            break;
        }
        const char *start = at + (shape->scalars[i].start - offset);
        if (!(at = skip_scalar(start, end))) {
            break;
        }
        if (i == shape->wanted_index) {
            *wanted = span_between(start, at);
        }
        offset = shape->scalars[i].end;
    }
    return false;
}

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
