// Each scan_ function takes where its piece starts, and returns where it ends; or it notes the
// fault and returns NULL. The position stays in a register that way.
#include "key/json_scan.h"

#include "key/json_string.h"
#include "key/text.h"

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
