#include "key/key_options.h"

#include "key/field.h"
#include "key/json.h"
#include "key/normal_rules.h"
#include "key/text.h"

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

static bool check_selector(enum key_source source, const char *selector, struct error *error) {
    switch (source) {
    case KEY_JSON:
        return check_json(selector, error);
    case KEY_COLUMN:
        return check_column(selector, error);
    case KEY_FIELD:
        return check_field(selector, error);
    default:
        return strcmp(selector, "lastmod") == 0 ||
               fail(error, "--sitemap takes lastmod or nothing, not \"%s\"", selector);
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
