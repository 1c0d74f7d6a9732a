#include "key/normal.h"

#include "key/lanes.h"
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
    for (size_t i = 0; i < part.size; i++) {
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

static char *put_path(char *start, struct span path, uint32_t rules) {
    char *end = put_part(start, path, rules);
    if (rules & NORMAL_SYNTAX) {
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

static char *put_query(char *start, struct span query, struct normalizer *normalizer) {
    uint32_t rules = normalizer->rules;
    char *end = put_part(start, query, rules);
    if (query.size == 0 || !(rules & (NORMAL_QUERY | NORMAL_TRACKING))) {
        return end;
    }
    return start + normalize_query(start, (size_t)(end - start), rules, &normalizer->query);
}

static char *put_fragment(char *out, struct span fragment, uint32_t rules) {
    bool is_route = span_starts_with(fragment, "#/") || span_starts_with(fragment, "#!");
    return is_route || !(rules & NORMAL_FRAGMENT) ? put_part(out, fragment, rules) : out;
}

// Whether a path follows, with no capital letter, user or port before it.
static bool has_plain_host(struct span text, size_t host_offset) {
    for (size_t at = host_offset; at < text.size; at += LANE_COUNT) {
        size_t loaded_at = MIN(at, text.size - LANE_COUNT);
        lanes bytes = lanes_load(text.data + loaded_at);
        lane_flags stops = (bytes == '/') | ((bytes >= ':') & (bytes <= 'Z'));
        uint32_t mask = lanes_mask(stops) >> (at - loaded_at);
        if (mask) {
            return text.data[at + (size_t)__builtin_ctz(mask)] == '/';
        }
    }
    return false;
}

static lane_flags find_rule_triggers(const char *at) {
    lanes bytes = lanes_load(at);
    lane_flags dot_segments = (bytes == '.') & (lanes_load(at - 1) == '/');
    return (bytes == '%') | (bytes == '?') | (bytes == '#') | dot_segments;
}

// A quick test that most URLs pass. A text that fails it may still be normal.
static bool is_plainly_normal(struct span text, uint32_t rules) {
    bool secure = span_starts_with(text, "https://") && !(rules & NORMAL_SCHEME);
    if (text.size <= LANE_COUNT || !(secure || span_starts_with(text, "http://"))) {
        return false;
    }
    size_t host_offset = strlen("http://") + secure;
    if (((rules & NORMAL_WWW) && span_starts_with(span_after(text, host_offset), "www.")) ||
        ((rules & NORMAL_SLASH) && span_end(text)[-1] == '/')) {
        return false;
    }
    lane_flags triggers = find_rule_triggers(span_end(text) - LANE_COUNT);
    for (size_t at = host_offset; at + LANE_COUNT < text.size; at += LANE_COUNT) {
        triggers |= find_rule_triggers(text.data + at);
    }
    return lanes_mask(triggers) == 0 && has_plain_host(text, host_offset);
}

struct span normalize(struct normalizer *normalizer, struct span text) {
    uint32_t rules = normalizer->rules;
    struct url url;
    if (is_plainly_normal(text, rules) || !url_split(text, &url)) {
        return text;
    }
    char *start = buffer_reserve(&normalizer->form, text.size + NORMAL_MAX_GROWTH);
    char *out = put_scheme(start, url.scheme, rules);
    out = put_part(out, url.user, rules);
    out = put_host(out, url.host, rules);
    out = put_port(out, &url, rules);
    out = put_path(out, url.path, rules);
    out = put_query(out, url.query, normalizer);
    return span_between(start, put_fragment(out, url.fragment, rules));
}

size_t normalizer_memory(size_t text_size) {
    // The form, a copy of the query, and four bytes of offset for every two of it, which qsort
    // copies again.
    return (1 + 1 + 2 + 2) * MIN(text_size, URL_MAX_SIZE);
}

void normalizer_free(struct normalizer *normalizer) {
    buffer_free(&normalizer->form);
    query_scratch_free(&normalizer->query);
}
