#include "key/rules.h"

#include "key/text.h"

// "default" precedes its parts, so that a formatted list prefers it.
static const struct {
    const char *name;
    uint32_t rules;
} RULE_NAMES[] = {
    {"default", NORMAL_DEFAULT}, {"syntax", NORMAL_SYNTAX},     {"fragment", NORMAL_FRAGMENT},
    {"query", NORMAL_QUERY},     {"tracking", NORMAL_TRACKING}, {"scheme", NORMAL_SCHEME},
    {"www", NORMAL_WWW},         {"slash", NORMAL_SLASH},       {"host", NORMAL_HOST},
    {"bare", NORMAL_BARE},       {"escapes", NORMAL_ESCAPES},   {"session", NORMAL_SESSION},
    {"values", NORMAL_VALUES},   {"case", NORMAL_CASE},         {"index", NORMAL_INDEX},
    {"ids", NORMAL_IDS},         {"site", NORMAL_SITE},         {"none", 0},
};

static bool add_rule(struct span name, uint32_t *rules, struct error *error) {
    for (size_t i = 0; i < COUNT_OF(RULE_NAMES); i++) {
        if (equal_ignoring_case(name, span_of(RULE_NAMES[i].name))) {
            *rules |= RULE_NAMES[i].rules ? RULE_NAMES[i].rules | NORMAL_REVISION_2 : 0;
            return true;
        }
    }
    fail(error, "there is no rule \"%.*s\"; choose from", (int)name.size, name.data);
    for (size_t i = 0; i < COUNT_OF(RULE_NAMES); i++) {
        error_append(error, "%s %s", i > 0 ? "," : "", RULE_NAMES[i].name);
    }
    return false;
}

bool normal_rules_parse(const char *list, uint32_t *rules, struct error *error) {
    *rules = 0;
    for (struct span rest = span_of(list), name; next_item(&rest, ',', &name);) {
        if (!add_rule(trim(name), rules, error)) {
            return false;
        }
    }
    return true;
}

void normal_rules_format(uint32_t rules, struct buffer *list) {
    const char *comma = "";
    for (size_t i = 0; i < COUNT_OF(RULE_NAMES); i++) {
        if (RULE_NAMES[i].rules != 0 && (rules & RULE_NAMES[i].rules) == RULE_NAMES[i].rules) {
            buffer_printf(list, "%s%s", comma, RULE_NAMES[i].name);
            rules &= ~RULE_NAMES[i].rules;
            comma = ",";
        }
    }
    if (*comma == 0) {
        buffer_printf(list, "none");
    }
}

unsigned normal_rules_revision(uint32_t rules) {
    return rules == 0 ? 0 : rules & NORMAL_REVISION_2 ? 2 : 1;
}

const char *normal_rule_name(size_t index) {
    return index < COUNT_OF(RULE_NAMES) ? RULE_NAMES[index].name : NULL;
}

static bool check_param_name(const char *name, struct error *error) {
    for (const char *at = name; *at; at++) {
        if (*at == '*' && at[1]) {
            return fail(error, "'%s' has a * before its end; only a final one matches", name);
        }
        if (strchr("?&=#,;", *at) || (unsigned char)*at <= ' ') {
            return fail(error,
                        "'%s' is not one parameter's name; repeat the option for each, or write "
                        "%%%02X if a name has that character",
                        name, (unsigned)*at);
        }
    }
    return true;
}

bool ignored_params_add(char *list, const char *name, struct error *error) {
    if (!check_param_name(name, error)) {
        return false;
    }
    struct span added = span_of(name);
    char *at = list;
    while (*at) {
        struct span listed = {at, strcspn(at, "&")};
        if (span_equal(listed, added)) {
            return true;
        }
        if (strncmp(name, at, listed.size) < 0) {
            break;
        }
        at += listed.size + (at[listed.size] == '&');
    }
    size_t size = strlen(list);
    if (size + (size > 0) + added.size >= IGNORED_PARAMS_SIZE) {
        return fail(error, "the names take more than %d bytes together", IGNORED_PARAMS_SIZE - 1);
    }
    if (*at) {
        memmove(at + added.size + 1, at, strlen(at) + 1);
        *(char *)mempcpy(at, name, added.size) = '&';
    } else {
        memcpy(stpcpy(at, size > 0 ? "&" : ""), name, added.size + 1);
    }
    return true;
}
