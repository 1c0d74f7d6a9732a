// Finds the entries of a sitemap, a sitemap index, RSS or Atom among a parser's events.
#pragma once

#include "base/buffer.h"
#include "input/feed_kind.h"
#include "input/xml.h"
#include "input/xml_base.h"

#include <stdint.h>

#define FEED_MAX_DEPTH 256
#define FEED_MAX_VALUE_SIZE (64 * KIB)
#define FEED_MAX_BASES_SIZE (4 * KIB)
#define FEED_MAX_ENTRIES_SIZE (4 * MIB) // only entities can make so much of one piece of text

// In a buffer of entries, each is followed by its URL and its date.
struct feed_entry {
    uint64_t line;     // in its document
    const char *fault; // NULL if there is none
    size_t url_size;
    size_t date_size;
};

struct feed_value {
    struct buffer text;
    const struct feed_field *field; // that it came from; NULL if none has come
    const char *fault;
};

struct feed {
    XML_Parser parser;
    bool wants_dates;
    struct buffer *entries;

    const struct feed_kind *kind; // NULL until the root has begun
    struct buffer loc_name;       // in the root's namespace, if it is a sitemap
    bool has_ended;               // the root has
    struct error refusal;         // why the handlers stopped the parser

    size_t depth;
    struct xml_bases bases;
    size_t entry_depth; // 0 between entries
    uint64_t entry_line;
    struct buffer entry_name; // with its namespace and a NUL
    size_t namespace_size;    // with XML_NAMESPACE_END
    struct feed_value values[FEED_ROLE_COUNT];
    struct feed_value *open_value;
};

// Sets the parser's handlers, which add to `entries`. The feed must not move until it is freed.
void feed_init(struct feed *feed, XML_Parser parser, bool wants_dates, struct buffer *entries);
void feed_free(struct feed *feed);
