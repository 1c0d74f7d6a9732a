// normalize() at the end has the steps. A quick test passes most URLs as they are. Any other is
// split, and its parts are written one by one.
//
// Each put_ function returns the end of what it wrote, and writes no more than it reads, but for
// the "/" of an empty path. That bounds a form's size, and lets some of them work in place.
#include "key/normal.h"

#include "base/simd.h"
#include "key/host.h"
#include "key/site.h"
#include "key/text.h"
#include "key/url.h"

// The spellings of one character: the rule "escapes", and the part of "syntax" that is about "%".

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

// The size of a leading "amp;", "#38;" or "#x26;"; or 0.
static size_t ampersand_name_size(struct span text, uint32_t rules) {
    if (rules & NORMAL_CASE ? starts_with_ignoring_case(text, "amp;")
                            : span_starts_with(text, "amp;")) {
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
static char *put_plain_ampersands(char *out, struct span text, uint32_t rules) {
    while (text.size > 0) {
        char c = *out++ = text.data[0];
        text = span_after(text, 1);
        for (size_t size; c == '&' && (size = ampersand_name_size(text, rules)) > 0;) {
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
    return (char *)memmove(out, text.data, text.size) + text.size;
}

static char *put_small_letters(char *out, struct span part) {
    for (size_t i = 0; i < part.size; i++) {
        out[i] = to_lower(part.data[i]);
    }
    return out + part.size;
}

static char *put_lower_case(char *out, struct span part) {
    return span_has(part, '%') ? put_normal_escapes(out, part, NORMAL_SYNTAX, true)
                               : put_small_letters(out, part);
}

// Whether http and https count as one here. A URL without a scheme may be meant for either.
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

static struct span without_www(struct span host, uint32_t rules) {
    while ((rules & NORMAL_WWW) && host.size > strlen("www.") &&
           starts_with_ignoring_case(host, "www.")) {
        host = span_after(host, strlen("www."));
    }
    return host;
}

static char *put_host(char *start, struct span host, uint32_t rules) {
    char *end =
        rules & (NORMAL_SYNTAX | NORMAL_HOST) ? put_lower_case(start, host) : put(start, host);
    if (rules & NORMAL_HOST) {
        end = respell_host(start, end);
    }
    return put(start, without_www(span_between(start, end), rules));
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

static char *put_normal_authority(char *out, const struct url *url, uint32_t rules) {
    out = put(put_scheme(out, url->scheme, rules), url->slashes);
    if ((rules & NORMAL_REVISION_2) && !url->is_for_web) {
        return put(out, span_between(url->user.data, span_end(url->port)));
    }
    out = rules & NORMAL_SYNTAX ? put_normal_escapes(out, url->user, NORMAL_SYNTAX, false)
                                : put(out, url->user);
    return put_port(put_host(out, url->host, rules), url, rules);
}

// The path: dot segments, an empty path, and the rules "slash", "index" and "ids".

// Other schemes have their own ideas of a path: "s3://b/x/../y" is a name, and "file:///C:" a root.
static bool has_web_path(const struct url *url, uint32_t rules) {
    return (rules & NORMAL_SYNTAX) && (url->is_for_web || !(rules & NORMAL_REVISION_2));
}

// Writes "/" if `path`, what is left of the URL's, is empty and the rules want one.
static char *put_root_if_needed(char *out, const struct url *url, struct span path,
                                uint32_t rules) {
    if (path.size == 0 && (has_web_path(url, rules) || url_is_only_path(url))) {
        *out++ = '/';
    }
    return out;
}

// The size of what the rules drop from the path's end: a slash, an index page's name, or nothing.
static size_t needless_end_size(struct span path, uint32_t rules) {
    static const char *const pages[] = {"/index.html", "/index.htm", "/index.php", "/default.asp",
                                        "/default.aspx"};
    if ((rules & NORMAL_SLASH) && path.size > 0 && span_end(path)[-1] == '/') {
        return 1;
    }
    for (size_t i = 0; (rules & NORMAL_INDEX) && i < COUNT_OF(pages); i++) {
        size_t size = strlen(pages[i]);
        if (path.size >= size && is_named(span_after(path, path.size - size), pages[i])) {
            return size - 1;
        }
    }
    return 0;
}

static bool is_id(struct span text) {
    static const char uuid[] = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
    bool is_number = text.size > 0;
    bool is_hash = text.size >= 16;
    bool is_uuid = text.size == strlen(uuid);
    for (size_t i = 0; i < text.size && (is_number || is_hash || is_uuid); i++) {
        bool is_hex = hex_value(text.data[i]) >= 0;
        is_number = is_number && is_digit(text.data[i]);
        is_hash = is_hash && is_hex;
        is_uuid = is_uuid && (uuid[i] == '-' ? text.data[i] == '-' : is_hex);
    }
    return is_number || is_hash || is_uuid;
}

// Turns each id into "0". An extension starts with a letter, so that "1.2" and "2.2" stay two.
static char *put_without_ids(char *out, struct span path) {
    for (struct span segment; next_item(&path, '/', &segment);) {
        struct span stem = span_between(segment.data, span_find(segment, '.'));
        struct span rest = span_after(segment, stem.size);
        bool is_extension = rest.size > 1 && is_letter(rest.data[1]);
        out = put(out, is_id(stem) && (rest.size == 0 || is_extension) ? span_of("0") : stem);
        out = put(put(out, rest), span_of(path.data ? "/" : ""));
    }
    return out;
}

static char *put_normal_path(char *start, const struct url *url, uint32_t rules) {
    char *end = put(start, url->path);
    // Browsers take a backslash for a slash, and other programs do not.
    if (has_web_path(url, rules) && span_has(url->path, '.') &&
        !((rules & NORMAL_REVISION_2) && span_has(url->path, '\\'))) {
        end = url_remove_dot_segments(start, end);
    }
    for (size_t size; (size = needless_end_size(span_between(start, end), rules)) > 0;) {
        end -= size;
    }
    if (rules & NORMAL_IDS) {
        end = put_without_ids(start, span_between(start, end));
    }
    return put_root_if_needed(end, url, span_between(start, end), rules);
}

// Which parameters do not count: the rules "tracking" and "session", and --ignore-param

struct param_rules {
    uint32_t rules;      // of enum normal_rule
    const char *ignored; // as ignored_params_add() makes it, and not empty; or NULL
};

struct parameter {
    struct span text;
    struct span name; // the text before its first "="
};

#define NAME(text)                                                                                 \
    { text, sizeof(text) - 1 }

// Both lists are part of the stored format. Only names that cannot choose a page's content.
static const struct span TRACKING_NAMES[] = {
    NAME("__hsfp"),  NAME("__hssc"),         NAME("__hstc"),     NAME("_ga"),       NAME("_gl"),
    NAME("_hsenc"),  NAME("_hsmi"),          NAME("_openstat"),  NAME("dclid"),     NAME("fbclid"),
    NAME("gbraid"),  NAME("gad_campaignid"), NAME("gad_source"), NAME("gclid"),     NAME("gclsrc"),
    NAME("igsh"),    NAME("igshid"),         NAME("mc_cid"),     NAME("li_fat_id"), NAME("mc_eid"),
    NAME("mkt_tok"), NAME("msclkid"),        NAME("srsltid"),    NAME("ttclid"),    NAME("twclid"),
    NAME("wbraid"),  NAME("yclid"),
};

static const struct span SESSION_NAMES[] = {
    NAME("asp.net_sessionid"),
    NAME("cfid"),
    NAME("cftoken"),
    NAME("jsessionid"),
    NAME("oscsid"),
    NAME("phpsessid"),
    NAME("sessid"),
    NAME("session_id"),
    NAME("sessionid"),
    NAME("zenid"),
};

static inline bool is_listed(struct span name, const struct span *list, size_t count) {
#pragma GCC unroll 32 // which turns the list into a few tests of the size
    for (size_t i = 0; i < count; i++) {
        if (name.size == list[i].size && to_lower(name.data[0]) == list[i].data[0] &&
            equal_ignoring_case(name, list[i])) {
            return true;
        }
    }
    return false;
}

static bool is_tracking_name(struct span name) {
    return name.size >= strlen("_ga") &&
           (is_listed(name, TRACKING_NAMES, COUNT_OF(TRACKING_NAMES)) ||
            starts_with_ignoring_case(name, "utm_"));
}

// A "sid" is as often the number of a story or a shop, so its value has to look like a session's.
static bool is_session_sid(const struct parameter *parameter) {
    struct span text = parameter->text;
    bool is_session = text.size == strlen("sid=") + 32 && starts_with_ignoring_case(text, "sid=");
    for (size_t i = strlen("sid="); is_session && i < text.size; i++) {
        is_session = hex_value(text.data[i]) >= 0;
    }
    return is_session;
}

static bool is_session_parameter(const struct parameter *parameter) {
    return is_listed(parameter->name, SESSION_NAMES, COUNT_OF(SESSION_NAMES)) ||
           starts_with_ignoring_case(parameter->name, "aspsessionid") || is_session_sid(parameter);
}

// Takes one byte of a name that is not empty: as a server would decode it, or as it is written.
static inline int take_name_byte(struct span *name, bool decodes) {
    int escaped = decodes ? escaped_byte(*name) : -1;
    int written = decodes && name->data[0] == '+' ? ' ' : (unsigned char)name->data[0];
    *name = span_after(*name, escaped >= 0 ? 3 : 1);
    return escaped >= 0 ? escaped : written;
}

static int take_compared_byte(struct span *name, uint32_t rules) {
    int byte = take_name_byte(name, true);
    return rules & NORMAL_CASE ? (unsigned char)to_lower((char)byte) : byte;
}

static bool matches(struct span name, struct span pattern, uint32_t rules) {
    while (pattern.size > 0 && pattern.data[0] != '*') {
        if (name.size == 0 ||
            take_compared_byte(&name, rules) != take_compared_byte(&pattern, rules)) {
            return false;
        }
    }
    return pattern.size > 0 || name.size == 0;
}

// Escapes do not count. Case does, but for the rule "case".
static bool name_matches_any(struct span name, struct param_rules params) {
    for (struct span rest = span_of(params.ignored), pattern; next_item(&rest, '&', &pattern);) {
        if (matches(name, pattern, params.rules)) {
            return true;
        }
    }
    return false;
}

// The ";" that the text starts with, and what follows up to a separator.
static struct span semicolon_piece(struct span text) {
    size_t size = 1;
    while (size < text.size && !strchr(";/&?", text.data[size])) {
        size++;
    }
    return (struct span){text.data, size};
}

static bool is_session_piece(struct span piece) {
    struct span text = span_after(piece, 1);
    struct parameter parameter = {text, span_between(text.data, span_find(text, '='))};
    return parameter.name.size < text.size && is_session_parameter(&parameter) &&
           !span_has(text, ' ');
}

// Leaves out each ";jsessionid=..." and the like. The text may lie where it is written, or after.
static char *put_without_sessions(char *out, struct span text) {
    while (text.size > 0) {
        struct span piece = text.data[0] == ';' ? semicolon_piece(text)
                                                : span_between(text.data, span_find(text, ';'));
        if (piece.data[0] != ';' || !is_session_piece(piece)) {
            out = put(out, piece);
        }
        text = span_after(text, piece.size);
    }
    return out;
}

// The query: which of its parameters stay, their order, and the rule "values". A query starts with
// "?", its parameters are separated by "&", and a name ends at "=".

// Takes the "?" or "&" at the start of the text, and the parameter after it.
static inline struct parameter take_parameter(struct span *rest) {
    const char *start = rest->data + 1;
    const char *end = span_end(*rest);
    const char *at = start;
    while (at < end && *at != '=' && *at != '&') {
        at++;
    }
    *rest = span_between(span_find(span_between(at, end), '&'), end);
    return (struct parameter){span_between(start, rest->data), span_between(start, at)};
}

static bool has_url_for_value(const struct parameter *parameter) {
    struct span value = span_after(parameter->text, parameter->name.size);
    return span_starts_with(value, "=/") ||
           (value.size > 0 && url_scheme_size(span_after(value, 1)) > 0);
}

// Some servers split at ";" too, and a space may end the URL. A second "?" is often a slip for "&",
// unless it is that of a URL within this one.
static bool may_hold_more(const struct parameter *parameter, uint32_t rules) {
    struct span text = parameter->text;
    return (rules & NORMAL_REVISION_2) && (span_has(text, ';') || span_has(text, ' ') ||
                                           (span_has(text, '?') && !has_url_for_value(parameter)));
}

static inline bool is_dropped(const struct parameter *parameter, struct param_rules params) {
    if (parameter->text.size == 0) {
        return params.rules & NORMAL_QUERY;
    }
    bool is_ignored = ((params.rules & NORMAL_TRACKING) && is_tracking_name(parameter->name)) ||
                      ((params.rules & NORMAL_SESSION) && is_session_parameter(parameter)) ||
                      (params.ignored && name_matches_any(parameter->name, params));
    return is_ignored && !may_hold_more(parameter, params.rules);
}

// The rule "values" leaves only the name. With no name it leaves "=", or the parameter would be
// empty, and be dropped if the form were normalized again.
static struct span kept_text(const struct parameter *parameter, uint32_t rules) {
    if (!(rules & NORMAL_VALUES) || parameter->text.size == 0 || may_hold_more(parameter, rules)) {
        return parameter->text;
    }
    return parameter->name.size > 0 ? parameter->name : span_of("=");
}

// Revision 2 decodes the names, since "a[]" and "a%5B%5D" are one list, whose order counts.
static inline int compare_names(struct span a, struct span b, uint32_t rules) {
    while (a.size > 0 && b.size > 0) {
        bool decodes = rules & NORMAL_REVISION_2;
        int order = take_name_byte(&a, decodes) - take_name_byte(&b, decodes);
        if (order != 0) {
            return order;
        }
    }
    return (a.size > 0) - (b.size > 0);
}

// True only if put_normal_query() would change nothing.
static bool is_normal_query(struct span query, struct param_rules params) {
    uint32_t rules = params.rules;
    if ((rules & NORMAL_VALUES) && span_has(query, '=')) {
        return false;
    }
    for (struct span last_name = {0}; query.size > 0;) {
        struct parameter parameter = take_parameter(&query);
        if (is_dropped(&parameter, params) ||
            ((rules & NORMAL_QUERY) && compare_names(last_name, parameter.name, rules) > 0)) {
            return false;
        }
        last_name = parameter.name;
    }
    return true;
}

// Where a parameter is in its query. Small, since a query may have a million.
struct position {
    uint32_t offset;
    uint32_t name_size;
};

struct sorting {
    const char *query;
    uint32_t rules;
};

// Equal names keep their order, which servers take as the order of a list.
static int compare_positions(const void *left, const void *right, void *context) {
    const struct position *a = left;
    const struct position *b = right;
    const struct sorting *sorting = context;
    int order =
        compare_names((struct span){sorting->query + a->offset + 1, a->name_size},
                      (struct span){sorting->query + b->offset + 1, b->name_size}, sorting->rules);
    return order != 0 ? order : (a->offset > b->offset) - (a->offset < b->offset);
}

static char *put_normal_query(char *start, struct span query, struct param_rules params,
                              struct buffer *scratch) {
    if (query.size == 0) {
        return start;
    }
    struct position *positions = (void *)buffer_reserve(scratch, query.size * sizeof *positions);
    size_t count = 0;
    bool drops_any = false;
    for (struct span rest = query; rest.size > 0;) {
        uint32_t offset = (uint32_t)(rest.data - query.data);
        struct parameter parameter = take_parameter(&rest);
        if (is_dropped(&parameter, params)) {
            drops_any = true;
        } else {
            positions[count++] = (struct position){offset, (uint32_t)parameter.name.size};
        }
    }
    if ((params.rules & NORMAL_QUERY) && count > 1) {
        qsort_r(positions, count, sizeof *positions, compare_positions,
                &(struct sorting){query.data, params.rules});
    }
    char *out = start;
    for (size_t i = 0; i < count; i++) {
        struct span rest = span_after(query, positions[i].offset);
        struct parameter parameter = take_parameter(&rest);
        *out++ = i == 0 ? '?' : '&';
        out = put(out, kept_text(&parameter, params.rules));
    }
    return drops_any && out == start + 1 ? start : out;
}

// A quick test that spares most URLs the work of normalizing.

// The size of a leading "http://" or "https://" that the rules leave as it is; or 0.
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

// Whether there is an escape, a fragment or a possible dot segment, or else a sign of work for the
// rules "host", "escapes" and "session" if those are in force. The last load may overlap.
static bool has_marks_of_work(struct span text, size_t host_offset, uint32_t rules) {
    simd_flags found = {0};
    for (size_t at = host_offset; at < text.size; at += SIMD_WIDTH) {
        const char *start = text.data + MIN(at, text.size - SIMD_WIDTH);
        simd_bytes bytes = simd_load(start);
        simd_bytes before = simd_load(start - 1);
        found |= (bytes == '%') | (bytes == '#') | ((before == '/') & (bytes == '.'));
        if (rules & (NORMAL_HOST | NORMAL_ESCAPES | NORMAL_SESSION)) {
            found |= (bytes == ';') | (bytes == '+') | (bytes >= 0x80) |
                     ((before == '-') & (bytes == '-')) | ((before == '.') & (bytes == '/'));
        }
    }
    return simd_mask(found) != 0;
}

// True only if the rules would change nothing. A text that fails may still be normal.
static bool is_plainly_normal(struct span text, struct param_rules params) {
    uint32_t rules = params.rules;
    size_t host_offset = text.size > SIMD_WIDTH ? plain_scheme_size(text.data, rules) : 0;
    if (host_offset == 0 || (rules & (NORMAL_CASE | NORMAL_INDEX | NORMAL_IDS))) {
        return false;
    }
    if ((rules & NORMAL_WWW) && span_starts_with(span_after(text, host_offset), "www.")) {
        return false;
    }
    if (has_marks_of_work(text, host_offset, rules) || !has_plain_host(text, host_offset)) {
        return false;
    }
    const char *path_end = span_find(text, '?');
    if ((rules & NORMAL_SLASH) && path_end[-1] == '/') {
        return false;
    }
    return is_normal_query(span_between(path_end, span_end(text)), params);
}

// The steps, in order: split the URL; respell the escapes in its tail; limit the rules if the tail
// is in doubt; cut out sessions; write each part.

// False if the text is to stay as it is. From revision 2 on, that includes a URL in which browsers
// see another host than url_split() does.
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
        tail = span_between(work, put_plain_ampersands(work, tail, rules));
    }
    if (rules & NORMAL_CASE) {
        const char *fragment = span_find(tail, '#');
        char *end = put_small_letters(work, span_between(tail.data, fragment));
        tail = span_between(work, put(end, span_between(fragment, span_end(tail))));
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
        return put(put_root_if_needed(out, url, url->path, rules), url_tail(url));
    }
    if (rules & NORMAL_SESSION) {
        cut_sessions(url, work);
    }
    out = put_normal_path(out, url, rules);
    out = put_normal_query(out, url->query, params, &normalizer->query_scratch);
    return keeps_fragment(url->fragment, rules) ? put(out, url->fragment) : out;
}

static struct span rewrite(struct normalizer *normalizer, struct span text,
                           struct param_rules params) {
    struct url url;
    if (!split(text, params.rules, &url)) {
        return text;
    }
    char *start = buffer_reserve(&normalizer->form, text.size + strlen("/"));
    char *tail = put_normal_authority(start, &url, params.rules);
    char *end = put_tail(tail, &url, params, normalizer);
    if (params.rules & NORMAL_ESCAPES) {
        end = put_plain_spaces(tail, span_between(tail, end));
    }
    struct span form = span_between(start, end);
    bool has_gained_host = url_is_only_path(&url) && span_starts_with(form, "//");
    return has_gained_host ? text : form;
}

// The rule "site" leaves nothing for the others to do, but for "www".
static struct span reduce_to_site(struct normalizer *normalizer, struct span text) {
    struct site_room *room = (void *)buffer_reserve(&normalizer->form, sizeof *room);
    struct span site = site_of(text, room);
    return site.size > 0 ? without_www(site, normalizer->rules) : text;
}

struct span normalize(struct normalizer *normalizer, struct span text) {
    if (normalizer->rules & NORMAL_SITE) {
        return reduce_to_site(normalizer, text);
    }
    struct param_rules params = {normalizer->rules, NULL};
    if (normalizer_ignores_params(normalizer)) {
        params = (struct param_rules){params.rules | NORMAL_REVISION_2, normalizer->ignored_params};
    }
    return params.rules == 0 || is_plainly_normal(text, params) ? text
                                                                : rewrite(normalizer, text, params);
}

size_t normalizer_memory(const struct normalizer *normalizer, size_t text_size) {
    const size_t copies = 2;    // the form and the tail
    const size_t for_query = 8; // its positions, and the copy of them that sorting makes
    return normalizer_is_on(normalizer) ? (copies + for_query) * MIN(text_size, URL_MAX_SIZE) : 0;
}

void normalizer_free(struct normalizer *normalizer) {
    buffer_free(&normalizer->form);
    buffer_free(&normalizer->tail);
    buffer_free(&normalizer->query_scratch);
}
