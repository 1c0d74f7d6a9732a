#include "key/normal_query.h"

#include "key/normal_rules.h"
#include "key/text.h"

#include <stdlib.h>

#define NAME(text)                                                                                 \
    { text, sizeof(text) - 1 }

// Part of the stored format, so it never changes. Only names that cannot choose a page's content.
static const struct span TRACKING_NAMES[] = {
    NAME("__hsfp"),  NAME("__hssc"),         NAME("__hstc"),     NAME("_ga"),       NAME("_gl"),
    NAME("_hsenc"),  NAME("_hsmi"),          NAME("_openstat"),  NAME("dclid"),     NAME("fbclid"),
    NAME("gbraid"),  NAME("gad_campaignid"), NAME("gad_source"), NAME("gclid"),     NAME("gclsrc"),
    NAME("igsh"),    NAME("igshid"),         NAME("mc_cid"),     NAME("li_fat_id"), NAME("mc_eid"),
    NAME("mkt_tok"), NAME("msclkid"),        NAME("srsltid"),    NAME("ttclid"),    NAME("twclid"),
    NAME("wbraid"),  NAME("yclid"),
};

static bool is_tracking(struct span name) {
    if (name.size < strlen("_ga")) {
        return false;
    }
#pragma GCC unroll 32 // which turns the table into a few tests of the size
    for (size_t i = 0; i < COUNT_OF(TRACKING_NAMES); i++) {
        if (name.size == TRACKING_NAMES[i].size &&
            to_lower(name.data[0]) == TRACKING_NAMES[i].data[0] &&
            equal_ignoring_case(name, TRACKING_NAMES[i])) {
            return true;
        }
    }
    return starts_with_ignoring_case(name, "utm_");
}

struct parameter {
    struct span text;
    struct span name;
};

// Takes the "?" or "&" at the start of the text, and the parameter after it.
static struct parameter take_parameter(struct span *rest) {
    const char *start = rest->data + 1;
    const char *end = span_end(*rest);
    const char *at = start;
    while (at < end && *at != '=' && *at != '&') {
        at++;
    }
    *rest = span_between(span_find(span_between(at, end), '&'), end);
    return (struct parameter){span_between(start, rest->data), span_between(start, at)};
}

static bool is_dropped(struct parameter parameter, uint32_t rules) {
    if (parameter.text.size == 0) {
        return rules & NORMAL_QUERY;
    }
    return (rules & NORMAL_TRACKING) && is_tracking(parameter.name);
}

static int compare_names(struct span a, struct span b) {
    for (size_t i = 0; i < a.size && i < b.size; i++) {
        if (a.data[i] != b.data[i]) {
            return (unsigned char)a.data[i] - (unsigned char)b.data[i];
        }
    }
    return (a.size > b.size) - (a.size < b.size);
}

bool is_normal_query(struct span query, uint32_t rules) {
    for (struct span last_name = {0}; query.size > 0;) {
        struct parameter parameter = take_parameter(&query);
        if (is_dropped(parameter, rules) ||
            ((rules & NORMAL_QUERY) && compare_names(last_name, parameter.name) > 0)) {
            return false;
        }
        last_name = parameter.name;
    }
    return true;
}

// Where a parameter is in its query. Small, since a query may have a million.
struct entry {
    uint32_t offset;
    uint32_t name_size;
};

static struct span name_of(const struct entry *entry, const char *query) {
    return (struct span){query + entry->offset + 1, entry->name_size};
}

// Equal names keep their order, which servers take as the order of a list.
static int compare_entries(const void *left, const void *right, void *query) {
    const struct entry *a = left;
    const struct entry *b = right;
    int order = compare_names(name_of(a, query), name_of(b, query));
    return order != 0 ? order : (a->offset > b->offset) - (a->offset < b->offset);
}

char *put_normal_query(char *start, struct span query, uint32_t rules, struct buffer *scratch) {
    struct entry *entries = (void *)buffer_reserve(scratch, query.size * sizeof *entries);
    size_t count = 0;
    bool drops_any = false;
    for (struct span rest = query; rest.size > 0;) {
        uint32_t offset = (uint32_t)(rest.data - query.data);
        struct parameter parameter = take_parameter(&rest);
        if (is_dropped(parameter, rules)) {
            drops_any = true;
        } else {
            entries[count++] = (struct entry){offset, (uint32_t)parameter.name.size};
        }
    }
    if ((rules & NORMAL_QUERY) && count > 1) {
        qsort_r(entries, count, sizeof *entries, compare_entries, (void *)query.data);
    }
    char *out = start;
    for (size_t i = 0; i < count; i++) {
        struct span rest = span_after(query, entries[i].offset);
        struct span text = take_parameter(&rest).text;
        *out++ = i == 0 ? '?' : '&';
        out = mempcpy(out, text.data, text.size);
    }
    return drops_any && out == start + 1 ? start : out;
}
