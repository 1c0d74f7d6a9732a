#include "key/field.h"

#include "base/simd.h"
#include "key/text.h"

bool field_choice_parse(const char *selector, char delimiter, struct field_choice *choice) {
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

bool field_find(struct span record, const struct field_choice *choice, struct span *field) {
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
