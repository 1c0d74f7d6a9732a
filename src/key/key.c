#include "key/key.h"

#include "base/memory.h"
#include "key/csv.h"
#include "key/field.h"
#include "key/json.h"
#include "key/normal.h"
#include "key/text.h"

#include <stdlib.h>

struct key_maker {
    struct key_options options;
    bool raw;
    char *json_path;
    struct field_choice field;
    size_t column_index;
    char column_delimiter;
    struct normalizer normalizer;
    struct buffer keys; // those that are not a part of their record; never moves between restarts
};

static bool check_json(const char *selector, struct error *error) {
    char *path = json_path_parse(selector);
    if (!path) {
        return fail(error, "--json needs a path such as url or request.endpoint, not \"%s\"",
                    selector);
    }
    free(path);
    return true;
}

static bool check_column(const struct key_options *options, struct error *error) {
    struct span name = trim(span_of(options->selector));
    bool negative = span_starts_with(name, "-");
    size_t number = 0;
    if (name.size == 0 ||
        (parse_digits(span_after(name, negative), &number) && (negative || number == 0))) {
        return fail(error, "--column needs a name or a number from 1, not \"%s\"",
                    options->selector);
    }
    return options->delimiter != '"' || fail(error, "-d cannot be a quote with --column");
}

static bool check_field(const char *selector, struct error *error) {
    struct field_choice choice;
    return field_choice_parse(selector, 0, &choice) ||
           fail(error, "--field needs a number from 1, or from -1 for the last, not \"%s\"",
                selector);
}

bool key_options_add(struct key_options *options, enum key_source source, const char *selector,
                     struct error *error) {
    if (options->source != KEY_WHOLE_RECORD && options->source != source) {
        return fail(error, "only one of --json, --column and --field can be given");
    }
    options->source = source;
    options->selector = selector;
    return true;
}

bool key_options_check(const struct key_options *options, struct error *error) {
    if (options->delimiter && options->source != KEY_COLUMN && options->source != KEY_FIELD) {
        return fail(error, "-d works only with --column or --field");
    }
    if (options->normal_form & ~NORMAL_KNOWN) {
        return fail(error, "the normal form has rules that this version does not know");
    }
    switch (options->source) {
    case KEY_JSON:
        return check_json(options->selector, error);
    case KEY_COLUMN:
        return check_column(options, error);
    case KEY_FIELD:
        return check_field(options->selector, error);
    default:
        return true;
    }
}

size_t key_column_number(const struct key_options *options) {
    size_t number = 0;
    return parse_digits(trim(span_of(options->selector)), &number) ? number : 0;
}

struct key_maker *key_maker_new(const struct key_options *options, bool raw) {
    struct key_maker *maker = allocate(1, sizeof *maker);
    maker->options = *options;
    maker->raw = raw;
    maker->normalizer.rules = options->normal_form;
    maker->normalizer.ignored_params = options->ignored_params;
    if (options->source == KEY_JSON) {
        maker->json_path = json_path_parse(options->selector);
    } else if (options->source == KEY_FIELD) {
        field_choice_parse(options->selector, options->delimiter, &maker->field);
    }
    return maker;
}

void key_maker_free(struct key_maker *maker) {
    free(maker->json_path);
    normalizer_free(&maker->normalizer);
    buffer_free(&maker->keys);
    free(maker);
}

void key_maker_set_column(struct key_maker *maker, size_t index, char delimiter) {
    maker->column_index = index;
    maker->column_delimiter = delimiter;
}

static size_t keys_size(const struct key_maker *maker, size_t text_size) {
    enum key_source source = maker->options.source;
    bool rewrites = source == KEY_JSON || source == KEY_COLUMN || maker->options.normal_form;
    return rewrites ? text_size + NORMAL_MAX_GROWTH : 0;
}

void key_maker_restart(struct key_maker *maker, size_t text_size) {
    maker->keys.size = 0;
    if (maker->keys.capacity < keys_size(maker, text_size)) {
        buffer_free(&maker->keys);
    }
    buffer_reserve(&maker->keys, keys_size(maker, text_size));
}

size_t key_maker_memory(const struct key_maker *maker, size_t text_size) {
    return keys_size(maker, text_size) +
           (maker->options.normal_form ? normalizer_memory(text_size) : 0);
}

static const char *selected_noun(const struct key_maker *maker) {
    return maker->options.source == KEY_COLUMN ? "column" : "field";
}

static bool find_value(const struct key_maker *maker, struct span record, char *scratch,
                       struct span *value, struct error *error) {
    if (maker->options.source == KEY_JSON) {
        return json_find(record, maker->json_path, scratch, value, error);
    }
    if (maker->options.source == KEY_FIELD) {
        return field_find(record, &maker->field, value) ||
               fail(error, "no field %s", maker->options.selector);
    }
    if (!csv_cell_at(record, maker->column_delimiter, maker->column_index, value)) {
        return fail(error, "the row ends before column \"%s\"", maker->options.selector);
    }
    *value = csv_cell_value(*value, scratch);
    return true;
}

bool key_make(struct key_maker *maker, struct span record, struct span *key, struct error *error) {
    char *scratch = maker->keys.data + maker->keys.size;
    struct span value = record;
    size_t used = 0;
    if (maker->options.source != KEY_WHOLE_RECORD) {
        struct span found = {0};
        if (!find_value(maker, record, scratch, &found, error)) {
            return false;
        }
        used = found.data == scratch ? found.size : 0;
        value = maker->raw ? found : trim(found);
        if (value.size == 0) {
            return fail(error, "%s \"%s\" is empty", selected_noun(maker), maker->options.selector);
        }
    }
    struct span form = maker->options.normal_form ? normalize(&maker->normalizer, value) : value;
    if (form.data != value.data) {
        form.data = memcpy(scratch, form.data, form.size);
        used = form.size;
    }
    maker->keys.size += used;
    *key = form;
    return true;
}
