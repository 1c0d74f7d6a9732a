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
#include "base/codec.h"
#include "input/records.h"
#include "input/xml.h"
#include "key/url.h"

#define PIECE_SIZE (64 * KIB)
#define MAX_DEPTH 256
#define MAX_FINDS 128              // of 64 KiB at most
#define MAX_QUEUE_SIZE MIB         // of entries that wait for the feed's link
#define MAX_ENTRY_SIZE (512 * KIB) // a record's URL, link and id, resolved
#define RECENT_KEYS 1024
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
    {RSS, {"rss"}, {"item"}, "the item has no <link>"},
    {RDF, {"RDF"}, {"item"}, "the item has no <link>"},
    {ATOM, {"feed", "entry"}, {"entry"}, "the entry has no <link> to its page"},
};

enum role {
    URL = 1,
    COMPARED = 2, // in place of the URL, as filters have stored it
    ENCLOSURE = 4,
    ID = 8,
    DATE = 16,
    FEED_LINK = 32,     // the only role outside entries
    IF_ABSOLUTE = 64,   // it is no link without a scheme: many a guid is none, and does not say so
    IF_PERMALINK = 128, // these two depend on an attribute
    IF_HTML = 256,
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
    {RSS | RDF, NULL, "enclosure", "url", NULL, URL | ENCLOSURE},
    {RSS | ATOM, XML_ATOM, "link", "href", "enclosure", URL | ENCLOSURE},
    {ATOM, NULL, "id", NULL, NULL, URL | ID | IF_ABSOLUTE},
    {RDF, NULL, "item", "rdf:about", NULL, URL | ID | IF_ABSOLUTE},
    {RSS, XML_MEDIA, "content", "url", NULL, URL},

    {SITEMAP, NULL, "lastmod", NULL, NULL, DATE},
    {RSS | ATOM, XML_ATOM, "updated", NULL, NULL, DATE},
    {RSS, NULL, "pubDate", NULL, NULL, DATE},
    {RSS | RDF, XML_DUBLIN_CORE, "date", NULL, NULL, DATE},
    {ATOM, NULL, "modified", NULL, NULL, DATE},
    {ATOM, NULL, "published", NULL, NULL, DATE},

    {RSS | RDF, NULL, "link", NULL, NULL, FEED_LINK | IF_ABSOLUTE},
    {RSS | ATOM, XML_ATOM, "link", "href", "alternate", FEED_LINK | IF_ABSOLUTE | IF_HTML},
    {RSS | ATOM, XML_ATOM, "link", "href", "self", FEED_LINK | IF_ABSOLUTE},
};

// A value of the feed, or of an open entry.
struct find {
    const struct field *field;
    struct xml_value value;
    struct span text; // once it is whole: without blanks around it, and empty if it has a fault
};

// How many finds there are, and the one that counts in each role, or NULL.
struct found {
    size_t count;
    const struct find *url, *compared, *enclosure, *id, *date, *feed_link;
};

// An open element.
struct scope {
    struct xml_element element;
    uint64_t entry_line;    // 0 outside entries
    uint64_t own_namespace; // of the entry or the channel
    struct find *text;      // where text goes, or NULL
    bool owns_text;
    bool is_entry;
    bool is_channel;    // or the root: what is found in it outlasts it
    struct found found; // before its contents
};

// In the queue, each is followed by its texts: the URL, what is compared in its place, the id and
// the date.
struct entry {
    uint64_t line;
    size_t sizes[4];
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
    size_t depth;
    struct scope scopes[MAX_DEPTH + 1];
    struct find finds[MAX_FINDS];
    struct found found;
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
    feed->xml = xml_new(&feed->scopes[0].element);
    feed->choices = key_sitemap_choices(&records->options->key);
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
    return find ? find->text : span_of("");
}

// It lasts until the next call.
static struct span attribute(struct feed *feed, const struct xml_token *tag, const char *name,
                             const char *usual) {
    bool has_it = xml_read_attribute(feed->xml, tag, name, &feed->scratch);
    return has_it ? buffer_span(&feed->scratch.text) : span_of(usual);
}

static bool has_attributes(struct feed *feed, const struct xml_token *tag,
                           const struct field *field) {
    static const char registry[] = "http://www.iana.org/assignments/relation/";
    if (field->roles & IF_PERMALINK) {
        return !span_equal(attribute(feed, tag, "isPermaLink", ""), span_of("false"));
    }
    if (!field->rel) {
        return true;
    }
    struct span rel = attribute(feed, tag, "rel", "alternate");
    if (field->roles & COMPARED) {
        return span_equal(rel, span_of(field->rel)); // no other spelling was ever stored
    }
    rel = span_after(rel, span_starts_with(rel, registry) ? strlen(registry) : 0);
    bool has_rel = equal_ignoring_case(trim(rel), span_of(field->rel));
    if (!has_rel || !(field->roles & IF_HTML)) {
        return has_rel;
    }
    struct span type = attribute(feed, tag, "type", "html");
    return memmem(type.data, type.size, "html", 4);
}

// Whether the element that has just been opened holds this field.
static bool is_field(struct feed *feed, const struct xml_token *tag, const struct field *field) {
    const struct scope *scope = &feed->scopes[feed->depth];
    if ((scope->entry_line == 0) != ((field->roles & FEED_LINK) != 0) ||
        (field->roles == DATE && !(feed->choices & SITEMAP_LASTMOD)) ||
        !span_equal(tag->name, span_of(field->name))) {
        return false;
    }
    uint64_t namespace = field->namespace && feed->document->kind != ATOM
                             ? checksum_of(span_of(field->namespace))
                             : scope->own_namespace;
    return scope->element.namespace == namespace && has_attributes(feed, tag, field);
}

// Whether the find now counts in this role. Stored keys were made with the rule that an empty
// value undoes a worse one before it, so that holds for what is compared.
static bool compete(const struct find *find, enum role role, const struct find **best) {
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
    counts |= compete(find, COMPARED, &found->compared);
    counts |= compete(find, ENCLOSURE, &found->enclosure);
    counts |= compete(find, ID, &found->id);
    counts |= compete(find, DATE, &found->date);
    counts |= compete(find, FEED_LINK, &found->feed_link);
    if (!counts && find + 1 == feed->finds + found->count) {
        found->count--;
    }
}

static struct find *begin_find(struct feed *feed, const struct field *field) {
    struct find *find = &feed->finds[feed->found.count++];
    find->field = field;
    xml_cleared(&find->value);
    return find;
}

// The element's text is found last, so that its find can be taken back when the element ends.
static void find_fields(struct feed *feed, const struct xml_token *tag, struct scope *scope) {
    const struct field *in_text = NULL;
    char initial = tag->name.data[0]; // rules out most fields at once
    for (const struct field *field = FIELDS; field < FIELDS + COUNT_OF(FIELDS); field++) {
        if (field->name[0] != initial || !(field->kinds & feed->document->kind) ||
            (!field->attribute && in_text) || !is_field(feed, tag, field)) {
            continue;
        }
        if (field->attribute) {
            struct find *find = begin_find(feed, field);
            xml_read_attribute(feed->xml, tag, field->attribute, &find->value);
            end_find(feed, find, scope->element.base);
        } else {
            in_text = field;
        }
    }
    if (in_text) {
        scope->text = begin_find(feed, in_text);
        scope->owns_text = true;
    }
}

// Giving records

// Only entries that differ in their ids show that the URL does not tell them apart.
static void check_repeat(struct feed *feed, struct span key, struct span id) {
    uint64_t key_hash = checksum_of(key) + feed->document_count;
    struct recent_key *recent = &feed->recent[key_hash % RECENT_KEYS];
    struct records *records = feed->records;
    if (recent->key == key_hash && recent->id != checksum_of(id) && !records->has_named_id) {
        records->has_named_id = true;
        records_hint(records, "entries with different ids have one URL, and so count as one; "
                              "--sitemap=id gives them all");
    }
    *recent = (struct recent_key){key_hash, checksum_of(id)};
}

// To its site, or else to itself; empty if none has come.
static struct span feed_link(const struct feed *feed) {
    struct span link = text_of(feed->found.feed_link);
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
static struct span give_id(struct feed *feed, struct span id, struct span url) {
    size_t start = feed->given.size;
    struct url site;
    if (id.size > 0 && xml_is_relative(id) &&
        (url_split(feed_link(feed), &site) || url_split(url, &site))) {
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
    struct span url = give_link(feed, dequeue(feed, entry.sizes[0]));
    struct span link = entry.sizes[1] > 0 ? give_link(feed, dequeue(feed, entry.sizes[1])) : url;
    struct span id = dequeue(feed, entry.sizes[2]);
    struct span date = dequeue(feed, entry.sizes[3]);
    struct span compared_id = feed->choices & SITEMAP_ID ? give_id(feed, id, url) : span_of("");
    struct span key = records_add_entry(feed->records, url, link, compared_id, date, entry.line);
    if (id.size > compared_id.size) {
        check_repeat(feed, key, id);
    }
    if (feed->taken_size == feed->queue.size) {
        feed->queue.size = feed->taken_size = 0;
    }
}

static void queue_entry(struct feed *feed, uint64_t line, const struct span texts[4]) {
    struct entry entry = {line, {texts[0].size, texts[1].size, texts[2].size, texts[3].size}};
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
        struct span compared = text_of(found.compared == found.url ? NULL : found.compared);
        queue_entry(feed, entry->entry_line,
                    (struct span[]){url, compared, id, text_of(found.date)});
        feed->awaits_link |=
            feed->document->kind != SITEMAP && !found.feed_link &&
            (needs_feed_link(url) || (compares_id && found.id && xml_is_relative(id)));
    }
}

// A feed may give its own link after the entries that need it.
static bool can_give_entry(struct feed *feed) {
    if (feed->awaits_link &&
        (feed->depth == 0 || feed->has_ended || feed->queue.size > MAX_QUEUE_SIZE ||
         (feed->scopes[feed->depth].is_channel && feed->found.feed_link))) {
        feed->awaits_link = false;
    }
    return feed->queue.size > 0 && !feed->awaits_link;
}

// Elements

// `is_proper` if the element has an end tag of its own.
static void close_element(struct feed *feed, bool is_proper) {
    struct scope *scope = &feed->scopes[feed->depth--];
    if (scope->text && !is_proper) {
        scope->text->value.fault = "lacks its end tag, or holds a \"<\"";
    }
    if (is_proper && !scope->is_entry && !scope->is_channel) {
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
    scope->is_entry = names_entry && (!outer->entry_line || is_own);
    scope->is_channel = !scope->entry_line && !scope->is_entry &&
                        (feed->depth == 1 || span_equal(tag->name, span_of("channel")));
    if (scope->is_entry || scope->is_channel) {
        scope->own_namespace = scope->element.namespace;
        scope->text = NULL;
    }
    if (scope->is_entry) {
        scope->entry_line = xml_line(feed->xml);
        feed->found = (struct found){feed->found.count, .feed_link = feed->found.feed_link};
    } else if (feed->document->kind == SITEMAP && is_own && span_equal(tag->name, span_of("loc")) &&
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
    report(feed, "the XML is cut off");
    feed->depth = 0;
    feed->awaits_link = false;
    feed->found = (struct found){0};
}

static void begin_document(struct feed *feed, const struct document *document) {
    if (feed->depth > 0) {
        report_cut(feed);
    }
    xml_begin_document(feed->xml, feed->has_bom || feed->records->is_transcoded);
    begin_stage(feed, AFTER_ROOT);
    feed->has_bom = false;
    feed->document = document;
    feed->document_count++;
    feed->found = (struct found){0};
}

static void take_start_tag(struct feed *feed, const struct xml_token *tag) {
    const struct document *document =
        feed->depth == 0 || feed->follows_declaration ? document_of_root(tag->name) : NULL;
    feed->follows_declaration = false;
    // Inside XML of another kind, "entry" is an ordinary word.
    if (document && !(feed->is_in_markup && span_equal(tag->name, span_of("entry")))) {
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
    if (equal_ignoring_case(tag->name, span_of("html"))) {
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
        queue_entry(feed, xml_line(feed->xml), (struct span[4]){line});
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

static void take_token(struct feed *feed, const struct xml_token *token) {
    struct find *find = feed->scopes[feed->depth].text;
    if (token->kind == XML_START) {
        take_start_tag(feed, token);
    } else if (token->kind == XML_END) {
        take_end_tag(feed, token);
    } else if (token->kind == XML_DECLARATION) {
        take_declaration(feed);
    } else if (token->kind != XML_OTHER && find) {
        xml_decode(feed->xml, token->text, token->kind, &find->value);
    } else if (token->kind != XML_OTHER && feed->depth == 0) {
        take_line(feed, token->text);
    }
}

static void end_text(struct feed *feed) {
    bool lacks_root = feed->stage == AFTER_DECLARATION && feed->stray_line == 0;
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

static enum records_status take_feed(struct records *records) {
    struct feed *feed = records->state;
    struct framer *framer = &records->framer;
    bool is_last = framer->flow == FLOW_END && queue_span(&framer->text).size == 0;
    feed->given.size = 0;
    for (;;) {
        struct xml_token token;
        if (!records_have_room(records) || feed->given.size > MAX_ENTRY_SIZE) {
            return RECORDS_MORE;
        }
        if (can_give_entry(feed)) {
            give_entry(feed);
        } else if (!feed->has_ended && xml_next(feed->xml, feed->depth > 0, is_last, &token)) {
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

const struct record_format SITEMAP_FORMAT = {open_feed, take_feed, XML_MAX_MEMORY + 10 * MIB,
                                             close_feed, NULL};
