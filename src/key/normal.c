#include "key/normal.h"

#include "base/simd.h"
#include "key/host.h"
#include "key/query.h"
#include "key/text.h"
#include "key/url.h"

#include <stdint.h>
#include <sys/param.h>

// The spellings of one character: the rule "escapes", and the part of "syntax" that is about "%".
//
// Each put_ function writes no more than it reads, and returns the end of what it wrote. So the
// text may lie where it is written.

// Bytes are decoded rather than escaped, so that a form never outgrows its URL.
static bool needs_no_escape(char c, uint32_t rules) {
    if (is_letter(c) || is_digit(c) || c == '-' || c == '.' || c == '_' || c == '~') {
        return rules & NORMAL_SYNTAX;
    }
    return (unsigned char)c >= 0x80 ||
           ((rules & NORMAL_ESCAPES) && c != 0 && strchr("!\"'()*<>[]^`{|}", c));
}

// After a stray "%", a decoded digit could make up an escape that the URL never had.
static bool would_extend_escape(struct span written, char c) {
    const char *end = span_end(written);
    return hex_value(c) >= 0 && ((written.size >= 1 && end[-1] == '%') ||
                                 (written.size >= 2 && end[-2] == '%' && hex_value(end[-1]) >= 0));
}

// Decodes the escapes that the rules take for needless. It never makes a space or a separator.
static char *put_normal_escapes(char *out, struct span text, uint32_t rules, bool lower_case) {
    static const char digits[] = "0123456789ABCDEF";
    const char *start = out;
    while (text.size > 0) {
        int byte = escaped_byte(text);
        char c = (char)(byte < 0 ? text.data[0] : byte);
        if (byte < 0 ||
            (needs_no_escape(c, rules) && !would_extend_escape(span_between(start, out), c))) {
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

// The digits of a leading "#38" or "#x26"; empty if there are none.
static struct span reference_digits(struct span text, bool *is_hex) {
    *is_hex = starts_with_ignoring_case(text, "#x");
    if (!span_starts_with(text, "#")) {
        return (struct span){text.data, 0};
    }
    const char *start = text.data + 1 + *is_hex;
    const char *at = start;
    while (at < span_end(text) && (*is_hex ? hex_value(*at) >= 0 : is_digit(*at))) {
        at++;
    }
    return span_between(start, at);
}

static bool is_before_semicolon(struct span part, struct span text) {
    return span_starts_with(span_between(span_end(part), span_end(text)), ";");
}

// Whether a fragment, after this character, reads as the rest of an HTML reference like "&#39;".
static bool is_character_reference(char before, struct span fragment) {
    bool is_hex;
    struct span digits = reference_digits(fragment, &is_hex);
    return digits.size > 0 && (before == '&' || is_before_semicolon(digits, fragment));
}

// Of a leading "amp;", "#38;" or "#x26;"; or 0.
static size_t ampersand_name_size(struct span text) {
    if (span_starts_with(text, "amp;")) {
        return strlen("amp;");
    }
    bool is_hex;
    struct span digits = reference_digits(text, &is_hex);
    while (span_starts_with(digits, "0")) {
        digits = span_after(digits, 1);
    }
    bool is_ampersand =
        span_equal(digits, span_of(is_hex ? "26" : "38")) && is_before_semicolon(digits, text);
    return is_ampersand ? (size_t)(span_end(digits) + 1 - text.data) : 0;
}

// Turns "&amp;", "&#38;" and "&#x26;" into "&", also where they were escaped more than once.
static char *put_plain_ampersands(char *out, struct span text) {
    while (text.size > 0) {
        char c = *out++ = text.data[0];
        text = span_after(text, 1);
        for (size_t size; c == '&' && (size = ampersand_name_size(text)) > 0;) {
            text = span_after(text, size);
        }
    }
    return out;
}

// Turns "%20", and "+" in the query, into a space.
static char *put_plain_spaces(char *out, struct span tail) {
    const char *fragment = span_find(tail, '#');
    const char *query = span_find(span_between(tail.data, fragment), '?');
    while (tail.size > 0) {
        bool is_escaped = escaped_byte(tail) == ' ';
        bool is_plus = tail.data[0] == '+' && tail.data > query && tail.data < fragment;
        *out++ = (char)(is_escaped || is_plus ? ' ' : tail.data[0]);
        tail = span_after(tail, is_escaped ? 3 : 1);
    }
    return out;
}

// What comes before the path: scheme, user, host and port.

static bool is_named(struct span text, const char *name) {
    return equal_ignoring_case(text, span_of(name));
}

static char *put(char *out, struct span text) {
    return mempcpy(out, text.data, text.size);
}

static char *put_lower_case(char *out, struct span part) {
    if (span_has(part, '%')) {
        return put_normal_escapes(out, part, NORMAL_SYNTAX, true);
    }
    size_t i = 0;
    for (; i + SIMD_WIDTH <= part.size; i += SIMD_WIDTH) {
        simd_bytes bytes = simd_load(part.data + i);
        bytes |= (simd_bytes)((bytes >= 'A') & (bytes <= 'Z')) & ('a' - 'A');
        memcpy(out + i, &bytes, sizeof bytes);
    }
    for (; i < part.size; i++) {
        out[i] = to_lower(part.data[i]);
    }
    return out + part.size;
}

// A URL without a scheme may be meant for either.
static bool merges_schemes(struct span scheme, uint32_t rules) {
    return (rules & NORMAL_SCHEME) &&
           (scheme.size == 0 || is_named(scheme, "http") || is_named(scheme, "https"));
}

static char *put_scheme(char *out, struct span scheme, uint32_t rules) {
    if (scheme.size > 0 && merges_schemes(scheme, rules)) {
        return put(out, span_of("http"));
    }
    return rules & NORMAL_SYNTAX ? put_lower_case(out, scheme) : put(out, scheme);
}

static char *put_host(char *start, struct span host, uint32_t rules) {
    char *end =
        rules & (NORMAL_SYNTAX | NORMAL_HOST) ? put_lower_case(start, host) : put(start, host);
    if (rules & NORMAL_HOST) {
        end = respell_host(start, end);
    }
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
    if (merges_schemes(scheme, rules)) {
        return is_named(digits, "80") || is_named(digits, "443");
    }
    const char *port = url_default_port(scheme);
    return port && is_named(digits, port);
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

// Writes no more than those parts take, and returns the end of what it wrote.
static char *put_normal_authority(char *out, const struct url *url, uint32_t rules) {
    out = put(put_scheme(out, url->scheme, rules), url->slashes);
    if ((rules & NORMAL_REVISION_2) && !url->is_for_web) {
        return put(out, span_between(url->user.data, span_end(url->port)));
    }
    out = rules & NORMAL_SYNTAX ? put_normal_escapes(out, url->user, NORMAL_SYNTAX, false)
                                : put(out, url->user);
    return put_port(put_host(out, url->host, rules), url, rules);
}

// The path: dot segments, an empty path, and the rule "slash".

// Other schemes have their own ideas of a path: "s3://b/x/../y" is a name, and "file:///C:" a root.
static bool has_web_path(const struct url *url, uint32_t rules) {
    return (rules & NORMAL_SYNTAX) && (url->is_for_web || !(rules & NORMAL_REVISION_2));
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

// Browsers take a backslash for a slash, and other programs do not.
static bool has_clear_segments(struct span path, uint32_t rules) {
    return !(rules & NORMAL_REVISION_2) || !span_has(path, '\\');
}

// Writes "/" if `path`, what is left of the URL's, is empty and the rules want one.
static char *put_root_if_needed(char *out, const struct url *url, struct span path,
                                uint32_t rules) {
    if (path.size == 0 && (has_web_path(url, rules) || url_is_only_path(url))) {
        *out++ = '/';
    }
    return out;
}

// Writes no more than the path takes, or else that "/", and returns the end of what it wrote.
static char *put_normal_path(char *start, const struct url *url, uint32_t rules) {
    char *end = mempcpy(start, url->path.data, url->path.size);
    if (has_web_path(url, rules) && may_have_dot_segment(url->path) &&
        has_clear_segments(url->path, rules)) {
        end = url_remove_dot_segments(start, end);
    }
    while ((rules & NORMAL_SLASH) && end > start && end[-1] == '/') {
        end--;
    }
    return put_root_if_needed(end, url, span_between(start, end), rules);
}

// A quick test that spares most URLs the work of normalizing.

// With its "://"; or 0 for any other than these two.
static size_t plain_scheme_size(const char *text, uint32_t rules) {
    if (memcmp(text, "https://", strlen("https://")) == 0) {
        return rules & NORMAL_SCHEME ? 0 : strlen("https://");
    }
    return memcmp(text, "http://", strlen("http://")) == 0 ? strlen("http://") : 0;
}

// Whether a path follows, with no capital letter, user or port before it.
static bool has_plain_host(struct span text, size_t host_offset) {
    for (size_t at = host_offset; at < text.size; at += SIMD_WIDTH) {
        size_t loaded_at = MIN(at, text.size - SIMD_WIDTH);
        simd_bytes bytes = simd_load(text.data + loaded_at);
        simd_flags stops = (bytes == '/') | ((bytes >= ':') & (bytes <= 'Z'));
        uint32_t mask = simd_mask(stops) >> (at - loaded_at);
        if (mask) {
            return text.data[at + (size_t)__builtin_ctz(mask)] == '/';
        }
    }
    return false;
}

struct marks {
    simd_flags of_work; // escapes, fragments and possible dot segments
    simd_flags of_query;
};

static inline void add_marks(struct marks *marks, const char *at) {
    simd_bytes bytes = simd_load(at);
    simd_flags dot_segments = (bytes == '.') & (simd_load(at - 1) == '/');
    marks->of_work |= (bytes == '%') | (bytes == '#') | dot_segments;
    marks->of_query |= bytes == '?';
}

// Signs of work for the rules "host", "escapes" and "session".
static bool has_rare_marks(struct span text) {
    simd_flags found = {0};
    for (size_t at = 1; at < text.size; at += SIMD_WIDTH) {
        const char *start = text.data + MIN(at, text.size - SIMD_WIDTH);
        simd_bytes bytes = simd_load(start);
        simd_bytes before = simd_load(start - 1);
        found |= (bytes == ';') | (bytes == '+') | (bytes >= 0x80) |
                 ((before == '-') & (bytes == '-')) | ((before == '.') & (bytes == '/'));
    }
    return simd_mask(found) != 0;
}

// True only if the rules would change nothing. A text that fails may still be normal.
static bool is_plainly_normal(struct span text, struct param_rules params) {
    uint32_t rules = params.rules;
    size_t host_offset = text.size > SIMD_WIDTH ? plain_scheme_size(text.data, rules) : 0;
    if (host_offset == 0) {
        return false;
    }
    if ((rules & NORMAL_WWW) && span_starts_with(span_after(text, host_offset), "www.")) {
        return false;
    }
    struct marks marks = {0};
    for (size_t at = host_offset; at + SIMD_WIDTH < text.size; at += SIMD_WIDTH) {
        add_marks(&marks, text.data + at);
    }
    add_marks(&marks, span_end(text) - SIMD_WIDTH);
    if (simd_mask(marks.of_work) || !has_plain_host(text, host_offset) ||
        ((rules & (NORMAL_HOST | NORMAL_ESCAPES | NORMAL_SESSION)) && has_rare_marks(text))) {
        return false;
    }
    const char *path_end = simd_mask(marks.of_query) ? span_find(text, '?') : span_end(text);
    if ((rules & NORMAL_SLASH) && path_end[-1] == '/') {
        return false;
    }
    return path_end == span_end(text) ||
           is_normal_query(span_between(path_end, span_end(text)), params);
}

// The steps, in order: split the URL; respell the escapes in its tail; limit the rules if the tail
// is in doubt; cut out sessions; write each part.

// Revision 1 goes on where browsers see another host than url_split() does.
static bool split(struct span text, uint32_t rules, struct url *url) {
    if (!url_split(text, url) && !((rules & NORMAL_BARE) && url_split_bare(text, url))) {
        return false;
    }
    if (!(rules & NORMAL_REVISION_2) || !url->is_for_web || url_is_only_path(url)) {
        return true;
    }
    return url->host.size > 0 && !span_has(span_between(text.data, url->path.data), '\\');
}

// `work` has room for the tail, which may then lie there.
static void respell_tail(struct url *url, uint32_t rules, char *work) {
    struct span original = url_tail(url);
    struct span tail = original;
    if ((rules & (NORMAL_SYNTAX | NORMAL_ESCAPES)) && span_has(tail, '%')) {
        tail = span_between(work, put_normal_escapes(work, tail, rules, false));
    }
    if ((rules & NORMAL_ESCAPES) && span_has(tail, ';')) {
        tail = span_between(work, put_plain_ampersands(work, tail));
    }
    if (tail.data != original.data) {
        url_split_tail(tail, url);
    }
}

// Whether the tail may be other than it seems: a URL and then more words, or a URL that is still
// escaped for HTML. No piece of such a tail is dropped or moved.
static bool is_in_doubt(const struct url *url, uint32_t rules) {
    struct span tail = url_tail(url);
    struct span before_fragment = span_between(tail.data, url->fragment.data);
    char mark = url->fragment.size > 0 && before_fragment.size > 0 ? url->fragment.data[-1] : 0;
    if (is_character_reference(mark, url->fragment)) {
        return true;
    }
    if (!(rules & NORMAL_ESCAPES)) {
        return span_has(tail, ' ');
    }
    return mark == ' ' || span_starts_with(url->query, "?amp;");
}

static void cut_sessions(struct url *url, char *work) {
    if (span_has(url_tail(url), ';')) {
        char *path_end = put_without_sessions(work, url->path);
        char *query_end = put_without_sessions(path_end, url->query);
        url->path = span_between(work, path_end);
        url->query = span_between(path_end, query_end);
    }
}

static bool keeps_fragment(struct span fragment, uint32_t rules) {
    return !(rules & NORMAL_FRAGMENT) || span_starts_with(fragment, "#/") ||
           span_starts_with(fragment, "#!") ||
           ((rules & NORMAL_REVISION_2) && span_has(fragment, ' '));
}

static char *put_tail(char *out, struct url *url, struct param_rules params,
                      struct normalizer *normalizer) {
    uint32_t rules = params.rules;
    char *work = buffer_reserve(&normalizer->tail, url_tail(url).size + 1);
    respell_tail(url, rules, work);
    if ((rules & NORMAL_REVISION_2) && is_in_doubt(url, rules)) {
        struct span tail = url_tail(url);
        out = put_root_if_needed(out, url, url->path, rules);
        return mempcpy(out, tail.data, tail.size);
    }
    if (rules & NORMAL_SESSION) {
        cut_sessions(url, work);
    }
    out = put_normal_path(out, url, rules);
    out = put_normal_query(out, url->query, params, &normalizer->query_scratch);
    return keeps_fragment(url->fragment, rules)
               ? mempcpy(out, url->fragment.data, url->fragment.size)
               : out;
}

static struct span rewrite(struct normalizer *normalizer, struct span text,
                           struct param_rules params) {
    struct url url;
    if (!split(text, params.rules, &url)) {
        return text;
    }
    char *start = buffer_reserve(&normalizer->form, normal_size_limit(normalizer, text.size));
    char *tail = put_normal_authority(start, &url, params.rules);
    char *end = put_tail(tail, &url, params, normalizer);
    if (params.rules & NORMAL_ESCAPES) {
        end = put_plain_spaces(tail, span_between(tail, end));
    }
    struct span form = span_between(start, end);
    bool has_gained_host = url_is_only_path(&url) && span_starts_with(form, "//");
    return has_gained_host ? text : form;
}

struct span normalize(struct normalizer *normalizer, struct span text) {
    struct param_rules params = {normalizer->rules, NULL};
    if (normalizer->ignored_params && normalizer->ignored_params[0]) {
        params = (struct param_rules){params.rules | NORMAL_REVISION_2, normalizer->ignored_params};
    }
    return is_plainly_normal(text, params) ? text : rewrite(normalizer, text, params);
}

size_t normal_size_limit(const struct normalizer *normalizer, size_t text_size) {
    return text_size + (normalizer->rules & NORMAL_SYNTAX ? strlen("/") : 0); // of an empty path
}

size_t normalizer_memory(size_t text_size) {
    size_t copies = 2; // the form and the tail
    return (copies + QUERY_SCRATCH_PER_BYTE) * MIN(text_size, URL_MAX_SIZE);
}

void normalizer_free(struct normalizer *normalizer) {
    buffer_free(&normalizer->form);
    buffer_free(&normalizer->tail);
    buffer_free(&normalizer->query_scratch);
}
