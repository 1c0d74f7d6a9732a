// Where sitemaps, RSS and Atom keep their entries, and those their URLs and dates.
#pragma once

#include <stdbool.h>

enum feed_role {
    FEED_URL,
    FEED_DATE,
    FEED_ROLE_COUNT,
};

enum feed_place {
    IN_TEXT,
    IN_PERMALINK, // the text, unless an attribute says that it is no link
    IN_HREF,      // that attribute, if the link is to the entry's own page
};

// A child of an entry. A name without a namespace has the entry's.
struct feed_field {
    const char *name;
    enum feed_role role;
    enum feed_place place;
};

struct feed_kind {
    const char *roots[2];
    const char *entries[2]; // at any depth, since generators misplace them
    const char *no_url;
    struct feed_field fields[7]; // the URL's, then the date's; the best of each first
};

// These take local names. The first gives NULL for any other document.
const struct feed_kind *feed_kind_of_root(const char *name);
bool feed_kind_has_entry(const struct feed_kind *kind, const char *name);

bool feed_kind_is_sitemap(const struct feed_kind *kind);
