#include "key/normal/params.h"

#include "key/normal_rules.h"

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
