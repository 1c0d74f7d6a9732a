#include "key/json.h"

#include "base/memory.h"
#include "key/json_string.h"
#include "key/text.h"

#include <stdlib.h>

struct scanner {
    const char *at; // after a failure, the fault
    const char *end;
    char *scratch;
    int depth;
    struct span found;      // the wanted value as written
    struct span other_case; // a name that only its case kept from matching
};

// The steps still to take are an empty span at the wanted value, and this one off the path.
static const struct span OFF_PATH = {NULL, 0};

// The size of a leading "[12]", or 0.
static size_t index_size(const char *text) {
    size_t digits = text[0] == '[' ? strspn(text + 1, "0123456789") : 0;
    return digits > 0 && text[digits + 1] == ']' ? digits + 2 : 0;
}

char *json_path_parse(const char *selector) {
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
    if (size == 0 || path[0] == '.' || path[size - 1] == '.' || strstr(path, "..")) {
        free(path);
        return NULL;
    }
    return path;
}

static struct span steps_after(struct span steps, size_t step_size) {
    return span_after(steps, step_size < steps.size ? step_size + 1 : step_size);
}

static struct span follow_name(struct scanner *scanner, struct span steps,
                               struct json_string written) {
    if (steps.size == 0) {
        return OFF_PATH;
    }
    struct span name = json_string_value(written, scanner->scratch);
    if (name.size > steps.size || (name.size < steps.size && steps.data[name.size] != '.')) {
        return OFF_PATH;
    }
    struct span step = {steps.data, name.size};
    if (span_equal(name, step)) {
        return steps_after(steps, step.size);
    }
    if (equal_ignoring_case(name, step)) {
        scanner->other_case = written.body;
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

// 0 at the end.
static char peek(const struct scanner *scanner) {
    return (char)(scanner->at < scanner->end ? *scanner->at : 0);
}

static bool take(struct scanner *scanner, char wanted) {
    bool present = peek(scanner) == wanted;
    scanner->at += present;
    return present;
}

static void skip_space(struct scanner *scanner) {
    for (char c; (c = peek(scanner)) == ' ' || c == '\t' || c == '\n' || c == '\r';) {
        scanner->at++;
    }
}

static bool take_token(struct scanner *scanner, char wanted) {
    skip_space(scanner);
    return take(scanner, wanted);
}

static bool scan_word(struct scanner *scanner, const char *word) {
    while (*word && take(scanner, *word)) {
        word++;
    }
    return *word == 0;
}

static bool scan_digits(struct scanner *scanner) {
    const char *start = scanner->at;
    while (is_digit(peek(scanner))) {
        scanner->at++;
    }
    return scanner->at > start;
}

static bool scan_number(struct scanner *scanner) {
    take(scanner, '-');
    if (peek(scanner) == 'I') {
        return scan_word(scanner, "Infinity");
    }
    if (!take(scanner, '0') && !scan_digits(scanner)) {
        return false;
    }
    if (take(scanner, '.') && !scan_digits(scanner)) {
        return false;
    }
    if (!take(scanner, 'e') && !take(scanner, 'E')) {
        return true;
    }
    if (!take(scanner, '+')) {
        take(scanner, '-');
    }
    return scan_digits(scanner);
}

static bool scan_string(struct scanner *scanner, struct json_string *string) {
    if (!take_token(scanner, '"')) {
        return false;
    }
    bool closed = json_string_scan(scanner->at, scanner->end, string);
    scanner->at = span_end(string->body) + closed;
    return closed;
}

static bool scan_scalar(struct scanner *scanner) {
    struct json_string string;
    switch (peek(scanner)) {
    case '"':
        return scan_string(scanner, &string);
    case 't':
        return scan_word(scanner, "true");
    case 'f':
        return scan_word(scanner, "false");
    case 'n':
        return scan_word(scanner, "null");
    case 'N':
        return scan_word(scanner, "NaN");
    default:
        return scan_number(scanner);
    }
}

// NOLINTBEGIN(misc-no-recursion): JSON_MAX_DEPTH bounds it.
static bool scan_value(struct scanner *scanner, struct span steps);

static bool scan_member(struct scanner *scanner, struct span steps) {
    struct json_string name;
    return scan_string(scanner, &name) && take_token(scanner, ':') &&
           scan_value(scanner, follow_name(scanner, steps, name));
}

static bool scan_container(struct scanner *scanner, struct span steps) {
    char closer = *scanner->at++ == '{' ? '}' : ']';
    if (++scanner->depth > JSON_MAX_DEPTH) {
        return false;
    }
    for (size_t index = 0; !take_token(scanner, closer); index++) {
        if (index > 0 && !take(scanner, ',')) {
            return false;
        }
        if (closer == '}' ? !scan_member(scanner, steps)
                          : !scan_value(scanner, follow_index(steps, index))) {
            return false;
        }
    }
    scanner->depth--;
    return true;
}

static bool scan_value(struct scanner *scanner, struct span steps) {
    skip_space(scanner);
    const char *start = scanner->at;
    bool nests = peek(scanner) == '{' || peek(scanner) == '[';
    bool valid = nests ? scan_container(scanner, steps) : scan_scalar(scanner);
    if (steps.data && steps.size == 0) {
        scanner->found = span_between(start, scanner->at);
    }
    return valid;
}
// NOLINTEND(misc-no-recursion)

static bool fail_syntax(const struct scanner *scanner, struct span record, struct error *error) {
    if (scanner->depth > JSON_MAX_DEPTH) {
        return fail(error, "JSON is nested deeper than %d levels", JSON_MAX_DEPTH);
    }
    if (scanner->at < scanner->end) {
        return fail(error, "not valid JSON at byte %zu", (size_t)(scanner->at - record.data) + 1);
    }
    if (span_equal(record, span_of("{")) || span_equal(record, span_of("["))) {
        return fail(error, "JSON is spread over several lines; jq -c puts each record on one");
    }
    return fail(error, "JSON record is cut off");
}

static bool fail_missing(const struct scanner *scanner, struct span record, const char *path,
                         struct error *error) {
    fail(error, "no field \"%s\"", path);
    if (scanner->other_case.data) {
        error_append(error, "; the record has \"%.*s\"", (int)scanner->other_case.size,
                     scanner->other_case.data);
    } else if (span_starts_with(record, "[") && !is_digit(path[0])) {
        error_append(error, "; the record is an array, which jq -c '.[]' splits into records");
    }
    return false;
}

static bool read_value(const struct scanner *scanner, const char *path, struct span *value,
                       struct error *error) {
    struct span found = scanner->found;
    switch (found.data[0]) {
    case '{':
        return fail(error, "field \"%s\" is an object; name one of its fields", path);
    case '[':
        return fail(error, "field \"%s\" is an array; its first item is \"%s.0\"", path, path);
    case 'n':
    case 'N':
        return fail(error, "field \"%s\" is %.*s", path, (int)found.size, found.data);
    case '"': {
        struct span body = {found.data + 1, found.size - 2};
        struct json_string string = {body, span_has(body, '\\')};
        *value = json_string_value(string, scanner->scratch);
        return true;
    }
    default:
        *value = found;
        return true;
    }
}

bool json_find(struct span record, const char *path, char *scratch, struct span *value,
               struct error *error) {
    struct scanner scanner = {.at = record.data, .end = span_end(record), .scratch = scratch};
    if (!scan_value(&scanner, span_of(path))) {
        return fail_syntax(&scanner, record, error);
    }
    skip_space(&scanner);
    if (scanner.at < scanner.end) {
        return fail_syntax(&scanner, record, error);
    }
    if (!scanner.found.data) {
        return fail_missing(&scanner, record, path, error);
    }
    return read_value(&scanner, path, value, error);
}
