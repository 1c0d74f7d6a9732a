#include "input/key.h"

#include "input/json.h"
#include "key/text.h"

size_t key_selector_count(const struct key_options *options) {
    size_t count = 0;
    while (options->selectors[count]) {
        count++;
    }
    return count;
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

size_t key_column_number(const char *selector) {
    size_t number = 0;
    return parse_digits(trim(span_of(selector)), &number) ? number : 0;
}

size_t key_field_number(const char *selector) {
    size_t number = 0;
    return parse_digits(span_of(selector + (selector[0] == '-')), &number) ? number : 0;
}

static unsigned sitemap_choices_in(const char *list) {
    unsigned choices = 0;
    for (struct span rest = span_of(list), word; next_item(&rest, ',', &word);) {
        word = trim(word);
        choices |= span_equal(word, span_of("lastmod"))     ? SITEMAP_LASTMOD
                   : span_equal(word, span_of("id"))        ? SITEMAP_ID
                   : span_equal(word, span_of("enclosure")) ? SITEMAP_ENCLOSURE
                                                            : SITEMAP_UNKNOWN;
    }
    return choices;
}

unsigned key_sitemap_choices(const struct key_options *options) {
    unsigned choices = 0;
    for (const char *const *selector = options->selectors; *selector; selector++) {
        choices |= sitemap_choices_in(*selector);
    }
    return choices;
}

static bool is_good_selector(enum key_source source, const char *selector) {
    if (source == KEY_JSON) {
        struct json_path path;
        bool is_path = json_path_parse(selector, &path);
        free(path.steps);
        return is_path;
    }
    if (source == KEY_COLUMN) {
        struct span name = trim(span_of(selector));
        struct span digits = span_after(name, span_starts_with(name, "-"));
        bool is_name = name.size > 0 && !parse_digits(digits, &(size_t){0});
        return is_name || key_column_number(selector) > 0;
    }
    return source == KEY_FIELD ? key_field_number(selector) > 0
                               : !(sitemap_choices_in(selector) & SITEMAP_UNKNOWN);
}

static const char *const GOOD_SELECTORS[] = {
    [KEY_JSON] = "--json needs a path such as url or request.endpoint",
    [KEY_COLUMN] = "--column needs a name or a number from 1",
    [KEY_FIELD] = "--field needs a number from 1, or from -1 for the last",
    [KEY_SITEMAP] = "--sitemap takes a list of lastmod, id and enclosure",
};

bool key_options_check(const struct key_options *options, struct error *error) {
    if (options->delimiter && options->source != KEY_COLUMN && options->source != KEY_FIELD) {
        return fail(error, "-d works only with --column or --field");
    }
    if (options->delimiter == '"' && options->source == KEY_COLUMN) {
        return fail(error, "-d cannot be a quote with --column");
    }
    for (const char *const *selector = options->selectors; *selector; selector++) {
        if (!is_good_selector(options->source, *selector)) {
            return fail(error, "%s, not \"%s\"", GOOD_SELECTORS[options->source], *selector);
        }
    }
    return true;
}
