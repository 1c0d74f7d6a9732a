#include "key/normal.h"

#include "key/lanes.h"
#include "key/normal_query.h"
#include "key/normal_quick.h"
#include "key/text.h"
#include "key/url.h"

#include <sys/param.h>

static bool is_named(struct span text, const char *name) {
    return equal_ignoring_case(text, span_of(name));
}

static char *put(char *out, struct span text) {
    return mempcpy(out, text.data, text.size);
}

// The byte that the text's leading "%XX" stands for, or -1.
static int escaped_byte(struct span text) {
    if (text.size < 3 || text.data[0] != '%' || hex_value(text.data[1]) < 0 ||
        hex_value(text.data[2]) < 0) {
        return -1;
    }
    return hex_value(text.data[1]) * 16 + hex_value(text.data[2]);
}

// Non-ASCII bytes are decoded rather than escaped, so that a form never outgrows its URL.
static bool needs_no_escape(char c) {
    return is_letter(c) || is_digit(c) || c == '-' || c == '.' || c == '_' || c == '~' ||
           (unsigned char)c >= 0x80;
}

// After a stray "%", a decoded digit could make up an escape that the URL never had.
static bool would_extend_escape(struct span written, char c) {
    const char *end = span_end(written);
    return hex_value(c) >= 0 && ((written.size >= 1 && end[-1] == '%') ||
                                 (written.size >= 2 && end[-2] == '%' && hex_value(end[-1]) >= 0));
}

static char *put_with_normal_escapes(char *start, struct span text, bool lower_case) {
    static const char digits[] = "0123456789ABCDEF";
    char *out = start;
    while (text.size > 0) {
        int byte = escaped_byte(text);
        char c = (char)(byte < 0 ? text.data[0] : byte);
        if (byte < 0 || (needs_no_escape(c) && !would_extend_escape(span_between(start, out), c))) {
            *out++ = (char)(lower_case ? to_lower(c) : c);
        } else {
            *out++ = '%';
            *out++ = digits[byte / 16];
            *out++ = digits[byte % 16];
        }
        text = span_after(text, byte < 0 ? 1 : 3);
    }
    return out;
}

static char *put_part(char *out, struct span part, uint32_t rules) {
    if (part.size > 0 && (rules & NORMAL_SYNTAX) && span_has(part, '%')) {
        return put_with_normal_escapes(out, part, false);
    }
    return put(out, part);
}

static char *put_caseless_part(char *out, struct span part, uint32_t rules) {
    if (!(rules & NORMAL_SYNTAX)) {
        return put(out, part);
    }
    if (span_has(part, '%')) {
        return put_with_normal_escapes(out, part, true);
    }
    size_t i = 0;
    for (; i + LANE_COUNT <= part.size; i += LANE_COUNT) {
        lanes bytes = lanes_load(part.data + i);
        bytes |= (lanes)((bytes >= 'A') & (bytes <= 'Z')) & ('a' - 'A');
        memcpy(out + i, &bytes, sizeof bytes);
    }
    for (; i < part.size; i++) {
        out[i] = to_lower(part.data[i]);
    }
    return out + part.size;
}

static bool merges_schemes(struct span scheme, uint32_t rules) {
    return (rules & NORMAL_SCHEME) && (is_named(scheme, "http") || is_named(scheme, "https"));
}

static char *put_scheme(char *out, struct span scheme, uint32_t rules) {
    out = put_caseless_part(out, merges_schemes(scheme, rules) ? span_of("http") : scheme, rules);
    return put(out, span_of("://"));
}

static char *put_host(char *start, struct span host, uint32_t rules) {
    char *end = put_caseless_part(start, host, rules);
    struct span rest = span_between(start, end);
    while ((rules & NORMAL_WWW) && rest.size > strlen("www.") &&
           starts_with_ignoring_case(rest, "www.")) {
        rest = span_after(rest, strlen("www."));
    }
    if (rest.data != start) {
        memmove(start, rest.data, rest.size);
    }
    return start + rest.size;
}

static bool is_default_port(struct span scheme, struct span digits, uint32_t rules) {
    static const struct {
        const char *scheme;
        const char *port;
    } defaults[] = {{"http", "80"}, {"https", "443"}, {"ws", "80"}, {"wss", "443"}, {"ftp", "21"}};

    if (merges_schemes(scheme, rules)) {
        return is_named(digits, "80") || is_named(digits, "443");
    }
    for (size_t i = 0; i < COUNT_OF(defaults); i++) {
        if (is_named(scheme, defaults[i].scheme)) {
            return is_named(digits, defaults[i].port);
        }
    }
    return false;
}

static char *put_port(char *out, const struct url *url, uint32_t rules) {
    if (url->port.size == 0 || !(rules & NORMAL_SYNTAX)) {
        return put(out, url->port);
    }
    struct span digits = span_after(url->port, 1);
    while (digits.size > 1 && digits.data[0] == '0') {
        digits = span_after(digits, 1);
    }
    if (digits.size == 0 || is_default_port(url->scheme, digits, rules)) {
        return out;
    }
    *out++ = ':';
    return put(out, digits);
}

// RFC 3986, section 5.2.4, in place, for a path that is empty or starts with "/".
static char *remove_dot_segments(char *start, const char *end) {
    char *out = start;
    for (const char *at = start; at < end;) {
        struct span segment = span_between(at, span_find(span_between(at + 1, end), '/'));
        at = span_end(segment);
        if (is_named(segment, "/..")) {
            char *parent_end = memrchr(start, '/', (size_t)(out - start));
            out = parent_end ? parent_end : start;
        } else if (!is_named(segment, "/.")) {
            memmove(out, segment.data, segment.size);
            out += segment.size;
            continue;
        }
        if (at == end) {
            *out++ = '/';
        }
    }
    return out;
}

static bool may_have_dot_segment(struct span path) {
    const char *end = span_end(path);
    for (const char *at = path.data; (at = span_find(span_between(at, end), '.')) < end; at++) {
        if (at[-1] == '/') {
            return true;
        }
    }
    return false;
}

static char *put_path(char *start, struct span path, uint32_t rules) {
    char *end = put_part(start, path, rules);
    if ((rules & NORMAL_SYNTAX) && may_have_dot_segment(span_between(start, end))) {
        end = remove_dot_segments(start, end);
    }
    while ((rules & NORMAL_SLASH) && end > start && end[-1] == '/') {
        end--;
    }
    if ((rules & NORMAL_SYNTAX) && end == start) {
        *end++ = '/';
    }
    return end;
}

static char *put_query(char *out, struct span query, struct normalizer *normalizer) {
    uint32_t rules = normalizer->rules;
    if (query.size == 0) {
        return out;
    }
    if ((rules & NORMAL_SYNTAX) && span_has(query, '%')) {
        char *copy = buffer_reserve(&normalizer->query, query.size);
        query = span_between(copy, put_with_normal_escapes(copy, query, false));
    }
    return put_normal_query(out, query, rules, &normalizer->query_scratch);
}

static char *put_fragment(char *out, struct span fragment, uint32_t rules) {
    bool is_route = span_starts_with(fragment, "#/") || span_starts_with(fragment, "#!");
    return is_route || !(rules & NORMAL_FRAGMENT) ? put_part(out, fragment, rules) : out;
}

struct span normalize(struct normalizer *normalizer, struct span text) {
    uint32_t rules = normalizer->rules;
    struct url url;
    if (is_plainly_normal(text, rules) || !url_split(text, &url)) {
        return text;
    }
    char *start = buffer_reserve(&normalizer->form, normal_size_limit(normalizer, text.size));
    char *out = put_scheme(start, url.scheme, rules);
    out = put_part(out, url.user, rules);
    out = put_host(out, url.host, rules);
    out = put_port(out, &url, rules);
    out = put_path(out, url.path, rules);
    out = put_query(out, url.query, normalizer);
    return span_between(start, put_fragment(out, url.fragment, rules));
}

size_t normal_size_limit(const struct normalizer *normalizer, size_t text_size) {
    return text_size + (normalizer->rules & NORMAL_SYNTAX ? strlen("/") : 0); // of an empty path
}

size_t normalizer_memory(size_t text_size) {
    size_t copies = 2; // the form and the query
    return (copies + QUERY_SCRATCH_PER_BYTE) * MIN(text_size, URL_MAX_SIZE);
}

void normalizer_free(struct normalizer *normalizer) {
    buffer_free(&normalizer->form);
    buffer_free(&normalizer->query);
    buffer_free(&normalizer->query_scratch);
}
