// The format of --sitemap: each entry of a sitemap, a sitemap index, RSS or Atom is a record, whose
// text is its URL. Documents may follow one another, as they do after zcat or curl. Around them,
// a line that is a URL is an entry too, and what else a server adds is passed over.
//
// An entry's values are in its children. But after an element that is never closed, such as <br>,
// those seem to lie deeper. So a value is noted at any depth, and dropped again when an element
// between it and the entry ends with a tag of its own.
//
// Which value is compared is part of what a filter stores. A new place for a URL therefore goes
// after the others or lacks the role COMPARED, and no kind of document gets a new place for a date.
#include "base/memory.h"
#include "input/records.h"
#include "input/xml.h"
#include "key/text.h"
#include "key/url.h"

#include <stdlib.h>
#include <sys/param.h>

#define PIECE_SIZE (64 * KIB)
#define MAX_FINDS 128              // of 64 KiB at most
#define MAX_QUEUE_SIZE MIB         // of entries that wait for the feed's link
#define MAX_ENTRY_SIZE (512 * KIB) // a record's URL, link and id, resolved
#define RECENT_KEYS 1024
#define MAX_STEPS 65536 // before the caller has its turn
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
    {RSS, {"rss", "channel"}, {"item"}, "the item has no <link>"},
    {RDF, {"RDF"}, {"item"}, "the item has no <link>"},
    {ATOM, {"feed", "entry"}, {"entry"}, "the entry has no <link> to its page"},
};

enum role {
    URL = 1,
    COMPARED = 2, // in place of the URL, as filters have stored it
    ENCLOSURE = 4,
    ID = 8,
    DATE = 16,
    FEED_LINK = 32,   // the only role outside entries
    IF_ABSOLUTE = 64, // it is no link without a scheme: many a guid is none, and does not say so
};

// What else must be true of an element.
enum test {
    ANY,
    IS_PERMALINK,
    IS_PAGE,
    IS_ALTERNATE,
    IS_ENCLOSURE,
    IS_SELF,
};

// Where the values are. For each role, the first of these that has come counts.
static const struct field {
    unsigned kinds;
    const char *namespace; // NULL for that of the entry or the channel, as in Atom always
    const char *name;
    const char *attribute; // NULL for the element's text
    enum test test;
    unsigned roles;
} FIELDS[] = {
    {SITEMAP, NULL, "loc", NULL, ANY, URL},
    {RSS | RDF, NULL, "link", NULL, ANY, URL | COMPARED},
    {RSS | ATOM, XML_ATOM, "link", "href", IS_PAGE, URL},
    {RSS | ATOM, XML_ATOM, "link", "href", IS_ALTERNATE, URL | COMPARED},
    {RSS, NULL, "guid", NULL, IS_PERMALINK, URL | COMPARED | ID | IF_ABSOLUTE},
    {RSS | RDF, NULL, "guid", NULL, ANY, ID},
    {RSS | RDF, NULL, "link", "href", IS_PAGE, URL},
    {ATOM, NULL, "link", NULL, IS_PAGE, URL},
    {RSS | RDF, NULL, "enclosure", "url", ANY, URL | ENCLOSURE},
    {RSS | ATOM, XML_ATOM, "link", "href", IS_ENCLOSURE, URL | ENCLOSURE},
    {ATOM, NULL, "id", NULL, ANY, URL | ID | IF_ABSOLUTE},
    {RDF, NULL, "item", "rdf:about", ANY, URL | ID | IF_ABSOLUTE},

    {SITEMAP, NULL, "lastmod", NULL, ANY, DATE},
    {RSS | ATOM, XML_ATOM, "updated", NULL, ANY, DATE},
    {RSS, NULL, "pubDate", NULL, ANY, DATE},
    {RSS | RDF, XML_DUBLIN_CORE, "date", NULL, ANY, DATE},
    {ATOM, NULL, "modified", NULL, ANY, DATE},
    {ATOM, NULL, "published", NULL, ANY, DATE},

    {RSS | RDF, NULL, "link", NULL, ANY, FEED_LINK | IF_ABSOLUTE},
    {RSS | ATOM, XML_ATOM, "link", "href", IS_PAGE, FEED_LINK | IF_ABSOLUTE},
    {RSS | ATOM, XML_ATOM, "link", "href", IS_SELF, FEED_LINK | IF_ABSOLUTE},
};

// A value of the feed, or of an open entry.
struct find {
    const struct field *field;
    struct xml_value value;
};

// An open element. It inherits all but the first four.
struct scope {
    bool is_entry;
    bool is_channel;         // or another root: what is found in it outlasts it
    bool owns_value;         // `value` ends with it
    size_t first_find;       // the finds from here on are of its contents
    uint64_t entry_line;     // 0 outside entries
    size_t entry_first_find; // likewise
    uint64_t own_namespace;  // of the entry or the channel
    struct xml_value *value; // where text goes, or NULL
};

// In the queue, each is followed by its texts.
struct entry {
    uint64_t line;
    size_t url_size;
    size_t compared_size; // 0 if the URL is compared
    size_t id_size;
    size_t date_size;
};

// The hashes of an entry that was given.
struct recent_key {
    uint64_t key;
    uint64_t id;
};

struct feed {
    struct records *records;
    struct xml *xml;
    unsigned choices; // of --sitemap

    // Around documents.
    bool has_bom;             // which outweighs a declared encoding
    bool has_declared;        // an <?xml ...?> has come since the last root
    bool follows_declaration; // and no start tag after it
    bool expects_root;        // it is an error if none comes
    bool is_in_list;
    bool is_in_markup;    // where a URL is no entry
    uint64_t markup_name; // the hash of the element whose end ends that
    uint64_t stray_line;
    struct error stray; // what came in place of a root

    const struct document *document; // the open one, or else the last
    size_t depth;
    struct scope scopes[XML_MAX_DEPTH + 1];
    struct find finds[MAX_FINDS];
    size_t find_count;
    struct xml_value scratch;

    struct buffer queue;
    size_t taken_size;
    bool awaits_link;    // so that the queue is held back
    struct buffer given; // the texts of the chunk; never moves
    struct recent_key recent[RECENT_KEYS];
    uint64_t document_count;
    bool has_ended;
};

static void *open_feed(struct records *records) {
    struct feed *feed = allocate(1, sizeof *feed);
    feed->records = records;
    feed->xml = xml_new();
    feed->choices = key_sitemap_choices(&records->options->key);
    feed->expects_root = true;
    buffer_reserve(&feed->given, 2 * MAX_ENTRY_SIZE);
    return feed;
}

static void close_feed(void *state) {
    struct feed *feed = state;
    xml_free(feed->xml);
    for (size_t i = 0; i < MAX_FINDS; i++) {
        buffer_free(&feed->finds[i].value.text);
    }
    buffer_free(&feed->scratch.text);
    buffer_free(&feed->queue);
    buffer_free(&feed->given);
    free(feed);
}

static bool is_named(struct span name, const char *const names[2]) {
    return span_equal(name, span_of(names[0])) || (names[1] && span_equal(name, span_of(names[1])));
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
    return find && !find->value.fault ? trim(buffer_span(&find->value.text)) : span_of("");
}

// Of the finds from `first` on, the one that counts in this role; or NULL.
static const struct find *best_find(const struct feed *feed, size_t first, enum role role) {
    const struct find *best = NULL;
    for (const struct find *find = feed->finds + first; find < feed->finds + feed->find_count;
         find++) {
        unsigned roles = find->field->roles;
        if ((roles & role) && (!best || find->field < best->field) &&
            (role == ID || !(roles & IF_ABSOLUTE) || url_scheme_size(text_of(find)) > 0)) {
            best = find;
        }
    }
    return best;
}

// It lasts until the next call.
static struct span attribute(struct feed *feed, const struct xml_token *tag, const char *name,
                             const char *usual) {
    bool has_it = xml_read_attribute(feed->xml, tag, name, xml_cleared(&feed->scratch));
    return has_it ? buffer_span(&feed->scratch.text) : span_of(usual);
}

static bool has_relation(struct feed *feed, const struct xml_token *tag, const char *relation) {
    static const char registry[] = "http://www.iana.org/assignments/relation/";
    struct span rel = trim(attribute(feed, tag, "rel", "alternate"));
    rel = span_after(rel, span_starts_with(rel, registry) ? strlen(registry) : 0);
    return equal_ignoring_case(rel, span_of(relation));
}

static bool passes(struct feed *feed, const struct xml_token *tag, enum test test) {
    switch (test) {
    case IS_PERMALINK:
        return !span_equal(attribute(feed, tag, "isPermaLink", ""), span_of("false"));
    case IS_PAGE: {
        struct span type = attribute(feed, tag, "type", "html");
        return memmem(type.data, type.size, "html", 4) && has_relation(feed, tag, "alternate");
    }
    case IS_ALTERNATE:
        return span_equal(attribute(feed, tag, "rel", "alternate"), span_of("alternate"));
    case IS_ENCLOSURE:
        return has_relation(feed, tag, "enclosure");
    case IS_SELF:
        return has_relation(feed, tag, "self");
    default:
        return true;
    }
}

// Whether the element that has just been opened is the first of this field.
static bool begins_field(struct feed *feed, const struct xml_token *tag,
                         const struct field *field) {
    const struct scope *scope = &feed->scopes[feed->depth];
    if (!(field->kinds & feed->document->kind) ||
        (scope->entry_line == 0) != ((field->roles & FEED_LINK) != 0) ||
        (field->roles == DATE && !(feed->choices & SITEMAP_LASTMOD)) ||
        !span_equal(tag->name, span_of(field->name))) {
        return false;
    }
    for (size_t i = scope->entry_first_find; i < feed->find_count; i++) {
        if (feed->finds[i].field == field) {
            return false;
        }
    }
    uint64_t namespace = field->namespace && feed->document->kind != ATOM
                             ? xml_hash(span_of(field->namespace))
                             : scope->own_namespace;
    return xml_namespace(feed->xml) == namespace && passes(feed, tag, field->test);
}

// The value of the last find is whole.
static void end_find(struct feed *feed) {
    struct find *find = &feed->finds[feed->find_count - 1];
    struct span base = xml_base(feed->xml);
    if (text_of(find).size == 0 && !find->value.fault) {
        feed->find_count--;
    } else if (base.size > 0 && (find->field->roles & (URL | IF_ABSOLUTE)) == URL) {
        struct buffer resolved = {0};
        xml_resolve(base, text_of(find), &resolved);
        buffer_free(&find->value.text);
        find->value.text = resolved;
    }
}

static struct xml_value *begin_find(struct feed *feed, const struct field *field) {
    struct find *find = &feed->finds[feed->find_count++];
    find->field = field;
    return xml_cleared(&find->value);
}

// The element's text is found last, so that it is the last find when the element ends.
static void find_fields(struct feed *feed, const struct xml_token *tag) {
    struct scope *scope = &feed->scopes[feed->depth];
    const struct field *in_text = NULL;
    for (const struct field *field = FIELDS; field < FIELDS + COUNT_OF(FIELDS); field++) {
        if (!begins_field(feed, tag, field)) {
            continue;
        }
        if (field->attribute) {
            xml_read_attribute(feed->xml, tag, field->attribute, begin_find(feed, field));
            end_find(feed);
        } else if (!in_text) {
            in_text = field;
        }
    }
    if (in_text) {
        scope->value = begin_find(feed, in_text);
        scope->owns_value = true;
    }
}

// Giving records

// Only entries that differ in their ids show that the URL does not tell them apart.
static void check_repeat(struct feed *feed, struct span key, struct span id) {
    uint64_t key_hash = xml_hash(key) + feed->document_count;
    struct recent_key *recent = &feed->recent[key_hash % RECENT_KEYS];
    struct records *records = feed->records;
    if (recent->key == key_hash && recent->id != xml_hash(id) && !records->has_named_id) {
        records->has_named_id = true;
        records_hint(records, "entries with different ids have one URL, and so count as one; "
                              "--sitemap=id gives them all");
    }
    *recent = (struct recent_key){key_hash, xml_hash(id)};
}

// To its site, or else to itself; empty if none has come.
static struct span feed_link(const struct feed *feed) {
    struct span link = text_of(best_find(feed, 0, FEED_LINK));
    return link.size <= XML_MAX_BASE_SIZE ? link : span_of("");
}

// A link such as "www.a.example/x" lacks only its scheme, and is no path on the feed's site.
static bool needs_feed_link(struct span link) {
    struct url url;
    if (link.size == 0 || !xml_is_relative(link)) {
        return false;
    }
    bool has_host = link.data[0] != '/' && url_split_bare(link, &url);
    return !has_host || (url.path.size == 0 && !span_starts_with(link, "www."));
}

static struct span give_link(struct feed *feed, struct span link) {
    size_t start = feed->given.size;
    xml_resolve(needs_feed_link(link) ? feed_link(feed) : span_of(""), link, &feed->given);
    return span_after(buffer_span(&feed->given), start);
}

// Many sites number their items from 1, so an id that is no URI counts only on its own site.
static struct span give_id(struct feed *feed, struct span id) {
    size_t start = feed->given.size;
    struct url site;
    if (id.size > 0 && xml_is_relative(id) && url_split(feed_link(feed), &site)) {
        buffer_printf(&feed->given, "%.*s ", (int)site.host.size, site.host.data);
    }
    buffer_append(&feed->given, id.data, id.size);
    return span_after(buffer_span(&feed->given), start);
}

static struct span dequeue(struct feed *feed, size_t size) {
    feed->taken_size += size;
    return (struct span){feed->queue.data + feed->taken_size - size, size};
}

static void give_entry(struct feed *feed) {
    struct entry entry;
    memcpy(&entry, dequeue(feed, sizeof entry).data, sizeof entry);
    struct span url = give_link(feed, dequeue(feed, entry.url_size));
    struct span link =
        entry.compared_size ? give_link(feed, dequeue(feed, entry.compared_size)) : url;
    struct span id = dequeue(feed, entry.id_size);
    struct span date = dequeue(feed, entry.date_size);
    struct span compared_id = feed->choices & SITEMAP_ID ? give_id(feed, id) : span_of("");
    struct span key = key_make_of_entry(feed->records->key_maker, url, link, compared_id, date);
    records_add_keyed(feed->records, (struct record){url, key}, entry.line);
    if (id.size > compared_id.size) {
        check_repeat(feed, key, id);
    }
    if (feed->taken_size == feed->queue.size) {
        feed->queue.size = feed->taken_size = 0;
    }
}

// The texts are those of `struct entry`.
static void queue_entry(struct feed *feed, uint64_t line, const struct span texts[4]) {
    struct entry entry = {line, texts[0].size, texts[1].size, texts[2].size, texts[3].size};
    buffer_append(&feed->queue, &entry, sizeof entry);
    for (size_t i = 0; i < 4; i++) {
        buffer_append(&feed->queue, texts[i].data, texts[i].size);
    }
}

static bool is_readable(const struct find *find, const char *name, struct error *error) {
    return !find || !find->value.fault || fail(error, "the %s %s", name, find->value.fault);
}

static void end_entry(struct feed *feed, const struct scope *entry) {
    size_t first = entry->entry_first_find;
    bool compares_id = feed->choices & SITEMAP_ID;
    const struct find *enclosure =
        feed->choices & SITEMAP_ENCLOSURE ? best_find(feed, first, ENCLOSURE) : NULL;
    const struct find *url = enclosure ? enclosure : best_find(feed, first, URL);
    const struct find *compared = enclosure ? NULL : best_find(feed, first, COMPARED);
    const struct find *id = best_find(feed, first, ID);
    const struct find *date = best_find(feed, first, DATE);
    struct span link = text_of(url);
    struct error error;
    if (!url) {
        if (entry[-1].entry_line == 0) { // one inside another is more likely a part of that
            records_report(feed->records, entry->entry_line, feed->document->no_url);
        }
    } else if (span_has(link, '\n') || span_has(link, '\r')) {
        records_report(feed->records, entry->entry_line, "the URL holds a line break");
    } else if (!is_readable(url, "URL", &error) || !is_readable(date, "date", &error) ||
               (compares_id && !is_readable(id, "id", &error))) {
        records_report(feed->records, entry->entry_line, error.message);
    } else {
        queue_entry(feed, entry->entry_line,
                    (struct span[]){link, text_of(compared == url ? NULL : compared), text_of(id),
                                    text_of(date)});
        feed->awaits_link |=
            feed->document->kind != SITEMAP && feed_link(feed).size == 0 &&
            (needs_feed_link(link) || (compares_id && xml_is_relative(text_of(id))));
    }
}

// A feed may give its own link after the entries that need it.
static bool can_give_entry(struct feed *feed) {
    if (feed->awaits_link &&
        (feed->depth == 0 || feed->has_ended || feed->queue.size > MAX_QUEUE_SIZE ||
         (feed->scopes[feed->depth].is_channel && feed_link(feed).size > 0))) {
        feed->awaits_link = false;
    }
    return feed->queue.size > 0 && !feed->awaits_link;
}

// Elements

// `is_proper` if the element has an end tag of its own.
static void close_element(struct feed *feed, bool is_proper) {
    struct scope *scope = &feed->scopes[feed->depth--];
    if (scope->value && !is_proper) {
        scope->value->fault = "lacks its end tag, or holds a \"<\"";
    }
    if (scope->is_entry) {
        end_entry(feed, scope);
        feed->find_count = scope->entry_first_find;
    } else if (is_proper && !scope->is_channel) {
        feed->find_count = scope->first_find;
        if (scope->owns_value) {
            end_find(feed);
        }
    }
    xml_close(feed->xml);
}

// Whether the innermost open element is an entry that has its URL.
static bool is_in_whole_entry(const struct feed *feed) {
    const struct scope *scope = &feed->scopes[feed->depth];
    return scope->is_entry && best_find(feed, scope->entry_first_find, URL);
}

static void open_element(struct feed *feed, const struct xml_token *tag) {
    const struct scope *last = &feed->scopes[feed->depth];
    bool names_entry = is_named(tag->name, feed->document->entries);
    if (feed->find_count + COUNT_OF(FIELDS) > MAX_FINDS ||
        (feed->depth == XML_MAX_DEPTH && last->is_entry)) {
        xml_refuse(feed->xml, "the entries in the XML lie too deep, or are never closed");
        return;
    }
    // The last element was not closed: one of many <br>, or an entry that this one follows.
    if (feed->depth == XML_MAX_DEPTH ||
        (names_entry && is_in_whole_entry(feed) && xml_depth_of(feed->xml, tag) == feed->depth)) {
        close_element(feed, false);
    }
    bool has_no_use_for_loc = feed->scopes[feed->depth].entry_line == 0 || is_in_whole_entry(feed);
    xml_open(feed->xml, tag);
    uint64_t namespace = xml_namespace(feed->xml);
    const struct scope *outer = &feed->scopes[feed->depth++];
    struct scope *scope = &feed->scopes[feed->depth];
    *scope = *outer;
    scope->is_entry = scope->is_channel = scope->owns_value = false;
    if (names_entry && (!outer->entry_line || namespace == outer->own_namespace)) {
        *scope = (struct scope){.is_entry = true,
                                .entry_line = xml_line(feed->xml),
                                .entry_first_find = feed->find_count,
                                .own_namespace = namespace};
    } else if (!outer->entry_line && document_of_root(tag->name)) {
        *scope = (struct scope){.is_channel = true, .own_namespace = namespace};
    } else if (has_no_use_for_loc && feed->document->kind == SITEMAP &&
               namespace == outer->own_namespace && span_equal(tag->name, span_of("loc"))) {
        report(feed, "this <loc> has no <url> of its own"); // no page vanishes without a word
    }
    find_fields(feed, tag);
    scope->first_find = feed->find_count;
    if (tag->is_empty) {
        close_element(feed, true);
    }
}

static void take_end_tag(struct feed *feed, const struct xml_token *tag) {
    if (feed->depth == 0 && xml_hash(tag->name) == feed->markup_name) {
        feed->is_in_markup = false;
    }
    size_t depth = xml_depth_of(feed->xml, tag);
    while (depth > 0 && feed->depth >= depth) {
        close_element(feed, feed->depth == depth);
    }
}

// Documents

static void note_stray(struct feed *feed, const char *what, struct span name) {
    if (feed->stray_line == 0) {
        feed->stray_line = xml_line(feed->xml);
        fail(&feed->stray, name.size > 0 ? NO_FEED "%s <%.*s>" : NO_FEED "%s%.*s", what,
             (int)MIN(name.size, 60), name.data);
    }
}

// No root will come for what has been seen since the last.
static void report_stray(struct feed *feed) {
    if (feed->expects_root && feed->stray_line > 0) {
        records_report(feed->records, feed->stray_line, feed->stray.message);
    }
    feed->expects_root = false;
    feed->stray_line = 0;
}

// An entry that is still open may lack the end of its URL, and is dropped.
static void report_cut(struct feed *feed) {
    report(feed, "the XML is cut off");
    for (; feed->depth > 0; feed->depth--) {
        xml_close(feed->xml);
    }
    feed->awaits_link = false;
    feed->find_count = 0;
}

static void begin_document(struct feed *feed, const struct document *document) {
    xml_begin_document(feed->xml, feed->has_bom || feed->records->is_transcoded);
    feed->has_bom = feed->expects_root = feed->has_declared = false;
    feed->is_in_list = feed->is_in_markup = false;
    feed->stray_line = 0;
    feed->document = document;
    feed->document_count++;
    feed->find_count = 0;
}

static void take_start_tag(struct feed *feed, const struct xml_token *tag) {
    // Inside XML of another kind, these two are ordinary words.
    bool is_foreign =
        feed->stray_line > 0 && is_named(tag->name, (const char *[]){"channel", "entry"});
    bool may_be_root = (feed->depth == 0 || feed->follows_declaration) && !is_foreign;
    const struct document *document = may_be_root ? document_of_root(tag->name) : NULL;
    feed->follows_declaration = false;
    if (document) {
        if (feed->depth > 0) {
            report_cut(feed);
        }
        begin_document(feed, document);
    }
    // Some programs append entries after the end of the root.
    if (document || feed->depth > 0 ||
        (feed->document && !feed->expects_root && is_named(tag->name, feed->document->entries))) {
        open_element(feed, tag);
        return;
    }
    if (equal_ignoring_case(tag->name, span_of("html"))) {
        report(feed, NO_FEED "it is an HTML page");
        feed->expects_root = false;
    } else {
        note_stray(feed, "its root is", tag->name);
    }
    if (!feed->is_in_markup && !tag->is_empty) {
        feed->is_in_markup = true;
        feed->markup_name = xml_hash(tag->name);
    }
}

// A JSON feed, or gzip or UTF-16 from another server than the XML before it.
static bool is_other_document(struct span line) {
    return span_starts_with(line, "{") || span_starts_with(line, "\x1f\x8b") ||
           span_starts_with(line, "\xff\xfe");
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
        feed->is_in_list = true;
    }
    if (is_url && line.size <= XML_MAX_VALUE_SIZE) {
        queue_entry(feed, xml_line(feed->xml), (struct span[4]){line});
    } else if (feed->is_in_list) {
        report(feed, is_url ? "the URL is longer than 64 KiB" : "the line is not a URL");
    } else if (feed->document && is_other_document(line)) {
        report(feed, "other data follows the XML");
        feed->is_in_markup = true;
    } else {
        note_stray(feed, "it is neither XML nor a list of URLs", span_of(""));
    }
}

// What stands before a file's first declaration is likely a warning of the server's. But a
// declaration without a root was a document of another kind.
static void take_declaration(struct feed *feed) {
    feed->follows_declaration = true;
    if (feed->depth == 0) {
        if (feed->has_declared) {
            report_stray(feed);
        }
        feed->has_declared = feed->expects_root = feed->is_in_markup = true;
        feed->stray_line = feed->markup_name = 0;
    }
}

static void take_token(struct feed *feed, const struct xml_token *token) {
    struct xml_value *value = feed->scopes[feed->depth].value;
    if (token->kind == XML_START) {
        take_start_tag(feed, token);
    } else if (token->kind == XML_END) {
        take_end_tag(feed, token);
    } else if (token->kind == XML_DECLARATION) {
        take_declaration(feed);
    } else if (token->kind != XML_OTHER && value) {
        xml_decode(feed->xml, token->text, token->kind, value);
    } else if (token->kind != XML_OTHER && feed->depth == 0) {
        take_line(feed, token->text);
    }
}

static void end_text(struct feed *feed) {
    bool lacks_root = feed->expects_root && feed->has_declared && feed->stray_line == 0;
    const char *refusal = xml_refusal(feed->xml);
    if (refusal) {
        report(feed, refusal);
    } else if (feed->records->framer.flow == FLOW_FAILED) {
        return; // the reader reports why the file ends early
    } else if (feed->depth > 0 || lacks_root ||
               (xml_is_in_token(feed->xml) && !feed->is_in_markup)) {
        report_cut(feed);
    } else {
        report_stray(feed);
    }
}

static enum records_status take_feed(struct records *records, void *state) {
    struct feed *feed = state;
    struct framer *framer = &records->framer;
    bool is_last = framer->flow == FLOW_END && queue_span(&framer->text).size == 0;
    feed->given.size = 0;
    for (size_t step = 0;; step++) {
        struct xml_token token;
        if (step == MAX_STEPS || !records_have_room(records) || feed->given.size > MAX_ENTRY_SIZE) {
            return RECORDS_MORE;
        }
        if (can_give_entry(feed)) {
            give_entry(feed);
        } else if (!feed->has_ended && xml_next(feed->xml, is_last, &token)) {
            take_token(feed, &token);
        } else {
            break;
        }
    }
    bool is_refused = xml_refusal(feed->xml);
    struct span piece = framer_take_piece(framer, PIECE_SIZE);
    if (piece.size > 0 && !is_refused) {
        xml_add(feed->xml, piece);
        return RECORDS_MORE;
    }
    if (!feed->has_ended && (is_refused || flow_is_over(framer->flow))) {
        feed->has_ended = true;
        end_text(feed);
        return RECORDS_MORE;
    }
    if (records->chunk->count > 0) {
        return RECORDS_MORE;
    }
    return is_refused ? RECORDS_GAVE_UP : RECORDS_NEED_TEXT;
}

static size_t feed_memory(size_t text_capacity) {
    (void)text_capacity;
    return XML_MAX_MEMORY + 10 * MIB;
}

const struct record_format SITEMAP_FORMAT = {open_feed, take_feed, feed_memory, close_feed};
