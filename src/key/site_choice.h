// Which sites a run handles: --sites, --skip-sites and --part. A listed name covers its
// subdomains. The longest name that covers a site decides, and one in both lists is skipped.
#pragma once

#include "base/buffer.h"

enum site_list {
    SITES_WANTED,
    SITES_SKIPPED
};

// All zero handles every site. Add the names, and then seal it; after that any thread may ask.
struct site_choice {
    uint32_t part; // from 1
    uint32_t part_count;
    bool has_wanted_list; // even an empty one: sites that no name covers are left out

    // The rest is private.
    struct buffer added; // entries, until they are sealed into the table
    uint64_t *table;
    size_t slot_count;
    uint64_t dot_counts; // bit N: some name has N dots
};

// Reads K/N.
bool site_choice_set_part(struct site_choice *choice, const char *text, struct error *error);

bool site_choice_add_name(struct site_choice *choice, enum site_list list, struct span name,
                          struct error *error);

// Takes a line of a file: a name, or an address and its names as in a hosts file, or neither. A
// comment may follow.
bool site_choice_add_line(struct site_choice *choice, enum site_list list, struct span line,
                          struct error *error);

void site_choice_seal(struct site_choice *choice);

// What it holds once it is sealed. Before that, the most that sealing it will take.
size_t site_choice_memory(const struct site_choice *choice);

// Whether it may leave out any URL.
static inline bool site_choice_is_on(const struct site_choice *choice) {
    return choice->part_count > 1 || choice->has_wanted_list || choice->table;
}

// Tells for each URL whether to handle it. Many at once are several times faster than one by one,
// since their waits for a large table overlap. Returns whether any has a site.
bool site_choice_decide(const struct site_choice *choice, const struct span *urls, size_t count,
                        bool *is_handled);

void site_choice_free(struct site_choice *choice);
