#include "key/json_string.h"

#include "key/text.h"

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

const char *json_skip_escaped(const char *at, const char *end, bool *is_closed) {
    for (; at < end && *at == '\\'; at = json_skip_ordinary(at, end)) {
        if (!skip_escape(&at, end)) {
            return at;
        }
    }
    *is_closed = at < end && *at == '"';
    return at;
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

struct span json_string_value(struct json_string string, char *scratch) {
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
