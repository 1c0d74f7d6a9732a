#include "key/normal_rules.h"

#include "key/text.h"

// "default" precedes its parts, so that a formatted list prefers it.
static const struct {
    const char *name;
    uint32_t rules;
} NAMES[] = {
    {"default", NORMAL_DEFAULT}, {"syntax", NORMAL_SYNTAX},     {"fragment", NORMAL_FRAGMENT},
    {"query", NORMAL_QUERY},     {"tracking", NORMAL_TRACKING}, {"scheme", NORMAL_SCHEME},
    {"www", NORMAL_WWW},         {"slash", NORMAL_SLASH},       {"none", 0},
};

static bool add_rule(struct span name, uint32_t *rules, struct error *error) {
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        if (equal_ignoring_case(name, span_of(NAMES[i].name))) {
            *rules |= NAMES[i].rules;
            return true;
        }
    }
    fail(error, "--normalize has no rule \"%.*s\"; choose from", (int)name.size, name.data);
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        error_append(error, "%s %s", i > 0 ? "," : "", NAMES[i].name);
    }
    return false;
}

bool normal_rules_parse(const char *list, uint32_t *rules, struct error *error) {
    *rules = 0;
    for (;;) {
        const char *end = span_find(span_of(list), ',');
        if (!add_rule(trim(span_between(list, end)), rules, error)) {
            return false;
        }
        if (*end == 0) {
            return true;
        }
        list = end + 1;
    }
}

void normal_rules_format(uint32_t rules, struct buffer *list) {
    const char *comma = "";
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        if (NAMES[i].rules != 0 && (rules & NAMES[i].rules) == NAMES[i].rules) {
            buffer_printf(list, "%s%s", comma, NAMES[i].name);
            rules &= ~NAMES[i].rules;
            comma = ",";
        }
    }
    if (*comma == 0) {
        buffer_printf(list, "none");
    }
}
