// The rules of --normalize and the names of --ignore-param: as users write them, and as filters
// store them. Forms and the rules' bits are stored, so a rule never changes: a new behaviour takes
// a new bit.
#pragma once

#include "base/buffer.h"

enum normal_rule {
    NORMAL_SYNTAX = 1 << 0,
    NORMAL_FRAGMENT = 1 << 1,
    NORMAL_QUERY = 1 << 2,
    NORMAL_TRACKING = 1 << 3,
    NORMAL_SCHEME = 1 << 4,
    NORMAL_WWW = 1 << 5,
    NORMAL_SLASH = 1 << 6,
    NORMAL_HOST = 1 << 7,
    NORMAL_BARE = 1 << 8,
    NORMAL_ESCAPES = 1 << 9,
    NORMAL_SESSION = 1 << 10,
    NORMAL_VALUES = 1 << 11,
    NORMAL_CASE = 1 << 12,
    NORMAL_INDEX = 1 << 13,
    NORMAL_IDS = 1 << 14,
    NORMAL_SITE = 1 << 15,

    // Not a rule. Revision 1 took some different URLs for one; a filter that was made with it has
    // this bit clear, and keeps it, so as to know what it has stored.
    NORMAL_REVISION_2 = 1 << 30,
};

// The room for the list of --ignore-param names, with its NUL.
#define IGNORED_PARAMS_SIZE 1024

#define NORMAL_DEFAULT 0x0fU
#define NORMAL_ALL_RULES 0xffffU
#define NORMAL_KNOWN (NORMAL_ALL_RULES | NORMAL_REVISION_2)

// Reads a comma-separated list of rule names, "default" and "none" among them. Any rule brings
// the newest revision with it.
bool normal_rules_parse(const char *list, uint32_t *rules, struct error *error);

// Appends a list that normal_rules_parse() reads back, with a NUL after it. It does not
// show the revision, so that asking for the same rules agrees with a filter of either.
void normal_rules_format(uint32_t rules, struct buffer *list);

// 1 or 2; or 0 if there is no rule.
unsigned normal_rules_revision(uint32_t rules);

// Each name that a list may hold, counting from 0; then NULL.
const char *normal_rule_name(size_t index);

// Adds a name to a list of IGNORED_PARAMS_SIZE bytes, which stays sorted and distinct, with "&"
// between its names. So two lists are the same text if they have the same names.
bool ignored_params_add(char *list, const char *name, struct error *error);
