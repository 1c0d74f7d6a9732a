#include "input/feed.h"

#include "key/text.h"
#include "key/url.h"

static void stop(struct feed *feed) {
    XML_StopParser(feed->parser, XML_FALSE);
    XML_SetElementHandler(feed->parser, NULL, NULL);
}

static const char *local_name(const char *name) {
    const char *end = strchr(name, XML_NAMESPACE_END);
    return end ? end + 1 : name;
}

// The local name if it has the entry's namespace, or else the whole.
static const char *own_name(const struct feed *feed, const char *name) {
    size_t size = feed->namespace_size;
    return strncmp(name, feed->entry_name.data, size) == 0 ? name + size : name;
}

static const char *attribute(const char **attributes, const char *name, const char *usual) {
    for (; *attributes; attributes += 2) {
        if (strcmp(attributes[0], name) == 0) {
            return attributes[1];
        }
    }
    return usual;
}

static void add_text(void *context, const char *text, int size) {
    struct feed_value *value = ((struct feed *)context)->open_value;
    if (value->text.size + (size_t)size > FEED_MAX_VALUE_SIZE) {
        value->fault = "the URL or date is longer than 64 KiB";
    } else {
        buffer_append(&value->text, text, (size_t)size);
    }
}

static void skip_entity(void *context, const char *name, int is_parameter) {
    (void)name, (void)is_parameter;
    struct feed *feed = context;
    if (feed->open_value) {
        feed->open_value->fault = "the URL or date holds an external entity, which is not read";
    }
}

static int skip_external_entity(XML_Parser parser, const char *context, const char *base,
                                const char *system_id, const char *public_id) {
    (void)context, (void)base, (void)public_id;
    skip_entity(XML_GetUserData(parser), system_id, false);
    return XML_STATUS_OK;
}

static void begin_root(struct feed *feed, const char *name) {
    const char *local = local_name(name);
    if (!(feed->kind = feed_kind_of_root(local))) {
        fail(&feed->refusal, "not a sitemap, RSS or Atom: its root is <%.60s>", local);
        stop(feed);
    } else if (feed_kind_is_sitemap(feed->kind)) {
        buffer_printf(&feed->loc_name, "%.*sloc", (int)(local - name), name);
    }
}

// The name is nearly always that of the last entry.
static bool names_entry(struct feed *feed, const char *name) {
    struct buffer *last = &feed->entry_name;
    if (last->size > 0 && strcmp(name, last->data) == 0) {
        return true;
    }
    if (!feed_kind_has_entry(feed->kind, local_name(name))) {
        return false;
    }
    last->size = 0;
    buffer_append(last, name, strlen(name) + 1);
    feed->namespace_size = (size_t)(local_name(name) - name);
    return true;
}

static void begin_entry(struct feed *feed) {
    feed->entry_depth = feed->depth;
    feed->entry_line = XML_GetCurrentLineNumber(feed->parser);
    for (size_t i = 0; i < FEED_ROLE_COUNT; i++) {
        struct feed_value *value = &feed->values[i];
        *value = (struct feed_value){.text = {value->text.data, 0, value->text.capacity}};
    }
}

static bool has_value(const struct feed_field *field, const char **attributes) {
    switch (field->place) {
    case IN_PERMALINK:
        return strcmp(attribute(attributes, "isPermaLink", "true"), "false") != 0;
    case IN_HREF:
        return strcmp(attribute(attributes, "rel", "alternate"), "alternate") == 0;
    default:
        return true;
    }
}

static void close_value(struct feed *feed) {
    struct feed_value *value = feed->open_value;
    struct span text = trim(buffer_span(&value->text));
    // Many feeds have a guid that is no link, and do not say so.
    if (text.size == 0 || (value->field->place == IN_PERMALINK && url_scheme_size(text) == 0)) {
        value->field = NULL;
        value->text.size = 0;
    } else if (feed->bases.depth > 0 && value->field->role == FEED_URL) {
        struct buffer resolved = {0};
        xml_bases_resolve(&feed->bases, text, &resolved);
        buffer_free(&value->text);
        value->text = resolved;
    }
    feed->open_value = NULL;
    XML_SetCharacterDataHandler(feed->parser, NULL);
}

// False if the entry has no use for it.
static bool begin_field(struct feed *feed, const char *name, const char **attributes) {
    const struct feed_field *field = feed->kind->fields;
    while (field->name && strcmp(field->name, name) != 0) {
        field++;
    }
    struct feed_value *value = &feed->values[field->role];
    if (!field->name || (value->field && value->field <= field) ||
        (field->role == FEED_DATE && !feed->wants_dates) || !has_value(field, attributes)) {
        return false;
    }
    value->field = field;
    value->text.size = 0;
    feed->open_value = value;
    if (field->place == IN_HREF) {
        const char *href = attribute(attributes, "href", "");
        add_text(feed, href, (int)strlen(href));
    } else {
        XML_SetCharacterDataHandler(feed->parser, add_text);
    }
    return true;
}

static bool has_all_it_needs(const struct feed *feed) {
    return !feed->wants_dates && feed->values[FEED_URL].field == feed->kind->fields;
}

static void add_entry(struct feed *feed, struct feed_entry entry, const char *url,
                      const char *date) {
    size_t size = sizeof entry + entry.url_size + entry.date_size;
    if (feed->entries->size + size > FEED_MAX_ENTRIES_SIZE) {
        fail(&feed->refusal, XML_EXPANDS_TOO_FAR);
        stop(feed);
        return;
    }
    char *added = mempcpy(buffer_extend(feed->entries, size), &entry, sizeof entry);
    memcpy(mempcpy(added, url, entry.url_size), date, entry.date_size);
}

// A page must not vanish without a word. But without namespaces, a <loc> further down in an entry
// may be an image's.
static void check_unused(struct feed *feed, const char *name) {
    if (feed->loc_name.size > 0 && strcmp(name, feed->loc_name.data) == 0 &&
        (feed->entry_depth == 0 || feed->depth == feed->entry_depth + 1 ||
         name != local_name(name))) {
        add_entry(feed,
                  (struct feed_entry){XML_GetCurrentLineNumber(feed->parser),
                                      .fault = "this <loc> has no <url> of its own"},
                  "", "");
    }
}

static void take_element(struct feed *feed, const char *name, const char **attributes) {
    if (feed->entry_depth == 0 && names_entry(feed, name)) {
        begin_entry(feed);
    } else if (feed->entry_depth == 0 || feed->depth != feed->entry_depth + 1 ||
               has_all_it_needs(feed) || !begin_field(feed, own_name(feed, name), attributes)) {
        check_unused(feed, name);
    }
}

static void begin_element(void *context, const char *name, const char **attributes) {
    struct feed *feed = context;
    const char *base = attribute(attributes, XML_BASE_ATTRIBUTE, NULL);
    feed->depth++;
    if (base) {
        xml_bases_push(&feed->bases, feed->depth, span_of(base));
    }
    if (feed->depth > FEED_MAX_DEPTH) {
        fail(&feed->refusal, "the XML is nested deeper than %d levels", FEED_MAX_DEPTH);
        stop(feed);
    } else if (feed->bases.texts.size > FEED_MAX_BASES_SIZE) {
        fail(&feed->refusal, "the values of xml:base are longer than 4 KiB");
        stop(feed);
    } else if (feed->depth == 1) {
        begin_root(feed, name);
    } else {
        take_element(feed, name, attributes);
    }
}

static void end_entry(struct feed *feed) {
    const struct feed_value *values = feed->values;
    struct span url = trim(buffer_span(&values[FEED_URL].text));
    struct span date = trim(buffer_span(&values[FEED_DATE].text));
    struct feed_entry entry = {feed->entry_line, values[FEED_URL].fault, url.size, date.size};
    if (!entry.fault) {
        entry.fault = url.size == 0                                ? feed->kind->no_url
                      : span_has(url, '\n') || span_has(url, '\r') ? "the URL holds a line break"
                                                                   : values[FEED_DATE].fault;
    }
    feed->entry_depth = 0;
    add_entry(feed, entry, url.data, date.data);
}

static void end_element(void *context, const char *name) {
    (void)name;
    struct feed *feed = context;
    if (feed->open_value && feed->depth == feed->entry_depth + 1) {
        close_value(feed);
    } else if (feed->depth == feed->entry_depth) {
        end_entry(feed);
    }
    if (feed->depth == feed->bases.depth) {
        xml_bases_pop(&feed->bases);
    }
    feed->has_ended = --feed->depth == 0;
}

void feed_init(struct feed *feed, XML_Parser parser, bool wants_dates, struct buffer *entries) {
    *feed = (struct feed){.parser = parser, .wants_dates = wants_dates, .entries = entries};
    for (size_t i = 0; i < FEED_ROLE_COUNT; i++) {
        buffer_reserve(&feed->values[i].text, 1);
    }
    XML_SetUserData(parser, feed);
    XML_SetElementHandler(parser, begin_element, end_element);
    XML_SetSkippedEntityHandler(parser, skip_entity);
    XML_SetExternalEntityRefHandler(parser, skip_external_entity);
}

void feed_free(struct feed *feed) {
    buffer_free(&feed->entry_name);
    buffer_free(&feed->loc_name);
    xml_bases_free(&feed->bases);
    for (size_t i = 0; i < FEED_ROLE_COUNT; i++) {
        buffer_free(&feed->values[i].text);
    }
}
