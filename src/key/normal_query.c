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
    for (size_t i = 0; i < COUNT_OF(TRACKING_NAMES); i++) {
        if (equal_ignoring_case(name, TRACKING_NAMES[i])) {
            return true;
        }
    }
    return starts_with_ignoring_case(name, "utm_");
}

static bool is_dropped(struct span parameter, uint32_t rules) {
    if (parameter.size == 0) {
        return rules & NORMAL_QUERY;
    }
    return (rules & NORMAL_TRACKING) &&
           is_tracking(span_between(parameter.data, span_find(parameter, '=')));
}

// Copies the parameters that stay, and tells whether all did.
static bool collect(struct span parameters, uint32_t rules, struct buffer *kept) {
    kept->size = 0;
    char *out = buffer_reserve(kept, parameters.size + 1);
    for (struct span rest = parameters;;) {
        struct span parameter = span_between(rest.data, span_find(rest, '&'));
        if (!is_dropped(parameter, rules)) {
            out = mempcpy(out, parameter.data, parameter.size);
            *out++ = '&';
        }
        if (parameter.size == rest.size) {
            kept->size = (size_t)(out - kept->data);
            return kept->size > parameters.size;
        }
        rest = span_after(rest, parameter.size + 1);
    }
}

// -1 at the end of the name.
static int name_byte(const char *at) {
    return *at == '=' || *at == '&' ? -1 : (unsigned char)*at;
}

// Equal names keep their order, which servers take as the order of a list.
static int compare_parameters(const void *left, const void *right, void *text) {
    const char *a = (const char *)text + *(const uint32_t *)left;
    const char *b = (const char *)text + *(const uint32_t *)right;
    while (name_byte(a) == name_byte(b) && name_byte(a) >= 0) {
        a++;
        b++;
    }
    int order = name_byte(a) - name_byte(b);
    return order != 0 ? order : (a > b) - (a < b);
}

// With its "&".
static size_t parameter_size(const struct buffer *text, size_t offset) {
    struct span rest = span_after(buffer_span(text), offset);
    return (size_t)(span_find(rest, '&') - rest.data) + 1;
}

static void write_sorted(char *query, struct query_scratch *scratch) {
    const struct buffer *text = &scratch->text;
    scratch->offsets.size = 0;
    uint32_t *offsets = buffer_extend(&scratch->offsets, text->size / 2 * sizeof *offsets);
    size_t count = 0;
    for (size_t offset = 0; offset < text->size; offset += parameter_size(text, offset)) {
        offsets[count++] = (uint32_t)offset;
    }
    qsort_r(offsets, count, sizeof *offsets, compare_parameters, text->data);
    for (size_t i = 0; i < count; i++) {
        *query++ = i == 0 ? '?' : '&';
        query = mempcpy(query, text->data + offsets[i], parameter_size(text, offsets[i]) - 1);
    }
}

size_t normalize_query(char *query, size_t size, uint32_t rules, struct query_scratch *scratch) {
    bool all_stay = collect((struct span){query + 1, size - 1}, rules, &scratch->text);
    size_t new_size = scratch->text.size; // the last "&" counts for the "?"
    if (!all_stay && new_size <= 1) {
        return 0;
    }
    if (rules & NORMAL_QUERY) {
        write_sorted(query, scratch);
    } else {
        memcpy(query + 1, scratch->text.data, new_size - 1);
    }
    return new_size;
}

void query_scratch_free(struct query_scratch *scratch) {
    buffer_free(&scratch->text);
    buffer_free(&scratch->offsets);
}
