// The format of --sitemap: each entry of a sitemap, a sitemap index, RSS or Atom is a record, whose
// text is its URL. Documents may follow one another, as they do after zcat or curl. Around them,
// a line that is a URL is an entry too, and what else a server adds is passed over.
//
// An entry's values are in its children. But after an element that is never closed, such as <br>,
// those seem to lie deeper. So a value is noted at any depth, and dropped again when an element
// between it and the entry ends with a tag of its own.
//
// Which value is compared is part of what a filter stores. So a new place for a URL goes after the
// others, or has the role NEWER. Under a filter from before format 3, an entry whose URL is then
// not the one that release 2.1 took gets another key, and so comes once more.
#include "base/codec.h"
#include "input/formats.h"
#include "input/hints.h"
#include "input/xml.h"
#include "key/url.h"

#include <fnmatch.h>

#define MAX_DEPTH 256
#define MAX_FINDS 128      // of 64 KiB at most
#define MAX_QUEUE_SIZE MIB // of entries that wait for the feed's link
#define RECENT_KEYS 16384
#define RECENT_PROBES 4
#define RSS_1 "http://purl.org/rss/1.0/"
#define NO_FEED "not a sitemap, RSS or Atom: "

enum kind {
    SITEMAP = 1,
    RSS = 2,
    RDF = 4,
    ATOM = 8,
};

static const struct document {
    enum kind kind;
    const char *roots[2];
    const char *entries[2];
    const char *no_url;
} DOCUMENTS[] = {
    {SITEMAP, {"urlset", "sitemapindex"}, {"url", "sitemap"}, "the entry has no <loc>"},
    {RSS, {"rss"}, {"item", "entry"}, "the item has no <link>"},
    {RDF, {"RDF"}, {"item"}, "the item has no <link>"},
    {ATOM, {"feed", "entry"}, {"entry"}, "the entry has no <link> to its page"},
};

enum role {
    URL = 1,
    COMPARED = 2, // in place of the URL, as filters have stored it
    ENCLOSURE = 4,
    ID = 8,
    DATE = 16,
    FEED_LINK = 32, // these two are outside entries
    FEED_NAME = 64,
    NEWER = 128,        // release 2.1 did not look here
    IF_ABSOLUTE = 256,  // it is no link without a scheme: many a guid is none, and does not say so
    IF_PERMALINK = 512, // the rest depend on attributes
    IF_HTML = 1024,
    IF_MAIN = 2048,     // it is no cover or transcript
    IF_PLAYABLE = 4096, // it is surely audio or video
};

// Where the values are. For each role, the first of these that has come counts.
static const struct field {
    unsigned kinds;
    const char *namespace; // NULL for that of the entry or the channel, as in Atom always
    char name[10];
    const char *attribute; // NULL for the element's text
    const char *rel;       // NULL for any
    unsigned roles;
} FIELDS[] = {
    {SITEMAP, NULL, "loc", NULL, NULL, URL},
    {SITEMAP, NULL, "url", NULL, NULL, URL | IF_ABSOLUTE},
    {SITEMAP, NULL, "sitemap", NULL, NULL, URL | IF_ABSOLUTE},
    {RSS | RDF, NULL, "link", NULL, NULL, URL | COMPARED},
    {RSS | ATOM, XML_ATOM, "link", "href", "alternate", URL | IF_HTML},
    {RSS | ATOM, XML_ATOM, "link", "href", "alternate", URL | COMPARED},
    {RSS, NULL, "guid", NULL, NULL, URL | COMPARED | ID | IF_ABSOLUTE | IF_PERMALINK},
    {RSS | RDF, NULL, "guid", NULL, NULL, ID},
    {RSS | RDF, NULL, "link", "href", "alternate", URL | IF_HTML},
    {ATOM, NULL, "link", NULL, "alternate", URL | IF_HTML},
    {RSS | RDF, NULL, "enclosure", "url", NULL, URL | ENCLOSURE | IF_PLAYABLE | NEWER},
    {RSS | ATOM, XML_ATOM, "link", "href", "enclosure", URL | ENCLOSURE | IF_PLAYABLE | NEWER},
    {RSS | RDF | ATOM, XML_MEDIA, "content", "url", NULL, URL | ENCLOSURE | IF_PLAYABLE | NEWER},
    {RSS | RDF, NULL, "enclosure", "url", NULL, URL | ENCLOSURE | IF_MAIN | NEWER},
    {RSS | ATOM, XML_ATOM, "link", "href", "enclosure", URL | ENCLOSURE | IF_MAIN | NEWER},
    {RSS | RDF, NULL, "enclosure", "url", NULL, URL | ENCLOSURE},
    {RSS | ATOM, XML_ATOM, "link", "href", "enclosure", URL | ENCLOSURE},
    {ATOM, NULL, "id", NULL, NULL, URL | ID | IF_ABSOLUTE},
    {RDF, NULL, "item", "rdf:about", NULL, URL | ID | IF_ABSOLUTE},
    {RSS, XML_MEDIA, "content", "url", NULL, URL},
    {ATOM, NULL, "content", "src", NULL, URL},

    {SITEMAP, NULL, "lastmod", NULL, NULL, DATE},
    {RSS | ATOM, XML_ATOM, "updated", NULL, NULL, DATE},
    {RSS, NULL, "pubDate", NULL, NULL, DATE},
    {RSS | RDF, XML_DUBLIN_CORE, "date", NULL, NULL, DATE},
    {ATOM, NULL, "modified", NULL, NULL, DATE},
    {ATOM, NULL, "published", NULL, NULL, DATE},

    {RSS | RDF, NULL, "link", NULL, NULL, FEED_LINK | IF_ABSOLUTE},
    {RSS | ATOM, XML_ATOM, "link", "href", "alternate", FEED_LINK | IF_ABSOLUTE | IF_HTML},
    {RSS | ATOM, XML_ATOM, "link", "href", "self", FEED_LINK | IF_ABSOLUTE},
    {ATOM, NULL, "id", NULL, NULL, FEED_NAME},
    {RSS | RDF | ATOM, XML_ATOM, "link", "href", "self", FEED_NAME},
    {RSS | RDF | ATOM, NULL, "title", NULL, NULL, FEED_NAME},
};

static_assert(COUNT_OF(FIELDS) <= 64, "a set of them is one word");

// A value of the feed, or of an open entry.
struct find {
    const struct field *field;
    struct xml_value value;
    bool is_newer;    // release 2.1 passed it over
    struct span text; // once it is whole: without blanks around it, and empty if it has a fault
};

// How many finds there are, and the one that counts in each role, or NULL.
struct found {
    size_t count;
    const struct find *url, *compared, *enclosure, *id, *date, *feed_link, *feed_name;
    const struct find *older_url, *older_enclosure; // of those that are not newer
};

// An open element.
struct scope {
    struct xml_element element;
    uint64_t entry_line;    // 0 outside entries
    uint64_t own_namespace; // of the entry or the channel
    struct find *text;      // where text goes, or NULL
    bool owns_text;
    bool is_entry;
    bool is_channel;    // or the root
    bool is_group;      // what is found in it outlasts it
    struct found found; // before its contents
};

// In the queue, each is followed by its texts: the URL, what is compared in its place, the id and
// the date.
struct entry {
    uint64_t line;
    bool is_mended;     // release 2.1 took another URL
    bool lacks_episode; // audio or video, which may be added under the same id
    size_t sizes[4];
};

// The hashes of an entry that was given.
struct recent_key {
    uint64_t document; // from 1
    uint64_t key;
    uint64_t other; // of the URL if the id is compared, or else of the id
};

struct feed {
    struct records *records;
    struct xml *xml;
    unsigned choices; // of --sitemap

    // Around documents.
    enum stage {
        AT_START,
        AFTER_DECLARATION,
        AFTER_ROOT,
        IN_LIST
    } stage;
    bool has_bom;             // which outweighs a declared encoding
    bool follows_declaration; // and no start tag after it
    bool is_in_markup;        // where a URL is no entry
    uint64_t markup_name;     // the hash of the element whose end ends that
    uint64_t stray_line;
    struct error stray; // what came in place of a root

    const struct document *document; // the open one, or else the last
    uint64_t fields[32]; // for each initial, a bit for each field that is sought in that
    size_t depth;
    struct scope scopes[MAX_DEPTH + 1];
    struct find finds[MAX_FINDS];
    struct found found;
    struct xml_value scratch;

    struct buffer queue;
    bool awaits_link; // these two hold the queue back
    bool awaits_name;
    struct buffer url, link, id; // of the entry that is being given
    struct recent_key *recent;
    uint64_t document_count;
};

static inline bool is_word(struct span name, const char *word) {
    return word && name.size > 0 && to_lower(name.data[0]) == to_lower(word[0]) &&
           equal_ignoring_case(name, span_of(word));
}

static bool is_named(struct span name, const char *const names[2]) {
    return is_word(name, names[0]) || is_word(name, names[1]);
}

static const struct document *document_of_root(struct span name) {
    for (size_t i = 0; i < COUNT_OF(DOCUMENTS); i++) {
        if (is_named(name, DOCUMENTS[i].roots)) {
            return &DOCUMENTS[i];
        }
    }
    return NULL;
}

static void report(struct feed *feed, const char *cause) {
    records_report(feed->records, xml_line(feed->xml), cause);
}

// Finding values

static struct span text_of(const struct find *find) {
    return find ? find->text : span_of("");
}

// It lasts until the next call.
static struct span attribute(struct feed *feed, const struct xml_token *tag, const char *name,
                             const char *usual) {
    bool has_it = xml_read_attribute(feed->xml, tag, name, &feed->scratch);
    return has_it ? buffer_span(&feed->scratch.text) : span_of(usual);
}

// The patterns are for fnmatch(), with "|" between them. A query or parameters do not count.
static bool attribute_matches(struct feed *feed, const struct xml_token *tag, const char *name,
                              const char *patterns) {
    xml_read_attribute(feed->xml, tag, name, &feed->scratch);
    *buffer_reserve(&feed->scratch.text, 1) = 0;
    feed->scratch.text.data[strcspn(feed->scratch.text.data, "?#;")] = 0;
    for (struct span rest = span_of(patterns), item; next_item(&rest, '|', &item);) {
        char pattern[16] = {0};
        if (fnmatch(memcpy(pattern, item.data, item.size), feed->scratch.text.data, FNM_CASEFOLD) ==
            0) {
            return true;
        }
    }
    return false;
}

static bool has_fitting_type(struct feed *feed, const struct xml_token *tag,
                             const struct field *field) {
    if (field->roles & IF_HTML) {
        return attribute(feed, tag, "type", "").size == 0 ||
               attribute_matches(feed, tag, "type", "*html*");
    }
    if (!(field->roles & (IF_MAIN | IF_PLAYABLE))) {
        return true;
    }
    struct span type = attribute(feed, tag, "type", "");
    if (starts_with_ignoring_case(type, "audio/") || starts_with_ignoring_case(type, "video/") ||
        attribute_matches(feed, tag, "medium", "audio|video")) {
        return true;
    }
    if (field->roles & IF_PLAYABLE) {
        return attribute_matches(feed, tag, field->attribute, "*.mp[34]|*.m4[av]|*.ogg|*.opus");
    }
    return !attribute_matches(feed, tag, "type", "image*|text/*|*/pdf|*json*|*/x-subrip|*/srt") &&
           !attribute_matches(feed, tag, field->attribute, "*.jpg|*.jpeg|*.png|*.gif|*.webp");
}

static bool has_attributes(struct feed *feed, const struct xml_token *tag,
                           const struct field *field) {
    static const char registry[] = "http://www.iana.org/assignments/relation/";
    if (field->roles & IF_PERMALINK) {
        return !span_equal(attribute(feed, tag, "isPermaLink", ""), span_of("false"));
    }
    struct span rel = field->rel ? attribute(feed, tag, "rel", "alternate") : span_of("");
    if (field->rel && field->roles & COMPARED) {
        return span_equal(rel, span_of(field->rel)); // no other spelling was ever stored
    }
    rel = span_after(rel, span_starts_with(rel, registry) ? strlen(registry) : 0);
    return (!field->rel || is_word(trim(rel), field->rel)) && has_fitting_type(feed, tag, field);
}

// Whether the element that has just been opened holds this field.
static bool is_field(struct feed *feed, const struct xml_token *tag, const struct field *field) {
    const struct scope *scope = &feed->scopes[feed->depth];
    // An enclosure that could not count is not worth decoding.
    const struct find *rival = !(feed->choices & SITEMAP_ENCLOSURE) ? feed->found.older_url
                               : feed->records->options->key.keeps_feeds_apart
                                   ? feed->found.enclosure
                                   : NULL;
    bool is_beaten = field->roles & ENCLOSURE && rival && rival->field < field;
    if ((scope->entry_line == 0) != ((field->roles & (FEED_LINK | FEED_NAME)) != 0) || is_beaten ||
        !is_word(tag->name, field->name)) {
        return false;
    }
    bool is_own = !field->namespace ||
                  (feed->document->kind == ATOM && strcmp(field->namespace, XML_ATOM) == 0);
    uint64_t namespace = is_own ? scope->own_namespace : checksum_of(span_of(field->namespace));
    return scope->element.namespace == namespace && has_attributes(feed, tag, field);
}

// Whether the find now counts in this role. Stored keys were made with the rule that an empty
// value undoes a worse one before it, so that holds for what is compared.
static inline bool compete(const struct find *find, enum role role, const struct find **best) {
    unsigned roles = find->field->roles;
    if (!(roles & role) || (*best && (*best)->field <= find->field)) {
        return false;
    }
    bool needs_scheme = (roles & IF_ABSOLUTE) && role != ID;
    bool is_usable =
        needs_scheme ? url_scheme_size(find->text) > 0 : find->text.size > 0 || find->value.fault;
    if (is_usable || role == COMPARED || role == DATE) {
        *best = is_usable ? find : NULL;
    }
    return is_usable;
}

// Its value is whole.
static void end_find(struct feed *feed, struct find *find, struct span base) {
    find->text = find->value.fault ? span_of("") : trim(buffer_span(&find->value.text));
    if (base.size > 0 && find->text.size > 0 && (find->field->roles & (URL | IF_ABSOLUTE)) == URL) {
        struct buffer resolved = {0};
        xml_resolve(base, find->text, &resolved);
        buffer_free(&find->value.text);
        find->value.text = resolved;
        find->text = trim(buffer_span(&resolved));
    }
    struct found *found = &feed->found;
    bool counts = compete(find, URL, &found->url);
    counts |= compete(find, ENCLOSURE, &found->enclosure);
    counts |= compete(find, ID, &found->id);
    counts |= compete(find, DATE, &found->date);
    counts |= compete(find, FEED_LINK, &found->feed_link);
    counts |= compete(find, FEED_NAME, &found->feed_name);
    if (!find->is_newer && !find->value.has_other_case) {
        counts |= compete(find, COMPARED, &found->compared);
        counts |= compete(find, URL, &found->older_url);
        counts |= compete(find, ENCLOSURE, &found->older_enclosure);
    }
    if (!counts && find + 1 == feed->finds + found->count) {
        found->count--;
    }
}

static struct find *begin_find(struct feed *feed, const struct xml_token *tag,
                               const struct field *field) {
    struct find *find = &feed->finds[feed->found.count++];
    find->field = field;
    struct span type = field->roles & IF_HTML ? attribute(feed, tag, "type", "") : span_of("");
    find->is_newer = field->roles & NEWER || !span_equal(tag->name, span_of(field->name)) ||
                     feed->scopes[feed->depth - 1].is_group ||
                     (type.size > 0 && !memmem(type.data, type.size, "html", 4));
    xml_cleared(&find->value);
    return find;
}

// The element's text is found last, so that its find can be taken back when the element ends.
static void find_fields(struct feed *feed, const struct xml_token *tag, struct scope *scope) {
    const struct field *in_text = NULL;
    for (uint64_t rest = feed->fields[tag->name.data[0] & 31]; rest; rest &= rest - 1) {
        const struct field *field = &FIELDS[__builtin_ctzll(rest)];
        if ((!field->attribute && in_text) || !is_field(feed, tag, field)) {
            continue;
        }
        if (field->attribute) {
            struct find *find = begin_find(feed, tag, field);
            xml_read_attribute(feed->xml, tag, field->attribute, &find->value);
            end_find(feed, find, scope->element.base);
        } else {
            in_text = field;
        }
    }
    if (in_text) {
        scope->text = begin_find(feed, tag, in_text);
        scope->owns_text = true;
    }
}

// Giving records

// Whether an earlier entry of the document has this key, and differs in the other text.
static bool is_mistaken_repeat(struct feed *feed, struct span key, struct span date,
                               struct span other) {
    struct recent_key entry = {feed->document_count, checksum_of(key) + 3 * checksum_of(date),
                               checksum_of(other)};
    struct recent_key *slot = NULL;
    for (size_t i = 0; i < RECENT_PROBES && (!slot || slot->document == entry.document); i++) {
        slot = &feed->recent[(entry.key + i) % RECENT_KEYS];
        if (slot->document == entry.document && slot->key == entry.key) {
            return slot->other != entry.other;
        }
    }
    *slot = entry;
    return false;
}

// To its site, or else to itself; empty if none has come.
static struct span feed_link(const struct feed *feed) {
    struct span link = text_of(feed->found.feed_link);
    return link.size <= XML_MAX_BASE_SIZE ? link : span_of("");
}

// A link such as "www.a.example/x" lacks only its scheme, and is no path on the feed's site.
static bool needs_feed_link(const struct feed *feed, struct span link) {
    struct url url;
    struct url site;
    if (link.size == 0 || !xml_is_relative(link)) {
        return false;
    }
    if (link.data[0] == '/' || !url_split_bare(link, &url)) {
        return true;
    }
    bool is_own_host = url.path.size > 0 && url_split(feed_link(feed), &site) &&
                       memmem(site.host.data, site.host.size, url.host.data, url.host.size);
    return !is_own_host && !span_starts_with(link, "www.");
}

static struct span resolve(const struct feed *feed, struct span link, struct buffer *into) {
    if (!needs_feed_link(feed, link)) {
        return link;
    }
    into->size = 0;
    xml_resolve(feed_link(feed), link, into);
    return buffer_span(into);
}

// Many feeds number their items from 1, so an id that need not be unique counts only in its own.
// Before format 3, that was on its own site, and every URI passed for unique.
static bool is_local_id(const struct feed *feed, struct span id) {
    if (!feed->records->options->key.keeps_feeds_apart) {
        return xml_is_relative(id);
    }
    const size_t uuid_size = 36;
    bool is_uuid = id.size >= uuid_size;
    for (size_t i = 0; is_uuid && i < uuid_size; i++) {
        char c = id.data[id.size - uuid_size + i];
        is_uuid = i == 8 || i == 13 || i == 18 || i == 23 ? c == '-' : hex_value(c) >= 0;
    }
    return !is_uuid && url_scheme_size(id) == 0 && !span_starts_with(id, "tag:");
}

static void add_word(struct buffer *into, struct span word) {
    buffer_append(into, word.data, word.size);
    buffer_append(into, " ", 1);
}

static struct span key_of_id(struct feed *feed, struct span id, struct span url, bool is_mended,
                             bool lacks_episode) {
    struct buffer *key = &feed->id;
    struct url site = {.host = span_of(""), .path = span_of("")};
    bool is_local = is_local_id(feed, id);
    bool has_link = is_local && url_split(feed_link(feed), &site);
    bool has_site = has_link || (is_local && url_split(url, &site));
    bool is_old = !feed->records->options->key.keeps_feeds_apart;
    key->size = 0;
    if (is_old ? is_mended : lacks_episode) {
        add_word(key, span_of(is_old ? "mended" : "early"));
    }
    if (has_site) {
        add_word(key, site.host);
    }
    if (is_local && !is_old) {
        struct span name = text_of(feed->found.feed_name);
        add_word(key, has_link ? url_tail(&site) : span_of(""));
        add_word(key, span_after(name, url_scheme_size(name)));
    }
    buffer_append(key, id.data, id.size);
    return buffer_span(key);
}

static void give_entry(struct feed *feed, const struct entry *entry, const struct span texts[4]) {
    struct records *records = feed->records;
    struct span url = resolve(feed, texts[0], &feed->url);
    struct span link = texts[1].size > 0 ? resolve(feed, texts[1], &feed->link) : url;
    struct span id = texts[2];
    struct span date = texts[3];
    records_make_room(records);
    if (id.size == 0 || !(feed->choices & SITEMAP_ID)) {
        struct span key = records_add_entry(records, url, link, span_of(""), date, entry->line);
        records_hint(records,
                     id.size > 0 && is_mistaken_repeat(feed, key, date, id) ? HINT_IDS : NULL);
    } else if (is_mistaken_repeat(feed, id, date, url)) {
        records_report(records, entry->line,
                       "an entry with another URL has the same id; leave id out of --sitemap");
    } else {
        // Release 2.1 left a link such as "index.php/1" unresolved.
        struct url bare;
        bool was_unresolved = url.size > texts[0].size && texts[0].data[0] != '/' &&
                              url_split_bare(texts[0], &bare) && bare.path.size > 0;
        id = key_of_id(feed, id, url, entry->is_mended || was_unresolved, entry->lacks_episode);
        records_add_entry(records, url, link, id, date, entry->line);
    }
}

static void give_queue(struct feed *feed) {
    for (struct span rest = buffer_span(&feed->queue); rest.size > 0;) {
        struct entry entry;
        struct span texts[4];
        memcpy(&entry, rest.data, sizeof entry);
        rest = span_after(rest, sizeof entry);
        for (size_t i = 0; i < 4; i++) {
            texts[i] = (struct span){rest.data, entry.sizes[i]};
            rest = span_after(rest, entry.sizes[i]);
        }
        give_entry(feed, &entry, texts);
    }
    feed->queue.size = 0;
    feed->awaits_link = feed->awaits_name = false;
}

// A feed may give its own link and name after the entries that need them.
static bool must_hold_queue(const struct feed *feed) {
    bool has_link = feed->scopes[feed->depth].is_channel && feed->found.feed_link;
    return (feed->awaits_name || (feed->awaits_link && !has_link)) && feed->depth > 0 &&
           feed->queue.size <= MAX_QUEUE_SIZE;
}

static void queue_entry(struct feed *feed, struct entry entry, const struct span texts[4]) {
    for (size_t i = 0; i < 4; i++) {
        entry.sizes[i] = texts[i].size;
    }
    buffer_append(&feed->queue, &entry, sizeof entry);
    for (size_t i = 0; i < 4; i++) {
        buffer_append(&feed->queue, texts[i].data, texts[i].size);
    }
}

static bool is_readable(const struct find *find, const char *name, struct error *error) {
    return !find || !find->value.fault || fail(error, "the %s %s", name, find->value.fault);
}

static void end_entry(struct feed *feed, const struct scope *entry) {
    struct found found = feed->found;
    if (feed->choices & SITEMAP_ENCLOSURE && found.enclosure) {
        found.url = found.compared = found.enclosure;
        found.older_url = found.older_enclosure ? found.older_enclosure : found.older_url;
    }
    bool compares_id = feed->choices & SITEMAP_ID;
    struct span url = text_of(found.url);
    struct span id = text_of(found.id);
    struct error error;
    if (!found.url) {
        if (entry[-1].entry_line == 0) { // one inside another is more likely a part of that
            records_report(feed->records, entry->entry_line, feed->document->no_url);
        }
    } else if (span_has(url, '\n') || span_has(url, '\r')) {
        records_report(feed->records, entry->entry_line, "the URL holds a line break");
    } else if (!is_readable(found.url, "URL", &error) || !is_readable(found.date, "date", &error) ||
               (compares_id && !is_readable(found.id, "id", &error))) {
        records_report(feed->records, entry->entry_line, error.message);
    } else {
        bool is_new_filter = feed->records->options->key.keeps_feeds_apart;
        bool is_mended = !span_equal(url, text_of(found.older_url));
        bool compares_url = is_new_filter || is_mended || found.compared == found.url;
        bool lacks_episode =
            feed->choices & SITEMAP_ENCLOSURE && !(found.url->field->roles & IF_PLAYABLE);
        queue_entry(feed, (struct entry){entry->entry_line, is_mended, lacks_episode, {0}},
                    (struct span[]){url, text_of(compares_url ? NULL : found.compared), id,
                                    text_of(found.date)});
        bool needs_feed = compares_id && found.id && is_local_id(feed, id);
        feed->awaits_name |= needs_feed && is_new_filter;
        feed->awaits_link |= feed->document->kind != SITEMAP && !found.feed_link &&
                             (needs_feed || needs_feed_link(feed, url));
    }
}

// Elements

// `is_proper` if the element has an end tag of its own.
static void close_element(struct feed *feed, bool is_proper) {
    struct scope *scope = &feed->scopes[feed->depth--];
    if (scope->text && !is_proper) {
        scope->text->value.fault = "lacks its end tag, or holds a \"<\"";
    }
    if (is_proper && !scope->is_entry && !scope->is_channel && !scope->is_group) {
        feed->found = scope->found;
    }
    if (scope->text && scope->owns_text) {
        end_find(feed, scope->text, scope->element.base);
    }
    if (scope->is_entry) {
        end_entry(feed, scope);
        feed->found = scope->found;
    }
}

// Sites get the default namespace wrong in many ways, but a prefix is chosen on purpose.
static bool is_foreign(const struct feed *feed, const struct xml_token *tag,
                       const struct scope *scope) {
    return tag->name.size < tag->whole_name.size && feed->document->kind != SITEMAP &&
           feed->depth > 1 && scope->element.namespace != checksum_of(span_of(XML_ATOM)) &&
           scope->element.namespace != checksum_of(span_of(RSS_1));
}

static void open_element(struct feed *feed, const struct xml_token *tag) {
    const struct scope *outer = &feed->scopes[feed->depth];
    bool names_entry = is_named(tag->name, feed->document->entries);
    if (feed->found.count + COUNT_OF(FIELDS) > MAX_FINDS ||
        (feed->depth == MAX_DEPTH && outer->is_entry)) {
        xml_refuse(feed->xml, "the entries in the XML lie too deep, or are never closed");
        return;
    }
    // The last element was not closed: one of many <br>, or an entry that this one follows.
    if (feed->depth == MAX_DEPTH || (names_entry && outer->is_entry && feed->found.url &&
                                     outer->element.name == checksum_of(tag->whole_name))) {
        close_element(feed, false);
        outer--;
    }
    struct scope *scope = &feed->scopes[++feed->depth];
    *scope = (struct scope){outer->element, outer->entry_line, outer->own_namespace,
                            outer->is_entry ? NULL : outer->text, .found = feed->found};
    xml_open(feed->xml, tag, &scope->element);
    bool is_own = scope->element.namespace == outer->own_namespace;
    scope->is_entry =
        names_entry && (is_own || (!outer->entry_line && !is_foreign(feed, tag, scope)));
    scope->is_group = outer->is_entry && is_word(tag->name, "group") &&
                      scope->element.namespace == checksum_of(span_of(XML_MEDIA));
    scope->is_channel = !scope->entry_line && !scope->is_entry &&
                        (feed->depth == 1 || is_word(tag->name, "channel"));
    if (scope->is_entry || scope->is_channel) {
        scope->own_namespace = scope->element.namespace;
        scope->text = NULL;
    }
    if (scope->is_entry) {
        scope->entry_line = xml_line(feed->xml);
        feed->found = (struct found){feed->found.count, .feed_link = feed->found.feed_link,
                                     .feed_name = feed->found.feed_name};
    } else if (feed->document->kind == SITEMAP && is_own && is_word(tag->name, "loc") &&
               (!outer->entry_line || (outer->is_entry && feed->found.url))) {
        report(feed, "this <loc> has no <url> of its own"); // no page vanishes without a word
    }
    find_fields(feed, tag, scope);
    if (!scope->is_entry) {
        scope->found = feed->found;
    }
    if (tag->is_empty) {
        close_element(feed, true);
    }
}

// It ends the innermost open element of its name, if there is one, and all within that.
static void take_end_tag(struct feed *feed, const struct xml_token *tag) {
    uint64_t name = checksum_of(tag->whole_name);
    feed->is_in_markup &= name != feed->markup_name;
    size_t depth = feed->depth;
    while (depth > 0 && feed->scopes[depth].element.name != name) {
        depth--;
    }
    while (depth > 0 && feed->depth >= depth) {
        close_element(feed, feed->depth == depth);
    }
}

// Documents

// `root` is the name of an element, or empty for text.
static void note_stray(struct feed *feed, struct span root) {
    if (feed->stray_line == 0) {
        feed->stray_line = xml_line(feed->xml);
        fail(&feed->stray,
             root.size > 0 ? NO_FEED "its root is <%.*s>"
                           : NO_FEED "it is neither XML nor a list of URLs%.*s",
             (int)MIN(root.size, 60), root.data);
    }
}

// No root will come for what has been seen since the last.
static void report_stray(struct feed *feed) {
    if (feed->stray_line > 0 && (feed->stage == AT_START || feed->stage == AFTER_DECLARATION)) {
        records_report(feed->records, feed->stray_line, feed->stray.message);
    }
}

static void begin_stage(struct feed *feed, enum stage stage) {
    feed->stage = stage;
    feed->stray_line = 0;
    feed->is_in_markup = false;
}

// An entry that is still open may lack the end of its URL, and is dropped.
static void report_cut(struct feed *feed) {
    give_queue(feed);
    report(feed, "the XML is cut off");
    feed->depth = 0;
}

static void begin_document(struct feed *feed, const struct document *document) {
    if (feed->depth > 0) {
        report_cut(feed);
    }
    xml_begin_document(feed->xml, feed->has_bom);
    begin_stage(feed, AFTER_ROOT);
    feed->has_bom = false;
    feed->document = document;
    memset(feed->fields, 0, sizeof feed->fields);
    for (size_t i = 0; i < COUNT_OF(FIELDS); i++) {
        bool is_sought = FIELDS[i].kinds & document->kind &&
                         (FIELDS[i].roles != DATE || feed->choices & SITEMAP_LASTMOD) &&
                         (FIELDS[i].roles != FEED_NAME || feed->choices & SITEMAP_ID);
        feed->fields[FIELDS[i].name[0] & 31] |= (uint64_t)is_sought << i;
    }
    feed->document_count++;
    feed->found = (struct found){0};
}

static void take_start_tag(struct feed *feed, const struct xml_token *tag) {
    const struct document *document =
        feed->depth == 0 || feed->follows_declaration ? document_of_root(tag->name) : NULL;
    feed->follows_declaration = false;
    // Inside XML of another kind, "entry" is an ordinary word.
    if (document && !(feed->is_in_markup && is_word(tag->name, "entry"))) {
        begin_document(feed, document);
        open_element(feed, tag);
        return;
    }
    // Some programs append entries after the end of the root.
    if (feed->depth > 0 || (feed->stage == AFTER_ROOT && feed->document &&
                            is_named(tag->name, feed->document->entries))) {
        open_element(feed, tag);
        return;
    }
    if (is_word(tag->name, "html")) {
        report(feed, NO_FEED "it is an HTML page");
        begin_stage(feed, AFTER_ROOT);
    }
    note_stray(feed, tag->name);
    if (!feed->is_in_markup && !tag->is_empty) {
        feed->is_in_markup = true;
        feed->markup_name = checksum_of(tag->whole_name);
    }
}

// A JSON feed, or gzip or UTF-16 from another server than the XML before it.
static bool is_other_document(struct span line) {
    return span_starts_with(line, "{") || span_starts_with(line, "\x1f\x8b") ||
           memmem(line.data, line.size, "<\0", 2);
}

// Text outside a root.
static void take_line(struct feed *feed, struct span line) {
    feed->has_bom |= memmem(line.data, line.size, UTF8_BOM, strlen(UTF8_BOM)) != NULL;
    line = trim(line);
    if (line.size == 0 || feed->is_in_markup) {
        return;
    }
    bool is_url = url_split(line, &(struct url){0});
    if (is_url) {
        report_stray(feed);
        begin_stage(feed, IN_LIST);
    }
    if (is_url && line.size <= XML_MAX_VALUE_SIZE) {
        queue_entry(feed, (struct entry){.line = xml_line(feed->xml)}, (struct span[4]){line});
    } else if (feed->stage == IN_LIST) {
        report(feed, is_url ? "the URL is longer than 64 KiB" : "the line is not a URL");
    } else if (feed->document && is_other_document(line)) {
        report(feed, "other data follows the XML");
        feed->is_in_markup = true;
    } else if (feed->stage == AT_START) {
        note_stray(feed, span_of(""));
    }
}

// What stands before a file's first declaration is likely a warning of the server's. But a
// declaration without a root was a document of another kind.
static void take_declaration(struct feed *feed) {
    feed->follows_declaration = true;
    if (feed->depth == 0) {
        if (feed->stage == AFTER_DECLARATION) {
            report_stray(feed);
        }
        begin_stage(feed, AFTER_DECLARATION);
    }
}

// What follows is read as markup. That is certainly meant, unless it was to be a comment.
static void take_unclosed(struct feed *feed, struct span opener, struct find *find) {
    if (find) {
        find->value.fault = "holds a comment, CDATA or an instruction that is never closed";
    }
    if (span_equal(opener, span_of("<!--")) && !feed->is_in_markup) {
        report(feed, "a comment is never closed, so what follows is read");
    }
}

static void take_token(struct feed *feed, const struct xml_token *token) {
    struct find *find = feed->scopes[feed->depth].text;
    if (token->kind == XML_START) {
        take_start_tag(feed, token);
    } else if (token->kind == XML_END) {
        take_end_tag(feed, token);
    } else if (token->kind == XML_DECLARATION) {
        take_declaration(feed);
    } else if (token->kind == XML_UNCLOSED) {
        take_unclosed(feed, token->text, find);
    } else if (token->kind == XML_OTHER) {
        return;
    } else if (find) {
        xml_decode(feed->xml, token->text, token->kind, &find->value);
    } else if (feed->depth == 0) {
        take_line(feed, token->text);
    } else if (feed->depth == 1 && feed->document->kind == SITEMAP && token->text.size > 8 &&
               memmem(token->text.data, token->text.size, "://", 3)) {
        report(feed, "a URL here has no <url> and <loc> around it");
    }
}

static void end_text(struct feed *feed, const struct stream *text) {
    bool lacks_root = feed->stage == AFTER_DECLARATION && feed->stray_line == 0;
    const char *refusal = xml_refusal(feed->xml);
    give_queue(feed);
    xml_line(feed->xml); // passes all but an unfinished token
    if (refusal) {
        report(feed, refusal);
    } else if (text->flow == FLOW_FAILED) {
        return; // why the file ends early is the error
    } else if (!feed->document && feed->stage != IN_LIST && text->has_nul) {
        records_report(feed->records, 0, NO_FEED "it " HOLDS_NUL);
    } else if (feed->depth > 0 || lacks_root || (text->start < text->end && !feed->is_in_markup)) {
        report_cut(feed);
    } else {
        report_stray(feed);
    }
}

static void read_feed(struct records *records) {
    struct feed *feed = allocate(1, sizeof *feed);
    records->framer.ending = ENDS_IN_CR_OR_LF; // whatever ends the records in the output
    feed->records = records;
    feed->xml = xml_new(records, &feed->scopes[0].element);
    feed->choices = key_sitemap_choices(&records->options->key);
    feed->recent = pages_allocate(RECENT_KEYS * sizeof *feed->recent);
    for (struct xml_token token; xml_next(feed->xml, feed->depth > 0, &token);) {
        take_token(feed, &token);
        records_make_room(records);
        if (feed->queue.size > 0 && !must_hold_queue(feed)) {
            give_queue(feed);
        }
    }
    end_text(feed, records->framer.text);

    xml_free(feed->xml);
    for (size_t i = 0; i < MAX_FINDS; i++) {
        buffer_free(&feed->finds[i].value.text);
    }
    buffer_free(&feed->scratch.text);
    buffer_free(&feed->queue);
    buffer_free(&feed->url);
    buffer_free(&feed->link);
    buffer_free(&feed->id);
    pages_free(feed->recent, RECENT_KEYS * sizeof *feed->recent);
    free(feed);
}

const struct record_format FEED_FORMAT = {read_feed, NULL, XML_MAX_MEMORY + 12 * MIB, true};
