#include "key/key.h"

#include "base/memory.h"
#include "base/simd.h"
#include "base/xxh3.h"
#include "key/csv.h"
#include "key/json.h"
#include "key/normal.h"
#include "key/text.h"
#include "key/url.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

// One field of a record, as awk or cut would find it.

struct field_choice {
    size_t number; // from 1
    bool from_end;
    char delimiter; // 0: any run of blanks
};

// Reads "3" or "-1".
static bool field_choice_parse(const char *selector, char delimiter, struct field_choice *choice) {
    *choice = (struct field_choice){.from_end = selector[0] == '-', .delimiter = delimiter};
    return parse_digits(span_of(selector + choice->from_end), &choice->number) &&
           choice->number > 0;
}

static bool is_separator(char c, char delimiter) {
    return delimiter ? c == delimiter : is_blank(c);
}

static uint32_t find_separators(const char *at, char delimiter) {
    simd_bytes bytes = simd_load(at);
    return simd_mask(delimiter ? bytes == (unsigned char)delimiter
                               : (bytes == ' ') | ((bytes >= '\t') & (bytes <= '\r')));
}

static struct span first_field(struct span text, char delimiter) {
    size_t size = 0;
    for (; size + SIMD_WIDTH <= text.size; size += SIMD_WIDTH) {
        uint32_t found = find_separators(text.data + size, delimiter);
        if (found) {
            return (struct span){text.data, size + (size_t)__builtin_ctz(found)};
        }
    }
    while (size < text.size && !is_separator(text.data[size], delimiter)) {
        size++;
    }
    return (struct span){text.data, size};
}

static struct span last_field(struct span text, char delimiter) {
    size_t start = text.size;
    while (start >= SIMD_WIDTH && !find_separators(text.data + start - SIMD_WIDTH, delimiter)) {
        start -= SIMD_WIDTH;
    }
    while (start > 0 && !is_separator(text.data[start - 1], delimiter)) {
        start--;
    }
    return span_after(text, start);
}

// False if the record has too few fields.
static bool field_find(struct span record, const struct field_choice *choice, struct span *field) {
    char delimiter = choice->delimiter;
    for (size_t number = 0;;) {
        *field = choice->from_end ? last_field(record, delimiter) : first_field(record, delimiter);
        number += field->size > 0 || delimiter; // a run of blanks has no empty fields in it
        if (number == choice->number) {
            return true;
        }
        if (field->size == record.size) {
            return false;
        }
        record.data += choice->from_end ? 0 : field->size + 1;
        record.size -= field->size + 1;
    }
}

bool key_options_add(struct key_options *options, enum key_source source, const char *selector,
                     struct error *error) {
    if (options->source != KEY_WHOLE_RECORD && options->source != source) {
        return fail(error, "only one of --json, --column, --field and --sitemap can be given");
    }
    size_t count = key_selector_count(options);
    for (size_t i = 0; selector && i < count; i++) {
        if (strcmp(options->selectors[i], selector) == 0) {
            return true; // as when a wrapper and its caller both give it
        }
    }
    if (count == KEY_MAX_VALUES) {
        return fail(error, "at most %d values can be compared", KEY_MAX_VALUES);
    }
    options->source = source;
    options->selectors[count] = selector;
    return true;
}

static bool check_json(const char *selector, struct error *error) {
    struct json_path path;
    bool is_valid = json_path_parse(selector, &path);
    json_path_free(&path);
    return is_valid ||
           fail(error, "--json needs a path such as url or request.endpoint, not \"%s\"", selector);
}

static bool check_column(const char *selector, struct error *error) {
    struct span name = trim(span_of(selector));
    bool negative = span_starts_with(name, "-");
    size_t number = 0;
    if (name.size == 0 ||
        (parse_digits(span_after(name, negative), &number) && (negative || number == 0))) {
        return fail(error, "--column needs a name or a number from 1, not \"%s\"", selector);
    }
    return true;
}

static bool check_field(const char *selector, struct error *error) {
    struct field_choice choice;
    return field_choice_parse(selector, 0, &choice) ||
           fail(error, "--field needs a number from 1, or from -1 for the last, not \"%s\"",
                selector);
}

static unsigned sitemap_choices_in(const char *list) {
    unsigned choices = 0;
    const char *end = NULL;
    do {
        end = strchrnul(list, ',');
        struct span word = trim(span_between(list, end));
        choices |= span_equal(word, span_of("lastmod"))     ? SITEMAP_LASTMOD
                   : span_equal(word, span_of("id"))        ? SITEMAP_ID
                   : span_equal(word, span_of("enclosure")) ? SITEMAP_ENCLOSURE
                                                            : SITEMAP_UNKNOWN;
        list = end + 1;
    } while (*end);
    return choices;
}

unsigned key_sitemap_choices(const struct key_options *options) {
    unsigned choices = 0;
    for (const char *const *selector = options->selectors; *selector; selector++) {
        choices |= sitemap_choices_in(*selector);
    }
    return choices;
}

static bool check_selector(enum key_source source, const char *selector, struct error *error) {
    switch (source) {
    case KEY_JSON:
        return check_json(selector, error);
    case KEY_COLUMN:
        return check_column(selector, error);
    case KEY_FIELD:
        return check_field(selector, error);
    default:
        return !(sitemap_choices_in(selector) & SITEMAP_UNKNOWN) ||
               fail(error, "--sitemap takes a list of lastmod, id and enclosure, not \"%s\"",
                    selector);
    }
}

bool key_options_check(const struct key_options *options, struct error *error) {
    if (options->delimiter && options->source != KEY_COLUMN && options->source != KEY_FIELD) {
        return fail(error, "-d works only with --column or --field");
    }
    if (options->delimiter == '"' && options->source == KEY_COLUMN) {
        return fail(error, "-d cannot be a quote with --column");
    }
    if (options->normal_form & ~NORMAL_KNOWN) {
        return fail(error, "the normal form has rules that this version does not know");
    }
    for (const char *const *selector = options->selectors; *selector; selector++) {
        if (!check_selector(options->source, *selector, error)) {
            return false;
        }
    }
    return true;
}

size_t key_selector_count(const struct key_options *options) {
    size_t count = 0;
    while (options->selectors[count]) {
        count++;
    }
    return count;
}

bool key_is_normalized(const struct key_options *options) {
    return options->normal_form != 0 || (options->ignored_params && options->ignored_params[0]);
}

size_t key_column_number(const char *selector) {
    size_t number = 0;
    return parse_digits(trim(span_of(selector)), &number) ? number : 0;
}

// No key is begun once this much is kept.
#define KEPT_LIMIT (64 * KIB)

// Where one value is found in a record.
struct selector {
    const char *text; // as the user wrote it
    struct json_path json;
    struct field_choice field;
    size_t column_index;
};

struct key_maker {
    enum key_source source;
    bool raw;
    bool normalizes;
    char column_delimiter;
    struct selector selectors[KEY_MAX_VALUES];
    size_t selector_count;
    struct normalizer normalizer;
    struct buffer kept; // text that is not a part of its record; never moves between restarts
    struct span url;
    struct span normal_form; // what is compared for that URL
    bool has_normalized;
    bool has_met_scheme;
};

struct key_maker *key_maker_new(const struct key_options *options, bool raw) {
    struct key_maker *maker = allocate(1, sizeof *maker);
    maker->source = options->source;
    maker->raw = raw;
    maker->normalizes = key_is_normalized(options);
    maker->normalizer.rules = options->normal_form;
    maker->normalizer.ignored_params = options->ignored_params;
    maker->selector_count = options->source == KEY_SITEMAP ? 0 : key_selector_count(options);
    for (size_t i = 0; i < maker->selector_count; i++) {
        struct selector *selector = &maker->selectors[i];
        selector->text = options->selectors[i];
        if (options->source == KEY_JSON) {
            json_path_parse(selector->text, &selector->json);
            selector->json.allows_null = i > 0;
        } else if (options->source == KEY_FIELD) {
            field_choice_parse(selector->text, options->delimiter, &selector->field);
        }
    }
    return maker;
}

void key_maker_free(struct key_maker *maker) {
    for (size_t i = 0; i < maker->selector_count; i++) {
        json_path_free(&maker->selectors[i].json);
    }
    normalizer_free(&maker->normalizer);
    buffer_free(&maker->kept);
    free(maker);
}

void key_maker_set_columns(struct key_maker *maker, const size_t *indexes, char delimiter) {
    for (size_t i = 0; i < maker->selector_count; i++) {
        maker->selectors[i].column_index = indexes[i];
    }
    maker->column_delimiter = delimiter;
}

// One record adds its unescaped URL, that URL's normal form, and the digests.
static size_t kept_capacity(const struct key_maker *maker, size_t record_size) {
    bool unescapes = maker->source == KEY_JSON || maker->source == KEY_COLUMN;
    size_t form_size = normal_size_limit(&maker->normalizer, MIN(record_size, URL_MAX_SIZE));
    return KEPT_LIMIT + (unescapes ? record_size : 0) + (maker->normalizes ? form_size : 0) +
           KEY_MAX_VALUES * sizeof(XXH128_canonical_t);
}

void key_maker_restart(struct key_maker *maker, size_t record_size) {
    maker->kept.size = 0;
    size_t needed = kept_capacity(maker, record_size);
    if (maker->kept.capacity < needed || maker->kept.capacity > needed + MIB) {
        buffer_free(&maker->kept);
        buffer_reserve(&maker->kept, needed);
    }
}

size_t key_maker_memory(const struct key_maker *maker, size_t record_size) {
    return kept_capacity(maker, record_size) +
           (maker->normalizes ? normalizer_memory(record_size) : 0);
}

bool key_maker_has_room(const struct key_maker *maker) {
    return maker->kept.size < KEPT_LIMIT;
}

static char *unused_room(const struct key_maker *maker) {
    return maker->kept.data + maker->kept.size;
}

static struct span keep(struct key_maker *maker, const void *data, size_t size) {
    assert(size <= maker->kept.capacity - maker->kept.size);
    struct span copy = {memcpy(unused_room(maker), data, size), size};
    maker->kept.size += size;
    return copy;
}

// The value is a part of the record, or is in the unused room.
static bool find_value(const struct key_maker *maker, struct selector *selector, struct span record,
                       struct span *value, struct error *error) {
    if (maker->source == KEY_JSON) {
        return json_find(record, &selector->json, unused_room(maker), value, error);
    }
    if (maker->source == KEY_FIELD) {
        return field_find(record, &selector->field, value) ||
               fail(error, "no field %s", selector->text);
    }
    if (!csv_cell_at(record, maker->column_delimiter, selector->column_index, value)) {
        return fail(error, "the row ends before column \"%s\"", selector->text);
    }
    *value = csv_cell_value(*value, unused_room(maker));
    return true;
}

static struct span trimmed(const struct key_maker *maker, struct span value) {
    return maker->raw ? value : trim(value);
}

static bool find_url(struct key_maker *maker, struct span record, struct error *error) {
    struct span found = {0};
    if (!find_value(maker, &maker->selectors[0], record, &found, error)) {
        return false;
    }
    maker->kept.size += found.data == unused_room(maker) ? found.size : 0;
    maker->url = trimmed(maker, found);
    return maker->url.size > 0 ||
           fail(error, "%s \"%s\" is empty", maker->source == KEY_COLUMN ? "column" : "field",
                maker->selectors[0].text);
}

static struct span normal_url(struct key_maker *maker) {
    if (!maker->normalizes) {
        maker->normal_form = maker->url;
        return maker->url;
    }
    maker->has_normalized = true;
    maker->has_met_scheme = maker->has_met_scheme || url_scheme_size(maker->url) > 0;
    struct span form = normalize(&maker->normalizer, maker->url);
    maker->normal_form = form.data == maker->url.data ? form : keep(maker, form.data, form.size);
    return maker->normal_form;
}

static XXH128_canonical_t digest_of(struct span value) {
    XXH128_canonical_t digest;
    XXH128_canonicalFromHash(&digest, XXH3_128bits(value.data, value.size));
    return digest;
}

// The URL comes last, since the other values borrow the room in which it may be kept.
static bool make_of_several(struct key_maker *maker, struct span record, struct span *key,
                            struct error *error) {
    XXH128_canonical_t digests[KEY_MAX_VALUES];
    for (size_t i = 1; i < maker->selector_count; i++) {
        struct span value = {0};
        if (!find_value(maker, &maker->selectors[i], record, &value, error)) {
            return false;
        }
        digests[i] = digest_of(trimmed(maker, value));
    }
    if (!find_url(maker, record, error)) {
        return false;
    }
    digests[0] = digest_of(normal_url(maker));
    *key = keep(maker, digests, maker->selector_count * sizeof digests[0]);
    return true;
}

bool key_make(struct key_maker *maker, struct span record, struct span *key, struct error *error) {
    assert(key_maker_has_room(maker));
    if (maker->selector_count > 1) {
        return make_of_several(maker, record, key, error);
    }
    maker->url = record;
    if (maker->selector_count == 1 && !find_url(maker, record, error)) {
        return false;
    }
    *key = normal_url(maker);
    return true;
}

struct span key_make_of_entry(struct key_maker *maker, struct span url, struct span link,
                              struct span id, struct span date) {
    assert(key_maker_has_room(maker));
    maker->url = link;
    struct span form = id.size > 0 ? id : normal_url(maker);
    maker->url = url;
    maker->normal_form = form;
    if (date.size == 0) {
        return form;
    }
    XXH128_canonical_t digests[] = {digest_of(form), digest_of(date)};
    return keep(maker, digests, sizeof digests);
}

bool key_maker_lacks_bare_rule(const struct key_maker *maker) {
    return maker->has_normalized && !maker->has_met_scheme &&
           !(maker->normalizer.rules & NORMAL_BARE);
}

struct span key_maker_url(const struct key_maker *maker) {
    return maker->url;
}

struct span key_maker_normal_form(const struct key_maker *maker) {
    return maker->normal_form;
}
