#include "input/feed_kind.h"

#include "base/span.h"

#define IN_ATOM "http://www.w3.org/2005/Atom\1"
#define IN_DUBLIN_CORE "http://purl.org/dc/elements/1.1/\1"

static const struct feed_kind KINDS[] = {
    {{"urlset", "sitemapindex"},
     {"url", "sitemap"},
     "the entry has no <loc>",
     {{"loc", FEED_URL, IN_TEXT}, {"lastmod", FEED_DATE, IN_TEXT}}},
    {{"rss"},
     {"item"},
     "the item has no <link>",
     {{"link", FEED_URL, IN_TEXT},
      {IN_ATOM "link", FEED_URL, IN_HREF},
      {"guid", FEED_URL, IN_PERMALINK},
      {IN_ATOM "updated", FEED_DATE, IN_TEXT},
      {"pubDate", FEED_DATE, IN_TEXT},
      {IN_DUBLIN_CORE "date", FEED_DATE, IN_TEXT}}},
    {{"RDF"},
     {"item"},
     "the item has no <link>",
     {{"link", FEED_URL, IN_TEXT}, {IN_DUBLIN_CORE "date", FEED_DATE, IN_TEXT}}},
    {{"feed"},
     {"entry"},
     "the entry has no <link> to its page",
     {{"link", FEED_URL, IN_HREF},
      {"updated", FEED_DATE, IN_TEXT},
      {"modified", FEED_DATE, IN_TEXT},
      {"published", FEED_DATE, IN_TEXT}}},
};

static bool is_either(const char *name, const char *const names[2]) {
    return strcmp(name, names[0]) == 0 || (names[1] && strcmp(name, names[1]) == 0);
}

const struct feed_kind *feed_kind_of_root(const char *name) {
    for (const struct feed_kind *kind = KINDS; kind < KINDS + COUNT_OF(KINDS); kind++) {
        if (is_either(name, kind->roots)) {
            return kind;
        }
    }
    return NULL;
}

bool feed_kind_has_entry(const struct feed_kind *kind, const char *name) {
    return is_either(name, kind->entries);
}

bool feed_kind_is_sitemap(const struct feed_kind *kind) {
    return kind == &KINDS[0];
}
