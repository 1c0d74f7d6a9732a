#include "key/query.h"

#include "key/normal_rules.h"
#include "key/url.h"

#include <stdlib.h>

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

bool is_tracking_name(struct span name) {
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

bool is_session_parameter(const struct parameter *parameter) {
    return is_listed(parameter->name, SESSION_NAMES, COUNT_OF(SESSION_NAMES)) ||
           starts_with_ignoring_case(parameter->name, "aspsessionid") || is_session_sid(parameter);
}

static bool matches(struct span name, struct span pattern) {
    while (pattern.size > 0 && pattern.data[0] != '*') {
        if (name.size == 0 || take_name_byte(&name) != take_name_byte(&pattern)) {
            return false;
        }
    }
    return pattern.size > 0 || name.size == 0;
}

bool name_matches_any(struct span name, const char *patterns) {
    for (const char *at = patterns;; at++) {
        struct span pattern = span_between(at, strchrnul(at, '&'));
        if (matches(name, pattern)) {
            return true;
        }
        at = span_end(pattern);
        if (*at == 0) {
            return false;
        }
    }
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

char *put_without_sessions(char *out, struct span text) {
    while (text.size > 0) {
        struct span piece = text.data[0] == ';' ? semicolon_piece(text)
                                                : span_between(text.data, span_find(text, ';'));
        if (piece.data[0] != ';' || !is_session_piece(piece)) {
            out = (char *)memmove(out, piece.data, piece.size) + piece.size;
        }
        text = span_after(text, piece.size);
    }
    return out;
}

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
                      (params.ignored && name_matches_any(parameter->name, params.ignored));
    return is_ignored && !may_hold_more(parameter, params.rules);
}

// Without a name, the "=" stays: an empty parameter is another thing.
static struct span kept_text(const struct parameter *parameter, uint32_t rules) {
    if (!(rules & NORMAL_VALUES) || parameter->text.size == 0 || may_hold_more(parameter, rules)) {
        return parameter->text;
    }
    return parameter->name.size > 0 ? parameter->name : span_of("=");
}

static int compare_decoded(struct span a, struct span b) {
    while (a.size > 0 && b.size > 0) {
        int order = take_name_byte(&a) - take_name_byte(&b);
        if (order != 0) {
            return order;
        }
    }
    return (a.size > 0) - (b.size > 0);
}

// Revision 2 decodes them, since "a[]" and "a%5B%5D" are one list, whose order counts.
static inline int compare_names(struct span a, struct span b, uint32_t rules) {
    for (size_t i = 0; i < a.size && i < b.size; i++) {
        int left = (unsigned char)a.data[i];
        int right = (unsigned char)b.data[i];
        if ((left <= '+' || right <= '+') && (rules & NORMAL_REVISION_2)) { // and so "%"
            return compare_decoded(span_after(a, i), span_after(b, i));
        }
        if (left != right) {
            return left - right;
        }
    }
    return (a.size > b.size) - (a.size < b.size);
}

bool is_normal_query(struct span query, struct param_rules params) {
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

static struct span name_of(const struct position *position, const struct sorting *sorting) {
    return (struct span){sorting->query + position->offset + 1, position->name_size};
}

// Equal names keep their order, which servers take as the order of a list.
static int compare_positions(const void *left, const void *right, void *context) {
    const struct position *a = left;
    const struct position *b = right;
    const struct sorting *sorting = context;
    int order = compare_names(name_of(a, sorting), name_of(b, sorting), sorting->rules);
    return order != 0 ? order : (a->offset > b->offset) - (a->offset < b->offset);
}

char *put_normal_query(char *start, struct span query, struct param_rules params,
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
        struct span text = kept_text(&parameter, params.rules);
        *out++ = i == 0 ? '?' : '&';
        out = mempcpy(out, text.data, text.size);
    }
    return drops_any && out == start + 1 ? start : out;
}
