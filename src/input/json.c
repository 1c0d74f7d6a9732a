#include "input/json.h"

#include "base/memory.h"
#include "base/simd.h"
#include "key/text.h"

// Each scan_ function takes where its piece starts, and returns where it ends; or it notes the
// fault and returns NULL. The position stays in a register that way.
struct scanner {
    const char *end;
    const char *fault;
    int depth;
    const char *last_escape;

    // For the search of a path.
    char *scratch;          // as large as the text
    struct span found;      // the value as it is written; no data if there is none
    struct span other_case; // a name that only its case kept from matching
};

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
        if (__builtin_expect(c > ' ', 1) || (c != ' ' && c != '\n' && c != '\t' && c != '\r')) {
            return c;
        }
    }
    return 0;
}

// Strings. Bytes that are not UTF-8 pass, as they do on a plain line.

// The first quote, backslash or control character; or `end`.
static inline const char *skip_ordinary(const char *at, const char *end) {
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

static const char *scan_escape(struct scanner *scanner, const char *backslash) {
    scanner->last_escape = backslash;
    char letter = peek(backslash + 1, scanner->end);
    if (letter != 'u') {
        return short_escape(letter) ? backslash + 2 : fault_at(scanner, backslash + 1);
    }
    for (int i = 2; i < UNIT_ESCAPE_SIZE; i++) {
        if (hex_value(peek(backslash + i, scanner->end)) < 0) {
            return fault_at(scanner, backslash + i);
        }
    }
    return backslash + UNIT_ESCAPE_SIZE;
}

static inline const char *scan_string(struct scanner *scanner, const char *quote) {
    const char *end = scanner->end;
    const char *at = skip_ordinary(quote + 1, end);
    while (__builtin_expect(peek(at, end) != '"', 0)) {
        at = peek(at, end) == '\\' ? scan_escape(scanner, at) : fault_at(scanner, at);
        if (!at) {
            return NULL;
        }
        at = skip_ordinary(at, end);
    }
    return at + 1;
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
        unit = 0x10000 + ((unit - 0xd800) << 10) + (escaped_unit(rest->data) - 0xdc00);
        *rest = span_after(*rest, UNIT_ESCAPE_SIZE);
    }
    return unit;
}

// What stands between the quotes of a valid string: that itself, or its meaning at `scratch`.
static struct span unescaped(struct span body, char *scratch) {
    if (!span_has(body, '\\')) {
        return body;
    }
    char *out = scratch;
    for (struct span rest = body; rest.size > 0;) {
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

// Following a path

// The steps still to take are an empty span at the wanted value, and this one off the path.
static const struct span OFF_PATH = {NULL, 0};

static struct span steps_after(struct span steps, size_t step_size) {
    return span_after(steps, step_size < steps.size ? step_size + 1 : step_size);
}

static inline struct span follow_name(struct scanner *scanner, struct span steps,
                                      struct span written) {
    if (steps.size == 0) {
        return OFF_PATH;
    }
    bool has_escape = scanner->last_escape && scanner->last_escape >= written.data;
    struct span name = has_escape ? unescaped(written, scanner->scratch) : written;
    if (name.size > steps.size || (name.size < steps.size && steps.data[name.size] != '.')) {
        return OFF_PATH;
    }
    struct span wanted = {steps.data, name.size};
    if (span_equal(name, wanted)) {
        return steps_after(steps, name.size);
    }
    if (equal_ignoring_case(name, wanted)) {
        scanner->other_case = written;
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

// Values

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

static inline const char *scan_number(struct scanner *scanner, const char *at) {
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

static inline __attribute__((always_inline)) const char *scan_scalar(struct scanner *scanner,
                                                                     const char *at) {
    char first = peek(at, scanner->end);
    return first == '"'   ? scan_string(scanner, at)
           : first == 't' ? scan_word(scanner, at, "true")
           : first == 'f' ? scan_word(scanner, at, "false")
           : first == 'n' ? scan_word(scanner, at, "null")
           : first == 'N' ? scan_word(scanner, at, "NaN")
                          : scan_number(scanner, at);
}

// NOLINTBEGIN(misc-no-recursion): JSON_MAX_DEPTH bounds it.
static const char *scan_container(struct scanner *scanner, const char *opener, struct span steps);

static inline __attribute__((always_inline)) const char *
scan_value(struct scanner *scanner, const char *start, struct span steps) {
    char first = next_token(&start, scanner->end);
    const char *stop = first == '{' || first == '[' ? scan_container(scanner, start, steps)
                                                    : scan_scalar(scanner, start);
    if (steps.data && steps.size == 0 && stop) {
        scanner->found = span_between(start, stop);
    }
    return stop;
}

// A name, a colon and a value.
static inline const char *scan_member(struct scanner *scanner, const char *quote,
                                      struct span steps) {
    if (next_token(&quote, scanner->end) != '"') {
        return fault_at(scanner, quote);
    }
    const char *at = scan_string(scanner, quote);
    if (!at) {
        return NULL;
    }
    struct span name = span_between(quote + 1, at - 1);
    if (next_token(&at, scanner->end) != ':') {
        return fault_at(scanner, at);
    }
    return scan_value(scanner, at + 1, follow_name(scanner, steps, name));
}

// The members of an object or the items of an array. It is inlined for each, for speed.
static inline __attribute__((always_inline)) const char *
scan_contents(struct scanner *scanner, const char *at, char closer, struct span steps) {
    const char *end = scanner->end;
    char token = next_token(&at, end);
    for (size_t index = 0; token != closer; index++) {
        at = closer == '}' ? scan_member(scanner, at, steps)
                           : scan_value(scanner, at, follow_index(steps, index));
        if (!at) {
            return NULL;
        }
        token = next_token(&at, end);
        if (token == ',') {
            at++;
        } else if (token != closer) {
            return fault_at(scanner, at);
        }
    }
    scanner->depth--;
    return at + 1;
}

static const char *scan_container(struct scanner *scanner, const char *opener, struct span steps) {
    if (++scanner->depth > JSON_MAX_DEPTH) {
        return fault_at(scanner, opener);
    }
    return *opener == '{' ? scan_contents(scanner, opener + 1, '}', steps)
                          : scan_contents(scanner, opener + 1, ']', steps);
}
// NOLINTEND(misc-no-recursion)

static struct json_scan scan_text(struct scanner *scanner, const char *start, struct span steps) {
    const char *stop = scan_value(scanner, start, steps);
    enum json_outcome outcome = stop                              ? JSON_VALID
                                : scanner->depth > JSON_MAX_DEPTH ? JSON_TOO_DEEP
                                : scanner->fault == scanner->end  ? JSON_CUT_OFF
                                                                  : JSON_INVALID;
    return (struct json_scan){outcome, (size_t)((stop ? stop : scanner->fault) - start)};
}

struct json_scan json_scan_value(struct span text) {
    return scan_text(&(struct scanner){.end = span_end(text)}, text.data, OFF_PATH);
}

// Shapes

// Learning a shape takes longer than a scan, and is in vain where every record has its own.
#define SCANS_PER_SHAPE 64

// Takes a valid record for the sample, unless it is too large. `wanted` is a scalar in it.
static void learn_shape(struct json_shape *shape, struct span record, struct span wanted) {
    shape->scalar_count = 0;
    if (record.size > JSON_SHAPE_MAX_SIZE) {
        return;
    }
    struct scanner scanner = {.end = span_end(record)};
    size_t count = 0;
    for (const char *at = record.data; at < scanner.end;) {
        const char *stop = scan_scalar(&scanner, at);
        const char *next = stop;
        if (stop && next_token(&next, scanner.end) != ':') { // or else it is a name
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

// If the record has this shape, gives the wanted scalar as it is written.
static bool match_shape(const struct json_shape *shape, struct span record, struct span *wanted) {
    const char *end = span_end(record);
    struct scanner scanner = {.end = end};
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
        if (!(at = scan_scalar(&scanner, start))) {
            break;
        }
        if (i == shape->wanted_index) {
            *wanted = span_between(start, at);
        }
        offset = shape->scalars[i].end;
    }
    return false;
}

// Paths and records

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
    *result = (struct json_path){.steps = path};
    return size == 0 ? selector[0] == '.'
                     : path[0] != '.' && path[size - 1] != '.' && !strstr(path, "..");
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

static bool read_value(struct span found, const struct json_path *path, char *scratch,
                       struct span *value, struct error *error) {
    assert(found.data);
    const char *name = path->steps[0] ? path->steps : ".";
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
    case 't':
    case 'f':
        *value = to_lower(found.data[0]) == 'n' ? span_of("") : found;
        return path->allows_words ||
               fail(error, "field \"%s\" is %.*s", name, (int)found.size, found.data);
    case '"':
        *value = unescaped((struct span){found.data + 1, found.size - 2}, scratch);
        return true;
    default:
        *value = found;
        return true;
    }
}

// The slow way to the wanted value. The object or array starts after `skipped` bytes.
static bool search_record(struct span record, size_t skipped, const struct json_path *path,
                          char *scratch, struct span *found, struct error *error) {
    struct scanner scanner = {.end = span_end(record), .scratch = scratch};
    struct json_scan scan = scan_text(&scanner, record.data + skipped, span_of(path->steps));
    scan.size += skipped;
    if (scan.outcome != JSON_VALID) {
        return json_explain(scan, error);
    }
    const char *rest = record.data + scan.size;
    next_token(&rest, scanner.end);
    if (rest < scanner.end) {
        return json_explain((struct json_scan){JSON_INVALID, (size_t)(rest - record.data)}, error);
    }
    *found = scanner.found;
    if (found->data) {
        return true;
    }
    struct span other = scanner.other_case;
    fail(error, "no field \"%s\"", path->steps);
    return other.data &&
           error_append(error, "; the record has \"%.*s\"", (int)other.size, other.data);
}

bool json_find(struct span record, struct json_path *path, char *scratch, struct span *value,
               struct error *error) {
    size_t skipped = span_starts_with(record, "{") ? 0 : fields_size(record);
    struct span found = {0};
    if (match_shape(&path->shape, span_after(record, skipped), &found)) {
        return read_value(found, path, scratch, value, error);
    }
    if (!search_record(record, skipped, path, scratch, &found, error) ||
        !read_value(found, path, scratch, value, error)) {
        return false;
    }
    if (path->scan_count++ % SCANS_PER_SHAPE == 0) {
        learn_shape(&path->shape, span_after(record, skipped), found);
    }
    return true;
}

size_t json_minify(char *value, size_t size) {
    struct scanner scanner = {.end = value + size};
    char *out = value;
    for (const char *at = value; next_token(&at, scanner.end);) {
        if (*at == '"') {
            size_t quoted_size = (size_t)(scan_string(&scanner, at) - at);
            out = (char *)memmove(out, at, quoted_size) + quoted_size;
            at += quoted_size;
        } else {
            *out++ = *at++;
        }
    }
    return (size_t)(out - value);
}
